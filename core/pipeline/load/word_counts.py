"""Corpus-wide word counts. They are saved with the kept mask, so that the next load only adds to them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from topictide.core.domain.calendar import ALL_DAYS
from topictide.core.pipeline.scan import scan_words
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage import arrays, texts
from topictide.core.storage.arrays import Array
from topictide.core.storage.corpus import Corpus, PostMask
from topictide.core.storage.files import resolve_stored_path
from topictide.core.topics.frequencies import WordCounter

_TOP_WORD_COUNT = 100


class TopWords(NamedTuple):
    """(spelling, count) pairs, the most frequent first."""

    words: list[tuple[str, int]]
    hashtags: list[tuple[str, int]]


def update_word_counts(
    corpus: Corpus, kept_mask: PostMask, mask_name: str, first_post: int, reporter: ProgressReporter
) -> TopWords:
    """Count the words of the kept posts, and save the counts under `mask_name`.

    The counts of the posts before the number `first_post` are reused from the previous load, if it saved any.
    """
    spellings = texts.read_word_table(corpus)
    previous_path = resolve_stored_path(corpus.directory, corpus.mask_name or mask_name, "counts.npy")
    if not previous_path.exists():
        first_post = 0
    counter = WordCounter(len(spellings))
    totals = np.zeros((2, len(spellings)), np.uint32)
    word_totals, hashtag_totals = totals  # Views of its two rows.
    if first_post:
        previous_totals = arrays.read_array(previous_path).reshape(2, -1)
        totals[:, : previous_totals.shape[1]] = previous_totals
    for _, _, words in scan_words(corpus, kept_mask, ALL_DAYS, first_post):
        counter.add_posts(*words)
        reporter.update_progress()
    frequencies = counter.get_frequencies()
    word_totals[frequencies.words] += frequencies.counts
    hashtag_totals[frequencies.words] += counter.get_hashtag_counts(frequencies.words)
    arrays.save_array(corpus.directory / f"{mask_name}.counts.npy", totals.ravel())
    return TopWords(_rank_words(spellings, word_totals, ""), _rank_words(spellings, hashtag_totals, "#"))


def _rank_words(spellings: pl.Series, counts: Array, prefix: str) -> list[tuple[str, int]]:
    """Return the most frequent words, each with `prefix`. Ties are in alphabetical order."""
    # `initial` handles a corpus with no words.
    min_count = max(1, np.sort(counts)[-_TOP_WORD_COUNT:].min(initial=2**31))
    word_numbers = np.flatnonzero(counts >= min_count)
    table = pl.DataFrame({"word": prefix + spellings.gather(word_numbers), "count": counts[word_numbers]})
    return table.sort("count", "word", descending=[True, False]).head(_TOP_WORD_COUNT).rows()
