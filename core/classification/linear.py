"""The fast classifier: multinomial logistic regression on hashed tokens, bigrams, stems and negated tokens."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.classification.hashed_tokens import (
    HAN,
    HASH_COLUMN,
    MAX_HASHED_TOKENS,
    PUNCTUATION,
    STEM_COLUMN,
    TokenKinds,
    build_character_table,
    hash_first_tokens,
    read_hashed_tokens,
)
from topictide.core.classification.language_detection import LanguageTables, detect_language
from topictide.core.runtime.hashing import Hashes, get_string_buffers
from topictide.core.runtime.jit import jit_inline, jit_kernel
from topictide.core.runtime.ragged import Offsets
from topictide.core.runtime.simd_bytes import ByteArray

# Features are hashed into 2**BUCKET_BITS buckets, each with one weight per class.
BUCKET_BITS = 20
_MAX_FEATURES_PER_POST = 4 * MAX_HASHED_TOKENS
# A bigram's salt is the hash of the previous token, which is _START_OF_POST for the first.
_UNIGRAM_SALT = 0
_START_OF_POST = 1
_STEM_SALT = 2
_NEGATED_SALT = 3

_NEGATORS = """no not never nothing nobody none neither nor without hardly barely cannot cant dont doesnt didnt isnt
    arent wasnt werent wont wouldnt shouldnt couldnt hasnt havent aint 不 没 别 无 未"""
# A size at which no two negators collide.
_NEGATOR_TABLE_SIZE = 200
# A negator applies to this many following tokens, or up to the next punctuation.
_NEGATION_SCOPE = 4

# In decreasing order. Each fit is warm-started from the previous one, until the held-out loss stops falling.
_L2_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_MAX_ITERATIONS_PER_PENALTY = 40
# With more training texts than this, the features that occur only once are dropped.
_MAX_TEXTS_WITHOUT_PRUNING = 1000

Float32Array = NDArray[np.float32]
BucketIndices = NDArray[np.int32]


@cache
def _build_negator_table() -> Hashes:
    """Return a table that holds each negator's hash at the index `hash % _NEGATOR_TABLE_SIZE`."""
    hashes = hash_first_tokens(_NEGATORS.split())
    table = np.zeros(_NEGATOR_TABLE_SIZE, np.uint64)
    table[hashes % np.uint64(_NEGATOR_TABLE_SIZE)] = hashes
    assert np.count_nonzero(table) == len(hashes)
    return table


@jit_inline
def _compute_bucket(value: np.uint64, salt: np.uint64) -> np.int32:
    mixed = value + salt * np.uint64(0xBF58476D1CE4E5B9)
    return np.int32((mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - BUCKET_BITS))


@jit_inline
def _extract_features(
    tokens: Hashes, kinds: TokenKinds, token_count: int, negator_table: Hashes, buckets: BucketIndices
) -> int:
    """Fill `buckets` with one post's features, and return their count.

    Each token gives a unigram, a bigram, its stem or Chinese trigram if it has one, and a negated unigram if it is in
    the scope of a negator.
    """
    feature_count = 0
    remaining_negation = 0
    previous_hash = np.uint64(_START_OF_POST)
    second_previous_hash = np.uint64(_START_OF_POST)
    for index in range(token_count):
        token_hash = tokens[index, HASH_COLUMN]
        stem = tokens[index, STEM_COLUMN]
        if kinds[index] == HAN:
            stem = token_hash + np.uint64(3) * previous_hash + np.uint64(5) * second_previous_hash
        # This loop avoids unpredictable branches: an optional feature is always written, and counted only if present.
        remaining_negation *= kinds[index] != PUNCTUATION
        buckets[feature_count] = _compute_bucket(token_hash, np.uint64(_UNIGRAM_SALT))
        buckets[feature_count + 1] = _compute_bucket(token_hash, previous_hash)
        buckets[feature_count + 2] = _compute_bucket(stem, np.uint64(_STEM_SALT))
        feature_count += 2 + (stem != 0)
        buckets[feature_count] = _compute_bucket(token_hash, np.uint64(_NEGATED_SALT))
        feature_count += remaining_negation > 0
        is_negator = negator_table[token_hash % np.uint64(_NEGATOR_TABLE_SIZE)] == token_hash
        remaining_negation = _NEGATION_SCOPE if is_negator else remaining_negation - 1
        second_previous_hash = previous_hash
        previous_hash = token_hash
    return feature_count


def sum_feature_weights(
    texts: pl.Series, weights: NDArray[np.int8], model_by_language: NDArray[np.int64], language_tables: LanguageTables
) -> tuple[Float32Array, NDArray[np.int8]]:
    """Sum the weights of each text's features, and divide by the square root of the feature count.

    `weights` has shape (models, buckets, classes). `model_by_language` maps each result of `detect_language` to a model
    index, or to -1 for none. Returns the sums, with shape (classes, texts), and each text's model index.
    """
    offsets, data = get_string_buffers(texts)
    return _sum_feature_weights(offsets, data, *language_tables, _build_negator_table(), weights, model_by_language)


@jit_kernel
def _sum_feature_weights(
    offsets: Offsets,
    data: ByteArray,
    character_table: NDArray[np.uint32],
    english_odds: NDArray[np.int8],
    min_log_odds: float,
    negator_table: Hashes,
    weights: NDArray[np.int8],
    model_by_language: NDArray[np.int64],
) -> tuple[Float32Array, NDArray[np.int8]]:
    post_count = len(offsets) - 1
    class_count = weights.shape[2]
    tokens = np.empty((MAX_HASHED_TOKENS, 2), np.uint64)
    kinds = np.empty(MAX_HASHED_TOKENS, np.uint8)
    buckets = np.empty(_MAX_FEATURES_PER_POST + 1, np.int32)
    sums = np.zeros((class_count, post_count), np.float32)
    model_indices = np.empty(post_count, np.int8)
    for post in range(post_count):
        token_count = read_hashed_tokens(data, offsets[post], offsets[post + 1], character_table, tokens, kinds)
        model_index = model_by_language[detect_language(tokens, kinds, token_count, english_odds, min_log_odds)]
        model_indices[post] = model_index
        if model_index < 0 or token_count == 0:
            continue
        feature_count = _extract_features(tokens, kinds, token_count, negator_table, buckets)
        # Three classes per pass, so sentiment takes one pass. An index past the last class repeats the last class.
        for class_index in range(0, class_count, 3):
            first_class = np.uint32(class_index)
            second_class = np.uint32(min(class_index + 1, class_count - 1))
            third_class = np.uint32(min(class_index + 2, class_count - 1))
            first_sum = second_sum = third_sum = 0
            for feature_index in range(np.uint64(feature_count)):
                bucket = np.uint32(buckets[feature_index])
                first_sum += weights[np.uint64(model_index), bucket, first_class]
                second_sum += weights[np.uint64(model_index), bucket, second_class]
                third_sum += weights[np.uint64(model_index), bucket, third_class]
            scale = 1 / np.sqrt(feature_count)
            sums[first_class, post] = first_sum * scale
            sums[second_class, post] = second_sum * scale
            sums[third_class, post] = third_sum * scale
    return sums, model_indices


@jit_kernel
def _extract_feature_rows(
    offsets: Offsets, data: ByteArray, character_table: NDArray[np.uint32], negator_table: Hashes
) -> tuple[Offsets, BucketIndices]:
    """Return the row offsets and column indices of the posts' feature matrix, in CSR format."""
    tokens = np.empty((MAX_HASHED_TOKENS, 2), np.uint64)
    kinds = np.empty(MAX_HASHED_TOKENS, np.uint8)
    row_offsets = np.zeros(len(offsets), np.int64)
    buckets = np.empty(4 * _MAX_FEATURES_PER_POST, np.int32)
    for post in range(len(offsets) - 1):
        start = row_offsets[post]
        if len(buckets) - start <= _MAX_FEATURES_PER_POST:
            buckets = np.concatenate((buckets, buckets))
        token_count = read_hashed_tokens(data, offsets[post], offsets[post + 1], character_table, tokens, kinds)
        row_offsets[post + 1] = start + _extract_features(tokens, kinds, token_count, negator_table, buckets[start:])
    return row_offsets, buckets[: row_offsets[-1]]


def _build_feature_matrix(texts: pl.Series) -> Any:
    """Return a sparse (texts, buckets) matrix, in which each of a text's features is 1 / sqrt(feature count)."""
    from scipy.sparse import csr_array

    offsets, data = get_string_buffers(texts)
    row_offsets, buckets = _extract_feature_rows(offsets, data, build_character_table(), _build_negator_table())
    feature_counts = np.diff(row_offsets)
    values = np.repeat(1 / np.sqrt(np.maximum(feature_counts, 1), dtype=np.float32), feature_counts)
    return csr_array((values, buckets, row_offsets), (len(texts), 1 << BUCKET_BITS))


def _compute_feature_scales(features: Any, targets: Float32Array) -> Float32Array:
    """Return (features, 1) multipliers that weaken the penalty on class-specific features (Wang and Manning, 2012)."""
    text_count, class_count = targets.shape
    balanced_targets = targets * (text_count / class_count / targets.sum(axis=0).clip(1e-9))
    counts_by_class = features.astype(bool).T @ balanced_targets + 0.5
    log_count_range = np.ptp(np.log(counts_by_class), axis=1, keepdims=True)
    return np.asarray((3 * np.sqrt(log_count_range) + 0.5).astype(np.float32))


def fit_logistic_regression(
    texts: pl.Series,
    targets: Float32Array,
    held_out_texts: pl.Series,
    held_out_targets: Float32Array,
    on_step: Callable[[int, int], None],
) -> tuple[Float32Array, Float32Array]:
    """Return weights with shape (buckets, classes) and intercepts with shape (classes,).

    Targets have shape (texts, classes): class probabilities times the row's weight. The held-out rows select the L2
    penalty. `on_step` is called with the number of loss evaluations so far and the estimated total.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    class_count = targets.shape[1]
    features = _build_feature_matrix(texts)
    occurrence_counts = np.bincount(features.indices, minlength=features.shape[1])
    min_occurrences = 2 if len(texts) > _MAX_TEXTS_WITHOUT_PRUNING else 1
    used_buckets = np.flatnonzero(occurrence_counts >= min_occurrences)
    features = features[:, used_buckets]
    held_out_features = _build_feature_matrix(held_out_texts)[:, used_buckets]
    row_weights = targets.sum(axis=1, keepdims=True)
    feature_scales = _compute_feature_scales(features, targets)
    step_count = 0

    # `parameters` is a flattened (1 + features, classes) matrix: the intercepts, and then the unscaled weights.
    def compute_log_probabilities(matrix: Any, parameters: NDArray[Any]) -> Any:
        coefficients = parameters.reshape(-1, class_count).astype(np.float32)
        return log_softmax(matrix @ (coefficients[1:] * feature_scales) + coefficients[0], axis=1)

    def compute_loss_and_gradient(parameters: NDArray[Any], penalty: float) -> tuple[float, NDArray[Any]]:
        nonlocal step_count
        step_count += 1
        on_step(step_count, max(step_count, len(_L2_PENALTIES) * _MAX_ITERATIONS_PER_PENALTY))
        log_probabilities = compute_log_probabilities(features, parameters)
        flat_weights = parameters[class_count:]
        residuals = np.exp(log_probabilities) * row_weights - targets
        weight_gradient = (features.T @ residuals * feature_scales).ravel() + penalty * flat_weights
        log_likelihood = float((targets * log_probabilities).sum(dtype=float))
        loss = penalty * float(flat_weights @ flat_weights) / 2 - log_likelihood
        return loss, np.append(residuals.sum(axis=0), weight_gradient)

    best_parameters = np.zeros((len(used_buckets) + 1) * class_count)
    best_held_out_loss = np.inf
    for penalty in _L2_PENALTIES:
        result = minimize(
            compute_loss_and_gradient,
            best_parameters,
            args=(penalty,),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": _MAX_ITERATIONS_PER_PENALTY},
        )
        held_out_loss = -(held_out_targets * compute_log_probabilities(held_out_features, result.x)).sum()
        if held_out_loss >= best_held_out_loss:
            break
        best_parameters = result.x
        best_held_out_loss = held_out_loss

    coefficients = best_parameters.reshape(-1, class_count)
    weights = np.zeros((1 << BUCKET_BITS, class_count), np.float32)
    weights[used_buckets] = coefficients[1:] * feature_scales
    return weights, coefficients[0].astype(np.float32)
