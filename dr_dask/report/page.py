"""report.html: one page that needs no other file, no script and no network."""

import base64
from functools import cache
from typing import TYPE_CHECKING, Any

from dr_dask.core.scores import best_per_method
from dr_dask.progress import printable
from dr_dask.report import notes
from dr_dask.report.findings import Findings
from dr_dask.secrets import redact
from dr_dask.study import Study

if TYPE_CHECKING:
    from jinja2 import Environment

LONGEST_TEXT = 160


def preload() -> None:
    """Do the slow imports, for a caller that is waiting for something else anyway."""
    from dr_dask.report import figures, pictures  # noqa: F401

    for name in _templates().list_templates():
        _templates().get_template(name)


def write_report(study: Study, findings: Findings, anonymous: bool) -> None:
    """Write report.html and figures/ in the run's folder. An anonymous page has no picture and no id."""
    from dr_dask.report import figures

    charts = figures.draw(study, findings)
    for name, svg in charts.items():
        (study.folder / f"figures/{name}.svg").write_bytes(svg.encode())
    page = (
        _templates()
        .get_template("report.html")
        .render(
            study=study,
            findings=findings,
            anonymous=anonymous,
            charts=charts,
            tops=best_per_method(study.settings),
            **({"thumbnails": {}} if anonymous else _pictures(study, findings)),
        )
    )
    (study.folder / "report.html").write_bytes(page.encode())


def _pictures(study: Study, findings: Findings) -> dict[str, Any]:
    """Thumbnails, and PCA's pictures, which are also saved. A small set's components show its individuals."""
    from dr_dask.report import pictures

    shown: dict[str, Any] = {
        "thumbnails": {row: pictures.picture(p) for row, p in findings.thumbnails.items()}
    }
    model, shape, rows = findings.pca, study.dataset.recipe["image_shape"], findings.sample.features
    if model is not None and shape:
        steps = pictures.steps(
            model, study.recommended.used_dims if study.recommended.method == "pca" else None
        )
        grids = {
            "components": [pictures.components(model, shape, pictures.levels(rows))],
            "reconstructions": pictures.reconstructions(model, rows, shape, steps),
        }
        for name, grid in grids.items():
            (study.folder / f"figures/{name}.png").write_bytes(pictures.png(pictures.sheet(grid)))
        shown |= {"steps": steps, **grids}
    return shown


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
    environment.globals |= {"notes": notes, "zip": zip}
    environment.filters |= {
        "text": _text,
        "basename": _basename,
        "uri": _uri,
        "thousands": "{:,}".format,
        "percent": "{:.1f}%".format,
        "figure": _figure,
    }
    return environment


def _text(text: str) -> str:
    """A user's text, of a length that keeps the page small, and unable to reverse the words around it."""
    half = LONGEST_TEXT // 2
    return printable(text if len(text) <= LONGEST_TEXT else f"{text[:half]}…{text[-half:]}")


def _basename(source: str) -> str:
    """A page gets passed on, so it shows neither the folders above the source nor a URL's secrets."""
    return redact(source).rstrip("/").rpartition("/")[2]


def _uri(image: Any) -> str:
    from dr_dask.report.pictures import png

    return "data:image/png;base64," + base64.b64encode(png(image)).decode()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"
