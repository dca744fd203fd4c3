"""The reduction of token embeddings to one vector per text, as sentence-transformers defines it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float32]


class DenseLayer(NamedTuple):
    weights: _Floats  # with shape (outputs, inputs)
    bias: _Floats  # with shape (outputs,)
    has_tanh: bool  # The activation is the identity otherwise.


def _pool_by_position_weights(token_embeddings: _Floats) -> _Floats:
    weights = np.arange(1, token_embeddings.shape[1] + 1, dtype=np.float32)
    return np.asarray(np.average(token_embeddings, axis=1, weights=weights))


POOLING_FUNCTIONS: dict[str, Callable[[_Floats], _Floats]] = {
    "cls": lambda embeddings: embeddings[:, 0],
    "max": lambda embeddings: embeddings.max(axis=1),
    "mean": lambda embeddings: embeddings.mean(axis=1),
    "mean_sqrt_len_tokens": lambda embeddings: embeddings.sum(axis=1) / embeddings.shape[1] ** 0.5,
    "weightedmean": _pool_by_position_weights,
    "lasttoken": lambda embeddings: embeddings[:, -1],
}


def pool_token_embeddings(token_embeddings: _Floats, modes: Sequence[str]) -> _Floats:
    """Reduce unpadded (texts, tokens, hidden size) embeddings to shape (texts, len(modes) × hidden size)."""
    return np.hstack([POOLING_FUNCTIONS[mode](token_embeddings) for mode in modes])


def apply_dense_layer(vectors: _Floats, layer: DenseLayer) -> _Floats:
    """Project (texts, inputs) `vectors` to shape (texts, outputs)."""
    # One product per text, because the rounding of a matrix product depends on its row count.
    outputs: _Floats = np.matvec(layer.weights, vectors) + layer.bias
    return np.tanh(outputs) if layer.has_tanh else outputs
