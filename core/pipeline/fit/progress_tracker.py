"""Converts the work of fitting into progress: batches, rate, remaining time, loss and a preview of the topics."""

import math
from collections.abc import Sequence

from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.domain.records import Slice
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.topics.description import compute_relevance, rank_words
from topictide.core.topics.nmf.solver import FitStep
from topictide.core.topics.vocabulary import Vocabulary

# The minimum time since the last preview. It is longer for an intermediate step, so that a slice that finishes quickly
# shows its result and not its first, random, steps.
_FINAL_PREVIEW_INTERVAL_SECONDS = 0.25
_INTERMEDIATE_PREVIEW_INTERVAL_SECONDS = 0.375
_PREVIEW_WORD_COUNT = 10
# The fixed cost of a slice, as a number of posts.
_SLICE_OVERHEAD_POST_COUNT = 10_000


def ignore_visits(_post_count: int) -> None:
    """Replace `FitProgressTracker.record_visits` in work that may run on another thread."""


class FitProgressTracker:
    """Measures a slice's progress in visits: one post processed once, by counting, by a step or by assignment.

    It is not thread-safe. Its updates raise if the job was cancelled.
    """

    def __init__(
        self, reporter: ProgressReporter, slices: Sequence[Slice], finished_count: int, batch_size: int
    ) -> None:
        """`slices` are those with posts, of which the first `finished_count` need no work."""
        self._reporter = reporter
        self._batch_size = batch_size
        # Work is measured in posts, including each slice's overhead.
        self._total_work = sum(slice_.post_count + _SLICE_OVERHEAD_POST_COUNT for slice_ in slices[finished_count:])
        self._finished_work = 0
        self._finished_post_count = 0
        self._start_time = reporter.read_clock()
        self._last_preview_time = self._start_time - _FINAL_PREVIEW_INTERVAL_SECONDS
        # Of the current slice.
        self._slice_post_count = 0
        self._visit_count = 0
        self._expected_visit_count = 0
        self._losses: list[float] = []
        reporter.begin_stage("fitting", len(slices))
        reporter.update_progress(done=finished_count)

    @property
    def elapsed_seconds(self) -> float:
        return self._reporter.read_clock() - self._start_time

    def begin_slice(self, slice_: Slice, window_post_count: int) -> None:
        self._slice_post_count = slice_.post_count
        self._visit_count = 0
        self._losses = []
        # Counting, fitting and assignment each visit the posts. The first step corrects this estimate.
        self._expected_visit_count = 4 * window_post_count + slice_.post_count
        self._reporter.update_progress(slice=convert_day_to_date(slice_.day).isoformat())

    def record_visits(self, post_count: int) -> None:
        self._visit_count += post_count
        self._expected_visit_count = max(self._expected_visit_count, self._visit_count)
        slice_fraction = self._visit_count / max(self._expected_visit_count, 1)
        seconds = max(self.elapsed_seconds, 1e-3)
        work = self._finished_work + slice_fraction * (self._slice_post_count + _SLICE_OVERHEAD_POST_COUNT)
        self._reporter.update_progress(
            batches_done=math.ceil(self._visit_count / self._batch_size),
            batches_total=math.ceil(self._expected_visit_count / self._batch_size),
            posts_per_second=(self._finished_post_count + slice_fraction * self._slice_post_count) / seconds,
            seconds_left=seconds * (self._total_work - work) / max(work, 1),
        )

    def record_step(self, step: FitStep, vocabulary: Vocabulary) -> None:
        # The list is copied because the published progress refers to the previous one.
        self._losses = [*self._losses, round(step.loss, 5)]
        remaining_visit_count = step.remaining_post_count + self._slice_post_count
        self._expected_visit_count = self._visit_count + step.post_count + remaining_visit_count
        self.record_visits(step.post_count)
        is_final = step.remaining_post_count == 0
        interval = _FINAL_PREVIEW_INTERVAL_SECONDS if is_final else _INTERMEDIATE_PREVIEW_INTERVAL_SECONDS
        if self._reporter.read_clock() - self._last_preview_time >= interval:
            self._publish_preview(step, vocabulary)

    def _publish_preview(self, step: FitStep, vocabulary: Vocabulary) -> None:
        """Report each topic's top words, and whether it is new among topics that continue from the previous slice."""
        self._last_preview_time = self._reporter.read_clock()
        ranked_words = rank_words(compute_relevance(step.dictionary), _PREVIEW_WORD_COUNT)
        has_continued_topics = bool((step.parent_columns >= 0).any())
        topics = [
            (" ".join(vocabulary.spellings.gather(words).to_list()), has_continued_topics and parent_column < 0)
            for words, parent_column in zip(ranked_words, step.parent_columns.tolist(), strict=True)
            if len(words)
        ]
        self._reporter.update_progress(topics=topics, losses=self._losses, preview_of=self._reporter.progress.slice)

    def finish_slice(self) -> None:
        self._finished_work += self._slice_post_count + _SLICE_OVERHEAD_POST_COUNT
        self._finished_post_count += self._slice_post_count
        self._reporter.update_progress(done=self._reporter.progress.done + 1)
