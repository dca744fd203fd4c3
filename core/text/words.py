"""Normalisation of text, and the definition of a word."""

import polars as pl

# In characters.
MIN_WORD_LENGTH = 2
MAX_WORD_LENGTH = 40

# Symbols are removed before normalisation, which would spell ™ as tm.
_SYMBOL_PATTERN = r"[\p{So}\x{FE00}-\x{FE0F}\x{20E3}]+"
_NOISE_PATTERN = "|".join(
    (
        r"(?:https?:/|\bwww\.).*",  # URLs
        r"[a-z0-9.-]+\.(?:[a-z]{2,6}/.*|(?:com|org|gov|net|edu)\b)",  # URLs without a scheme
        r"[\w.+-]*@[\w.-]+",  # mentions and e-mail addresses
        r"\bu/[\w-]+",  # mentions on Reddit
        r"\w+n['’]t\b|['’](?:ll|re|ve)\b",  # English contractions
    )
)
# Removed within words: invisible joiners, the dot that lower-casing leaves on a Turkish i, and the dash of covid-19.
_JOINER_PATTERN = r"[\x{AD}\x{200C}\x{200D}]|(i)\x{307}|([a-z])[-_‐–ー]([0-9]{1,2})\b"
_WORD_PATTERN = r"#?[\p{L}\p{N}][\p{L}\p{M}\p{N}]*"
_NUMBER_PATTERN = r"^\p{N}+(?:st|nd|rd|th|[ap]m|[bm]n|[bchkmpstx])?$"


def find_words(fragments: pl.Series) -> pl.DataFrame:
    """Return one row per word in `fragments`, which are strings without whitespace, in order.

    The columns are `fragment_index`, `word` and `is_hashtag`.
    URLs, mentions, numbers, emojis, symbols and single characters are not words.
    """
    word = pl.col("word")
    return (
        pl.LazyFrame({"word": fragments})
        .with_row_index("fragment_index")
        .with_columns(
            word.str.replace_all(_SYMBOL_PATTERN, " ")
            .str.normalize("NFKC")
            .str.to_lowercase()
            .str.replace_all(_NOISE_PATTERN, " ")
            .str.replace_all(_JOINER_PATTERN, "${1}${2}${3}")
            .str.extract_all(_WORD_PATTERN)
        )
        .explode("word")
        .with_columns(word.str.strip_prefix("#"), is_hashtag=word.str.starts_with("#"))
        .filter(word.str.len_chars().is_between(MIN_WORD_LENGTH, MAX_WORD_LENGTH), ~word.str.contains(_NUMBER_PATTERN))
        .collect()
    )
