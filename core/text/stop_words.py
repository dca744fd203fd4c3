"""The stop words of each language."""

from functools import cache
from importlib.resources import files

import polars as pl
import stopwordsiso

from topictide.core.errors import TopictideError
from topictide.core.text.words import find_words

# At most 64, because a word's languages are the bits of a uint64. English comes first, and wins ties.
STOP_WORD_LANGUAGES: tuple[str, ...] = ("en", *sorted(stopwordsiso.langs() - {"en"}))[:64]

# These have bundled lists made for posts, since general lists drop "home", "test" and "world" and keep "lol".
# They apply to every post: English occurs in posts in all languages, and no other language shares Chinese words.
_UNIVERSAL_LANGUAGES = ("en", "zh")


def get_language_index(code: str) -> int:
    """Return the index of `code` in STOP_WORD_LANGUAGES."""
    if code not in STOP_WORD_LANGUAGES:
        raise TopictideError(
            f"There are no stop words for --language {code}. Choose one of {', '.join(STOP_WORD_LANGUAGES)}."
        )
    return STOP_WORD_LANGUAGES.index(code)


def _read_stop_word_list(code: str) -> list[str]:
    if code not in _UNIVERSAL_LANGUAGES:
        return sorted(stopwordsiso.stopwords(code))
    lines = files("topictide.core.text").joinpath(f"stop_words_{code}.txt").read_text(encoding="utf-8").splitlines()
    return [word for line in lines if not line.startswith("# ") for word in line.split()]


@cache
def load_stop_word_table() -> pl.DataFrame:
    """Return one row per stop word, with these columns:

    - `word`
    - `language_mask`: bit i is set if it is a stop word in STOP_WORD_LANGUAGES[i]
    - `is_universal`: whether it is removed from posts in every language
    """
    entries = pl.concat(
        pl.DataFrame({"entry": _read_stop_word_list(code)}).with_columns(
            language_bit=pl.lit(1 << language_index, pl.UInt64), is_universal=code in _UNIVERSAL_LANGUAGES
        )
        for language_index, code in enumerate(STOP_WORD_LANGUAGES)
    )
    # An entry of several words does not make each of them a stop word.
    words = find_words(entries["entry"]).filter(pl.col("fragment_index").is_unique())
    return (
        words.hstack(entries[words["fragment_index"]])
        .group_by("word")
        .agg(language_mask=pl.col("language_bit").unique().sum(), is_universal=pl.col("is_universal").any())
    )
