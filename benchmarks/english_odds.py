"""Builds the log-odds table that separates English from other Latin-script languages, from wordfreq's frequencies."""

import math
import re
from collections import Counter

import numpy as np
import wordfreq

from topictide.core.classification.hashed_tokens import hash_first_tokens
from topictide.core.classification.language_detection import (
    ENGLISH_ODDS_PATH,
    ODDS_INDEX_BITS,
    ODDS_SCALE,
    compute_odds_slot,
)

OTHER_LANGUAGES = "ca cs da de es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi"
# Spanish, Portuguese, French and Indonesian are far commoner on social media than the rest.
LANGUAGE_WEIGHTS = {"es": 8, "pt": 5, "fr": 3, "id": 3, "de": 2, "tr": 2, "it": 2}
SMOOTHING_FREQUENCY = 1e-7
MAX_LOG_ODDS = 4


def load_frequencies(language):
    frequency_by_word: Counter[str] = Counter()
    for word, frequency in wordfreq.get_frequency_dict(language, "small").items():
        word = word.replace("'", "")
        if re.fullmatch("[a-z\xdf-\u024f\u1e00-\u1eff]+", word):
            frequency_by_word[word] += frequency
    return frequency_by_word


if __name__ == "__main__":
    english_frequencies = load_frequencies("en")
    other_frequencies: Counter[str] = Counter()
    total_weight = sum(LANGUAGE_WEIGHTS.get(language, 1) for language in OTHER_LANGUAGES.split())
    for language in OTHER_LANGUAGES.split():
        for word, frequency in load_frequencies(language).items():
            other_frequencies[word] += frequency * LANGUAGE_WEIGHTS.get(language, 1) / total_weight
    table = np.zeros((1 << ODDS_INDEX_BITS, 2), np.int8)
    # Words are written in order of increasing frequency, so the more frequent one wins a hash collision.
    words = [
        word for word, _ in reversed((english_frequencies + other_frequencies).most_common(1 << ODDS_INDEX_BITS - 1))
    ]
    for word, token_hash in zip(words, hash_first_tokens(words), strict=True):
        # Single letters are mostly initials, or a word that is s p e l l e d out.
        log_odds = (
            math.log(
                (english_frequencies[word] + SMOOTHING_FREQUENCY) / (other_frequencies[word] + SMOOTHING_FREQUENCY)
            )
            if len(word) > 1
            else 0
        )
        slot, checksum = compute_odds_slot(token_hash)
        table[slot] = checksum, round(ODDS_SCALE * max(-MAX_LOG_ODDS, min(log_odds, MAX_LOG_ODDS)))
    np.save(ENGLISH_ODDS_PATH, table)
