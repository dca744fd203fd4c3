"""`--topics auto`: the largest number of coherent, distinct topics that both halves of a slice give in any trial."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topictide.core.topics.coherence import COHERENCE_WORD_COUNT, CoherenceAccumulator
from topictide.core.topics.description import compute_relevance, rank_words
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix

_TRIAL_TOPIC_COUNTS = (4, 8, 14, 22, 32, 45, 64)
_MAX_POSTS_PER_HALF = 10_000
# A topic is reproduced when a topic of the other half shares this many of its ten top words.
_MIN_SHARED_WORD_COUNT = 4
# A topic duplicates another when the NPMI between their words reaches this fraction of that among its own words.
_DUPLICATE_NPMI_RATIO = 0.7
# A topic is coherent from this NPMI. The threshold is lower in a slice of posts so short that most topics miss it.
_MIN_NPMI = 0.05
# The sweep reaches at least this topic count, and continues until under this fraction of the topics are accepted.
_MIN_FINAL_TOPIC_COUNT = 22
_MIN_ACCEPTED_FRACTION = 0.45


class TopicCountTrial(NamedTuple):
    topic_count: int
    npmi: float  # the mean over the first half's topics, from -1 to 1
    stability: float  # the fraction of those topics that the second half reproduces
    perplexity: float | None
    accepted_topic_count: int  # how many reproduced topics are coherent and duplicate no other


def sweep_topic_counts(
    posts: CsrMatrix,
    max_topic_count: int,
    fit_dictionary: Callable[[CsrMatrix, int], Matrix],
    compute_perplexity: Callable[[CsrMatrix, Matrix], float | None],
) -> list[TopicCountTrial]:
    """Fit two halves of the shuffled `posts` at increasing topic counts, and return the trials in that order.

    The count that `select_topic_count` selects also gets a trial, so that its coherence and perplexity are reported.
    """
    half_size = min(posts.row_count // 2, _MAX_POSTS_PER_HALF)
    first_half = posts.slice_rows(0, half_size)
    second_half = posts.slice_rows(half_size, 2 * half_size)

    def run_trial(topic_count: int) -> TopicCountTrial:
        first_dictionary = fit_dictionary(first_half, topic_count)
        second_dictionary = fit_dictionary(second_half, topic_count)
        both_halves = posts.slice_rows(0, 2 * half_size)
        npmi, stability, accepted_count = _evaluate_topics(first_dictionary, second_dictionary, both_halves)
        perplexity = compute_perplexity(second_half, first_dictionary)
        return TopicCountTrial(topic_count, npmi, stability, perplexity, accepted_count)

    trials = []
    for topic_count in sorted({min(count, max_topic_count) for count in _TRIAL_TOPIC_COUNTS}):
        trial = run_trial(topic_count)
        trials.append(trial)
        if topic_count >= _MIN_FINAL_TOPIC_COUNT and trial.accepted_topic_count < _MIN_ACCEPTED_FRACTION * topic_count:
            break
    selected_count = select_topic_count(trials)
    if all(trial.topic_count != selected_count for trial in trials):
        trials.append(run_trial(selected_count))
    return sorted(trials)


def select_topic_count(trials: list[TopicCountTrial]) -> int:
    return max(1, *(trial.accepted_topic_count for trial in trials))


def _evaluate_topics(dictionary: Matrix, other_dictionary: Matrix, posts: CsrMatrix) -> tuple[float, float, int]:
    """Return the mean NPMI, the stability and the number of accepted topics of `dictionary`."""
    top_words = rank_words(compute_relevance(dictionary), COHERENCE_WORD_COUNT)
    other_top_words = rank_words(compute_relevance(other_dictionary), COHERENCE_WORD_COUNT)
    coherence = CoherenceAccumulator(top_words, len(dictionary))
    coherence.add_posts(posts)
    npmis = np.array([-1 if npmi is None else npmi for npmi, _ in coherence.compute_scores()])
    is_reproduced = [any(_is_same_topic(words, other) for other in other_top_words) for words in top_words]
    min_npmi = min(_MIN_NPMI, float(np.quantile(npmis, 0.75)))
    accepted_topics: list[int] = []
    for topic in np.argsort(-npmis, kind="stable"):
        if not is_reproduced[topic] or npmis[topic] < min_npmi:
            continue
        duplicate_threshold = _DUPLICATE_NPMI_RATIO * coherence.compute_cross_npmi(topic, topic)
        if all(coherence.compute_cross_npmi(topic, other) < duplicate_threshold for other in accepted_topics):
            accepted_topics.append(topic)
    return float(npmis.mean()), float(np.mean(is_reproduced)), len(accepted_topics)


def _is_same_topic(words: NDArray[np.intp], other_words: NDArray[np.intp]) -> bool:
    shared_count = len(set(words.tolist()).intersection(other_words.tolist()))
    return shared_count >= min(_MIN_SHARED_WORD_COUNT, (len(words) + 1) // 2)
