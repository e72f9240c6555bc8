"""The reductions as scikit-learn transformers. NumPy in gives NumPy out; Dask in gives a lazy Dask array."""

from typing import Any, Self

import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from dr_dask.array import project, solve
from dr_dask.array.checks import ArrayError, as_rows, is_lazy
from dr_dask.array.training import Training
from dr_dask.array.validation import checked_labels, checked_rows
from dr_dask.core.coding import Coding
from dr_dask.core.reducers import Dim, reducer
from dr_dask.core.reducers.base import Model
from dr_dask.core.reducers.fitting import Order
from dr_dask.core.space import Held, Space
from dr_dask.options import values

Components = int | float | str | None


class _Reduction(TransformerMixin, BaseEstimator):
    n_components: Components
    components_: np.ndarray
    mean_: np.ndarray

    def transform(self, X: Any) -> Any:
        """X (rows, features) -> (rows, n_components_) in float64."""
        check_is_fitted(self)
        rows, space = checked_rows(self, X, reset=False), self._space()
        return project.project(rows, space) if is_lazy(rows) else project.project_block(space, True, rows)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks the names
        return np.array([f"{type(self).__name__.lower()}{n}" for n in range(self.n_components_)], object)

    def _space(self, components: np.ndarray | None = None, coding: Coding | None = None) -> Space:
        model = Held(
            {"mean": self.mean_, "components": self.components_ if components is None else components}
        )
        return Space(((0, self.n_components_),), model, coding=coding or Coding())

    def _dims(self, shape: tuple[int, int]) -> Dim:
        asked = self.n_components
        if asked is None:
            return min(shape)
        try:
            is_share = isinstance(asked, float | np.floating) and asked < 1
            [dims] = values.dims(f"{100 * float(asked):.10f}%" if is_share else [asked])
        except ValueError as error:
            raise ArrayError(f"Bad n_components: {error}.") from None
        return dims

    def _learn(self, method: str, training: Training, **options: Any) -> Model:
        order = Order(method, (self._dims(training.rows.shape),), options)
        columns, outcome = solve.fit(training, order)
        [model], [self.n_components_] = outcome.models, outcome.used
        self.mean_, self.components_, self.n_samples_ = columns.mean, model.components, columns.rows
        if "explained_variance" in model.extras:
            self.explained_variance_ = model.extras["explained_variance"]
            self.explained_variance_ratio_ = self.explained_variance_ / (model.extras["total_variance"] or 1)
        return model


class PCA(_Reduction):
    """Principal components, equal to a full SVD of the centred rows, from one pass over them.

    `n_components` is a number, a share of the variance (0.95 or "95%"), "kaiser", or None for all. Fewer are
    kept where the rank is lower; `n_components_` says how many. `whiten` gives each unit variance.
    """

    def __init__(self, n_components: Components = None, *, whiten: bool = False) -> None:
        self.n_components, self.whiten = n_components, whiten

    def fit(self, X: Any, y: Any = None) -> Self:
        self._learn("pca", Training(checked_rows(self, X)))
        self.singular_values_ = np.sqrt(self.explained_variance_ * (self.n_samples_ - 1))
        return self

    def inverse_transform(self, X: Any) -> Any:
        """X (rows, n_components_) -> (rows, features)."""
        check_is_fitted(self)
        if (rows := as_rows(X, "X")).shape[1] != self.n_components_:
            raise ArrayError(
                f"X has {rows.shape[1]:,} columns, and needs the {self.n_components_:,} components."
            )
        return rows * self._scale() @ self.components_ + self.mean_

    def _scale(self) -> np.ndarray:
        variance = self.explained_variance_
        return np.sqrt(np.where(variance > 0, variance, 1)) if self.whiten else np.ones(len(variance))

    def _space(self, components: np.ndarray | None = None, coding: Coding | None = None) -> Space:
        return super()._space(coding=Coding(scale=self._scale()) if self.whiten else None)


class RandomProjection(_Reduction):
    """Achlioptas's random projection, which keeps distances on average.

    `n_components` is a number, or a rule that is resolved on the rows as for PCA. `random_state` is the
    command's `--seed`.
    """

    def __init__(self, n_components: Components = "95%", *, random_state: int | None = 0) -> None:
        self.n_components, self.random_state = n_components, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        rows, method = checked_rows(self, X), reducer("rp")
        dims, features = self._dims(rows.shape), rows.shape[1]
        if isinstance(dims, str):
            [dims] = solve.fit(Training(rows), Order("rp", (dims,)))[1].used
        seed = self.random_state
        seed = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        assert method.draw
        self.n_components_, self.mean_ = min(dims, features), np.zeros(features)
        self.components_ = method.draw(self.n_components_, features, int(seed), 0) / method.unit(
            self.n_components_
        )
        return self

    def _space(self, components: np.ndarray | None = None, coding: Coding | None = None) -> Space:
        """In whole numbers, as the command projects."""
        return super()._space(np.sign(self.components_), Coding(reducer("rp").unit))


class LDA(_Reduction):
    """Fisher's linear discriminant: at most one component fewer than there are classes.

    `shrinkage` of the scatter within classes is "oas", which is estimated, or a number from 0 to 1.
    """

    def __init__(self, n_components: Components = None, *, shrinkage: str | float = "oas") -> None:
        self.n_components, self.shrinkage = n_components, shrinkage

    def fit(self, X: Any, y: Any) -> Self:
        if self.shrinkage != "oas" and not (
            isinstance(self.shrinkage, int | float) and 0 <= self.shrinkage <= 1
        ):
            raise ArrayError(f"shrinkage must be 'oas' or a number from 0 to 1, not {self.shrinkage!r}.")
        rows = checked_rows(self, X)
        self.classes_, labels = checked_labels(self, y, len(rows))
        if len(self.classes_) < 2:
            raise ArrayError("LDA needs at least two classes, and y has one class.")
        training = Training(rows, da.from_array(labels) if is_lazy(rows) else labels, len(self.classes_))
        self.shrinkage_ = self._learn("lda", training, shrinkage=self.shrinkage).extras.get("shrinkage")
        return self

    def _dims(self, shape: tuple[int, int]) -> Dim:
        return super()._dims((len(self.classes_) - 1, shape[1]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class FactorAnalysis(_Reduction):
    """Factor analysis by principal factors, or with `solver="ml"` by maximum likelihood.

    `components_` gives the factors' scores as `(X - mean_) @ components_.T`: standardizing is folded in.
    """

    def __init__(self, n_components: Components = None, *, solver: str = "principal") -> None:
        self.n_components, self.solver = n_components, solver

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.solver not in _SOLVERS:
            raise ArrayError(f"solver must be 'principal' or 'ml', not {self.solver!r}.")
        model = self._learn(_SOLVERS[self.solver], Training(checked_rows(self, X)))
        if "noise_variance" in model.extras:
            self.noise_variance_ = model.extras["noise_variance"]
        return self


_SOLVERS = {"principal": "fa", "ml": "fa-ml"}
