"""Which rows a source gives, and where their labels and groups come from."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator

from dr_dask.options import values as parse
from dr_dask.options.fields import Options, Paths, Pattern, Text, option


class ReadingOptions(Options):
    exclude: Paths = option((), "A glob of files or folders to leave out. May be repeated.")
    image_column: Text | None = option(None, "The column, or a sample's member, that holds the image.")
    max_pixels: int = option(100_000_000, "Reject images that declare more pixels.", ge=1)
    max_rejects: Annotated[str, BeforeValidator(parse.allowance)] = option(
        "5%", "Unreadable images tolerated: a share or a count."
    )

    labels: Paths = option((), "A file of labels, joined by id. May be repeated.")
    label_pattern: Pattern | None = option(None, "Regex whose first group, in the path, is the label.")
    label_column: Text | None = option(None, "The label's column: a name, or a position from 1.")
    id_column: Text | None = option(None, "The id's column: a name, or a position from 1.")
    unlabeled: Literal["error", "skip"] = option("error", "What to do with rows that have no label.")
    similar_labels: Literal["error", "merge", "keep"] = option(
        "error", "What to do with labels such as cat, CAT and 'cat.'."
    )
    group_pattern: Pattern | None = option(None, "Regex whose first group names rows that share a fold.")
    group_column: Text | None = option(None, "A column that names rows that share a fold.")

    def rejects_allowed(self, images: int) -> int:
        share = re.fullmatch(r"(.*)%", self.max_rejects)
        return int(float(share[1]) * images / 100) if share else int(self.max_rejects)
