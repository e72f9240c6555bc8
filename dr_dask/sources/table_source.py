"""Opening a table."""

from dr_dask.sources.kinds import TASK_BYTES, TableSource
from dr_dask.sources.labels.files import label_files
from dr_dask.sources.request import Request
from dr_dask.sources.tables import TableLayout, TableReader, describe_table, parts
from dr_dask.store.location import Location
from dr_dask.store.receipts import name_for
from dr_dask.store.schema import Shape


def open_table(request: Request, location: Location) -> TableSource:
    request.refuse(("size", "features", "color", "resize", "range"), "images", "a table")
    stored = request.stored or {}
    known = TableLayout.from_json(stored["table"]) if "table" in stored else None
    layout = describe_table(location, request.job, request.need_labels, known)
    entries = {
        file.url: file.entry() for file in (*parts(location, request.job.exclude), *label_files(request.job))
    }
    size, held = sum(entry.size for entry in entries.values()), max(TASK_BYTES, layout.worker_bytes)
    features = len(layout.feature_names)
    shape = Shape(layout.estimated_rows, features, "float64", layout.estimated_classes, 0, size, held)
    return TableSource(
        **request.common(location, shape),
        reader=TableReader(location, layout, request.job),
        stamp=name_for([(url, entry.size, entry.stamp) for url, entry in entries.items()]),
        recipe={
            "kind": "table",
            "image_shape": None,
            "table": layout.to_json(),
            "means": stored.get("means"),
        },
        crew=request.crew,
    )
