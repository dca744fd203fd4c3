"""The corpus on disk: segments of posts, each sorted by time, that are only ever appended to the study.

A post's number is its index in the concatenated segments, and never changes. Duplicates are stored too, and excluded
by a mask. A row is a post's index within its segment.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from topictide.core.domain.calendar import DayRange
from topictide.core.storage import arrays
from topictide.core.storage.arrays import Array
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.files import resolve_stored_path
from topictide.core.storage.metadata import Metadata

# One record for each post. `time` is in microseconds and `day` in days since 1970, in the study's time zone for `day`.
# `text` is the hash of the text, `key` the hash of the id or 0 without one, and `words` the number of tokens.
INDEX_DTYPE = np.dtype([("time", "<i8"), ("text", "<u8"), ("key", "<u8"), ("day", "<i4"), ("words", "<u4")])
# One record for each day with posts: the offsets of its first row and first token. A final record marks the end.
DAY_OFFSETS_DTYPE = np.dtype([("day", "<i8"), ("row", "<i8"), ("word", "<i8")])

# Separates the sample's hashes from those of the shuffle within a slice, which would otherwise see only low hashes.
_SAMPLE_SALT = 2**40


@dataclass(frozen=True)
class Segment:
    """A contiguous range of post numbers, stored in files with the stem `file_name`."""

    directory: Path
    first_post: int
    file_name: str
    post_count: int
    day_offsets: Array  # Records of `DAY_OFFSETS_DTYPE`.

    @property
    def end_post(self) -> int:
        """The number after that of the segment's last post."""
        return self.first_post + self.post_count

    @property
    def first_day(self) -> int:
        return int(self.day_offsets["day"][0])

    @property
    def last_day(self) -> int:
        return int(self.day_offsets["day"][-2])

    def get_path(self, part: str) -> Path:
        """`part` is posts.parquet, index.npy, words.npy, or spellings.parquet for the words that first occur here."""
        return resolve_stored_path(self.directory, self.file_name, part)

    def read_index(self, start: int = 0, stop: int | None = None) -> Array:
        """Return the `INDEX_DTYPE` records of the rows `start:stop`."""
        return arrays.read_array(self.get_path("index.npy"), start, stop)

    def read_timestamp(self, row: int) -> int:
        return int(self.read_index(row, row + 1)["time"][0])

    def count_by_day(self, is_included: NDArray[np.bool_]) -> dict[int, int]:
        """Return the number of included posts on each day. `is_included` has shape (post_count,)."""
        counts = np.add.reduceat(is_included, self.day_offsets["row"][:-1], dtype=np.int64)
        return dict(zip(self.day_offsets["day"][:-1].tolist(), counts.tolist(), strict=True))

    def read_tokens(self, rows: Array) -> tuple[Array, Array]:
        """Return the token count of each of `rows`, and their concatenated tokens. `rows` must be ascending."""
        # Token offsets are stored only for the start of each day, so sum the lengths from there.
        day_start = self.day_offsets[self.day_offsets["row"].searchsorted(rows[0], "right") - 1]
        all_lengths = self.read_index(day_start["row"], rows[-1] + 1)["words"].astype(np.intp)
        relative_rows = rows - day_start["row"]
        token_ends = day_start["word"] + all_lengths.cumsum()[relative_rows]
        lengths = all_lengths[relative_rows]
        first_token = token_ends[0] - lengths[0]
        tokens = arrays.read_array(self.get_path("words.npy"), first_token, token_ends[-1])
        # For each row, the distance from its position in the result to its position in `tokens`.
        shifts = token_ends - first_token - lengths.cumsum()
        return lengths, tokens[np.repeat(shifts, lengths) + np.arange(lengths.sum())]


def save_segments(catalogue: Catalogue, segments: Iterable[Segment]) -> None:
    rows = (
        (segment.first_post, segment.file_name, segment.post_count, segment.day_offsets.tobytes())
        for segment in segments
    )
    catalogue.insert("segments (first_post, name, posts, days)", rows)


def compute_day_offsets(index: Array) -> Array:
    """Return the `DAY_OFFSETS_DTYPE` records for a segment's `index`, which must be sorted by day and not empty."""
    days = index["day"]
    start_rows = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
    boundaries = np.append(start_rows, len(index))
    day_offsets = np.empty(len(boundaries), DAY_OFFSETS_DTYPE)
    day_offsets["day"] = np.append(days[start_rows], days[-1] + 1)
    day_offsets["row"] = boundaries
    day_offsets["word"] = np.append(0, index["words"].cumsum(dtype=np.int64))[boundaries]
    return day_offsets


class PostMask:
    """One bit for each post of the study, most significant bit first. `bits` has `post_count // 8 + 1` bytes."""

    def __init__(self, bits: NDArray[np.uint8]) -> None:
        self.bits = bits

    @classmethod
    def create_full(cls, post_count: int) -> PostMask:
        return cls(np.full(post_count // 8 + 1, 255, np.uint8))

    def copy_prefix(self, other: PostMask, post_count: int) -> None:
        """Copy the first `post_count` bits from `other`."""
        byte_count, extra_bit_count = divmod(post_count, 8)
        suffix_bits = np.uint8(255 >> extra_bit_count)
        self.bits[:byte_count] = other.bits[:byte_count]
        self.bits[byte_count] = (other.bits[byte_count] & ~suffix_bits) | (self.bits[byte_count] & suffix_bits)

    def has_same_prefix(self, other: PostMask, post_count: int) -> bool:
        """Whether the first `post_count` bits equal those of `other`."""
        byte_count, extra_bit_count = divmod(post_count, 8)
        suffix_bits = 255 >> extra_bit_count
        differing_bits = self.bits[byte_count] ^ other.bits[byte_count]
        return np.array_equal(self.bits[:byte_count], other.bits[:byte_count]) and differing_bits <= suffix_bits

    def unpack_range(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Return the bits of the post numbers `start:stop`."""
        return np.unpackbits(self.bits[start // 8 : stop // 8 + 1])[start % 8 :][: stop - start].view(np.bool_)

    def unpack_segment(self, segment: Segment) -> NDArray[np.bool_]:
        return self.unpack_range(segment.first_post, segment.end_post)

    def test_bits(self, post_numbers: Array) -> NDArray[np.bool_]:
        return np.asarray((self.bits[post_numbers >> 3] & (128 >> (post_numbers & 7))) > 0)

    def set_bits(self, post_numbers: Array) -> None:
        np.bitwise_or.at(self.bits, post_numbers >> 3, (128 >> (post_numbers & 7)).astype(np.uint8))

    def clear_bits(self, post_numbers: Array) -> None:
        np.bitwise_and.at(self.bits, post_numbers >> 3, ~(128 >> (post_numbers & 7)).astype(np.uint8))


class Corpus:
    """A snapshot of the study's segments. It does not see later loads."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.directory = catalogue.corpus_directory
        self.memory_cache = catalogue.memory_cache
        metadata = Metadata(catalogue)
        with catalogue.transaction(writing=False):
            self.version: int = metadata.corpus_version
            self.mask_name: str = metadata.kept_mask_name
            rows = catalogue.query("SELECT first_post, name, posts, days FROM segments ORDER BY first_post")
        self.segments = [
            Segment(self.directory, first_post, file_name, post_count, np.frombuffer(day_offsets, DAY_OFFSETS_DTYPE))
            for first_post, file_name, post_count, day_offsets in rows
        ]

    @cached_property
    def kept_mask(self) -> PostMask:
        """The posts that are not duplicates."""
        return PostMask(arrays.read_array(resolve_stored_path(self.directory, self.mask_name, "kept.npy")))

    def unpack_kept_mask(self, segment: Segment) -> NDArray[np.bool_]:
        return self.kept_mask.unpack_segment(segment)

    def locate_posts(self, post_numbers: Array) -> Iterator[tuple[Segment, Array, Array]]:
        """Yield each segment with some of `post_numbers`, their indices in that array, and their ascending rows."""
        order = np.argsort(post_numbers, kind="stable")
        sorted_numbers = post_numbers[order].astype(np.int64)
        boundaries = np.append(sorted_numbers.searchsorted(self._first_posts), len(post_numbers))
        for segment_index in np.flatnonzero(np.diff(boundaries)):
            segment = self.segments[segment_index]
            part = slice(boundaries[segment_index], boundaries[segment_index + 1])
            yield segment, order[part], sorted_numbers[part] - segment.first_post

    @cached_property
    def _first_posts(self) -> Array:
        return np.array([segment.first_post for segment in self.segments])

    def sample_posts(self, candidates: PostMask, sample_size: int, seed: int) -> Array:
        """Return the numbers of the `sample_size` candidates with the lowest salted hashes, lowest first."""
        from topictide.core.runtime.hashing import compute_post_hashes, mix_integers

        post_numbers = np.empty(0, np.int64)
        hashes = np.empty(0, np.uint64)
        for segment in self.segments:
            rows = np.flatnonzero(candidates.unpack_segment(segment))
            post_numbers = np.append(post_numbers, segment.first_post + rows)
            segment_hashes = compute_post_hashes(segment.read_index()[rows])
            hashes = np.append(hashes, mix_integers(segment_hashes, _SAMPLE_SALT + seed))
            if len(post_numbers) > sample_size:
                lowest = np.argpartition(hashes, sample_size)[:sample_size]
                post_numbers = post_numbers[lowest]
                hashes = hashes[lowest]
        return post_numbers[np.argsort(hashes, kind="stable")]

    @cached_property
    def _day_ranges(self) -> Array:
        """Each segment's first day and the day after its last, with shape (segment_count, 2)."""
        return np.array([segment.day_offsets["day"][[0, -1]] for segment in self.segments]).reshape(-1, 2)

    def iter_day_ranges(self, days: DayRange) -> Iterator[tuple[Segment, np.void, np.void]]:
        """Yield each segment with posts in `days`, and the `DAY_OFFSETS_DTYPE` records where those start and stop."""
        first_days, end_days = self._day_ranges.T
        for segment_index in np.flatnonzero((first_days <= days.last) & (end_days > days.first)):
            segment = self.segments[segment_index]
            start, stop = np.searchsorted(segment.day_offsets["day"][:-1], (days.first, days.last + 1))
            if start < stop:
                yield segment, segment.day_offsets[start], segment.day_offsets[stop]

    def list_file_names(self) -> set[str]:
        """Return the stems of all files that belong to this version of the corpus."""
        return {self.mask_name, *(segment.file_name for segment in self.segments)}
