"""Online NMF as a scikit-learn transformer."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, vstack
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_array, check_is_fitted, check_non_negative, validate_data

from topictide.core.config.fit_tuning import DEFAULT_TUNING
from topictide.core.runtime.threads import use_threads
from topictide.core.topics.nmf.kernels import (
    CsrMatrix,
    Matrix,
    add_transposed_product,
    allocate_factor,
    compute_gram_matrix,
    pad_factor,
    run_coordinate_descent,
)
from topictide.core.topics.nmf.replacement import StreamStatistics, replace_weak_topics
from topictide.core.topics.nmf.solver import factorise_matrix, infer_weights

# Sweeps of coordinate descent for the weights, and for the components in `partial_fit`.
_WEIGHT_SWEEP_COUNT = 50
_COMPONENT_SWEEP_COUNT = 2
# `partial_fit` buffers small batches until it has enough rows to search for new topics, and samples large ones.
_MIN_SEARCH_ROW_COUNT = 100
_MIN_SEARCH_ROWS_PER_COMPONENT = 8
_MAX_SEARCH_ROWS_PER_COMPONENT = 100
# The rows of X are not weighted by length, so pruning has nothing to compensate for.
_TUNING = replace(DEFAULT_TUNING, length_compensation=0.0)


class OnlineNMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """X ≈ transform(X) @ components_, with both factors non-negative, computed in float32.

    Args:
        n_components: The number of topics. If X has fewer distinct topics, the remaining components are zero.
        batch_size: The number of rows in the first step of `fit`.
        forgetting: The factor, from 0 to 1, by which `partial_fit` multiplies the statistics of earlier batches.
        warm_start: Whether each `fit` is the next slice of Rolling-ONMF, which starts from the current components.
        continuity: With `warm_start`, the strength, 0 or more, of each component's anchor to its previous value.
        random_state: The seed of the initial components, of the order of the rows, and of the search for new topics.

    Attributes:
        components_: The topics, with shape (n_components, n_features).
    """

    components_: Any
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "forgetting": [Interval(Real, 0, 1, closed="both")],
        "warm_start": ["boolean"],
        "continuity": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int = 25,
        *,
        batch_size: int = 2000,
        forgetting: float = 0.9,
        warm_start: bool = False,
        continuity: float = 3.0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.batch_size = batch_size
        self.forgetting = forgetting
        self.warm_start = warm_start
        self.continuity = continuity
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _validate_input(self, X: Any, *, reset: bool) -> Any:
        X = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=reset)
        check_non_negative(X, type(self).__name__)
        return csr_array(X)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the components to a non-negative X of shape (n_samples, n_features)."""
        self._validate_params()
        is_warm = self.warm_start and hasattr(self, "components_")
        matrix = self._validate_input(X, reset=not is_warm)
        row_count, feature_count = matrix.shape
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        # The solver's stopping rule assumes a mean squared row norm of 1.
        scale = np.sqrt(np.square(matrix.data).sum() / row_count) or 1
        previous_numbers = np.empty(0, np.intp)
        previous_dictionary = None
        if is_warm:
            previous_numbers = np.flatnonzero(self.components_[: self.n_components].any(axis=1))
            previous_dictionary = self.components_.T[:, previous_numbers].astype(np.float32)
        with use_threads(None):
            factorisation = factorise_matrix(
                _convert_to_csr(matrix[rng.permutation(row_count)], scale),
                feature_count,
                self.n_components,
                batch_size=self.batch_size,
                rng=rng,
                previous_dictionary=previous_dictionary,
                continuity=self.continuity,
                tuning=_TUNING,
            )
            components = np.zeros((self.n_components, feature_count), matrix.dtype)
            components[factorisation.assign_topic_numbers(previous_numbers)] = factorisation.dictionary.T
            self.components_ = components
            self._weight_gram, self._cross_product = self._compute_statistics(_convert_to_csr(matrix))
        self._row_counts = np.full(self.n_components, float(row_count))
        self._buffered_batches: list[Any] = []
        self._rng = rng
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Update the components from one more batch. The first call is the same as `fit`.

        A new topic takes an unused component, or replaces a clearly weaker one. All others keep their indices.
        """
        if not hasattr(self, "components_"):
            return self.fit(X)
        self._validate_params()
        matrix = self._validate_input(X, reset=False)
        with use_threads(None):
            search_rows = self._collect_search_rows(matrix)
            if search_rows is not None and self._add_new_topics(search_rows) and search_rows.shape[0] > matrix.shape[0]:
                # A new component needs statistics, and a small batch may have none of its rows.
                matrix = search_rows
            weight_gram, cross_product = self._compute_statistics(_convert_to_csr(matrix))
        self._weight_gram = self.forgetting * self._weight_gram + weight_gram
        self._cross_product = self.forgetting * self._cross_product + cross_product
        self._row_counts = self.forgetting * self._row_counts + matrix.shape[0]
        dictionary = pad_factor(self.components_.T)
        run_coordinate_descent(
            self._weight_gram.astype(np.float32), pad_factor(self._cross_product), _COMPONENT_SWEEP_COUNT, dictionary
        )
        self.components_ = dictionary[:, : len(self._weight_gram)].T.astype(self.components_.dtype)
        return self

    def _collect_search_rows(self, matrix: Any) -> Any:
        """Buffer `matrix`. Once the buffer has enough rows, empty it and return a shuffled sample of them."""
        component_count = len(self.components_)
        max_row_count = _MAX_SEARCH_ROWS_PER_COMPONENT * max(component_count, 10)
        sample = self._rng.permutation(matrix.shape[0])[:max_row_count]
        self._buffered_batches.append(matrix[sample].astype(np.float32, copy=False))
        row_count = sum(batch.shape[0] for batch in self._buffered_batches)
        if row_count < max(_MIN_SEARCH_ROW_COUNT, _MIN_SEARCH_ROWS_PER_COMPONENT * component_count):
            return None
        batches, self._buffered_batches = self._buffered_batches, []
        if len(batches) == 1:
            return batches[0]
        return vstack(batches, format="csr")[self._rng.permutation(row_count)]

    def _add_new_topics(self, rows: Any) -> bool:
        """Give components to the new topics of `rows`, and return whether there were any."""
        dictionary = self.components_.T.astype(np.float32, copy=False)
        statistics = StreamStatistics(self._weight_gram, self._cross_product, self._row_counts)
        replacement = replace_weak_topics(rows, dictionary, statistics, self._rng)
        if replacement is None:
            return False
        self.components_ = replacement.dictionary.T.astype(self.components_.dtype)
        self._weight_gram, self._cross_product, self._row_counts = replacement.statistics
        return True

    def _infer_weights(self, rows: CsrMatrix) -> Matrix:
        dictionary = pad_factor(self.components_.T)
        gram = compute_gram_matrix(dictionary, len(self.components_))
        return infer_weights(rows, dictionary, gram, _WEIGHT_SWEEP_COUNT)

    def _compute_statistics(self, rows: CsrMatrix) -> tuple[Matrix, Matrix]:
        """Return HᵀH and VᵀH, where V is `rows` and H their weights."""
        weights = pad_factor(self._infer_weights(rows))
        component_count, feature_count = self.components_.shape
        cross_product = allocate_factor(feature_count, component_count)
        add_transposed_product(rows, weights, cross_product)
        return compute_gram_matrix(weights, component_count), cross_product[:, :component_count]

    def transform(self, X: Any) -> Any:
        """Return the non-negative least-squares weights of X, with shape (n_samples, n_components)."""
        check_is_fitted(self)
        matrix = self._validate_input(X, reset=False)
        with use_threads(None):
            return self._infer_weights(_convert_to_csr(matrix)).astype(matrix.dtype)

    def inverse_transform(self, X: Any) -> Any:
        """Return the (n_samples, n_features) reconstruction from the weights X."""
        check_is_fitted(self)
        return check_array(X) @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def _convert_to_csr(matrix: Any, scale: float = 1) -> CsrMatrix:
    """Convert a SciPy CSR matrix, divided by `scale`, to the types that the kernels take."""
    return CsrMatrix(
        matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), (matrix.data / scale).astype(np.float32)
    )
