"""How a file of arrays is read."""

from typing import Literal

from dr_dask.options.fields import Options, Text, option


class ArrayOptions(Options):
    key: Text | None = option(None, "The array to read, where a file holds several.")
    absent_chunks: Literal["reject", "fill"] = option(
        "reject", "Rows whose Zarr or HDF5 chunk is not stored are rejects, or hold the fill value."
    )
