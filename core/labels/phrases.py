"""Key phrases for a topic: sequences of its top words that occur in its posts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from topictide.core.text.han import HAN_RANGE, has_han

# The text that may separate two top words within one phrase.
_CONNECTOR_PATTERN = re.compile(
    r"[ \-的和]?|(?:['’]s)? (?:(?:of|for|by|in|to|and|on|at|from|&|de|of the|in the) )?", re.IGNORECASE
)
_MAX_PHRASE_WORD_COUNT = 4
# A single word is always more frequent than a phrase that contains it, and less informative, so its score is reduced.
_SINGLE_WORD_FACTOR = 0.3
_CAMEL_CASE_WORD_FACTOR = 0.6

type _Phrase = tuple[str, ...]  # normalised words


def compile_word_pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that matches `words` in raw text: in any case, as hashtags, and covid19 as COVID-19."""
    spellings = sorted({word.lstrip("#") for word in words} - {""}, key=lambda word: (-len(word), word))
    chinese_patterns = [re.escape(word) for word in spellings if has_han(word)]
    delimited_patterns = [
        re.sub(r"(?<=[a-z])(?=\d\d?$)", "[-_‐–ー]?", re.escape(word)) for word in spellings if not has_han(word)
    ]
    alternatives = "|".join(delimited_patterns) or "(?!)"
    letter = f"[^\\W{HAN_RANGE}]"
    whole_word_pattern = f"(?<![@/])(?<!{letter})#?(?:{alternatives})(?!{letter})"
    return re.compile("|".join([*chinese_patterns, whole_word_pattern]), re.IGNORECASE)


def extract_key_phrases(posts: Sequence[str], weighted_words: Sequence[tuple[str, float]], count: int) -> list[str]:
    """Return up to `count` phrases in descending order of score, each in its most frequent spelling.

    `posts` are raw texts, and `weighted_words` the topic's (word, weight) pairs in descending order of weight.
    A phrase is skipped if a better one contains all its words.
    """
    weights = {_normalise_word(word): weight for word, weight in reversed(weighted_words)}
    pattern = compile_word_pattern(word for word, _ in weighted_words)
    spelling_counts: dict[_Phrase, Counter[str]] = defaultdict(Counter)
    for post in posts:
        for phrase, spelling in _find_phrases(post, pattern).items():
            spelling_counts[phrase][spelling] += 1

    scores = {phrase: _score_phrase(phrase, counts, weights) for phrase, counts in spelling_counts.items()}
    selected: list[_Phrase] = []
    for phrase in sorted(scores, key=lambda phrase: (-scores[phrase], phrase)):
        if len(selected) < count and not any(set(phrase) <= set(other) for other in selected):
            selected.append(phrase)
    spellings = (_get_most_frequent_spelling(spelling_counts[phrase]) for phrase in selected)
    return [spelling[0].upper() + spelling[1:] for spelling in spellings]


def _normalise_word(word: str) -> str:
    return re.sub(r"[\W_ー]", "", word.lower())


def _find_phrases(post: str, word_pattern: re.Pattern[str]) -> dict[_Phrase, str]:
    """Map each sequence of connected matches of `word_pattern` to its last spelling in `post`."""
    matches = list(word_pattern.finditer(post))
    phrases = {}
    for first in range(len(matches)):
        for last in range(first, min(first + _MAX_PHRASE_WORD_COUNT, len(matches))):
            if last > first and not _CONNECTOR_PATTERN.fullmatch(post, matches[last - 1].end(), matches[last].start()):
                break
            phrase = tuple(_normalise_word(match[0]) for match in matches[first : last + 1])
            phrases[phrase] = post[matches[first].start() : matches[last].end()]
    return phrases


def _get_most_frequent_spelling(spelling_counts: Counter[str]) -> str:
    return max(spelling_counts, key=spelling_counts.__getitem__)


def _score_phrase(phrase: _Phrase, spelling_counts: Counter[str], weights: dict[str, float]) -> float:
    if len(phrase) > 1:
        factor = 1.0
    elif re.search("[a-z][A-Z]", _get_most_frequent_spelling(spelling_counts)):
        factor = _CAMEL_CASE_WORD_FACTOR
    else:
        factor = _SINGLE_WORD_FACTOR
    post_count = spelling_counts.total()
    return float(factor * (post_count - 1) ** 0.5 * sum(weights.get(word, 0) ** 0.5 for word in set(phrase)))
