"""Detection of English, Chinese or another language, so that no model scores a language that it does not support."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.classification.hashed_tokens import (
    HAN,
    HASH_COLUMN,
    LATIN,
    MAX_HASHED_TOKENS,
    OTHER_SCRIPT,
    PROPER_NOUN,
    SYLLABLE,
    TokenKinds,
    build_character_table,
    read_hashed_tokens,
)
from topictide.core.config.model_options import MODEL_LANGUAGES
from topictide.core.runtime.hashing import Hashes, get_string_buffers
from topictide.core.runtime.jit import jit_inline, jit_kernel
from topictide.core.runtime.ragged import Offsets
from topictide.core.runtime.simd_bytes import ByteArray

# Indices into MODEL_LANGUAGES.
ENGLISH, CHINESE, OTHER = range(len(MODEL_LANGUAGES))
# For a post without words, such as one of emojis only, which any model can score.
NO_LANGUAGE = len(MODEL_LANGUAGES)

# An int8 hash table with shape (2**ODDS_INDEX_BITS, 2). A slot holds a word's check byte, and the log odds that the
# word is English times ODDS_SCALE. benchmarks/english_odds.py builds it.
ENGLISH_ODDS_PATH = Path(__file__).with_name("models") / "english_odds.npy"
ODDS_INDEX_BITS = 18
ODDS_SCALE = 16
_CHECK_BYTE_COLUMN = 0
_LOG_ODDS_COLUMN = 1

# The total log odds from which a post in the Latin script is English.
_MIN_LOG_ODDS = -2.5 * ODDS_SCALE
_MIN_LOG_ODDS_IN_NON_ENGLISH_STUDY = 5.0 * ODDS_SCALE


class LanguageTables(NamedTuple):
    character_table: NDArray[np.uint32]
    english_odds: NDArray[np.int8]
    min_log_odds: float


@cache
def load_language_tables(study_language: str | None = None) -> LanguageTables:
    """Return the detector's inputs. An ambiguous post is English, unless `study_language` is another language."""
    min_log_odds = _MIN_LOG_ODDS if study_language in (None, "en") else _MIN_LOG_ODDS_IN_NON_ENGLISH_STUDY
    return LanguageTables(build_character_table(), np.load(ENGLISH_ODDS_PATH), min_log_odds)


def detect_languages(texts: pl.Series, study_language: str | None = None) -> NDArray[np.uint8]:
    """Return ENGLISH, CHINESE, OTHER or NO_LANGUAGE for each of `texts`."""
    offsets, data = get_string_buffers(texts)
    return _detect_languages(offsets, data, *load_language_tables(study_language))


@jit_kernel
def _detect_languages(
    offsets: Offsets,
    data: ByteArray,
    character_table: NDArray[np.uint32],
    english_odds: NDArray[np.int8],
    min_log_odds: float,
) -> NDArray[np.uint8]:
    tokens = np.empty((MAX_HASHED_TOKENS, 2), np.uint64)
    kinds = np.empty(MAX_HASHED_TOKENS, np.uint8)
    languages = np.empty(len(offsets) - 1, np.uint8)
    for post in range(len(languages)):
        token_count = read_hashed_tokens(data, offsets[post], offsets[post + 1], character_table, tokens, kinds)
        languages[post] = detect_language(tokens, kinds, token_count, english_odds, min_log_odds)
    return languages


@jit_inline
def compute_odds_slot(token_hash: np.uint64) -> tuple[np.uint64, np.int8]:
    """Return the row of `token_hash` in the odds table, and the check byte that detects a collision."""
    mixed = (token_hash ^ token_hash >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed >> np.uint64(64 - ODDS_INDEX_BITS), np.int8(mixed >> np.uint64(32) & np.uint64(127))


@jit_inline
def detect_language(
    tokens: Hashes, kinds: TokenKinds, token_count: int, english_odds: NDArray[np.int8], min_log_odds: float
) -> int:
    """Return the language of one post, from the buffers that `read_hashed_tokens` filled."""
    latin_count = han_count = other_script_count = syllable_count = 0
    doubled_log_odds = 0
    for index in range(token_count):
        kind = kinds[index]
        if kind in (LATIN, PROPER_NOUN):
            slot, check_byte = compute_odds_slot(tokens[index, HASH_COLUMN])
            # Proper nouns are shared between languages, so they have half the weight.
            weight = 2 if kind == LATIN else 1
            # Multiplying by the condition avoids an unpredictable branch.
            is_known_word = english_odds[slot, _CHECK_BYTE_COLUMN] == check_byte
            doubled_log_odds += english_odds[slot, _LOG_ODDS_COLUMN] * is_known_word * weight
            latin_count += 1
        han_count += kind == HAN
        other_script_count += kind == OTHER_SCRIPT
        syllable_count += kind == SYLLABLE
    if latin_count + han_count + other_script_count + syllable_count == 0:
        return NO_LANGUAGE
    if han_count + syllable_count >= max(latin_count, 2 * other_script_count):
        # Chinese posts occasionally contain の, but even a Japanese headline has a higher ratio of kana.
        return CHINESE if 5 * syllable_count <= han_count else OTHER
    return ENGLISH if latin_count > other_script_count and doubled_log_odds >= 2 * min_log_odds else OTHER
