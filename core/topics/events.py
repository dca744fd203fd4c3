"""Event detection. An event is a group of words that were rare in the previous slice and now co-occur."""

import numpy as np
from numpy.typing import NDArray

from topictide.core.config.fit_tuning import FitTuning
from topictide.core.runtime.jit import jit_kernel
from topictide.core.topics.coherence import count_cooccurrences
from topictide.core.topics.frequencies import DocumentFrequencies
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, add_transposed_product, allocate_factor, pad_factor
from topictide.core.topics.training_sample import TrainingSample

# How many posts of the training sample are examined.
_MAX_POST_COUNT = 50_000
# A post is a member of each event of which it has this many words.
_MIN_MEMBER_WORD_COUNT = 2


def detect_event_seeds(
    sample: TrainingSample, previous_frequencies: DocumentFrequencies, max_event_count: int, tuning: FitTuning
) -> Matrix:
    """Return an initial topic for each event, with shape (vocabulary_size, event_count) and the largest event first."""
    vocabulary_size = len(sample.vocabulary)
    posts = sample.posts.slice_rows(0, _MAX_POST_COUNT)
    rising_words = _find_rising_words(sample, previous_frequencies, tuning)
    index_by_column = np.full(vocabulary_size, -1, np.int32)
    index_by_column[rising_words] = np.arange(len(rising_words))
    cooccurrences = count_cooccurrences(posts, index_by_column, len(rising_words))
    word_groups = _group_words(cooccurrences, sample.slice_fraction * posts.row_count, tuning)

    event_by_column = np.full(vocabulary_size, -1, np.int32)
    for event, group in enumerate(word_groups):
        event_by_column[rising_words[group]] = event
    memberships = allocate_factor(posts.row_count, max(1, len(word_groups)))
    primary_counts = _mark_members(posts, event_by_column, memberships)
    min_post_count = max(
        tuning.min_event_post_count, tuning.min_event_post_fraction * sample.slice_fraction * posts.row_count
    )
    # One story can produce several groups of words, which then share their posts, so an event needs primary members.
    events = np.flatnonzero((memberships.sum(axis=0) >= min_post_count) & (primary_counts >= min_post_count / 2))
    events = events[np.argsort(-primary_counts[events], kind="stable")[:max_event_count]]
    if not len(events):
        return np.zeros((vocabulary_size, 0), np.float32)
    return _build_seeds(posts, memberships, event_by_column, events, tuning)


def _find_rising_words(
    sample: TrainingSample, previous_frequencies: DocumentFrequencies, tuning: FitTuning
) -> NDArray[np.intp]:
    """Return the columns of the words that are much more frequent than in the previous slice, by descending z-score."""
    word_numbers = sample.vocabulary.word_numbers
    counts = sample.slice_frequencies.get_counts(word_numbers).astype(float)
    previous_counts = previous_frequencies.get_counts(word_numbers).astype(float)
    size_ratio = sample.slice_frequencies.post_count / max(previous_frequencies.post_count, 1)
    expected_counts = (previous_counts + 0.5) * size_ratio
    z_scores = (counts - expected_counts) / np.sqrt(expected_counts * (1 + size_ratio) + counts / 4)
    is_rising = (counts >= tuning.min_event_word_ratio * expected_counts) & (z_scores >= tuning.min_event_word_z_score)
    columns = np.flatnonzero(is_rising)
    return np.asarray(columns[np.argsort(-z_scores[columns], kind="stable")[: tuning.max_rising_word_count]])


def _group_words(cooccurrences: NDArray[np.float64], post_count: float, tuning: FitTuning) -> list[list[int]]:
    """Cluster words greedily, and return each group's indices into the square matrix `cooccurrences`.

    A group starts from the most strongly correlated unassigned word, and grows by the word with the highest mean
    correlation to its members.
    """
    word_counts = cooccurrences.diagonal().clip(1)
    count_products = np.outer(word_counts, word_counts)
    excess_counts = cooccurrences - count_products / max(post_count, 2 * word_counts.max(initial=0))
    np.fill_diagonal(excess_counts, 0)
    correlations = excess_counts / np.sqrt(count_products)
    strengths = (excess_counts * correlations.clip(0)).sum(axis=0)
    is_unassigned = np.ones(len(word_counts), bool)
    groups = []
    for first_word in np.argsort(-strengths, kind="stable").tolist():
        if not is_unassigned[first_word]:
            continue
        group = [first_word]
        is_unassigned[first_word] = False
        correlation_sums = correlations[first_word].copy()
        while len(group) < tuning.max_event_word_count:
            candidate_sums = correlation_sums * is_unassigned
            best_word = int(candidate_sums.argmax())
            if candidate_sums[best_word] < tuning.min_event_word_correlation * len(group):
                break
            group.append(best_word)
            is_unassigned[best_word] = False
            correlation_sums += correlations[best_word]
        if len(group) >= tuning.min_event_word_count:
            groups.append(group)
    return groups


def _build_seeds(
    posts: CsrMatrix,
    memberships: Matrix,
    event_by_column: NDArray[np.int32],
    events: NDArray[np.intp],
    tuning: FitTuning,
) -> Matrix:
    """Sum the member posts of each of `events`, and discount the words outside the event's group."""
    vocabulary_size = len(event_by_column)
    padded_sums = allocate_factor(vocabulary_size, len(events))
    add_transposed_product(posts, pad_factor(memberships[:, events]), padded_sums)
    word_sums = padded_sums[:, : len(events)]
    # Without the discount, a seed would drift into an ordinary topic, or be linked to another event by common words.
    entries = slice(posts.offsets[0], posts.offsets[-1])
    mean_weights = np.bincount(posts.columns[entries], posts.values[entries], vocabulary_size) / posts.row_count
    expected_sums = np.outer(mean_weights, memberships.sum(axis=0)[events])
    context = tuning.event_context_weight * (word_sums - tuning.event_context_threshold * expected_sums).clip(0)
    return np.asarray(np.where(event_by_column[:, None] == events, word_sums, context), np.float32)


@jit_kernel
def _mark_members(posts: CsrMatrix, event_by_column: NDArray[np.int32], memberships: Matrix) -> NDArray[np.int64]:
    """Set `memberships[post, event]` to 1 for each member, and return each event's number of primary members.

    A post is a primary member of the one of its events whose words have the most weight in it.
    """
    event_count = memberships.shape[1]
    word_counts = np.zeros(event_count, np.int32)
    weights = np.zeros(event_count, np.float32)
    primary_counts = np.zeros(event_count, np.int64)
    for post in range(len(posts.offsets) - 1):
        primary_event = -1
        word_counts[:] = 0
        weights[:] = 0
        for entry in range(posts.offsets[post], posts.offsets[post + 1]):
            event = event_by_column[posts.columns[entry]]
            if event < 0:
                continue
            word_counts[event] += 1
            weights[event] += posts.values[entry]
            if word_counts[event] >= _MIN_MEMBER_WORD_COUNT:
                memberships[post, event] = 1
                if primary_event < 0 or weights[event] > weights[primary_event]:
                    primary_event = event
        if primary_event >= 0:
            primary_counts[primary_event] += 1
    return primary_counts
