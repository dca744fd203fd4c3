"""The parts that Rolling-ONMF and Sliding-ONMF share."""

from typing import override

import numpy as np

from topictide.core.config.fit_tuning import DEFAULT_TUNING
from topictide.core.topics.events import detect_event_seeds
from topictide.core.topics.methods.base import SliceFitTask, TopicMethod
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix
from topictide.core.topics.nmf.solver import factorise_matrix
from topictide.core.topics.slice_model import SliceTopicModel

ONMF_DESCRIPTION = "online non-negative matrix factorisation, on tf-idf weights of each slice's own vocabulary"


class OnmfMethod(TopicMethod):
    """Online NMF with event seeds. Subclasses choose the window and the model to continue from."""

    @property
    @override
    def has_event_seeds(self) -> bool:
        return self.options.tuning.has_event_seeds

    def select_initial_model(self, task: SliceFitTask) -> SliceTopicModel | None:
        """Return the model whose topics the fit continues, or None to start from random topics."""
        return None

    @override
    def fit_dictionary(
        self, posts: CsrMatrix, vocabulary_size: int, topic_count: int, rng: np.random.Generator
    ) -> Matrix:
        # The trials of --topics auto always fit spare topics, whatever the run's own tuning.
        return factorise_matrix(
            posts, vocabulary_size, topic_count, batch_size=self.options.batch_size, rng=rng, tuning=DEFAULT_TUNING
        ).dictionary

    @override
    def fit_model(self, task: SliceFitTask) -> SliceTopicModel:
        vocabulary = task.sample.vocabulary
        initial_model = self.select_initial_model(task)
        factorisation = factorise_matrix(
            task.sample.posts,
            len(vocabulary),
            task.topic_count,
            batch_size=self.options.batch_size,
            rng=task.rng,
            previous_dictionary=initial_model.reindex_dictionary(vocabulary) if initial_model else None,
            continuity=self.options.continuity if self.is_anchored else 0.0,
            event_seeds=self._detect_events(task),
            tuning=self.options.tuning,
            on_step=task.on_step,
        )
        previous_numbers = initial_model.topic_numbers if initial_model else np.empty(0, np.intp)
        topic_numbers = factorisation.assign_topic_numbers(previous_numbers)
        model = SliceTopicModel(
            vocabulary.word_numbers, topic_numbers, factorisation.dictionary, factorisation.unanchored_dictionary
        )
        return model.select_topics(np.argsort(topic_numbers))

    def _detect_events(self, task: SliceFitTask) -> Matrix | None:
        if not self.has_event_seeds or task.previous_slice is None:
            return None
        tuning = self.options.tuning
        max_event_count = round(tuning.max_event_fraction * task.topic_count)
        return detect_event_seeds(task.sample, task.previous_slice.frequencies, max_event_count, tuning)
