"""report.html: one page that needs no other file, no script and no network."""

from functools import cache
from typing import TYPE_CHECKING, Any

from dr_dask.core.reducers import PRINCIPAL, reducer
from dr_dask.findings import Findings, Patterns
from dr_dask.progress import printable
from dr_dask.report import wording
from dr_dask.secrets import redact
from dr_dask.study import Study, has_images
from dr_dask.words import plural

if TYPE_CHECKING:
    from jinja2 import Environment, Template

LONGEST_TEXT = 160


def preload() -> None:
    """Do the slow imports, for a caller that is waiting for something else anyway."""
    from dr_dask.report import figures, rasters  # noqa: F401

    for name in _templates().list_templates():
        template(name)


def write_charts(study: Study, findings: Findings) -> dict[str, str]:
    """Into figures/ in the run's folder. They need nothing of the audit."""
    from dr_dask.report import figures

    charts = figures.draw(study, findings)
    for name, svg in charts.items():
        (study.folder / f"figures/{name}.svg").write_bytes(svg.encode())
    return charts


def write_report(
    study: Study, findings: Findings, charts: dict[str, str], headline: str, notes: list[str]
) -> None:
    """Write report.html in the run's folder. An anonymous page has no picture and no id."""
    patterns = None if study.job.anonymous else findings.views.patterns
    text = template("report.html").render(
        study=study,
        findings=findings,
        headline=headline,
        notes=notes,
        charts=charts,
        **(_grids(study, patterns) if patterns else {}),
    )
    (study.folder / "report.html").write_bytes(text.encode())


def _grids(study: Study, patterns: Patterns) -> dict[str, Any]:
    """PCA's pictures, which are also saved. A small set's components show its individuals."""
    from dr_dask.report import rasters

    grids = {
        "components": [rasters.components(patterns)],
        "reconstructions": rasters.reconstructions(patterns),
    }
    for name, grid in grids.items():
        (study.folder / f"figures/{name}.png").write_bytes(rasters.encoded(rasters.sheet(grid), "PNG"))
    return grids


def template(name: str) -> "Template":
    return _templates().get_template(name)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("dr_dask.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {
        "wording": wording,
        "plural": plural,
        "reducer": reducer,
        "has_images": has_images,
        "zip": zip,
        "PRINCIPAL": PRINCIPAL,
    }
    environment.filters |= {
        "text": _text,
        "basename": _basename,
        "uri": _uri,
        "thousands": "{:,}".format,
        "percent": "{:.1f}%".format,
    }
    return environment


def _text(text: str) -> str:
    """A user's text, of a length that keeps the page small, and unable to reverse the words around it."""
    half = LONGEST_TEXT // 2
    return printable(text if len(text) <= LONGEST_TEXT else f"{text[:half]}…{text[-half:]}")


def _basename(source: str) -> str:
    """A page gets passed on, so it shows neither the folders above the source nor a URL's secrets."""
    return redact(source).rstrip("/").rpartition("/")[2]


def _uri(picture: Any) -> str:
    from dr_dask.report import rasters

    return rasters.uri(picture)
