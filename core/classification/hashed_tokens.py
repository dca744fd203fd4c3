"""The tokeniser of the fast classifier and the language detector: UTF-8 text to 64-bit token hashes.

A token is a word, a Chinese character, an emoji or a run of punctuation. Unlike the topic tokeniser, this one keeps
everything that can express sentiment. The built-in models depend on these hashes, so a change means retraining them.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.runtime.hashing import Hashes, get_string_buffers
from topictide.core.runtime.jit import jit_inline, jit_kernel
from topictide.core.runtime.ragged import Offsets
from topictide.core.runtime.simd_bytes import ByteArray, count_trailing_zeros, load_eight_bytes
from topictide.core.text.han import FIRST_HAN, LAST_HAN

# The kinds of character and of token. A run of characters forms one token only for the kinds up to PUNCTUATION.
SPACE = 0
LATIN = 1  # including digits
OTHER_SCRIPT = 2
PUNCTUATION = 3
HAN = 4
SYLLABLE = 5  # Thai, Lao and kana
SYMBOL = 6
IGNORED = 7  # apostrophes, combining marks and format characters, which do not end a token
PROPER_NOUN = 8  # only for tokens: a Latin word that is capitalised after the first token, or is part of a hashtag

# A longer post is truncated.
MAX_HASHED_TOKENS = 512
# The columns of the (MAX_HASHED_TOKENS, 2) token buffer.
HASH_COLUMN = 0
STEM_COLUMN = 1

TokenKinds = NDArray[np.uint8]

# A token's stem is its first characters. A token that is no longer than this has the stem 0.
_STEM_LENGTH = 5
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15
_BASIC_PLANE_SIZE = 0x10000
# An entry of the character table is `kind << _KIND_SHIFT | normalised code point`.
_KIND_SHIFT = 24
_CODE_POINT_MASK = 0xFFFFFF
_ONE_IN_EACH_BYTE = 0x0101010101010101

_HTTP_PREFIX = int.from_bytes(b"http://", "little")
_HTTPS_PREFIX = int.from_bytes(b"https:/", "little")
_URL_PLACEHOLDER = int.from_bytes(b"<url>", "little")
_USER_PLACEHOLDER = int.from_bytes(b"<user>", "little")

_SPACE_CODE = ord(" ")
_NUMBER_SIGN = ord("#")
_AT_SIGN = ord("@")
_UNDERSCORE = ord("_")
_UPPER_A = ord("A")
_UPPER_Z = ord("Z")
_LOWER_A = ord("a")
_LOWER_Z = ord("z")
_DELETE_CODE = 0x7F
_FIRST_SKIN_TONE = 0x1F3FB
_LAST_SKIN_TONE = 0x1F3FF

# Space-separated pairs of the first and last character of a range. A later entry overrides an earlier one.
_RANGES_BY_KIND = {
    PUNCTUATION: "!~ \xa1\xbf \u2010\u205e \u3001\u303f \ufe10\ufe6f",
    LATIN: "09 AZ az \xc0\u024f \u1e00\u1eff",
    SYMBOL: "\xd7\xd7 \xf7\xf7 \u2070\u2bff \u3200\u33ff \uffe0\ufffd",
    HAN: FIRST_HAN + LAST_HAN,
    SYLLABLE: "\u0e00\u0eff \u3041\u30ff",
    SPACE: "\0\x1f \x7f\xa0 \u2000\u200b \u2028\u202f \u3000\u3000 \ue000\uf8ff",
    IGNORED: "'' \xad\xad \u0300\u036f \u2018\u2019 \u200c\u200f \u2060\u206f \ufe00\ufe0f \ufeff\ufeff",
}


@cache
def build_character_table() -> NDArray[np.uint32]:
    """Return `kind << 24 | normalised code point` for each code point of the Basic Multilingual Plane."""
    kinds = np.full(_BASIC_PLANE_SIZE, OTHER_SCRIPT, np.uint32)
    for kind, ranges in _RANGES_BY_KIND.items():
        for bounds in ranges.split(" "):
            kinds[ord(bounds[0]) : ord(bounds[1]) + 1] = kind
    kinds[_SPACE_CODE] = SPACE

    normalised_codes = np.arange(_BASIC_PLANE_SIZE, dtype=np.uint32)
    for code in range(0x530):  # Latin, Greek and Cyrillic
        normalised_codes[code] = ord(chr(code).lower()[0])
    normalised_codes[ord("0") : ord("9") + 1] = ord("0")
    normalised_codes[[ord("“"), ord("”")]] = ord('"')
    normalised_codes[ord("。")] = ord(".")

    table = np.asarray(kinds << _KIND_SHIFT | normalised_codes, np.uint32)
    table[0xFF01:0xFF5F] = table[0x21:0x7F]  # full-width forms of ASCII
    return table


def hash_first_tokens(words: Sequence[str]) -> Hashes:
    """Return the hash of the first token of each of `words`."""
    return _hash_first_tokens(*get_string_buffers(pl.Series(words)), build_character_table())


@jit_kernel
def _hash_first_tokens(offsets: Offsets, data: ByteArray, character_table: NDArray[np.uint32]) -> Hashes:
    tokens = np.zeros((MAX_HASHED_TOKENS, 2), np.uint64)
    kinds = np.empty(MAX_HASHED_TOKENS, np.uint8)
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for word in range(len(hashes)):
        read_hashed_tokens(data, offsets[word], offsets[word + 1], character_table, tokens, kinds)
        hashes[word] = tokens[0, HASH_COLUMN]
    return hashes


@jit_inline
def read_hashed_tokens(
    data: ByteArray, offset: int, stop: int, character_table: NDArray[np.uint32], tokens: Hashes, kinds: TokenKinds
) -> int:
    """Tokenise the UTF-8 text `data[offset:stop]`, and return the token count.

    Fills `tokens`, with shape (MAX_HASHED_TOKENS, 2), with each token's hash and stem, and `kinds`, with shape
    (MAX_HASHED_TOKENS,), with its kind. URLs and mentions are skipped, and repeats of a character are limited to two.
    """
    token_count = 0
    is_in_hashtag = False
    while offset < stop and token_count < MAX_HASHED_TOKENS:
        next_bytes = load_eight_bytes(data, offset, stop)
        next_offset = _skip_url_or_placeholder(data, next_bytes, offset, stop)
        if next_offset > offset:
            offset = next_offset
            continue

        # Start a token. `prefix` packs its first eight characters, so that most words are read in one step.
        prefix, length = _read_ascii_letters(next_bytes)
        first_code = np.int64(next_bytes & np.uint64(255)).item()
        kind = LATIN
        repeat_count = 0
        if length and not is_in_hashtag:
            offset += length
            last_shift = np.uint64(8 * length - 8)
            last_code = np.int64(prefix >> last_shift).item()
            second_last_code = np.int64(prefix << np.uint64(8) >> last_shift & np.uint64(255))
            repeat_count = int(last_code == second_last_code)
        else:
            first_code, offset = _decode_character(data, offset)
            if first_code < _BASIC_PLANE_SIZE:
                entry = np.int64(character_table[np.uint64(first_code)]).item()
            else:
                entry = SYMBOL << _KIND_SHIFT | first_code
            kind = entry >> _KIND_SHIFT
            last_code = entry & _CODE_POINT_MASK
            length = 1
            prefix = np.uint64(last_code)
            if (
                kind in (SPACE, IGNORED)
                or last_code == _NUMBER_SIGN
                or _FIRST_SKIN_TONE <= last_code <= _LAST_SKIN_TONE
            ):
                is_in_hashtag = last_code == _NUMBER_SIGN
                continue
            if last_code == _AT_SIGN:
                offset = _skip_user_name(data, offset, stop, character_table)
                continue

        # Extend the token with characters of the same kind. `suffix_hash` covers those after the eighth.
        suffix_hash = np.uint64(0)
        is_last_lower_case = last_code == first_code
        while offset < stop and kind <= PUNCTUATION and data[np.uint64(offset)] != _SPACE_CODE:
            code, next_offset = _decode_character(data, offset)
            entry = np.int64(character_table[np.uint64(code)]).item() if code < _BASIC_PLANE_SIZE else 0
            next_kind = entry >> _KIND_SHIFT
            normalised_code = entry & _CODE_POINT_MASK
            # A hashtag is split at a capital, as in #StayHome, and punctuation before a hashtag or a mention.
            starts_new_token = (is_in_hashtag and is_last_lower_case and normalised_code != code) or (
                kind == PUNCTUATION and normalised_code in (_NUMBER_SIGN, _AT_SIGN)
            )
            if next_kind != IGNORED and (next_kind != kind or starts_new_token):
                break
            offset = next_offset
            if next_kind == kind:
                is_last_lower_case = normalised_code == code
                repeat_count = repeat_count + 1 if normalised_code == last_code else 0
                last_code = normalised_code
                if repeat_count < 2:
                    if length < 8:
                        prefix += np.uint64(normalised_code) << np.uint64(8 * length)
                    else:
                        suffix_hash = (suffix_hash + np.uint64(normalised_code)) * np.uint64(_HASH_MULTIPLIER)
                    length += 1

        mixed = (prefix ^ suffix_hash ^ prefix >> np.uint64(29)) * np.uint64(_HASH_MULTIPLIER)
        tokens[token_count, HASH_COLUMN] = mixed ^ mixed >> np.uint64(32)
        # Multiplying by the condition avoids an unpredictable branch.
        stem = prefix & np.uint64(2 ** (8 * _STEM_LENGTH) - 1)
        tokens[token_count, STEM_COLUMN] = stem * np.uint64(length > _STEM_LENGTH)
        is_proper_noun = kind == LATIN and (is_in_hashtag or (token_count > 0 and _UPPER_A <= first_code <= _UPPER_Z))
        kinds[token_count] = PROPER_NOUN if is_proper_noun else kind
        token_count += 1
        if offset < stop and data[np.uint64(offset)] == _SPACE_CODE:
            offset += 1
            is_in_hashtag = False
    return token_count


@jit_inline
def _decode_character(data: ByteArray, offset: int) -> tuple[int, int]:
    """Return the code point of the UTF-8 character at `offset`, and the offset of the next character."""
    lead_byte = np.int64(data[np.uint64(offset)])
    if lead_byte < 0x80:
        return int(lead_byte), offset + 1
    byte_count = 2 + (lead_byte >= 0xE0) + (lead_byte >= 0xF0)
    code = lead_byte & 0x7F >> byte_count
    for byte_index in range(1, byte_count):
        code = code << 6 | data[offset + byte_index] & 0x3F
    if 0x1D400 <= code <= 0x1D6A3:  # mathematical bold and italic letters
        code = _LOWER_A + (code - 0x1D400) % 26
    return int(code), int(offset + byte_count)


@jit_inline
def _skip_url_or_placeholder(data: ByteArray, next_bytes: np.uint64, offset: int, stop: int) -> int:
    """Return the end of the URL, "<url>" or "<user>" at `offset`, or `offset` if there is none.

    `next_bytes` holds the eight bytes at `offset`, in little-endian order.
    """
    if next_bytes & np.uint64(2**40 - 1) == _URL_PLACEHOLDER:
        return offset + 5
    if next_bytes & np.uint64(2**48 - 1) == _USER_PLACEHOLDER:
        return offset + 6
    seven_bytes = next_bytes & np.uint64(2**56 - 1)
    if seven_bytes == _HTTP_PREFIX or seven_bytes == _HTTPS_PREFIX:  # noqa: SIM109
        while offset < stop and _SPACE_CODE < data[offset] < _DELETE_CODE:
            offset += 1
    return offset


@jit_inline
def _skip_user_name(data: ByteArray, offset: int, stop: int, character_table: NDArray[np.uint32]) -> int:
    """Return the end of the run of Latin characters, Chinese characters and underscores at `offset`."""
    while offset < stop:
        code, next_offset = _decode_character(data, offset)
        if code != _UNDERSCORE and (
            code >= _BASIC_PLANE_SIZE or character_table[code] >> _KIND_SHIFT not in (LATIN, HAN)
        ):
            break
        offset = next_offset
    return offset


@jit_inline
def _read_ascii_letters(next_bytes: np.uint64) -> tuple[np.uint64, int]:
    """Return the leading ASCII letters of `next_bytes`, packed and in lower case, and their count.

    It stops before the third of three equal letters. All eight bytes are tested at once, with each byte's result in
    its high bit.
    """
    low_bits = np.uint64(_ONE_IN_EACH_BYTE)
    high_bits = np.uint64(0x80 * _ONE_IN_EACH_BYTE)
    lower_case = (next_bytes | np.uint64(0x20) * low_bits) & ~high_bits
    is_at_least_a = lower_case + np.uint64(128 - _LOWER_A) * low_bits
    is_above_z = lower_case + np.uint64(127 - _LOWER_Z) * low_bits
    is_letter = is_at_least_a & ~is_above_z & ~next_bytes
    # A byte of `differences` is 0 if it equals both of the two bytes before it.
    differences = (lower_case ^ lower_case << np.uint64(8)) | (lower_case ^ lower_case << np.uint64(16))
    stop_bits = ~(is_letter & (differences + np.uint64(127) * low_bits)) & high_bits
    letter_count = count_trailing_zeros(stop_bits) >> 3
    first_stop_bit = stop_bits & (~stop_bits + np.uint64(1))
    letter_mask = (first_stop_bit >> np.uint64(7)) - np.uint64(1)
    return lower_case & letter_mask, letter_count
