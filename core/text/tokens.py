"""Converts posts to sequences of token ids."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.runtime.hashing import Hashes, HashIndexer, StringColumn, get_string_buffers
from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.ragged import Int32Array, Offsets
from topictide.core.runtime.simd_bytes import ByteArray
from topictide.core.text.chinese import segment_chinese_posts
from topictide.core.text.fragments import FragmentCache, split_fragments
from topictide.core.text.stop_words import STOP_WORD_LANGUAGES, get_language_index, load_stop_word_table

# Bit i is set if the word is a stop word in STOP_WORD_LANGUAGES[i].
LanguageMasks = NDArray[np.uint64]

# Language indices.
_DETECT_LANGUAGE = -1
_ENGLISH = 0

# The columns of the table that `_summarise_fragments` returns.
_FIRST_TOKEN = 0
_TOKEN_COUNT = 1
_UNIVERSAL_STOP_COUNT = 2  # stop words that are removed from every post
_FOREIGN_STOP_COUNT = 3  # stop words that are removed only from posts in their language
_SUMMARY_COLUMN_COUNT = 4


@dataclass
class Tokens:
    """Post i has the tokens `token_ids[offsets[i]:offsets[i + 1]]`, in the order written, without stop words.

    A token id is twice the word's index in `words` and `word_hashes`, plus one if it was written as a hashtag.
    """

    offsets: Offsets
    token_ids: Int32Array
    words: pl.Series
    word_hashes: Hashes


def tokenise_texts(
    texts: pl.Series,
    language: str | None = None,
    packed_texts: StringColumn | None = None,
    fragment_cache: FragmentCache | None = None,
) -> Tokens:
    """Tokenise `texts` and remove stop words.

    `language` is the code of the language whose stop words are removed. If it is None, it is detected for each post.
    `packed_texts` is `texts` as an Arrow array, which saves a copy if the caller already has one. A `fragment_cache`
    that is shared between calls saves finding the same words again.
    """
    text_spans, data = _prepare_text_buffers(texts, texts if packed_texts is None else packed_texts)
    fragments = split_fragments(text_spans, data)
    fragment_offsets, fragment_words = (fragment_cache or FragmentCache()).look_up_words(fragments)

    word_indexer = HashIndexer()
    word_indices, first_positions = word_indexer.assign_indices(fragment_words["hash"].to_numpy(writable=True))
    words = fragment_words["word"].gather(first_positions)
    stop_words = words.to_frame().join(load_stop_word_table(), on="word", how="left", maintain_order="left")
    offsets, token_ids = _expand_fragments(
        fragments.text_fragments.offsets,
        fragments.text_fragments.items,
        fragment_offsets,
        2 * word_indices + fragment_words["is_hashtag"].to_numpy(),
        stop_words["language_mask"].fill_null(0).to_numpy(writable=True),
        stop_words["is_universal"].fill_null(False).to_numpy(writable=True),
        _DETECT_LANGUAGE if language is None else get_language_index(language),
        len(STOP_WORD_LANGUAGES),
    )
    return Tokens(offsets, token_ids, words, word_indexer.hashes)


def _prepare_text_buffers(texts: pl.Series, packed_texts: StringColumn) -> tuple[Offsets, ByteArray]:
    """Return each text's (start, stop), with shape (text_count, 2), and the UTF-8 data. Chinese texts are segmented."""
    offsets, data = get_string_buffers(packed_texts)
    text_spans = np.column_stack((offsets[:-1], offsets[1:]))
    chinese_rows, segmented_texts = segment_chinese_posts(texts, offsets, data)
    if len(chinese_rows):
        # The segmented texts are appended, so that the other texts need not be packed again.
        segmented_offsets, segmented_data = get_string_buffers(segmented_texts)
        text_spans[chinese_rows] = len(data) + np.column_stack((segmented_offsets[:-1], segmented_offsets[1:]))
        data = np.concatenate((data, segmented_data))
    return text_spans, data


@jit_kernel
def _expand_fragments(
    post_offsets: Offsets,
    post_fragments: Int32Array,
    fragment_offsets: Offsets,
    fragment_tokens: Int32Array,
    language_masks: LanguageMasks,
    is_universal_stop_word: NDArray[np.bool_],
    language_index: int,
    language_count: int,
) -> tuple[Offsets, Int32Array]:
    """Replace each post's fragments with their tokens, without stop words. Return the posts' offsets and token ids.

    The first four arguments are two ragged arrays: each post's fragment indices, and each fragment's token ids.
    `language_masks` and `is_universal_stop_word` have one entry per word.
    """
    summaries, kept_tokens = _summarise_fragments(
        fragment_offsets, fragment_tokens, language_masks, is_universal_stop_word
    )
    max_token_count = 0
    for fragment_index in post_fragments:
        max_token_count += summaries[np.uint32(fragment_index), _TOKEN_COUNT]
    offsets = np.zeros(len(post_offsets), np.int64)
    token_ids = np.empty(max_token_count + 1, np.int32)
    for post_index in range(len(offsets) - 1):
        start = offsets[post_index]
        end = start
        universal_stop_count = 0
        foreign_stop_count = 0
        for position in range(np.uint64(post_offsets[post_index]), np.uint64(post_offsets[post_index + 1])):
            row = np.uint32(post_fragments[position])
            first_token = summaries[row, _FIRST_TOKEN]
            token_count = summaries[row, _TOKEN_COUNT]
            # Nearly every fragment has one token or none. Always writing one avoids an unpredictable branch.
            token_ids[np.uint64(end)] = kept_tokens[first_token]
            if token_count > 1:
                for token_offset in range(1, token_count):
                    token_ids[end + token_offset] = kept_tokens[first_token + token_offset]
            end += token_count
            universal_stop_count += summaries[row, _UNIVERSAL_STOP_COUNT]
            foreign_stop_count += summaries[row, _FOREIGN_STOP_COUNT]
        post_language = language_index
        threshold = max(universal_stop_count, 1)
        if language_index == _DETECT_LANGUAGE and foreign_stop_count > threshold:
            post_language = _detect_language(token_ids[start:end], language_masks, language_count, threshold)
        if post_language > _ENGLISH:
            # Remove that language's stop words in place, without branching.
            unfiltered_end = end
            end = start
            for token_index in range(start, unfiltered_end):
                token_ids[end] = token_ids[token_index]
                language_mask = language_masks[token_ids[token_index] >> 1]
                end += not (language_mask >> np.uint64(post_language)) & np.uint64(1)
        offsets[post_index + 1] = end
    return offsets, token_ids[: offsets[-1]]


@jit_kernel
def _summarise_fragments(
    fragment_offsets: Offsets,
    fragment_tokens: Int32Array,
    language_masks: LanguageMasks,
    is_universal_stop_word: NDArray[np.bool_],
) -> tuple[NDArray[np.uint32], Int32Array]:
    """Compute once what each distinct fragment adds to a post.

    Return a table with shape (fragment_count, _SUMMARY_COLUMN_COUNT), and the array that its `_FIRST_TOKEN` column
    indexes: `fragment_tokens` without the universal stop words, followed by at least one element of padding.
    """
    summaries = np.zeros((len(fragment_offsets) - 1, _SUMMARY_COLUMN_COUNT), np.uint32)
    kept_tokens = np.zeros(len(fragment_tokens) + 1, np.int32)
    kept_count = 0
    for row in range(len(summaries)):
        summaries[row, _FIRST_TOKEN] = kept_count
        for token_id in fragment_tokens[fragment_offsets[row] : fragment_offsets[row + 1]]:
            word_index = token_id >> 1
            if is_universal_stop_word[word_index]:
                summaries[row, _UNIVERSAL_STOP_COUNT] += 1
            else:
                kept_tokens[kept_count] = token_id
                kept_count += 1
                summaries[row, _TOKEN_COUNT] += 1
                summaries[row, _FOREIGN_STOP_COUNT] += language_masks[word_index] != 0
    return summaries, kept_tokens


@jit_kernel
def _detect_language(token_ids: Int32Array, language_masks: LanguageMasks, language_count: int, threshold: int) -> int:
    """Return the language index with the most stop words in `token_ids`, or English if none exceeds `threshold`."""
    best_language = _ENGLISH
    best_count = threshold
    for language_index in range(1, language_count):
        stop_word_count = 0
        for token_id in token_ids:
            stop_word_count += int((language_masks[token_id >> 1] >> np.uint64(language_index)) & np.uint64(1))
        if stop_word_count > best_count:
            best_language = language_index
            best_count = stop_word_count
    return best_language
