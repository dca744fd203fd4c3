"""The class names that denote a sentiment polarity, and the score of each polarity."""

from collections.abc import Sequence

POLARITY_SCORES = {"negative": 0.0, "neutral": 0.5, "positive": 1.0}

_SPELLINGS = {
    "negative": "negative neg negativo négatif negativ 负面 消极 负向",
    "neutral": "neutral neu neut neutro neutre 中性 中立",
    "positive": "positive pos positivo positif positiv 正面 积极 正向",
}
POLARITY_BY_SPELLING = {
    spelling: polarity for polarity, spellings in _SPELLINGS.items() for spelling in spellings.split()
}


def parse_polarity(label: str) -> str | None:
    """Return "negative", "neutral" or "positive", or None if `label` is not a known spelling of one."""
    return POLARITY_BY_SPELLING.get(label.strip().lower())


def is_sentiment(classes: Sequence[str]) -> bool:
    """Return whether all `classes` are polarities, which have scores. Others, such as stances, only group posts."""
    return set(classes) <= POLARITY_SCORES.keys()
