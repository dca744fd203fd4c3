"""Fits and stores a run slice by slice. Each slice is one transaction, so an interrupted run can resume."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from topictide.core.config.run_options import MAX_TOP_WORDS
from topictide.core.domain.calendar import DayRange
from topictide.core.domain.records import Run, Slice, Topic, find_last_full_slice
from topictide.core.pipeline.fit.progress_tracker import FitProgressTracker, ignore_visits
from topictide.core.pipeline.fit.slice_models import FittedSlice, SliceModelFitter
from topictide.core.pipeline.fit.topic_ids import TopicIdAllocator
from topictide.core.pipeline.scan import scan_words
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.runtime.threads import SerialExecutor, prefetch_items
from topictide.core.storage import arrays
from topictide.core.storage.assignments import SLICE_ASSIGNMENT_DTYPE, read_dictionary, save_dictionary
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus, PostMask
from topictide.core.storage.diagnostics import SweepTrial, save_sweep_trials
from topictide.core.storage.files import generate_file_name
from topictide.core.storage.runs import get_slice_path, save_slice, update_run
from topictide.core.topics.coherence import CoherenceAccumulator
from topictide.core.topics.description import UNASSIGNED, TopicShareAccumulator, compute_top_words
from topictide.core.topics.methods.base import WeightSolver, create_topic_method
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector
from topictide.core.topics.nmf.solver import Indices
from topictide.core.topics.slice_model import SliceTopicModel
from topictide.core.topics.vocabulary import Vocabulary

# Fitting a small slice cannot keep two cores busy, so slices up to this size are stored while the next one is fitted.
_MAX_BACKGROUND_POST_COUNT = 250_000


class RunFitter:
    def __init__(self, catalogue: Catalogue, corpus: Corpus, selection_mask: PostMask, run: Run) -> None:
        self._catalogue = catalogue
        self._corpus = corpus
        self._selection_mask = selection_mask
        self._run = run
        self._method = create_topic_method(run.fit_options)

    def fit_run(self, calendar: Sequence[Slice], stored_slices: Sequence[Slice], reporter: ProgressReporter) -> None:
        """Fit and store each slice of `calendar` that has posts and is not among `stored_slices`."""
        id_allocator = None if self._run.is_measured else TopicIdAllocator(self._catalogue, self._run, stored_slices)
        non_empty_slices = [slice_ for slice_ in calendar if slice_.post_count]
        tracker = FitProgressTracker(reporter, non_empty_slices, len(stored_slices), self._run.fit_options.batch_size)
        model_fitter = SliceModelFitter(self._corpus, self._selection_mask, self._method, calendar, tracker)
        if last_full_slice := find_last_full_slice(stored_slices):
            model_fitter.resume_after(last_full_slice, self._read_model(last_full_slice))
        stored_days = {slice_.day for slice_ in stored_slices}
        pending_indices = [
            index for index, slice_ in enumerate(calendar) if slice_.post_count and slice_.day not in stored_days
        ]

        def store_slice(fitted: FittedSlice, record_visits: Callable[[int], None]) -> None:
            slice_ = self._write_slice_files(fitted, record_visits)
            run = self._run
            trials = (SweepTrial(slice_.day, *trial) for trial in fitted.trials)
            with self._catalogue.transaction():
                save_slice(self._catalogue, run.number, slice_)
                save_sweep_trials(self._catalogue, run.number, trials)
                if id_allocator:
                    id_allocator.append_slice(slice_)
                update_run(self._catalogue, run, elapsed_seconds=run.elapsed_seconds + tracker.elapsed_seconds)

        with SerialExecutor() as executor:
            for fitted in model_fitter.fit_slices(pending_indices):
                is_last = fitted.slice is calendar[pending_indices[-1]]
                if fitted.slice.post_count <= _MAX_BACKGROUND_POST_COUNT and not is_last:
                    tracker.record_visits(fitted.slice.post_count)
                    executor.submit(partial(store_slice, fitted, ignore_visits))
                else:
                    executor.wait()
                    store_slice(fitted, tracker.record_visits)
                tracker.finish_slice()

    def _read_model(self, slice_: Slice) -> SliceTopicModel:
        word_numbers, dictionary = read_dictionary(self._catalogue, slice_)
        return SliceTopicModel(word_numbers, np.array([topic.number for topic in slice_.topics]), dictionary)

    def _write_slice_files(self, fitted: FittedSlice, record_visits: Callable[[int], None]) -> Slice:
        """Write every post's main topic and the dictionary, and return the slice with its file name and topics."""
        slice_ = replace(fitted.slice, file_name=generate_file_name())
        model = fitted.model
        top_words = compute_top_words(model.dictionary, model.unanchored_dictionary, MAX_TOP_WORDS)
        totals = TopicShareAccumulator(model.dictionary)
        coherence = CoherenceAccumulator([words for words, _ in top_words], len(fitted.vocabulary))
        solve_weights = self._method.make_weight_solver(model, fitted.vocabulary)
        # The column UNASSIGNED is -1, so it selects the appended element.
        number_by_column = np.append(model.topic_numbers, UNASSIGNED)
        path = get_slice_path(self._catalogue, slice_, "posts.npy")
        with arrays.open_array_writer(path, SLICE_ASSIGNMENT_DTYPE, slice_.post_count) as append_rows:
            batches = prefetch_items(self._infer_batches(slice_, fitted.vocabulary, solve_weights))
            for post_numbers, tfidf_rows, weights in batches:
                coherence.add_posts(tfidf_rows)
                main_columns, typicality = totals.assign_posts(tfidf_rows, weights)
                assignments = np.empty(len(post_numbers), SLICE_ASSIGNMENT_DTYPE)
                assignments["post"] = post_numbers
                assignments["topic"] = number_by_column[main_columns]
                assignments["typicality"] = typicality
                append_rows(assignments)
                record_visits(len(post_numbers))
        save_dictionary(self._catalogue, slice_, model.word_numbers, model.dictionary)
        assigned_count = int(totals.post_counts.sum())
        # A window has topics even when no post of its last slice has a word. Such a slice is stored without them.
        topics = _build_topics(fitted, top_words, totals, coherence) if assigned_count else []
        return replace(slice_, unassigned_count=slice_.post_count - assigned_count, topics=topics)

    def _infer_batches(
        self, slice_: Slice, vocabulary: Vocabulary, solve_weights: WeightSolver
    ) -> Iterator[tuple[arrays.Array, CsrMatrix, Matrix]]:
        """Yield the post numbers, tf-idf rows and topic weights of each batch of the slice's posts."""
        for batch in scan_words(self._corpus, self._selection_mask, DayRange(slice_.day, slice_.last_day)):
            tfidf_rows = vocabulary.compute_tfidf(*batch.tokens)
            yield batch.post_numbers, tfidf_rows, solve_weights(batch.tokens, tfidf_rows)


def _build_topics(
    fitted: FittedSlice,
    top_words: Sequence[tuple[Indices, Vector]],
    totals: TopicShareAccumulator,
    coherence: CoherenceAccumulator,
) -> list[Topic]:
    vocabulary = fitted.vocabulary
    shares = totals.shares
    coherence_scores = coherence.compute_scores()
    topics = []
    for column, (words, word_weights) in enumerate(top_words):
        npmi, umass = coherence_scores[column]
        topics.append(
            Topic(
                day=fitted.slice.day,
                number=int(fitted.model.topic_numbers[column]),
                share=float(shares[column]),
                post_count=int(totals.post_counts[column]),
                npmi=npmi,
                umass=umass,
                words=" ".join(vocabulary.spellings.gather(words).to_list()),
                tokens=vocabulary.tokens[words].tobytes(),
                weights=word_weights.tobytes(),
            )
        )
    return topics
