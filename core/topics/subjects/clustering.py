"""Spherical k-means that merges similar clusters and drops small ones, so that the data decides how many remain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from topictide.core.topics.nmf.kernels import Matrix, Vector, pad_factor
from topictide.core.topics.nmf.solver import Indices
from topictide.core.topics.subjects.assignment import Centroids
from topictide.core.topics.subjects.features import PostFeatures
from topictide.core.topics.subjects.sparse import normalise_rows, sum_rows_by_group
from topictide.core.topics.subjects.tuning import SubjectTuning

# A slice's prevalences are shrunk towards the run's as if it had this many more posts.
_PREVALENCE_PRIOR_POST_COUNT = 100
# The part of the run-wide log prevalence that counts, beside the slice's departure from it.
_RUN_PREVALENCE_WEIGHT = 0.5
# About two posts' weight is subtracted from each word of a centroid, or a post's rare words would hold it in place.
_WORD_DISCOUNT = 0.4
_MAX_RELATIVE_WORD_DISCOUNT = 0.1
# From this many rounds before the end, clusters are merged until there are at most `max_cluster_count`.
_LIMITING_ROUND_COUNT = 4
# The minimum size rises over this many rounds, so that small clusters can grow from the posts of smaller ones.
_GROWTH_ROUND_COUNT = 4
# A cluster with fewer posts needs words of its own: each in several of its posts, which hold half of the word's uses.
_SOUND_SIZE = 30
_MIN_OWN_WORD_COUNT = 2
_MIN_OWN_WORD_FREQUENCY = 5


@dataclass(frozen=True)
class ClusteringInput:
    features: PostFeatures
    vocabulary_size: int
    post_weights: Vector  # 0 for a post that takes no part
    slice_indices: Indices
    slice_count: int
    min_size: int  # the number of posts below which a cluster is dropped


@dataclass
class _ClusterSums:
    """Each array has one row per cluster."""

    lexical: Matrix
    dense: Matrix
    slice_counts: Matrix  # the posts in each slice

    @property
    def sizes(self) -> Vector:
        return np.asarray(self.slice_counts.sum(axis=1))

    def merge_clusters(self, target: int, source: int) -> None:
        for array in (self.lexical, self.dense, self.slice_counts):
            array[target] += array[source]

    def select_clusters(self, indices: Indices) -> _ClusterSums:
        return _ClusterSums(self.lexical[indices], self.dense[indices], self.slice_counts[indices])


def cluster_posts(
    data: ClusteringInput, seeds: Sequence[Indices], tuning: SubjectTuning, on_round: Callable[[], object]
) -> Centroids:
    """Return the centroids, largest first, that grow from the groups of posts in `seeds`."""
    rows = np.concatenate(seeds)
    clusters = np.repeat(np.arange(len(seeds)), [len(seed) for seed in seeds])
    sums = _sum_clusters(data, rows, clusters, np.ones(len(rows), np.float32), len(seeds))
    centroids = _build_centroids(sums, tuning)
    for round_index in range(tuning.round_count):
        on_round()
        subjects, similarities, _ = centroids.assign_posts(data.features, data.slice_indices)
        rows = np.flatnonzero((subjects >= 0) & (data.post_weights > 0))
        if not len(rows):
            break
        sums = _sum_clusters(data, rows, subjects[rows].astype(np.intp), similarities[rows], centroids.subject_count)
        min_size = data.min_size * min(1, (round_index + 1) / _GROWTH_ROUND_COUNT)
        sums = sums.select_clusters(np.flatnonzero(sums.sizes >= min(min_size, float(sums.sizes.max()))))
        remaining_round_count = tuning.round_count - 1 - round_index
        if round_index and remaining_round_count:
            max_count = tuning.max_cluster_count if remaining_round_count <= _LIMITING_ROUND_COUNT else len(sums.sizes)
            sums = _merge_similar_clusters(sums, max_count, tuning)
        sums = sums.select_clusters(np.argsort(-sums.sizes, kind="stable"))
        centroids = _build_centroids(sums, tuning)
    return _set_thresholds(centroids, data, tuning)


def _sum_clusters(
    data: ClusteringInput, rows: Indices, clusters: Indices, similarities: Vector, cluster_count: int
) -> _ClusterSums:
    """Sum the posts `rows` by cluster, each weighted by its similarity to that cluster."""
    lexical = np.zeros((cluster_count, data.vocabulary_size), np.float32)
    dense = np.zeros((cluster_count, data.features.dense.shape[1]), np.float32)
    sum_rows_by_group(*data.features, rows, clusters, similarities * data.post_weights[rows], lexical, dense)
    lexical -= np.minimum(_WORD_DISCOUNT, _MAX_RELATIVE_WORD_DISCOUNT * lexical.max(axis=1, keepdims=True))
    np.maximum(lexical, 0, out=lexical)
    cells = clusters * data.slice_count + data.slice_indices[rows]
    slice_counts = np.bincount(cells, minlength=cluster_count * data.slice_count).reshape(cluster_count, -1)
    return _ClusterSums(lexical, dense, slice_counts.astype(np.float32))


def _merge_similar_clusters(sums: _ClusterSums, max_count: int, tuning: SubjectTuning) -> _ClusterSums:
    """Merge the most similar pairs, each cluster at most once, while they pass a threshold or too many remain."""
    lexical = _compute_cosines(sums.lexical)
    mixed = tuning.merge_lexical_weight * lexical + (1 - tuning.merge_lexical_weight) * _compute_cosines(sums.dense)
    ratios = np.maximum(mixed / tuning.merge_similarity, lexical / tuning.lexical_merge_similarity)
    cluster_count = len(ratios)
    firsts, seconds = np.triu_indices(cluster_count, 1)
    pair_ratios = ratios[firsts, seconds]
    is_merged = np.zeros(cluster_count, bool)
    is_kept = np.ones(cluster_count, bool)
    for pair in np.argsort(-pair_ratios, kind="stable"):
        if pair_ratios[pair] < 1 and cluster_count <= max_count:
            break
        target, source = firsts[pair], seconds[pair]
        if not (is_merged[target] or is_merged[source]):
            sums.merge_clusters(target, source)
            is_merged[[target, source]] = True
            is_kept[source] = False
            cluster_count -= 1
    return sums.select_clusters(np.flatnonzero(is_kept))


def _compute_cosines(rows: Matrix) -> Matrix:
    products = rows @ rows.T
    lengths = np.sqrt(products.diagonal()).clip(1e-12)
    return np.asarray(products / np.outer(lengths, lengths))


def _build_centroids(sums: _ClusterSums, tuning: SubjectTuning) -> Centroids:
    """Normalise `sums` in place. The thresholds are 0, so that outliers still help to shape their clusters."""
    lexical = normalise_rows(sums.lexical)
    lexical *= tuning.lexical_weight
    dense = normalise_rows(sums.dense) * (1 - tuning.lexical_weight)
    run_prevalences = sums.sizes / sums.sizes.sum()
    slice_lifts = sums.slice_counts.T / run_prevalences + _PREVALENCE_PRIOR_POST_COUNT
    log_priors = tuning.prevalence_weight * (np.log(slice_lifts) + _RUN_PREVALENCE_WEIGHT * np.log(run_prevalences))
    return Centroids(
        pad_factor(lexical.T),
        np.ascontiguousarray(dense.T),
        np.ascontiguousarray(log_priors),
        np.zeros(len(lexical), np.float32),
        tuning.min_similarity,
        # Only an encoder knows what a post means if the corpus says little about its words.
        needs_shared_word=not tuning.encoder_weight,
    )


def _set_thresholds(centroids: Centroids, data: ClusteringInput, tuning: SubjectTuning) -> Centroids:
    """Return `centroids`, whose thresholds are 0, with the thresholds that leave their outliers unassigned."""
    subjects, similarities, evidence = centroids.assign_posts(data.features, data.slice_indices)
    rows = np.flatnonzero((subjects >= 0) & (data.post_weights > 0))
    if not len(rows):
        return centroids
    clusters = subjects[rows].astype(np.intp)
    weights = data.post_weights[rows]
    totals = np.bincount(clusters, weights * similarities[rows], centroids.subject_count)
    sizes = np.bincount(clusters, weights, centroids.subject_count)
    references = np.maximum(totals / sizes.clip(1e-9), totals.sum() / sizes.sum())
    required_count = int(tuning.min_assigned_share * np.count_nonzero(data.post_weights))
    ratios = np.sort(evidence[rows] / references[clusters])
    fraction = min(tuning.min_relative_evidence, float(ratios[max(0, len(rows) - required_count - 1)]) - 1e-6)
    is_sound = _find_sound_clusters(data, rows, clusters, centroids.subject_count)
    return replace(centroids, thresholds=np.where(is_sound, fraction * references, np.inf).astype(np.float32))


def _find_sound_clusters(
    data: ClusteringInput, rows: Indices, clusters: Indices, cluster_count: int
) -> NDArray[np.bool_]:
    """Return whether each cluster is large, or has words of its own. Any few posts share something by chance."""
    lexical = data.features.lexical
    counts = np.zeros((cluster_count, data.vocabulary_size), np.float32)
    no_dense_rows = np.zeros((lexical.row_count, 0), np.float32)
    occurrences = lexical._replace(values=np.ones_like(lexical.values))
    sum_rows_by_group(occurrences, no_dense_rows, rows, clusters, np.ones(len(rows), np.float32), counts, no_dense_rows)
    is_own_word = (counts >= min(_MIN_OWN_WORD_FREQUENCY, data.min_size)) & (2 * counts >= counts.sum(axis=0))
    sizes = np.bincount(clusters, minlength=cluster_count)
    is_large = sizes >= min(_SOUND_SIZE, int(sizes.max()))
    return np.asarray(is_large | (is_own_word.sum(axis=1) >= _MIN_OWN_WORD_COUNT))
