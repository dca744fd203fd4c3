"""Reads the selected posts from the corpus, one segment at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from topictide.core.domain.calendar import ALL_DAYS, DayRange
from topictide.core.runtime.hashing import compute_post_hashes
from topictide.core.runtime.ragged import RaggedArray, compute_offsets
from topictide.core.storage import arrays
from topictide.core.storage.arrays import Array
from topictide.core.storage.corpus import Corpus, PostMask


class ScannedBatch(NamedTuple):
    """The selected posts of one segment. Each field has one row per post."""

    post_numbers: Array
    index_rows: Array  # from the segment's index.npy
    tokens: RaggedArray


class DayTotal(NamedTuple):
    post_count: int
    fingerprint: int  # the sum of the posts' hashes modulo 2**64, which is independent of their order


def scan_words(corpus: Corpus, selection_mask: PostMask, days: DayRange, first_post: int = 0) -> Iterator[ScannedBatch]:
    """Yield the posts of `days` that are in `selection_mask`. A batch that starts before `first_post` is skipped."""
    for segment, start, stop in corpus.iter_day_ranges(days):
        first_number = segment.first_post + int(start["row"])
        if first_number < first_post:
            continue
        index_rows = segment.read_index(int(start["row"]), int(stop["row"]))
        selected_rows = np.flatnonzero(selection_mask.unpack_range(first_number, first_number + len(index_rows)))
        if not len(selected_rows):
            continue
        flat_tokens = arrays.read_array(segment.get_path("words.npy"), int(start["word"]), int(stop["word"]))
        tokens = RaggedArray(compute_offsets(index_rows["words"]), flat_tokens)
        if len(selected_rows) < len(index_rows):
            index_rows = index_rows.take(selected_rows)
            tokens = tokens.take_rows(selected_rows)
        yield ScannedBatch(first_number + selected_rows, index_rows, tokens)


def compute_day_totals(corpus: Corpus, selection_mask: PostMask) -> dict[int, DayTotal]:
    """Return the totals of each day that has selected posts, in ascending order of day."""
    totals: dict[int, DayTotal] = {}
    for segment, *_ in corpus.iter_day_ranges(ALL_DAYS):
        is_selected = selection_mask.unpack_range(segment.first_post, segment.first_post + segment.post_count)
        if not is_selected.any():
            continue
        day_starts = segment.day_offsets["row"][:-1]
        hash_sums = np.add.reduceat(compute_post_hashes(segment.read_index()) * is_selected, day_starts).tolist()
        for (day, post_count), hash_sum in zip(segment.count_by_day(is_selected).items(), hash_sums, strict=True):
            if post_count:
                previous = totals.get(day, DayTotal(0, 0))
                totals[day] = DayTotal(previous.post_count + post_count, (previous.fingerprint + hash_sum) % 2**64)
    return dict(sorted(totals.items()))
