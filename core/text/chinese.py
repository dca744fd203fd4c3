"""Prepares Chinese posts for the tokeniser: removes Weibo's markup and inserts spaces between words."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.ragged import Offsets
from topictide.core.runtime.simd_bytes import ByteArray
from topictide.core.text.han import FIRST_HAN_LEAD_BYTE, HAN_RANGE, LAST_HAN_LEAD_BYTE, WEIBO_MENTION_PATTERN

_HAN_PATTERN = f"[{HAN_RANGE}]"
_KANA_PATTERN = r"[\u3041-\u3096\u30a1-\u30fa]"
# Chinese posts use an occasional の, but even a Japanese headline has more kana per Han character than this.
_MAX_KANA_PER_HAN = 0.2

_NOISE_PATTERN = "|".join(
    [
        # Chinese text follows a URL without a space, so a URL ends at its last ASCII character, or at an emoticon.
        r"(?:(?:https?)?://|www\.)[!-~--\[]+",
        WEIBO_MENTION_PATTERN,
        # Emoticon codes, and notes such as [超话] and [组图共3张].
        rf"\[/?[0-9A-Za-z{HAN_RANGE}]{{1,8}}\]",
        # Crawlers turn the icon beside a button into a letter: 展开全文c, O网页链接, L某某的微博视频.
        r"(?:展[开開]|收起)全文(?:[cd](?-u:\b))?|(?:\.\.\.|…)全文",
        r"O?(?:网页链接|網頁鏈接)",
        rf"(?:[\sL][0-9A-Za-z_{HAN_RANGE}-]{{1,20}})?的(?:微博|秒拍)(?:视频|視頻|直播)",
        r"转发微博|轉發微博|显示地图|顯示地圖|(?:查看|分享)(?:图片|视频)|图片评论|评论配图|超话|超話|\s原[图圖]",
        r"抱歉，(?:此微博已被|由于作者设置|作者已设置)[^。]{0,30}。",
    ]
)
# A #topic# is a phrase, so it is split into words. Only a Latin #hashtag with no closing mark stays a hashtag.
_TOPIC_MARK_PATTERN = r"#([^#\s](?:[^#\n]{0,60}[^#\s])?)#|#+([^#0-9A-Za-z]|$)"


def segment_chinese_posts(texts: pl.Series, offsets: Offsets, data: ByteArray) -> tuple[pl.Series, pl.Series]:
    """Return the row indices of the Chinese posts in `texts`, and those posts cleaned and segmented.

    `offsets` and `data` are the result of `get_string_buffers(texts)`.
    """
    candidate_rows = pl.Series(_detect_han_lead_bytes(offsets, data)).arg_true()
    rows = _filter_chinese_rows(texts, candidate_rows)
    if rows.is_empty():
        return rows, texts.clear()
    # Imported lazily, so that other languages never load the kernels or the dictionary.
    from topictide.core.text.chinese_segmentation import segment_words

    cleaned_texts = (
        texts.gather(rows).str.replace_all(_NOISE_PATTERN, " ").str.replace_all(_TOPIC_MARK_PATTERN, " ${1} ${2}")
    )
    return rows, segment_words(cleaned_texts)


@jit_kernel
def _detect_han_lead_bytes(offsets: Offsets, data: ByteArray) -> NDArray[np.bool_]:
    """Return whether each text has a byte that can start a Han character. This is many times faster than a regex."""
    has_lead_byte = np.zeros(len(offsets) - 1, np.bool_)
    for text_index in range(len(has_lead_byte)):
        is_match = np.uint8(0)
        for position in range(np.uint64(offsets[text_index]), np.uint64(offsets[text_index + 1])):
            # The subtraction wraps around, so one comparison checks both bounds.
            distance = np.uint8(data[position] - np.uint8(FIRST_HAN_LEAD_BYTE))
            is_match |= np.uint8(distance <= np.uint8(LAST_HAN_LEAD_BYTE - FIRST_HAN_LEAD_BYTE))
        has_lead_byte[text_index] = is_match
    return has_lead_byte


def _filter_chinese_rows(texts: pl.Series, rows: pl.Series) -> pl.Series:
    """Return the `rows` whose texts have Han characters and are not Japanese."""
    han_rows = rows.filter(texts.gather(rows).str.contains(_HAN_PATTERN))
    kana_rows = han_rows.filter(texts.gather(han_rows).str.contains(_KANA_PATTERN))
    kana_texts = texts.gather(kana_rows)
    kana_counts = kana_texts.str.count_matches(_KANA_PATTERN)
    han_counts = kana_texts.str.count_matches(_HAN_PATTERN)
    japanese_rows = kana_rows.filter(kana_counts > _MAX_KANA_PER_HAN * han_counts)
    return han_rows.filter(~han_rows.is_in(japanese_rows.implode()))
