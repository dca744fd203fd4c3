"""Fits a run's subjects on a sample of its posts that depends only on the posts and the seed."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from topictide.core.config.run_options import FitOptions
from topictide.core.domain.calendar import ALL_DAYS
from topictide.core.domain.records import Slice
from topictide.core.pipeline.fit.post_vectors import PostVectors
from topictide.core.pipeline.fit.slice_models import create_lexicon
from topictide.core.pipeline.scan import scan_words
from topictide.core.runtime.hashing import compute_post_hashes, mix_integers
from topictide.core.runtime.ragged import Int32Array, RaggedArray
from topictide.core.storage.arrays import Array
from topictide.core.storage.corpus import Corpus, PostMask
from topictide.core.topics.subjects.model import FittedSubjects, SubjectSample, fit_subjects
from topictide.core.topics.subjects.seeding import SliceTopicWords
from topictide.core.topics.subjects.tuning import DEFAULT_SUBJECT_TUNING, ENCODER_SUBJECT_TUNING, SubjectTuning
from topictide.core.topics.vocabulary import Vocabulary

# A slice topic proposes a subject through this many of its top words.
SEED_WORD_COUNT = 10
# Keeps the sample independent of --sample and of the shuffle within a slice.
_SAMPLE_SALT = 2**41


class RunPosts(NamedTuple):
    """The posts of a run."""

    corpus: Corpus
    selection_mask: PostMask
    slices: Sequence[Slice]  # without gaps
    vectors: PostVectors | None

    def read_vectors(self, post_numbers: Array) -> Array | None:
        return self.vectors.read_vectors(post_numbers) if self.vectors else None


def get_subject_tuning(options: FitOptions) -> SubjectTuning:
    return ENCODER_SUBJECT_TUNING if options.encoder else DEFAULT_SUBJECT_TUNING


def fit_run_subjects(
    posts: RunPosts, topic_tokens: Iterable[Sequence[Int32Array]], options: FitOptions, on_step: Callable[[], object]
) -> tuple[FittedSubjects, Array]:
    """Return the subjects, and the numbers of the posts that they were fitted on.

    `topic_tokens` has, for each slice, the top tokens of each of its topics.
    """
    tuning = get_subject_tuning(options)
    post_numbers, sample = _draw_sample(posts, options.seed, tuning)
    lexicon = create_lexicon(posts.corpus, options)
    frequencies = lexicon.count_frequencies([sample.tokens])
    vocabulary = Vocabulary.from_sample(
        frequencies, lexicon.spellings, lexicon.excluded_words, min(options.max_words, tuning.max_vocabulary_size)
    )
    slice_topics = []
    for slice_index, topics in enumerate(topic_tokens):
        for tokens in topics:
            columns = vocabulary.columns[tokens >> 1].astype(np.intp)
            slice_topics.append(SliceTopicWords(slice_index, columns[columns >= 0]))
    rng = np.random.default_rng(options.seed)
    return fit_subjects(sample, vocabulary, slice_topics, tuning, rng, on_step), post_numbers


def _draw_sample(posts: RunPosts, seed: int, tuning: SubjectTuning) -> tuple[Array, SubjectSample]:
    """Take the posts with the lowest salted hashes, within the limits on posts and tokens."""
    post_count = sum(time_slice.post_count for time_slice in posts.slices)
    max_rank = np.uint64(min(2**64 - 1, 2**64 * tuning.max_sample_size // post_count))
    parts: list[_SamplePart] = []
    token_count = 0
    for batch in scan_words(posts.corpus, posts.selection_mask, ALL_DAYS):
        ranks = mix_integers(compute_post_hashes(batch.index_rows), _SAMPLE_SALT + seed)
        whole_batch = _SamplePart(ranks, batch.post_numbers, batch.index_rows["day"], batch.tokens)
        parts.append(whole_batch.take_rows(np.flatnonzero(ranks <= max_rank)))
        token_count += len(parts[-1].tokens.items)
        if token_count > 2 * tuning.max_sample_token_count:
            combined, last_rank = _combine_parts(parts, tuning.max_sample_token_count)
            parts = [combined]
            max_rank = min(max_rank, last_rank)
            token_count = len(combined.tokens.items)
    combined, _ = _combine_parts(parts, tuning.max_sample_token_count)
    slice_indices = np.searchsorted([time_slice.day for time_slice in posts.slices], combined.days, "right") - 1
    order = np.argsort(slice_indices, kind="stable")
    combined = combined.take_rows(order)
    vectors = posts.read_vectors(combined.post_numbers)
    sample = SubjectSample(combined.tokens, slice_indices[order], len(posts.slices), len(order) / post_count, vectors)
    return combined.post_numbers, sample


class _SamplePart(NamedTuple):
    ranks: Array
    post_numbers: Array
    days: Array
    tokens: RaggedArray

    def take_rows(self, rows: Array) -> _SamplePart:
        return _SamplePart(self.ranks[rows], self.post_numbers[rows], self.days[rows], self.tokens.take_rows(rows))


def _combine_parts(parts: Sequence[_SamplePart], max_token_count: int) -> tuple[_SamplePart, np.uint64]:
    """Return the posts in order of rank, up to the one that passes `max_token_count`, and the highest rank to keep."""
    combined = _SamplePart(
        np.concatenate([part.ranks for part in parts]),
        np.concatenate([part.post_numbers for part in parts]),
        np.concatenate([part.days for part in parts]),
        RaggedArray.concatenate([part.tokens for part in parts]),
    )
    order = np.argsort(combined.ranks, kind="stable")
    token_totals = np.diff(combined.tokens.offsets)[order].cumsum()
    order = order[: token_totals.searchsorted(max_token_count, "right") + 1]
    return combined.take_rows(order), combined.ranks[order[-1]]
