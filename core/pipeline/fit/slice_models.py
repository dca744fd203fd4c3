"""Fits a run's slices in order, and passes each one what it needs of the previous slice."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from topictide.core.config.run_options import FitOptions
from topictide.core.domain.calendar import DayRange, is_undersized_slice
from topictide.core.domain.records import Slice
from topictide.core.pipeline.fit.progress_tracker import FitProgressTracker, ignore_visits
from topictide.core.pipeline.scan import scan_words
from topictide.core.runtime.hashing import compute_post_hashes
from topictide.core.runtime.ragged import Int32Array, RaggedArray
from topictide.core.runtime.threads import prefetch_items
from topictide.core.storage.corpus import Corpus, PostMask
from topictide.core.storage.texts import read_word_table
from topictide.core.text.words import find_words
from topictide.core.topics.methods.base import PreviousSlice, TopicMethod
from topictide.core.topics.slice_fitting import choose_topic_count, fit_slice_model
from topictide.core.topics.slice_model import SliceTopicModel, keep_most_used_topics, limit_topic_count
from topictide.core.topics.topic_count import TopicCountTrial
from topictide.core.topics.training_sample import Lexicon, PostBatch, TrainingSample, build_training_sample
from topictide.core.topics.vocabulary import Vocabulary


class FittedSlice(NamedTuple):
    slice: Slice
    model: SliceTopicModel
    vocabulary: Vocabulary
    trials: list[TopicCountTrial]  # empty unless --topics is auto


class SliceModelFitter:
    def __init__(
        self,
        corpus: Corpus,
        selection_mask: PostMask,
        method: TopicMethod,
        calendar: Sequence[Slice],
        tracker: FitProgressTracker,
    ) -> None:
        """`calendar` has every slice of the run, including those without posts."""
        self._corpus = corpus
        self._selection_mask = selection_mask
        self._method = method
        self._calendar = calendar
        self._tracker = tracker
        self._first_non_empty_index = next((index for index, slice_ in enumerate(calendar) if slice_.post_count), 0)
        self._lexicon = create_lexicon(corpus, method.options)
        self._previous_slice: PreviousSlice | None = None

    def resume_after(self, stored_slice: Slice, model: SliceTopicModel) -> None:
        """Continue from `stored_slice`, the latest stored slice that is not undersized, and its `model`."""
        batches = self._read_batches(stored_slice, self._tracker.record_visits)
        self._previous_slice = PreviousSlice(model, self._lexicon.count_frequencies(batch.words for batch in batches))

    def fit_slices(self, slice_indices: Sequence[int]) -> Iterator[FittedSlice]:
        """Fit the slices with these ascending indices into the calendar.

        A training sample needs no model, so each after the first is built while the previous slice is fitted. Only the
        calling thread may use the tracker, so a prefetched sample's posts are recorded here, when its slice begins.
        """
        samples = prefetch_items(self._build_samples(slice_indices))
        for index in slice_indices:
            window_post_count = sum(slice_.post_count for slice_ in self._get_window(index))
            self._tracker.begin_slice(self._calendar[index], window_post_count)
            if index != slice_indices[0]:
                self._tracker.record_visits(window_post_count)
            yield self._fit_slice(self._calendar[index], next(samples))

    def _get_window(self, index: int) -> Sequence[Slice]:
        return self._calendar[max(0, index + 1 - self._method.window_size) : index + 1]

    def _read_batches(self, slice_: Slice, record_visits: Callable[[int], None]) -> Iterator[PostBatch]:
        for batch in scan_words(self._corpus, self._selection_mask, DayRange(slice_.day, slice_.last_day)):
            yield PostBatch(compute_post_hashes(batch.index_rows), batch.tokens)
            record_visits(len(batch.post_numbers))

    def _build_samples(self, slice_indices: Sequence[int]) -> Iterator[TrainingSample]:
        for index in slice_indices:
            # `prefetch_items` produces only its first item on the calling thread.
            record_visits = self._tracker.record_visits if index == slice_indices[0] else ignore_visits
            window = self._get_window(index)
            yield build_training_sample(
                [self._read_batches(slice_, record_visits) for slice_ in window],
                sum(slice_.post_count for slice_ in window),
                self._lexicon,
                self._method.options,
                self._calendar[index].day,
                is_anchored=self._method.is_anchored and index > self._first_non_empty_index,
                use_raw_counts=self._method.uses_raw_counts,
            )

    def _fit_slice(self, slice_: Slice, sample: TrainingSample) -> FittedSlice:
        vocabulary = sample.vocabulary
        topic_count, trials = choose_topic_count(self._method, sample, slice_.day, self._tracker.record_visits)
        record_step = partial(self._tracker.record_step, vocabulary=vocabulary)
        model = fit_slice_model(self._method, sample, topic_count, slice_.day, self._previous_slice, record_step)
        # A window can have more topics than the posts of its last slice support.
        max_topic_count = limit_topic_count(slice_.post_count, topic_count)
        if model.topic_count > max_topic_count:
            batches = self._read_batches(slice_, self._tracker.record_visits)
            tokens = RaggedArray.concatenate([batch.words for batch in batches])
            model = keep_most_used_topics(model, vocabulary.compute_tfidf(*tokens), max_topic_count)
        if model.topic_count:
            model = self._method.refine_model(model, vocabulary)
        previous_topic_count = self._previous_slice.model.topic_count if self._previous_slice else 0
        if not is_undersized_slice(model.topic_count, slice_.post_count, previous_topic_count):
            self._previous_slice = PreviousSlice(model, sample.slice_frequencies)
        return FittedSlice(slice_, model, vocabulary, trials)


def create_lexicon(corpus: Corpus, options: FitOptions) -> Lexicon:
    spellings = read_word_table(corpus)
    return Lexicon(spellings, _find_stop_word_numbers(options.stop_words, spellings))


def _find_stop_word_numbers(stop_words: Sequence[str], spellings: pl.Series) -> Int32Array:
    """Return the word numbers of `stop_words`, both as given and as normalised by the posts' tokeniser."""
    if not stop_words:
        return np.empty(0, np.int32)
    words = [*stop_words, *find_words(pl.Series(stop_words))["word"]]
    return spellings.is_in(words).arg_true().to_numpy().astype(np.int32)
