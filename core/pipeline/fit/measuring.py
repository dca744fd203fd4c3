"""Assigns every post of every slice to one of the run's subjects or to none, and stores the result."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from topictide.core.domain.calendar import DayRange
from topictide.core.domain.records import FIRST_MEASURED_NUMBER, Measurement, Run, Slice, Topic
from topictide.core.evolution.chains import get_top_tokens
from topictide.core.pipeline.fit.post_vectors import encode_posts
from topictide.core.pipeline.fit.subject_fitting import SEED_WORD_COUNT, RunPosts, fit_run_subjects, get_subject_tuning
from topictide.core.pipeline.scan import scan_words
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.runtime.threads import prefetch_items
from topictide.core.storage import arrays
from topictide.core.storage.anchors import allocate_topic_ids
from topictide.core.storage.assignments import SUBJECT_ASSIGNMENT_DTYPE, get_subjects_path
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus, PostMask
from topictide.core.storage.files import generate_file_name
from topictide.core.storage.runs import get_slice_path, read_slices, save_measurement, update_run
from topictide.core.topics.description import FULL_TYPICALITY_WORD_COUNT, UNASSIGNED
from topictide.core.topics.subjects.features import PostFeatures
from topictide.core.topics.subjects.model import FittedSubjects
from topictide.core.topics.subjects.slice_words import SubjectWordCounter

_STORED_WORD_COUNT = 30
# Products of typicalities are summed as integers, so that the order of the posts cannot change an owner.
_VOTE_SCALE = 1024


def load_run_posts(
    catalogue: Catalogue, corpus: Corpus, selection_mask: PostMask, run: Run, reporter: ProgressReporter
) -> RunPosts:
    """Read the run's slices and, with --encoder, encode the posts that are not encoded yet."""
    encoder = run.fit_options.encoder
    vectors = encode_posts(catalogue, corpus, selection_mask, encoder, reporter) if encoder else None
    return RunPosts(corpus, selection_mask, read_slices(catalogue, run.number), vectors)


def measure_run(catalogue: Catalogue, posts: RunPosts, run: Run, reporter: ProgressReporter) -> None:
    """Store the measurements of all slices, and an id for each subject, in one transaction."""
    start_time = reporter.read_clock()

    def advance(count: int = 1) -> None:
        reporter.update_progress(done=reporter.progress.done + count)

    reporter.begin_stage("consolidating", get_subject_tuning(run.fit_options).round_count)
    topic_tokens = (get_top_tokens(time_slice.topics, SEED_WORD_COUNT) for time_slice in posts.slices)
    subjects, _ = fit_run_subjects(posts, topic_tokens, run.fit_options, advance)
    reporter.begin_stage("measuring", run.post_count)
    measurer = _SliceMeasurer(catalogue, posts, subjects)
    measurements = [measurer.measure_slice(index, advance) for index in range(len(posts.slices))]

    post_counts: Counter[int] = Counter()
    first_keys = {}
    for measurement in reversed(measurements):
        for topic in measurement.topics:
            post_counts[topic.number] += topic.post_count
            first_keys[topic.number] = topic.key
    numbers = sorted(post_counts, key=lambda number: (-post_counts[number], number))
    with catalogue.transaction():
        for time_slice, measurement in zip(posts.slices, measurements, strict=True):
            save_measurement(catalogue, run.number, time_slice.day, measurement)
        allocate_topic_ids(catalogue, run.number, [first_keys[number] for number in numbers])
        update_run(catalogue, run, elapsed_seconds=run.elapsed_seconds + reporter.read_clock() - start_time)


class _SliceMeasurer:
    def __init__(self, catalogue: Catalogue, posts: RunPosts, subjects: FittedSubjects) -> None:
        self._catalogue = catalogue
        self._posts = posts
        self._model = subjects.model
        self._word_counter = SubjectWordCounter(subjects.word_factors)
        self._spellings = subjects.model.space.vocabulary.spellings.to_numpy()

    def measure_slice(self, slice_index: int, on_posts: Callable[[int], None]) -> Measurement:
        """Write the slice's subjects.npy, whose rows are in the order of its posts.npy."""
        time_slice = self._posts.slices[slice_index]
        subject_count = self._model.subject_count
        post_counts = np.zeros(subject_count, np.int64)
        votes = np.zeros((max((topic.number for topic in time_slice.topics), default=0) + 1, subject_count))
        file_name = generate_file_name()
        path = get_subjects_path(self._catalogue, file_name)
        slice_path = get_slice_path(self._catalogue, time_slice, "posts.npy")
        start = 0
        with arrays.open_array_writer(path, SUBJECT_ASSIGNMENT_DTYPE, time_slice.post_count) as append_rows:
            for features in prefetch_items(self._read_features(time_slice)):
                batch_size = len(features.dense)
                assignments = self._model.assign_posts(features, np.full(batch_size, slice_index))
                subjects = assignments.subjects
                is_assigned = subjects != UNASSIGNED
                # A post of one word matches a subject perfectly, and shows nothing of it.
                completeness = np.minimum(1, np.diff(features.lexical.offsets) / FULL_TYPICALITY_WORD_COUNT)
                rows = np.empty(batch_size, SUBJECT_ASSIGNMENT_DTYPE)
                rows["member"] = np.where(is_assigned, subjects + FIRST_MEASURED_NUMBER, UNASSIGNED)
                rows["member_typicality"] = assignments.similarities * completeness
                rows["confidence"] = assignments.confidences
                append_rows(rows)
                post_counts += np.bincount(subjects[is_assigned], minlength=subject_count)
                self._word_counter.add_posts(features.lexical, subjects)
                slice_rows = arrays.read_array(slice_path, start, start + batch_size)
                has_both = is_assigned & (slice_rows["topic"] != UNASSIGNED)
                cells = slice_rows["topic"][has_both].astype(np.intp) * subject_count + subjects[has_both]
                weights = np.ceil(_VOTE_SCALE * slice_rows["typicality"][has_both].astype(float) ** 2)
                votes += np.bincount(cells, weights, votes.size).reshape(votes.shape)
                start += batch_size
                on_posts(batch_size)
        topics = [
            self._build_topic(time_slice, subject, post_count)
            for subject, post_count in enumerate(post_counts.tolist())
            if post_count
        ]
        owner_numbers = {
            topic.number: FIRST_MEASURED_NUMBER + int(votes[topic.number].argmax())
            for topic in time_slice.topics
            if votes[topic.number].any()
        }
        return Measurement(file_name, topics, owner_numbers)

    def _read_features(self, time_slice: Slice) -> Iterator[PostFeatures]:
        posts = self._posts
        for batch in scan_words(posts.corpus, posts.selection_mask, DayRange(time_slice.day, time_slice.last_day)):
            yield self._model.space.compute_features(batch.tokens, posts.read_vectors(batch.post_numbers))

    def _build_topic(self, time_slice: Slice, subject: int, post_count: int) -> Topic:
        vocabulary = self._model.space.vocabulary
        columns, weights = self._word_counter.pop_top_words(subject, _STORED_WORD_COUNT)
        return Topic(
            day=time_slice.day,
            number=FIRST_MEASURED_NUMBER + subject,
            share=post_count / time_slice.post_count,
            post_count=post_count,
            npmi=None,
            umass=None,
            words=" ".join(self._spellings[columns]),
            tokens=vocabulary.tokens[columns].tobytes(),
            weights=weights.tobytes(),
        )
