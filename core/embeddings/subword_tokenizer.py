"""Text preprocessing and padding for an encoder's subword tokenizer."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.text.han import HAN_RANGE, WEIBO_MENTION_PATTERN
from topictide.core.text.han_tables import load_simplified_forms

MAX_SUBWORD_TOKENS = 128
# No token has 32 characters, so truncating first changes no result, and avoids tokenising a whole article.
_MAX_CHARACTERS = 32 * MAX_SUBWORD_TOKENS
# URLs, and the invisible parts of emojis: the variation selector, the zero-width joiner and skin tones.
_URL_OR_MODIFIER_PATTERN = r"https?://[!-~]+|<url>|[\x{FE0F}\x{200D}\x{1F3FB}-\x{1F3FF}]"
# The word boundary is ASCII-only: an e-mail address has a Latin letter before its @, and Chinese has no space there.
_MENTION_PATTERN = r"(?-u:\B)@\w+|<user>"
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff]")
_REPEATED_EMOJI_NAME = re.compile(r"( \([^()]+\) )\1+")
_FULL_WIDTH_OFFSET = 0xFEE0
# Chinese is typed with full-width or ASCII punctuation, and with several kinds of bracket, with the same meaning.
_PUNCTUATION_NORMALISATION = str.maketrans(
    {chr(code + _FULL_WIDTH_OFFSET): chr(code) for code in range(ord("!"), ord("~") + 1)}
    | dict(zip("、“”[]［］【】", ',""《》《》《》', strict=True))
)


def preprocess_texts(texts: pl.Series, *, for_adapter: bool) -> list[str]:
    """Remove URLs from `texts`, and replace mentions with "@user".

    With `for_adapter`, also replace emojis with their names, and normalise Chinese texts and remove their mentions.
    """
    without_urls = pl.first().str.replace_all(_URL_OR_MODIFIER_PATTERN, " ")
    with_masked_mentions = without_urls.str.replace_all(_MENTION_PATTERN, "@user")
    # The labelled Chinese posts have no mentions, so an adapter would treat a nickname as content.
    without_mentions = without_urls.str.replace_all(f"{WEIBO_MENTION_PATTERN}[:：]?", " ")
    is_adapter_chinese = pl.first().str.contains(f"[{HAN_RANGE}]") & for_adapter
    cleaned = pl.when(is_adapter_chinese).then(without_mentions).otherwise(with_masked_mentions)
    rows = texts.to_frame().select(text=cleaned.str.head(_MAX_CHARACTERS), is_chinese=is_adapter_chinese).rows()
    if for_adapter:
        return [_normalise_for_adapter(text, is_chinese) for text, is_chinese in rows]
    return [text for text, _ in rows]


def _normalise_for_adapter(text: str, is_chinese: bool) -> str:
    """BERT's vocabularies lack emojis but cover their names. The Chinese one also lacks capitals and curly quotes."""
    if is_chinese:
        text = text.translate(_PUNCTUATION_NORMALISATION).translate(load_simplified_forms()).lower()
    return _REPEATED_EMOJI_NAME.sub(r"\1", _EMOJI.sub(_format_emoji_name, text))


def _format_emoji_name(match: re.Match[str]) -> str:
    # These adjectives describe monochrome print: HEAVY BLACK HEART is red on every screen.
    name = re.sub(r"\b(heavy|black|white) ", "", unicodedata.name(match[0], "symbol").lower())
    return f" ({name}) "


def pad_token_ids(token_ids: Sequence[Sequence[int]], padding_id: int) -> dict[str, NDArray[Any]]:
    """Return a model's `input_ids` and `attention_mask`, both int64 with shape (texts, maximum length)."""
    lengths = np.array([len(row) for row in token_ids])
    attention_mask = np.arange(lengths.max()) < lengths[:, None]
    input_ids = np.full(attention_mask.shape, padding_id, np.int64)
    input_ids[attention_mask] = np.concatenate(token_ids)
    return {"input_ids": input_ids, "attention_mask": attention_mask.astype(np.int64)}
