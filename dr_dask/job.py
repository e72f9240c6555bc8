"""Every option, with its default and its checks. Flags, job files and Python keywords all end here."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dr_dask import option_types as parse

Method = Literal["none", "pca", "rp", "lda", "fa", "fa-ml"]
Dim = int | str
"""A number of dimensions, or a rule for one: "kaiser", or a share of variance such as "95%"."""

DEFAULT_DIMS = (*range(5, 51, 5), *range(60, 101, 10), 150, 200, 250)
FEW_FEATURES = 25

Text = Annotated[str, BeforeValidator(parse.text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(parse.items)]
Paths = Annotated[tuple[Text, ...], BeforeValidator(parse.one_or_many)]
Pattern = Annotated[str, AfterValidator(parse.pattern)]
Methods = Annotated[tuple[Method, ...], BeforeValidator(parse.words), Field(min_length=1)]
Dims = Annotated[tuple[Dim, ...], BeforeValidator(parse.dims), Field(min_length=1)]
Size = Annotated[tuple[int, int], BeforeValidator(parse.size)]
Range = Annotated[tuple[float, float], BeforeValidator(parse.items), AfterValidator(parse.rising)]
Bytes = Annotated[int, BeforeValidator(parse.memory)]
Percent = Annotated[float, BeforeValidator(parse.percent), Field(ge=0, le=100)]


def option(default: Any, help: str, **limits: Any) -> Any:
    return Field(default, description=help, **limits)


class Job(BaseModel):
    """What the user asked for."""

    model_config = ConfigDict(frozen=True, extra="forbid")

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

    size: Size | None = option(None, "WIDTHxHEIGHT, or one number. Image files default to 32x32.")
    color: bool = option(False, "Keep red, green and blue.")
    resize: Literal["stretch", "crop", "pad"] = option("stretch", "How another shape is fitted to --size.")
    range: Range | None = option(None, "LOW,HIGH: black and white for images of more than 8 bits.")
    max_pixels: int = option(100_000_000, "Reject images that declare more pixels.", ge=1)
    features: Text = option("pixels", "pixels, or a pretrained model: a Hugging Face name or a folder.")
    max_rejects: Annotated[str, BeforeValidator(parse.allowance)] = option(
        "5%", "Unreadable images tolerated: a share or a count."
    )

    labels: Paths = option((), "A file of labels, joined by id. May be repeated.")
    label_pattern: Pattern | None = option(None, "Regex whose first group, in the path, is the label.")
    label_column: Text | None = option(None, "The label's column: a name, or a position from 1.")
    id_column: Text | None = option(None, "The id's column: a name, or a position from 1.")
    unlabeled: Literal["error", "skip"] = option("error", "What to do with rows that have no label.")
    group_pattern: Pattern | None = option(None, "Regex whose first group names rows that share a fold.")
    group_column: Text | None = option(None, "A column that names rows that share a fold.")
    group_duplicates: bool = option(True, "Keep identical rows of images and arrays in one fold.")

    transpose: bool = option(False, "The table has features as rows.")
    ignore_columns: Texts = option((), "Columns to leave out: names, positions or wildcards.")
    missing: Literal["error", "drop", "mean"] = option("error", "What to do with missing values.")
    na_values: Texts = option((), "More values that mean missing, such as 99.")

    cluster: Text | None = option(None, "A cluster.yaml, or a scheduler's address.")
    workers: int | None = option(None, "Workers of the local cluster.", ge=1)
    memory_limit: Bytes | None = option(None, "Memory per worker of the local cluster, such as 1GB.")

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

    def rejects_allowed(self, images: int) -> int:
        share = re.fullmatch(r"(.*)%", self.max_rejects)
        return int(float(share[1]) * images / 100) if share else int(self.max_rejects)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
