"""The scoring job. It scores only the posts that are pending for its model, so a cancelled job resumes."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import takewhile

import numpy as np
import polars as pl

from topictide.core.classification.inference import Classifier
from topictide.core.classification.model_cards import ResolvedModel
from topictide.core.classification.predictions import Predictions
from topictide.core.config.model_options import ScoreOptions
from topictide.core.domain.calendar import parse_day_range
from topictide.core.pipeline.score.input_scores import find_score_column, parse_input_scores
from topictide.core.pipeline.score.order import iterate_scoring_rounds
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.runtime.threads import map_parallel
from topictide.core.storage.arrays import Array
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus, Segment
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.scores import PENDING, UNSCORED, Scorer, update_scorer
from topictide.core.storage.texts import fetch_posts, read_rows

_COMMIT_INTERVAL_SECONDS = 2.0
# The batch size adapts to this duration: larger batches need less padding, and smaller ones can be cancelled sooner.
_TARGET_BATCH_SECONDS = 0.7
_MIN_BATCH_SIZE = 32


def score_posts(
    catalogue: Catalogue, scorer: Scorer, model: ResolvedModel | None, options: ScoreOptions, reporter: ProgressReporter
) -> None:
    """Score the posts that are pending for `scorer`. If `model` is None, parse the input's sentiment column."""
    job = _ScoringJob(catalogue, scorer, reporter)
    metadata = Metadata(catalogue)
    load_options = metadata.load_options
    try:
        if model is None:
            column = find_score_column(load_options, metadata.column_names) or ""
            job.score_by_segment(column, partial(parse_input_scores, options=load_options))
            return
        classifier = Classifier(model, load_options.language, lambda: reporter.update_progress(stage="converting"))
        if classifier.is_fast and not (options.per_day or options.since or options.until):
            job.score_by_segment("text", classifier.classify_texts)
        else:
            job.score_by_day(classifier, options)
    finally:
        job.commit_counts()


class _ScoringJob:
    """Writes predictions, and tracks how many non-duplicate posts are pending, unscored and scored."""

    def __init__(self, catalogue: Catalogue, scorer: Scorer, reporter: ProgressReporter) -> None:
        self._catalogue = catalogue
        self._scorer = scorer
        self._reporter = reporter
        self._corpus = Corpus(catalogue)
        self._post_counts_by_day = Metadata(catalogue).post_counts_by_day

        # These two describe the state at the start of the job.
        self._processed_counts_by_day = Counter(self._post_counts_by_day)
        self._unfinished_segments: list[Segment] = []

        # The lock guards the counts and the progress, which `score_by_segment` updates from several threads.
        self._lock = threading.Lock()
        self._pending_count = 0
        self._unscored_count = 0
        self._scored_count = 0
        self._stage_post_count = 0
        self._stage_start_time = 0.0
        self._last_commit_time = 0.0
        self._count_stored_states()

    def score_by_segment(self, column: str, predict: Callable[[pl.Series], Predictions]) -> None:
        """Apply `predict` to `column` of all pending posts, one segment per thread."""

        def score_segment(segment_index: int) -> None:
            segment = self._unfinished_segments[segment_index]
            is_kept = self._corpus.unpack_kept_mask(segment)
            rows = np.flatnonzero(is_kept & (self._scorer.read_records(segment)["state"] == PENDING))
            self._write_predictions(segment, rows, predict(read_rows(segment, rows, [column]).to_series()))
            self._advance_progress(len(rows))

        processed_count = self._unscored_count + self._scored_count
        self._begin_stage(processed_count, processed_count + self._pending_count)
        map_parallel(score_segment, len(self._unfinished_segments))

    def score_by_day(self, classifier: Classifier, options: ScoreOptions) -> None:
        """Score up to `options.per_day` random posts of each day in the date range, covering all days evenly."""
        first_day, last_day = parse_day_range(options.since, options.until)
        quotas = {
            day: min(post_count, options.per_day or post_count)
            for day, post_count in self._post_counts_by_day.items()
            if first_day <= day <= last_day
        }
        initial_done = sum(min(self._processed_counts_by_day[day], quota) for day, quota in quotas.items())
        total = sum(quotas.values())
        self._begin_stage(initial_done, total)
        batch_size = _MIN_BATCH_SIZE
        try:
            rounds = iterate_scoring_rounds(self._corpus, self._scorer, quotas, self._post_counts_by_day, options.seed)
            for post_numbers in rounds:
                texts = fetch_posts(self._corpus, post_numbers, ["text"]).to_series()
                start = 0
                while start < len(post_numbers):
                    batch_start_time = time.monotonic()
                    batch = slice(start, start + batch_size)
                    self._score_batch(classifier, post_numbers[batch], texts[batch])
                    self._resume_stage_after_conversion(initial_done, total)
                    self._advance_progress(len(post_numbers[batch]))
                    start += batch_size
                    growth_factor = min(2, _TARGET_BATCH_SECONDS / (time.monotonic() - batch_start_time))
                    batch_size = max(_MIN_BATCH_SIZE, int(batch_size * growth_factor))
        finally:
            self._scorer.sync_files(self._unfinished_segments)

    def commit_counts(self) -> None:
        """Store the counts in the catalogue. The corpus version is stored only when no post is pending."""
        self._last_commit_time = time.monotonic()
        written_segments = takewhile(lambda segment: self._scorer.get_path(segment).exists(), self._corpus.segments)
        update_scorer(
            self._catalogue,
            self._scorer,
            scored_count=self._scored_count,
            unscored_count=self._unscored_count,
            covered_post_count=sum(segment.post_count for segment in written_segments),
            corpus_version=0 if self._pending_count else self._corpus.version,
        )

    def _count_stored_states(self) -> None:
        """Initialise the counts and the unfinished segments from the scorer's files."""
        last_load = Metadata(self._catalogue).last_load
        was_complete_before_last_load = (
            last_load.previous_version == self._scorer.corpus_version
            and last_load.corpus_version == self._corpus.version
        )
        # In that case the stored counts cover the posts that the load did not change, and their files are not read.
        first_post = last_load.first_changed_post if was_complete_before_last_load else 0
        if first_post:
            self._unscored_count = self._scorer.unscored_count
            self._scored_count = self._scorer.scored_count
        for segment in self._corpus.segments:
            if segment.first_post < first_post:
                continue
            is_kept = self._corpus.unpack_kept_mask(segment)
            states = np.array(self._scorer.read_records(segment)["state"])
            is_pending = is_kept & (states == PENDING)
            pending_count = int(np.count_nonzero(is_pending))
            unscored_count = int(np.count_nonzero(is_kept & (states == UNSCORED)))
            self._pending_count += pending_count
            self._unscored_count += unscored_count
            self._scored_count += int(np.count_nonzero(is_kept)) - pending_count - unscored_count
            self._processed_counts_by_day.subtract(segment.count_by_day(is_pending))
            if pending_count:
                self._unfinished_segments.append(segment)

    def _score_batch(self, classifier: Classifier, post_numbers: Array, texts: pl.Series) -> None:
        probabilities, class_indices = classifier.classify_texts(texts)
        for segment, batch_indices, rows in self._corpus.locate_posts(post_numbers):
            predictions = Predictions(probabilities[batch_indices], class_indices[batch_indices])
            self._write_predictions(segment, rows, predictions)

    def _write_predictions(self, segment: Segment, rows: Array, predictions: Predictions) -> None:
        self._scorer.write_records(segment, rows, predictions.probabilities, predictions.class_indices)
        scored_count = int(np.count_nonzero(predictions.class_indices >= 0))
        with self._lock:
            # `_pending_count` is updated last, so that an interrupt here cannot mark stale counts as complete.
            self._scored_count += scored_count
            self._unscored_count += len(rows) - scored_count
            self._pending_count -= len(rows)

    def _begin_stage(self, done: int, total: int) -> None:
        self._reporter.begin_stage("scoring", total)
        self._reporter.update_progress(done=done, model=self._scorer.name)
        self._stage_start_time = self._reporter.read_clock()
        self._stage_post_count = 0

    def _resume_stage_after_conversion(self, initial_done: int, total: int) -> None:
        """Restart the "scoring" stage, and its rate estimate, if a model's conversion has changed the stage."""
        if self._reporter.progress.stage != "scoring":
            done = self._reporter.progress.done
            self._begin_stage(initial_done, total)
            self._reporter.update_progress(done=max(done, self._reporter.progress.done))

    def _advance_progress(self, post_count: int) -> None:
        """Report `post_count` more processed posts, and commit if the interval has elapsed."""
        with self._lock:
            self._stage_post_count += post_count
            progress = self._reporter.progress
            rate = self._stage_post_count / max(self._reporter.read_clock() - self._stage_start_time, 1e-3)
            done = min(progress.total, progress.done + post_count)
            if time.monotonic() > self._last_commit_time + _COMMIT_INTERVAL_SECONDS:
                self.commit_counts()
            seconds_left = (progress.total - done) / rate
            self._reporter.update_progress(done=done, posts_per_second=rate, seconds_left=seconds_left)
