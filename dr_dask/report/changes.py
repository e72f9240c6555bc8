"""The page's section on what has changed. It is put into a finished page, in place of any earlier one."""

from collections.abc import Sequence
from typing import Any

from dr_dask import news
from dr_dask.findings import Card
from dr_dask.report import figures, page
from dr_dask.store.location import Location

MARK = "<!-- changes -->"
"""On either side of the section. Users' text cannot hold it, since that is escaped."""
PLOTTED_RUNS, LISTED_RUNS = 90, 10


def tell(folder: Location, changes: news.Changes, runs: list[dict[str, Any]], cards: Sequence[Card]) -> None:
    """`runs` are the history's entries of the published studies, ending with this one."""
    chart = figures.history(runs[-PLOTTED_RUNS:])
    (folder / "figures/history.svg").write_bytes(chart.encode())
    section = page.template("changes.html").render(
        changes=changes, news=news, runs=runs[-LISTED_RUNS:], chart=chart, unfamiliar=cards
    )
    head, _, tail = (folder / "report.html").read_bytes().decode().split(MARK)
    (folder / "report.html").write_bytes(MARK.join([head, section, tail]).encode())
