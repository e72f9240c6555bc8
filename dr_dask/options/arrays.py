"""How a file of arrays is read."""

from dr_dask.options.fields import Options, Text, option


class ArrayOptions(Options):
    key: Text | None = option(None, "The array to read, where a file holds several.")
