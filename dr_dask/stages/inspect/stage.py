"""From a finished study to its findings."""

import numpy as np

from dr_dask.report import checks
from dr_dask.report.checks import Duplicates, Links
from dr_dask.report.findings import Findings
from dr_dask.report.notes import has_images
from dr_dask.stages.context import Context
from dr_dask.stages.inspect import lists, samples
from dr_dask.stages.inspect.links import near_copies, true_links
from dr_dask.study import Study

EXAMPLES = 8


def inspect(ctx: Context, study: Study) -> Findings:
    """The findings, whose lists are also written as CSV files in the run's folder."""
    links, sample = true_links(ctx, study), samples.sample(study.dataset)
    near = near_copies(ctx, study, links, sample)
    truth, predicted = study.label[study.queried], study.label[study.nearest.neighbor]
    copies = checks.duplicates(study.dataset.column("row_hash"), study.label)
    listed = {
        "near_copies": links.pick(near).closest_first(),
        "suspects": checks.suspects(links, study.label, copies),
        "outliers": checks.outliers(links),
    }
    examples = _examples(study, listed, copies)
    ids = lists.Ids(study, [*listed.values(), *examples.values()], copies)
    shown = samples.rows_of(examples.values())
    findings = Findings(
        classes=study.dataset.column("classes"),
        recall=checks.recall(truth, predicted),
        confusions=checks.confusions(truth, predicted),
        duplicates=copies,
        near_copies=listed["near_copies"],
        accuracy_without_near_copies=_accuracy_without(near, truth == predicted),
        suspects=listed["suspects"],
        outliers=listed["outliers"],
        usual_distance=float(np.median(links.distance)),
        rejects=lists.rejects(study),
        examples=examples,
        ids=dict(zip(shown.tolist(), ids.of(shown).tolist(), strict=True)),
        thumbnails=samples.thumbnails(study.dataset, shown) if has_images(study) else {},
        sample=sample,
        pca=samples.pca(study),
    )
    lists.write_lists(study, findings, ids)
    return findings


def _accuracy_without(near: np.ndarray, right: np.ndarray) -> float | None:
    return round(100 * float(right[~near].mean()), 4) if near.any() and not near.all() else None


def _examples(study: Study, listed: dict[str, Links], copies: Duplicates) -> dict[str, Links]:
    firsts = np.flatnonzero(copies.row == copies.first)[:EXAMPLES]
    return {
        "mistakes": checks.mistakes(Links(study.queried, *study.nearest), study.label, EXAMPLES),
        "duplicates": Links(copies.row[firsts], copies.twin[firsts], np.zeros(len(firsts))),
        **{name: checks.one_per_pair(links, EXAMPLES) for name, links in listed.items()},
    }
