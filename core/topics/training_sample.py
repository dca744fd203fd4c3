"""The input of a slice's fit: its vocabulary, and a shuffled sample of its posts with floods thinned."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.config.fit_tuning import FitTuning
from topictide.core.config.run_options import FitOptions
from topictide.core.runtime.hashing import Hashes, hash_strings, mix_integers
from topictide.core.runtime.ragged import Int32Array, RaggedArray
from topictide.core.topics.floods import find_surplus_copies
from topictide.core.topics.frequencies import DocumentFrequencies, WordCounter
from topictide.core.topics.nmf.kernels import CsrMatrix
from topictide.core.topics.vocabulary import Vocabulary, compute_min_frequency


class PostBatch(NamedTuple):
    """For each post, a hash of its text and time, and its tokens."""

    hashes: Hashes
    words: RaggedArray


@dataclass(frozen=True)
class TrainingSample:
    """The training data from a window of one or more slices. The last of them is the slice being fitted."""

    vocabulary: Vocabulary
    posts: CsrMatrix  # shape (post_count, len(vocabulary)), shuffled, with no empty rows
    slice_frequencies: DocumentFrequencies  # over all posts of the last slice
    slice_fraction: float  # the last slice's fraction of the window's posts


class Lexicon:
    """The study's words, and the numbers of those that a run excludes. Only one thread at a time may count with it."""

    def __init__(self, spellings: pl.Series, excluded_words: Sequence[int] | Int32Array = ()) -> None:
        self.spellings = spellings
        self.excluded_words = np.asarray(excluded_words, np.int32)
        self.counter = WordCounter(len(spellings))

    def count_frequencies(self, batches: Iterable[RaggedArray]) -> DocumentFrequencies:
        """Reset the counter, and count these batches of posts' tokens."""
        self.counter.reset_counts()
        for tokens in batches:
            self.counter.add_posts(*tokens)
        return self.counter.get_frequencies()

    def hash_words(self, word_numbers: Int32Array) -> NDArray[np.uint32]:
        """Return an array indexed by word number, with a non-zero hash for `word_numbers` and 0 for other words."""
        hashes = np.zeros(len(self.spellings), np.uint32)
        hashes[word_numbers] = hash_strings(self.spellings.gather(word_numbers)) | np.uint64(1)
        return hashes


def compute_sample_limit(options: FitOptions, post_count: int, *, is_anchored: bool = False) -> int:
    """Return about how many of `post_count` posts are sampled at most."""
    tuning = options.tuning
    limit = max(tuning.max_sample_batch_count * options.batch_size, tuning.min_sample_limit)
    if is_anchored:
        return min(limit, max(tuning.min_anchored_sample_limit, post_count // tuning.anchored_sample_divisor))
    return limit


def build_training_sample(
    slices: Iterable[Iterable[PostBatch]],
    post_count: int,
    lexicon: Lexicon,
    options: FitOptions,
    day: int,
    *,
    is_anchored: bool = False,
    use_raw_counts: bool = False,
) -> TrainingSample:
    """Count and sample a window's posts in one pass.

    Posts are sampled and shuffled by their hashes, so the result does not depend on the order of the batches.

    Args:
        slices: The batches of each slice of the window, oldest slice first.
        post_count: The number of posts in all of them, at least 1.
        lexicon: The study's words.
        options: The run's options.
        day: The first day of the last slice. With `options.seed`, it seeds the sampling.
        is_anchored: Whether the topics will be anchored, and so need a smaller sample.
        use_raw_counts: Whether the rows hold word counts instead of tf-idf weights.
    """
    tuning = options.tuning
    sample_limit = compute_sample_limit(options, post_count, is_anchored=is_anchored)
    tokens, window_frequencies, slice_frequencies = _sample_posts(
        slices, lexicon, sample_limit, post_count, options.seed, day
    )
    thinned_frequencies = window_frequencies
    if tuning.has_flood_thinning:
        tokens, thinned_frequencies = _subsample_floods(tokens, window_frequencies, post_count, lexicon, tuning)
    lexicon.counter.free_memory()
    vocabulary = Vocabulary.from_frequencies(
        thinned_frequencies, window_frequencies, lexicon.spellings, lexicon.excluded_words, options.max_words
    )
    posts = vocabulary.compute_tfidf(*tokens, use_raw_counts=use_raw_counts)
    # A post with no word of the vocabulary is an empty row, which repeats an offset and does not affect the fit.
    posts = posts._replace(offsets=posts.offsets[np.diff(posts.offsets, prepend=-1) > 0])
    if tuning.has_length_weighting and not use_raw_counts and posts.row_count:
        _apply_length_weights(posts, tuning)
    return TrainingSample(vocabulary, posts, slice_frequencies, slice_frequencies.post_count / post_count)


def _sample_posts(
    slices: Iterable[Iterable[PostBatch]], lexicon: Lexicon, sample_limit: int, post_count: int, seed: int, day: int
) -> tuple[RaggedArray, DocumentFrequencies, DocumentFrequencies]:
    """Return the shuffled sample's tokens, the frequencies of the whole window, and those of its last slice."""
    max_sort_key = np.uint64(min(2**64 - 1, 2**64 * sample_limit // post_count))
    window_frequencies = lexicon.count_frequencies(())
    sampled_keys = []
    sampled_tokens = []
    for batches in slices:
        earlier_frequencies = window_frequencies
        for batch in batches:
            lexicon.counter.add_posts(*batch.words)
            sort_keys = mix_integers(mix_integers(batch.hashes, seed), day)
            sampled_rows = np.flatnonzero(sort_keys <= max_sort_key)
            sampled_keys.append(sort_keys[sampled_rows])
            sampled_tokens.append(batch.words.take_rows(sampled_rows))
        window_frequencies = lexicon.counter.get_frequencies()
    slice_frequencies = window_frequencies
    if earlier_frequencies.post_count:
        slice_frequencies = window_frequencies.subtract_subset(earlier_frequencies)
    tokens = RaggedArray.concatenate(sampled_tokens).take_rows(np.argsort(np.concatenate(sampled_keys)))
    return tokens, window_frequencies, slice_frequencies


def _subsample_floods(
    tokens: RaggedArray, frequencies: DocumentFrequencies, post_count: int, lexicon: Lexicon, tuning: FitTuning
) -> tuple[RaggedArray, DocumentFrequencies]:
    """Remove surplus copies from the sample `tokens`, and in proportion from the `frequencies` of all the posts."""
    word_hashes = lexicon.hash_words(frequencies.get_frequent_words(compute_min_frequency(post_count)))
    is_surplus = find_surplus_copies(tokens, word_hashes, tuning)
    if not is_surplus.any():
        return tokens, frequencies
    surplus_frequencies = lexicon.count_frequencies([tokens.take_rows(np.flatnonzero(is_surplus))])
    thinned_frequencies = frequencies.subtract_subset(surplus_frequencies, post_count / len(is_surplus))
    return tokens.take_rows(np.flatnonzero(~is_surplus)), thinned_frequencies


def _apply_length_weights(posts: CsrMatrix, tuning: FitTuning) -> None:
    """Scale down short posts in place, since they say little about co-occurrence. The mean squared norm stays 1."""
    word_counts = np.diff(posts.offsets)
    relative_lengths = np.minimum(word_counts, tuning.full_weight_word_count) / tuning.full_weight_word_count
    weights = relative_lengths**tuning.length_weight_exponent
    posts.values[:] *= np.repeat((weights / np.sqrt(np.mean(weights**2))).astype(np.float32), word_counts)
