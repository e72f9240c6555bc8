"""What a study compares, on which rows, and how it scores them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dr_dask.core import reducers
from dr_dask.core.reducers import Dim
from dr_dask.errors import InputError
from dr_dask.options import values as parse
from dr_dask.options.fields import Options, Paths, Percent, Text, option

DEFAULT_METHODS = ("none", "pca", "rp", "lda", "fa")
DEFAULT_UNLABELLED = {True: ("none", "pca", "rp", "fa"), False: ("none", "truncate", "pca", "rp", "fa")}
"""By whether the features are pixels, whose first few are a corner of the picture."""
DEFAULT_DIMS = (*range(5, 51, 5), *range(60, 101, 10), 150, 200, 250)
FEW_FEATURES = 25
MOST_NEIGHBORS = 1000


def _known(method: str) -> str:
    if (method := method.strip().lower()) not in reducers.names():
        raise ValueError(f"expected one of {', '.join(map(repr, reducers.names()))}")
    return method


Method = Annotated[str, AfterValidator(_known)]
Methods = Annotated[tuple[Method, ...], BeforeValidator(parse.words), Field(min_length=1)]
Dims = Annotated[tuple[Dim, ...], BeforeValidator(parse.dims), Field(min_length=1)]
Precision = Literal["float32", "float16", "int8", "binary"]
Precisions = Annotated[tuple[Precision, ...], BeforeValidator(parse.words), Field(min_length=1)]
Count = Annotated[int, Field(ge=1, le=MOST_NEIGHBORS)]
Counts = Annotated[
    tuple[Count, ...],
    BeforeValidator(parse.words),
    AfterValidator(lambda counts: tuple(sorted(set(counts)))),
    Field(min_length=1),
]


class SplitOptions(Options):
    folds: int = option(10, "Stratified folds.", ge=2, le=1000)
    seed: int = option(0, "Seed of the folds, the query sample and the random matrices.", ge=0, lt=2**63)
    queries: int | None = option(None, "Score a stratified sample of this many rows.", ge=1)
    group_duplicates: bool = option(True, "Keep copies of a row in one fold, and out of a test set's score.")
    test: Text | None = option(None, "Score this source's rows against all of SOURCE's, in place of folds.")
    test_labels: Paths = option((), "A file of labels for --test. May be repeated.")
    test_split: Text | None = option(None, "Score this split of SOURCE against its training split.")


class FitOptions(SplitOptions):
    methods: Methods = option(DEFAULT_METHODS, "Methods to compare; also truncate and fa-ml.")
    dims: Dims | None = option(None, "Numbers of dimensions, or rules: 95% (of variance), kaiser.")
    repeats: int = option(5, "Random matrices for rp.", ge=1, le=1000)
    fit: Literal["per-fold", "all-rows"] = option("per-fold", "all-rows fits once, test rows included.")
    shrinkage: Literal["oas"] | Annotated[float, Field(ge=0, le=1)] = option(
        "oas", "LDA's shrinkage: oas, or a number from 0 to 1."
    )

    def dims_for(self, features: int) -> tuple[Dim, ...]:
        """The requested dimensions, or the default sweep for this many features."""
        return self.dims or (tuple(range(1, features + 1)) if features <= FEW_FEATURES else DEFAULT_DIMS)

    @property
    def fitted_folds(self) -> int:
        """How many parts the rows are fitted in."""
        return self.folds if self.fit == "per-fold" and not (self.test or self.test_split) else 1


class CodingOptions(Options):
    scaling: Literal["none", "minmax", "whiten"] = option(
        "none", "Divide each coordinate by its range (minmax) or by its deviation (whiten)."
    )
    metric: Literal["euclidean", "cosine"] = option("euclidean", "The distance, taken after the reduction.")
    precision: Precisions = option(
        ("float32",), "How reduced numbers are stored: also float16, int8, binary."
    )


class ScoreOptions(CodingOptions):
    vote: Counts = option((1,), "Neighbours that vote. A study takes a list: 1,5,20.")
    weights: Literal["uniform", "distance", "softmax"] = option("uniform", "How much each vote counts.")
    temperature: float = option(0.07, "Of --weights softmax.", gt=0, allow_inf_nan=False)
    score: Literal["accuracy", "recall"] | None = option(
        None, "What the recommendation rests on: accuracy, or without labels recall."
    )
    recall_at: Count = option(10, "The nearest rows that recall looks for.")
    target_recall: Percent = option(90, "The recall that the recommended setting must reach.")

    @model_validator(mode="before")
    @classmethod
    def _softmax_is_of_cosines(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {"metric": "cosine", **options} if options.get("weights") == "softmax" else options

    @model_validator(mode="after")
    def _weights_fit(self) -> Self:
        if self.weights == "softmax" and self.metric != "cosine":
            raise ValueError(
                "--weights softmax weighs by the cosine. Give --metric cosine, or other --weights"
            )
        return self


class StudyOptions(FitOptions, ScoreOptions):
    @property
    def asks_recall(self) -> bool:
        is_implied = bool(self.model_fields_set & {"recall_at", "target_recall"})
        return self.score == "recall" if self.score else is_implied

    def needing_labels(self) -> dict[str, Any]:
        """The options that need the scored rows' labels, and whether each is given."""
        return {"--score accuracy": self.score == "accuracy", "--vote": self.vote != (1,)}

    def for_rows(self, labelled: bool, pixels: bool) -> Self:
        """With the defaults that depend on the source settled. Raises InputError where labels are needed."""
        if labelled:
            return self.model_copy(update={"score": "recall" if self.asks_recall else "accuracy"})
        supervised = [method for method in self.methods if reducers.reducer(method).uses_labels]
        fitting = {f"--methods {','.join(supervised)}": supervised and "methods" in self.model_fields_set}
        for asked in (asked for asked, is_asked in (self.needing_labels() | fitting).items() if is_asked):
            raise InputError(
                f"{asked} needs labels, and these rows have none. Give class folders, --labels, "
                "--label-pattern or --label-column; or leave it out, to score the recall of neighbours."
            )
        methods = self.methods
        if "methods" not in self.model_fields_set:
            methods = DEFAULT_UNLABELLED[pixels]
        return self.model_copy(update={"score": "recall", "methods": methods, "repeats": 1})
