"""Segments runs of Han characters into their most probable words.

The word frequencies are jieba's and the table of traditional characters is OpenCC's. Both are read as data, because
those packages' own code holds the GIL and is many times slower.
"""

import threading
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from topictide.core.runtime.hashing import get_string_buffers
from topictide.core.runtime.jit import jit_inline, jit_kernel
from topictide.core.runtime.ragged import Offsets
from topictide.core.runtime.simd_bytes import ByteArray
from topictide.core.text.han import FIRST_HAN, FIRST_HAN_LEAD_BYTE, LAST_HAN, LAST_HAN_LEAD_BYTE
from topictide.core.text.han_tables import load_simplified_forms, read_han_entries

Int64Array = NDArray[np.int64]
Float64Array = NDArray[np.float64]
# An array of _TRIE_NODE_DTYPE. The first _CHARACTER_COUNT rows are the single characters, in index order. The other
# rows are a hash table with linear probing, keyed by (parent row, character).
Trie = NDArray[np.void]

# A character's index is its code point minus the first Han code point.
_FIRST_CODE_POINT = ord(FIRST_HAN)
_CHARACTER_COUNT = ord(LAST_HAN) + 1 - _FIRST_CODE_POINT
_BYTES_PER_CHARACTER = 3  # in UTF-8, throughout the Han range
_SPACE = ord(" ")

_TRIE_SLOT_COUNT = 1 << 20
_TRIE_NODE_DTYPE = np.dtype([("key", np.int64), ("log_probability", np.float32), ("child_mask", np.uint32)])
_EMPTY_KEY = -1

# The prior probability that a word is a pair of characters that is missing from the dictionary.
_UNKNOWN_WORD_PRIOR = 0.1

# functools.cache alone would let several threads build the lexicon at once.
_LEXICON_LOCK = threading.Lock()


class _Lexicon(NamedTuple):
    """The arrays other than `trie` have shape (_CHARACTER_COUNT,)."""

    trie: Trie
    simplified_indices: Int64Array  # the index under which each character is looked up
    start_log_odds: Float64Array  # of starting an unknown word, against standing alone
    end_log_odds: Float64Array  # of ending an unknown word, against standing alone


def segment_words(texts: pl.Series) -> pl.Series:
    """Return `texts` with a space on both sides of every Chinese word, and nothing else changed."""
    with _LEXICON_LOCK:
        lexicon = _load_lexicon()
    offsets, data = get_string_buffers(texts)
    # At worst, every three-byte character gains two spaces.
    output_data = np.empty(2 * len(data), np.uint8)
    output_offsets = np.zeros(len(offsets), np.int64)
    _segment_texts(data, offsets, *lexicon, output_data, output_offsets)
    segmented = pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(output_offsets), pa.py_buffer(output_data))
    return pl.Series(texts.name, segmented)


@cache
def _load_lexicon() -> _Lexicon:
    entries = read_han_entries("jieba", "jieba/dict.txt", separator=" ")
    characters = _concatenate_character_indices(entries["word"])
    word_lengths = entries["word"].str.len_chars().to_numpy().astype(np.int64)
    word_ends = word_lengths.cumsum()
    frequencies = entries["value"].cast(pl.Float64).to_numpy()

    trie = np.zeros(_CHARACTER_COUNT + _TRIE_SLOT_COUNT, _TRIE_NODE_DTYPE)
    trie["key"] = _EMPTY_KEY
    trie["log_probability"] = -np.inf
    # An unlisted character has a frequency of one, so that every run has a segmentation.
    trie["log_probability"][:_CHARACTER_COUNT] = -np.log(frequencies.sum())
    _insert_words(trie, characters, word_ends, np.log(frequencies / frequencies.sum()))

    pair_ends = word_ends[word_lengths == 2]
    start_log_odds = _compute_log_odds(trie, characters[pair_ends - 2]) + np.log(_UNKNOWN_WORD_PRIOR)
    end_log_odds = _compute_log_odds(trie, characters[pair_ends - 1])
    return _Lexicon(trie, _build_simplified_indices(), start_log_odds, end_log_odds)


def _compute_log_odds(trie: Trie, characters: Int64Array) -> Float64Array:
    """Return the log ratio of each character's smoothed share of `characters` to its probability as a whole word."""
    counts = np.bincount(characters, minlength=_CHARACTER_COUNT) + 0.5
    return np.asarray(np.log(counts / counts.sum()) - trie["log_probability"][:_CHARACTER_COUNT])


def _build_simplified_indices() -> Int64Array:
    traditional, simplified = np.array([*load_simplified_forms().items()]).T - _FIRST_CODE_POINT
    indices = np.arange(_CHARACTER_COUNT, dtype=np.int64)
    indices[traditional] = simplified
    return indices


def _concatenate_character_indices(words: pl.Series) -> Int64Array:
    code_points = np.frombuffer(words.str.join().item().encode("utf-32-le"), np.uint32)
    return code_points.astype(np.int64) - _FIRST_CODE_POINT


@jit_inline
def _compute_child_bit(character: int) -> int:
    """A node's `child_mask` is a 32-bit Bloom filter of its children, which avoids most look-ups that would fail."""
    return 1 << (character & 31)


@jit_inline
def _find_child_row(trie: Trie, parent_row: int, character: int) -> tuple[int, int]:
    """Return (row, key) for a child. If the child is absent, the row is the empty one where it belongs."""
    key = parent_row * _CHARACTER_COUNT + character
    slot_mask = _TRIE_SLOT_COUNT - 1
    slot = ((key * 0x61C8864680B583EB) >> 40) & slot_mask
    while trie[_CHARACTER_COUNT + slot]["key"] != key and trie[_CHARACTER_COUNT + slot]["key"] != _EMPTY_KEY:
        slot = (slot + 1) & slot_mask
    return _CHARACTER_COUNT + slot, key


@jit_kernel
def _insert_words(trie: Trie, characters: Int64Array, word_ends: Int64Array, log_probabilities: Float64Array) -> None:
    """`characters` holds the words concatenated, and word i ends before `word_ends[i]`."""
    start = 0
    for word_index, end in enumerate(word_ends):
        row = characters[start]
        for character in characters[start + 1 : end]:
            trie[row]["child_mask"] |= _compute_child_bit(character)
            row, key = _find_child_row(trie, row, character)
            trie[row]["key"] = key
        trie[row]["log_probability"] = log_probabilities[word_index]
        start = end


@jit_inline
def _decode_han_character(data: ByteArray, position: int) -> int:
    """Return the index of the Han character that starts at byte `position`, or -1 if none does."""
    if not FIRST_HAN_LEAD_BYTE <= data[position] <= LAST_HAN_LEAD_BYTE:
        return -1
    code_point = (data[position] & 0x0F) << 12 | (data[position + 1] & 0x3F) << 6 | (data[position + 2] & 0x3F)
    return max(int(code_point) - _FIRST_CODE_POINT, -1)


@jit_inline
def _segment_known_words(
    trie: Trie, run: Int64Array, run_length: int, suffix_scores: Float64Array, word_lengths: Int64Array
) -> None:
    """Find the most probable segmentation of every suffix `run[i:run_length]` by dynamic programming.

    Set `suffix_scores[i]` to its log probability, and `word_lengths[i]` to the length of its first word.
    """
    suffix_scores[run_length] = 0
    for start in range(run_length - 1, -1, -1):
        row = run[start]
        best_score = trie[row]["log_probability"] + suffix_scores[start + 1]
        best_length = 1
        for position in range(start + 1, run_length):
            if not trie[row]["child_mask"] & _compute_child_bit(run[position]):
                break
            # An empty row is not a word and has no children, so it ends the traversal without a separate check.
            row, _ = _find_child_row(trie, row, run[position])
            score = trie[row]["log_probability"] + suffix_scores[position + 1]
            if score >= best_score:
                best_score = score
                best_length = position + 1 - start
        suffix_scores[start] = best_score
        word_lengths[start] = best_length


@jit_inline
def _merge_unknown_words(
    run: Int64Array, run_length: int, word_lengths: Int64Array, start_log_odds: Float64Array, end_log_odds: Float64Array
) -> None:
    """Merge two single characters that are more probably one word. Of overlapping pairs, keep the more probable."""
    position = 0
    while position + 1 < run_length:
        if word_lengths[position] == 1 and word_lengths[position + 1] == 1:
            log_odds = start_log_odds[run[position]] + end_log_odds[run[position + 1]]
            next_pair_log_odds = 0.0
            if position + 2 < run_length and word_lengths[position + 2] == 1:
                next_pair_log_odds = start_log_odds[run[position + 1]] + end_log_odds[run[position + 2]]
            if log_odds > max(next_pair_log_odds, 0.0):
                word_lengths[position] = 2
        position += word_lengths[position]


@jit_kernel
def _segment_texts(
    data: ByteArray,
    offsets: Offsets,
    trie: Trie,
    simplified_indices: Int64Array,
    start_log_odds: Float64Array,
    end_log_odds: Float64Array,
    output_data: ByteArray,
    output_offsets: Offsets,
) -> None:
    """Copy the UTF-8 texts in (`data`, `offsets`) to (`output_data`, `output_offsets`), with spaces around words."""
    capacity = 1
    for text_index in range(len(offsets) - 1):
        capacity = max(capacity, (offsets[text_index + 1] - offsets[text_index]) // _BYTES_PER_CHARACTER + 1)
    run = np.empty(capacity, np.int64)
    word_lengths = np.empty(capacity, np.int64)
    suffix_scores = np.empty(capacity, np.float64)
    write_position = 0
    for text_index in range(len(offsets) - 1):
        read_position = offsets[text_index]
        text_end = offsets[text_index + 1]
        while read_position < text_end:
            run_length = 0
            for position in range(read_position, text_end, _BYTES_PER_CHARACTER):
                character = _decode_han_character(data, position)
                if character < 0:
                    break
                run[run_length] = simplified_indices[character]
                run_length += 1
            if run_length == 0:
                output_data[write_position] = data[read_position]
                read_position += 1
                write_position += 1
                continue
            _segment_known_words(trie, run, run_length, suffix_scores, word_lengths)
            _merge_unknown_words(run, run_length, word_lengths, start_log_odds, end_log_odds)
            output_data[write_position] = _SPACE
            write_position += 1
            word_start = 0
            while word_start < run_length:
                word_length = word_lengths[word_start]
                for _ in range(word_length * _BYTES_PER_CHARACTER):
                    output_data[write_position] = data[read_position]
                    read_position += 1
                    write_position += 1
                output_data[write_position] = _SPACE
                write_position += 1
                word_start += word_length
        output_offsets[text_index + 1] = write_position
