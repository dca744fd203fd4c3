"""The steps of fitting one slice that are the same for every method: seeding, limits and `--topics auto`."""

from collections.abc import Callable

import numpy as np

from topictide.core.config.run_options import MAX_TOPICS
from topictide.core.topics.methods.base import PreviousSlice, SliceFitTask, TopicMethod
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix
from topictide.core.topics.nmf.solver import FitStep
from topictide.core.topics.slice_model import SliceTopicModel, limit_topic_count
from topictide.core.topics.topic_count import TopicCountTrial, select_topic_count, sweep_topic_counts
from topictide.core.topics.training_sample import TrainingSample


def choose_topic_count(
    method: TopicMethod, sample: TrainingSample, day: int, record_visits: Callable[[int], None]
) -> tuple[int, list[TopicCountTrial]]:
    """Return the number of topics for the slice that starts on `day`, and the trials that `--topics auto` ran.

    `record_visits` is called with the number of posts of each trial fit.
    """
    options = method.options
    if options.topics != "auto":
        return options.topics, []
    vocabulary_size = len(sample.vocabulary)
    max_topic_count = min(limit_topic_count(sample.posts.row_count // 2, MAX_TOPICS), vocabulary_size)
    if max_topic_count < 2:
        return 1, []

    def fit_half_sample(half: CsrMatrix, topic_count: int) -> Matrix:
        record_visits(half.row_count)
        # The first offset gives the two halves different seeds.
        rng = np.random.default_rng([options.seed, day % 2**32, half.offsets[0]])
        return method.fit_dictionary(half, vocabulary_size, topic_count, rng)

    trials = sweep_topic_counts(sample.posts, max_topic_count, fit_half_sample, method.compute_perplexity)
    return select_topic_count(trials), trials


def fit_slice_model(
    method: TopicMethod,
    sample: TrainingSample,
    topic_count: int,
    day: int,
    previous_slice: PreviousSlice | None,
    on_step: Callable[[FitStep], None],
) -> SliceTopicModel:
    """Fit at most `topic_count` topics for the slice that starts on `day`. A sample with no words gives no topics."""
    vocabulary = sample.vocabulary
    if not len(vocabulary) or not sample.posts.row_count:
        return SliceTopicModel.from_dictionary(vocabulary, np.zeros((len(vocabulary), 0), np.float32))
    topic_count = min(limit_topic_count(sample.posts.row_count, topic_count), len(vocabulary))
    rng = np.random.default_rng([method.options.seed, day % 2**32])
    return method.fit_model(SliceFitTask(sample, topic_count, rng, previous_slice, on_step))
