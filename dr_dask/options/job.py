"""Every option, with its default and its checks. Flags, job files and Python keywords all end here."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dr_dask.options import values as parse
from dr_dask.options.arrays import ArrayOptions
from dr_dask.options.cluster import ClusterOptions
from dr_dask.options.fields import Percent, Text, flag, option
from dr_dask.options.images import ImageOptions
from dr_dask.options.reading import ReadingOptions
from dr_dask.options.tables import TableOptions

Method = Literal["none", "pca", "rp", "lda", "fa", "fa-ml"]
Dim = int | str
"""A number of dimensions, or a rule for one: "kaiser", or a share of variance such as "95%"."""

DEFAULT_DIMS = (*range(5, 51, 5), *range(60, 101, 10), 150, 200, 250)
FEW_FEATURES = 25

Methods = Annotated[tuple[Method, ...], BeforeValidator(parse.words), Field(min_length=1)]
Dims = Annotated[tuple[Dim, ...], BeforeValidator(parse.dims), Field(min_length=1)]


class Job(ImageOptions, ReadingOptions, TableOptions, ArrayOptions, ClusterOptions):
    """What the user asked for."""

    source: Text | None = option(None, "Images, archives, a table or an array. Overrides a job file's.")
    out: Text | None = option(None, "The output folder: a path or a URL.")

    methods: Methods = option(("none", "pca", "rp", "lda", "fa"), "Methods to compare; also fa-ml.")
    method: Method | None = option(None, "The method to deliver or to predict with.")
    dims: Dims | None = option(None, "Numbers of dimensions, or rules: 95% (of variance), kaiser.")
    folds: int = option(10, "Stratified folds.", ge=2, le=1000)
    seed: int = option(0, "Seed of the folds, the query sample and the random matrices.", ge=0, lt=2**63)
    repeats: int = option(5, "Random matrices for rp.", ge=1, le=1000)
    scaling: Literal["none", "minmax"] = option("none", "minmax divides each coordinate by its range.")
    fit: Literal["per-fold", "all-rows"] = option("per-fold", "all-rows fits once, test rows included.")
    shrinkage: Literal["oas"] | Annotated[float, Field(ge=0, le=1)] = option(
        "oas", "LDA's shrinkage: oas, or a number from 0 to 1."
    )
    queries: int | None = option(None, "Score a stratified sample of this many rows.", ge=1)
    normalize: bool = option(False, "Scale each row to unit length before reduction.")

    group_duplicates: bool = option(True, "Keep identical rows of images and arrays in one fold.")

    keep: int = option(3, "Runs to keep in the output folder.", ge=1)
    fail_below: Percent | None = option(None, "Exit with 1 if the best accuracy is below this percentage.")
    allow_shrink: bool = option(False, "Accept a source that has lost most of its rows.")
    anonymous: bool | None = option(None, "Leave thumbnails and names out of the report (DICOM's default).")

    model: Text | None = option(None, "Apply the model stored in this output folder; do not fit.")
    export: Literal["csv", "parquet"] | None = option(None, "Also write the reduced rows in this format.")
    neighbors: int = option(1, "Nearest stored rows to find for each new row.", ge=1, le=1000)

    @model_validator(mode="after")
    def _no_rivals(self) -> Self:
        for one, other in (("labels", "label_pattern"), ("group_column", "group_pattern")):
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"{flag(one)} and {flag(other)} exclude each other. Give one of them")
        return self

    def dims_for(self, features: int) -> tuple[Dim, ...]:
        """The requested dimensions, or the default sweep for this many features."""
        return self.dims or (tuple(range(1, features + 1)) if features <= FEW_FEATURES else DEFAULT_DIMS)
