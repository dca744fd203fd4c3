"""Deduplication in bounded memory, by partitioning the posts' hashes on disk. The earliest duplicate is kept.

A segment is *final* if it was deduplicated by an earlier load and all its posts precede those of the remaining,
*pending*, segments. Its part of the mask cannot change, so it is only searched for the hashes of pending posts.
"""

import math
import threading
from collections.abc import Callable, Sequence

import numpy as np

from topictide.core.runtime.hashing import Hashes, mix_integers
from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.runtime.threads import map_parallel
from topictide.core.storage.arrays import Array
from topictide.core.storage.corpus import Corpus, PostMask, Segment
from topictide.core.storage.files import generate_file_name

POSTS_PER_PARTITION = 1_000_000
# The size of the Bloom filter. Its false positive rate is at most 1 in 64, up to four million pending posts.
_FILTER_BITS_PER_HASH = 64
_MAX_FILTER_BITS = 1 << 28

# `tie` orders posts with equal timestamps by their content, so that the result does not depend on the order of files.
# It is the low bits of text hash XOR key hash, and so is 0 for a retweet whose key is its text.
_RECORD_DTYPE = np.dtype([("hash", "<u8"), ("time", "<i8"), ("tie", "<u4"), ("post", "<u4")])

# Maps a segment's index to the hash that defines a duplicate, one for each post. 0 exempts a post.
type _HashFunction = Callable[[Array], Hashes]


def compute_kept_mask(corpus: Corpus, old_segment_count: int, reporter: ProgressReporter) -> PostMask:
    """Return the mask that excludes posts with a repeated id, and then those that repeat a text on the same day.

    `corpus.kept_mask` is the result for the first `old_segment_count` segments.
    """
    final_count = _count_final_segments(corpus.segments, old_segment_count)
    final = corpus.segments[:final_count]
    pending = corpus.segments[final_count:]
    kept_mask = PostMask.create_full(pending[-1].end_post)
    if final:
        kept_mask.copy_prefix(corpus.kept_mask, pending[0].first_post)
    reporter.begin_stage("deduplicating", 2 * _count_posts(pending))
    has_ids = False
    has_retweets = False
    for segment in pending:
        index = segment.read_index()
        has_ids |= bool(index["key"].any())
        has_retweets |= bool(_is_text_keyed_retweet(index).any())
    if has_ids:
        _clear_matches_with_final(final, pending, kept_mask, _get_id_hashes, include_cleared=True)
        _clear_duplicates(pending, kept_mask, _get_id_hashes, reporter)
    if has_retweets:
        _clear_matches_with_final(final, pending, kept_mask, _get_text_hashes, only_retweets=True)
        _clear_duplicates(pending, kept_mask, _get_text_hashes, reporter, only_retweets=True)
    first_day = min(segment.first_day for segment in pending)
    overlapping_final = [segment for segment in final if segment.last_day >= first_day]
    _clear_matches_with_final(overlapping_final, pending, kept_mask, _compute_text_and_day_hashes)
    _clear_duplicates(pending, kept_mask, _compute_text_and_day_hashes, reporter)
    return kept_mask


def _count_posts(segments: Sequence[Segment]) -> int:
    return sum(segment.post_count for segment in segments)


def _count_final_segments(segments: Sequence[Segment], old_segment_count: int) -> int:
    """Return the length of the longest prefix of old segments whose posts precede those of all later segments."""
    final_count = old_segment_count
    earliest = _find_earliest_post(segments[old_segment_count:])
    for segment_index in reversed(range(old_segment_count)):
        segment = segments[segment_index]
        day, timestamp = earliest
        if segment.last_day >= day and segment.read_timestamp(segment.post_count - 1) >= timestamp:
            earliest = min(earliest, _find_earliest_post(segments[segment_index:final_count]))
            final_count = segment_index
    return final_count


def _find_earliest_post(segments: Sequence[Segment]) -> tuple[int, int]:
    """Return the day and the timestamp of the earliest post."""
    return min((segment.first_day, segment.read_timestamp(0)) for segment in segments)


def _is_text_keyed_retweet(index: Array) -> Array:
    """A retweet without its original's id has its text as its key, and duplicates that text from any day."""
    return np.asarray(index["key"] == index["text"])


def _get_id_hashes(index: Array) -> Hashes:
    return index["key"]


def _get_text_hashes(index: Array) -> Hashes:
    return index["text"]


def _compute_text_and_day_hashes(index: Array) -> Hashes:
    return mix_integers(index["text"] ^ mix_integers(index["day"]))


def _clear_matches_with_final(
    final: Sequence[Segment],
    pending: Sequence[Segment],
    kept_mask: PostMask,
    get_hashes: _HashFunction,
    *,
    include_cleared: bool = False,
    only_retweets: bool = False,
) -> None:
    """Clear the pending posts that have the same hash as a kept post of a final segment.

    `include_cleared` also matches against final posts that are duplicates. `only_retweets` clears only text-keyed
    retweets. A Bloom filter of the pending hashes discards most final ones, so that few are held in memory.
    """
    if not final:
        return
    bit_count = min(_MAX_FILTER_BITS, _FILTER_BITS_PER_HASH << _count_posts(pending).bit_length())
    bloom_filter = np.zeros(bit_count // 8, np.uint8)
    for segment in pending:
        _probe_bloom_filter(get_hashes(segment.read_index()), bloom_filter, True)

    def find_candidate_hashes(segment_index: int) -> Hashes:
        segment = final[segment_index]
        hashes = get_hashes(segment.read_index())
        rows = _probe_bloom_filter(hashes, bloom_filter, False)
        if not include_cleared:
            rows = rows[kept_mask.test_bits(segment.first_post + rows)]
        return hashes[rows]

    candidates = np.sort(np.concatenate(map_parallel(find_candidate_hashes, len(final))))
    if not len(candidates):
        return
    for segment in pending:
        index = segment.read_index()
        is_duplicate = _is_in_sorted(get_hashes(index), candidates)
        if only_retweets:
            is_duplicate &= _is_text_keyed_retweet(index)
        kept_mask.clear_bits(segment.first_post + np.flatnonzero(is_duplicate))


def _is_in_sorted(hashes: Hashes, sorted_hashes: Hashes) -> Array:
    """Return whether each of `hashes` is in `sorted_hashes`, which must not be empty."""
    indices = np.minimum(sorted_hashes.searchsorted(hashes), len(sorted_hashes) - 1)
    return np.asarray(sorted_hashes[indices] == hashes)


@jit_kernel
def _probe_bloom_filter(hashes: Hashes, bloom_filter: Array, insert: bool) -> Array:
    """Return the indices of the hashes whose bit is set, after setting it if `insert`.

    `bloom_filter` is uint8, and its length is a power of two. A hash of 0 is a missing id, and never matches.
    """
    indices = np.empty(len(hashes), np.int64)
    match_count = 0
    for index in range(len(hashes)):
        byte_index = (hashes[index] >> np.uint64(3)) & np.uint64(len(bloom_filter) - 1)
        bit = np.uint8(1 << (hashes[index] & np.uint64(7))) * (hashes[index] != 0)
        if insert:
            bloom_filter[byte_index] |= bit
        # Branchless: the index is always written, and kept only if the bit is set.
        indices[match_count] = index
        match_count += (bloom_filter[byte_index] & bit) != 0
    return indices[:match_count]


def _clear_duplicates(
    segments: Sequence[Segment],
    kept_mask: PostMask,
    get_hashes: _HashFunction,
    reporter: ProgressReporter,
    *,
    only_retweets: bool = False,
) -> None:
    """Clear all but the earliest kept post of each hash. `only_retweets` clears only text-keyed retweets."""
    partition_count = math.ceil(_count_posts(segments) / POSTS_PER_PARTITION)
    partition_paths = [segments[0].directory / f"{generate_file_name()}.tmp" for _ in range(partition_count)]
    lock = threading.Lock()

    def deduplicate_records(records: Array) -> Array:
        duplicates = _find_duplicate_records(records)
        if not len(duplicates):
            return records
        if only_retweets:
            duplicates = duplicates[duplicates["tie"] == 0]
        with lock:
            kept_mask.clear_bits(duplicates["post"])
        return records.compress(kept_mask.test_bits(records["post"]))

    def partition_segment(segment_index: int) -> None:
        segment = segments[segment_index]
        records = _build_records(segment, get_hashes)
        records = records.compress((records["hash"] != 0) & kept_mask.test_bits(records["post"]))
        # Deduplicating within the segment first stops one mass-repeated post from filling a partition.
        chunks = _split_by_partition(deduplicate_records(records), partition_count)
        with lock:
            for path, chunk in zip(partition_paths, chunks, strict=True):
                with path.open("ab") as file:
                    file.write(chunk.data)
            reporter.update_progress(done=min(reporter.progress.total, reporter.progress.done + segment.post_count))

    def deduplicate_partition(partition_index: int) -> None:
        path = partition_paths[partition_index]
        deduplicate_records(np.fromfile(path, _RECORD_DTYPE))
        path.unlink()
        reporter.update_progress()

    map_parallel(partition_segment, len(segments))
    map_parallel(deduplicate_partition, partition_count)


def _build_records(segment: Segment, get_hashes: _HashFunction) -> Array:
    index = segment.read_index()
    records = np.empty(segment.post_count, _RECORD_DTYPE)
    records["hash"] = get_hashes(index)
    records["time"] = index["time"]
    records["tie"] = index["text"] ^ index["key"]
    records["post"] = np.arange(segment.first_post, segment.end_post)
    return records


def _split_by_partition(records: Array, partition_count: int) -> list[Array]:
    """Return one array of records for each partition. Records with equal hashes are in the same one."""
    partitions = (records["hash"] % np.uint64(partition_count)).astype(np.uint16)
    partition_ends = np.bincount(partitions, minlength=partition_count).cumsum()
    return np.split(records.take(np.argsort(partitions, kind="stable")), partition_ends[:-1])


def _find_duplicate_records(records: Array) -> Array:
    """Return all records but the earliest of each hash."""
    sorted_hashes = np.sort(records["hash"])
    repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if not len(repeated_hashes):
        return records[:0]
    candidates = records.compress(_is_in_sorted(records["hash"], repeated_hashes))
    # The last key of `lexsort` is the primary one.
    candidates = candidates[np.lexsort([candidates[field] for field in ("post", "tie", "time", "hash")])]
    return np.asarray(candidates[1:][candidates["hash"][1:] == candidates["hash"][:-1]])
