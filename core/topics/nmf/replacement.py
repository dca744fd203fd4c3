"""The search of a batch for topics that a streaming dictionary lacks, and the selection of the topics they replace.

Coordinate descent alone cannot do this: a zero topic stays zero, and a split is a local optimum.
Topics are compared by their centroids, the weighted sums of their rows. The parts of a split topic have different
words and explain as much as a real topic, but their centroids are alike.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from topictide.core.topics.nmf.kernels import Matrix, allocate_factor, pad_factor, run_coordinate_descent

_MIN_CANDIDATE_COUNT = 4
_MAX_CANDIDATE_COUNT = 16
_CANDIDATE_STEP_COUNT = 6
# Sweeps of coordinate descent, from zero and from the previous step's solution.
_COLD_SWEEP_COUNT = 10
_WARM_SWEEP_COUNT = 2
# A candidate with a lower novelty is a part of an existing topic, and may only take an unused column.
_MIN_NOVELTY = 0.35
# The same holds for a candidate whose centroid has a higher cosine similarity to an existing topic's.
_MAX_NEW_TOPIC_COSINE = 0.6
# A candidate that adds less than this fraction of the strongest topic's energy does not even take an unused column.
_NEGLIGIBLE_FRACTION = 1e-3
# A candidate's score must exceed this multiple of a topic's score to replace it.
_INCUMBENT_BONUS = 1.5


class StreamStatistics(NamedTuple):
    """Decayed sums over the rows V and weights H of earlier batches."""

    weight_gram: Matrix  # HᵀH
    cross_product: Matrix  # VᵀH, whose columns are the centroids
    row_counts: NDArray[np.float64]  # for each topic, the rows since it took its column


class Replacement(NamedTuple):
    dictionary: Matrix  # with the new topics in the columns of unused or dropped ones
    statistics: StreamStatistics  # zero for the new topics


def replace_weak_topics(
    rows: Any, dictionary: Matrix, statistics: StreamStatistics, rng: np.random.Generator
) -> Replacement | None:
    """Fit candidates to what `dictionary` leaves unexplained in `rows`, and return None if it is better without them.

    Args:
        rows: A float32 SciPy CSR matrix of shape (row_count, vocabulary_size), in random order. Half of the rows fit
            the candidates and the other half score them, so a candidate that only memorises rows scores zero.
        dictionary: Shape (vocabulary_size, topic_count). A column of zeros is unused.
        statistics: A topic is scored on these and a candidate on `rows`, so a topic that pauses keeps its column.
        rng: Selects the rows that initialise the candidates.
    """
    topic_count = dictionary.shape[1]
    # Candidates are zero outside the words of `rows`, so the search does not grow with the vocabulary.
    words = np.flatnonzero(np.bincount(rows.indices, minlength=len(dictionary)))
    rows = rows[:, words]
    search = _CandidateSearch(dictionary[words], dictionary.T @ dictionary)
    training_rows, validation_rows = rows[::2], rows[1::2]
    training_weights = search.fit_candidates(training_rows, rng)
    if training_weights is None:
        return None
    validation_weights = search.infer_weights(validation_rows)
    training_centroids = training_rows.T @ training_weights[:, topic_count:]
    validation_centroids = validation_rows.T @ validation_weights[:, topic_count:]
    is_novel = search.compute_novelties(training_centroids, validation_centroids) >= _MIN_NOVELTY
    used_columns = np.flatnonzero(np.diag(search.gram))
    unused_columns = np.flatnonzero(np.diag(search.gram) == 0)
    if not is_novel.any() and not len(unused_columns):
        return None
    candidates = search.select_independent_candidates(validation_weights)
    filler_count = max(0, len(unused_columns) - int(is_novel[candidates].sum()))
    candidates = np.append(candidates[is_novel[candidates]], candidates[~is_novel[candidates]][:filler_count])
    if not len(candidates):
        return None

    centroid_gram = _compute_centroid_gram(
        _scale_centroids(
            statistics.cross_product[:, used_columns],
            np.diag(statistics.weight_gram)[used_columns] * statistics.row_counts[used_columns],
        ),
        words,
        *(
            _scale_centroids(
                centroids[:, candidates], np.square(weights[:, topic_count + candidates]).sum(axis=0) * len(weights)
            )
            for centroids, weights in (
                (training_centroids, training_weights),
                (validation_centroids, validation_weights),
            )
        ),
    )
    kept = _select_distinct_topics(centroid_gram, len(used_columns), topic_count)
    new_topics = search.candidates[:, candidates[kept[kept >= len(used_columns)] - len(used_columns)]]
    if not new_topics.size:
        return None

    kept_columns = used_columns[kept[kept < len(used_columns)]]
    dropped_columns = np.setdiff1d(used_columns, kept_columns)
    new_dictionary = dictionary.copy()
    new_dictionary[:, dropped_columns] = 0
    new_dictionary[np.ix_(words, np.append(unused_columns, dropped_columns)[: new_topics.shape[1]])] = new_topics
    return Replacement(new_dictionary, _merge_statistics(statistics, kept_columns, dropped_columns))


def _scale_centroids(centroids: Matrix, squared_scales: NDArray[np.floating]) -> Matrix:
    """Return a row for each column of `centroids`, whose squared norm is the topic's energy per row of the data.

    `squared_scales` are the sums of the squared weights, times the row count.
    """
    scaled = np.ascontiguousarray(centroids.T) / np.sqrt(squared_scales).clip(1e-30).astype(np.float32)[:, None]
    # The word that selects a split's rows dominates its centroid, so each top word is capped at the second.
    top_entries = np.arange(len(scaled)), scaled.argmax(axis=1)
    top_values = scaled[top_entries]
    scaled[top_entries] = 0
    second_values = scaled.max(axis=1)
    scaled[top_entries] = np.where(second_values > 0, second_values, top_values)
    return np.asarray(scaled)


def _compute_centroid_gram(
    topic_centroids: Matrix, words: NDArray[np.intp], training_centroids: Matrix, validation_centroids: Matrix
) -> NDArray[np.float64]:
    """Return the Gram matrix of the topics' centroids followed by the candidates', which have only `words`."""
    products = topic_centroids[:, words] @ (training_centroids + validation_centroids).T / 2
    # The product of the two halves has no contribution from sampling noise.
    candidate_gram = training_centroids @ validation_centroids.T
    return np.block(
        [[topic_centroids @ topic_centroids.T, products], [products.T, (candidate_gram + candidate_gram.T) / 2]]
    ).astype(float)


def _select_distinct_topics(gram: NDArray[np.float64], incumbent_count: int, max_topic_count: int) -> NDArray[np.intp]:
    """Repeatedly merge the weakest or most redundant centroid into its nearest, and return the columns left."""
    energies = np.diag(gram).copy()
    squared_cosines = (np.square(gram) / np.outer(energies, energies).clip(1e-200)).clip(max=1)
    np.fill_diagonal(squared_cosines, 0)
    # Of an existing topic and a similar candidate, the candidate is the redundant one.
    squared_cosines[:incumbent_count, incumbent_count:] = 0
    bonuses = np.where(np.arange(len(gram)) < incumbent_count, _INCUMBENT_BONUS, 1)
    is_duplicate = squared_cosines[:, :incumbent_count].max(axis=1, initial=0) > _MAX_NEW_TOPIC_COSINE**2
    bonuses[incumbent_count:][is_duplicate[incumbent_count:]] = 0
    kept = np.arange(len(gram))
    while len(kept) > max_topic_count:
        similarities = squared_cosines[np.ix_(kept, kept)]
        weakest = np.argmin(bonuses[kept] * energies[kept] * np.square(1 - similarities.max(axis=1)))
        nearest = np.argmax(similarities[weakest])
        if max(kept[weakest], kept[nearest]) < incumbent_count and energies[kept[weakest]] > energies[kept[nearest]]:
            # The main part of a split topic is the most redundant, but it is the one that keeps its column.
            weakest, nearest = nearest, weakest
        energies[kept[nearest]] += similarities[weakest, nearest] * energies[kept[weakest]]
        kept = np.delete(kept, weakest)
    return kept


def _merge_statistics(
    statistics: StreamStatistics, kept_columns: NDArray[np.intp], dropped_columns: NDArray[np.intp]
) -> StreamStatistics:
    """Move the weights of each dropped topic to the kept topics whose centroids approximate its centroid."""
    weight_gram, cross_product, row_counts = statistics
    transform = np.zeros_like(weight_gram)
    transform[kept_columns, kept_columns] = 1
    if len(kept_columns) and len(dropped_columns):
        centroids = cross_product / np.diag(weight_gram).clip(1e-30)
        gram = centroids.T @ centroids
        transform[np.ix_(dropped_columns, kept_columns)] = _solve_non_negative(
            gram[np.ix_(kept_columns, kept_columns)], gram[np.ix_(dropped_columns, kept_columns)]
        )
    row_counts = row_counts * np.diag(transform)
    return StreamStatistics(transform.T @ weight_gram @ transform, cross_product @ transform, row_counts)


def _solve_non_negative(gram: Matrix, targets: Matrix, initial: Matrix | None = None) -> Matrix:
    """Call `run_coordinate_descent` on unpadded matrices, starting from `initial` or from zero."""
    solution = allocate_factor(*targets.shape) if initial is None else pad_factor(initial)
    sweep_count = _COLD_SWEEP_COUNT if initial is None else _WARM_SWEEP_COUNT
    run_coordinate_descent(np.ascontiguousarray(gram, np.float32), pad_factor(targets), sweep_count, solution)
    return solution[:, : len(gram)]


class _CandidateSearch:
    """Candidate topics beside a fixed dictionary. Weights have the dictionary's columns, then the candidates'."""

    def __init__(self, topics: Matrix, gram: Matrix) -> None:
        self.topics = topics  # the dictionary's rows for the words of the batch
        self.gram = gram  # of the whole dictionary
        self.candidates = np.zeros((len(topics), 0), np.float32)

    def _compute_joint_gram(self) -> Matrix:
        products = self.topics.T @ self.candidates
        return np.block([[self.gram, products], [products.T, self.candidates.T @ self.candidates]])

    def infer_weights(self, rows: Any, initial: Matrix | None = None) -> Matrix:
        targets = np.hstack((rows @ self.topics, rows @ self.candidates))
        return _solve_non_negative(self._compute_joint_gram(), targets, initial)

    def fit_candidates(self, rows: Any, rng: np.random.Generator) -> Matrix | None:
        """Fit the candidates and return the weights of `rows`, or None if the dictionary explains every row."""
        topic_count = len(self.gram)
        weights = self.infer_weights(rows)
        squared_errors = rows.power(2).sum(axis=1) - np.einsum("pt,pt->p", weights @ self.gram, weights)
        squared_errors = squared_errors.astype(float).clip(0)
        unused_count = int(np.sum(np.diag(self.gram) == 0))
        candidate_count = max(unused_count, min(max(topic_count, _MIN_CANDIDATE_COUNT), _MAX_CANDIDATE_COUNT))
        candidate_count = min(candidate_count, int(np.count_nonzero(squared_errors)))
        if not candidate_count:
            return None
        seed_rows = rng.choice(len(weights), candidate_count, replace=False, p=squared_errors / squared_errors.sum())
        self._set_candidates((rows[seed_rows].toarray().T - self.topics @ weights[seed_rows].T).clip(0))
        weights = self.infer_weights(rows)
        for _ in range(_CANDIDATE_STEP_COUNT):
            candidate_weights = weights[:, topic_count:]
            products = weights.T @ candidate_weights
            targets = rows.T @ candidate_weights - self.topics @ products[:topic_count]
            candidate_weights *= self._set_candidates(
                _solve_non_negative(products[topic_count:], targets, self.candidates)
            )
            weights = self.infer_weights(rows, weights)
        return weights

    def _set_candidates(self, candidates: Matrix) -> Matrix:
        """Store `candidates` with columns of unit norm, and return their original norms."""
        norms = np.sqrt(np.einsum("wt,wt->t", candidates, candidates))
        self.candidates = candidates / norms.clip(1e-20)
        return np.asarray(norms)

    def compute_novelties(self, training_centroids: Matrix, validation_centroids: Matrix) -> NDArray[np.float64]:
        """Return the fraction of the energy of each candidate's centroid that the dictionary does not explain.

        A centroid, of shape (word_count,), is the weighted sum of a candidate's rows. Energies are products of the two
        halves' centroids, so sampling noise cancels. The top word is excluded, since it is what selects a split's rows.
        """
        top_entries = self.candidates.argmax(axis=0), np.arange(self.candidates.shape[1])
        halves = np.stack((training_centroids, validation_centroids))
        residuals = np.stack(
            [half - self.topics @ _solve_non_negative(self.gram, half.T @ self.topics).T for half in halves]
        )
        halves[:, *top_entries] = residuals[:, *top_entries] = 0
        energies = np.einsum("wt,wt->t", halves[0], halves[1], dtype=float)
        unexplained_energies = np.einsum("wt,wt->t", residuals[0], residuals[1], dtype=float)
        return np.asarray(np.divide(unexplained_energies, energies, out=np.zeros_like(energies), where=energies > 0))

    def select_independent_candidates(self, weights: Matrix) -> NDArray[np.intp]:
        """Return the candidates, strongest first, that add energy to the dictionary and to the stronger candidates."""
        topic_count = len(self.gram)
        gram = self._compute_joint_gram().astype(float)
        squared_weights = np.einsum("pt,pt->t", weights, weights, dtype=float)
        min_gain = _NEGLIGIBLE_FRACTION * (squared_weights * np.diag(gram)).max()
        selected = []
        # After Gaussian elimination of a column, the diagonal has the squared norms of the others' orthogonal parts.
        for column in (*range(topic_count), *(topic_count + np.argsort(-squared_weights[topic_count:], kind="stable"))):
            if column >= topic_count:
                if gram[column, column] * squared_weights[column] <= min_gain:
                    continue
                selected.append(column - topic_count)
            gram -= np.outer(gram[column], gram[column]) / (max(gram[column, column], 0) + 1e-5)
        return np.array(selected, np.intp)
