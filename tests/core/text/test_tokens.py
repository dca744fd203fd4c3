from itertools import pairwise

import polars as pl
import pytest

from topictide.core import TopictideError
from topictide.core.text.tokens import tokenise_texts


def tokenise_to_strings(*texts, language=None):
    tokens = tokenise_texts(pl.Series(texts), language)
    words = []
    for token_id in tokens.token_ids.tolist():
        word_index, is_hashtag = divmod(token_id, 2)
        word = tokens.words[word_index]
        words.append(f"#{word}" if is_hashtag else word)
    return [" ".join(words[start:stop]) for start, stop in pairwise(tokens.offsets)]


EXPECTED_WORDS = {
    "The FERRY, the Pier!": "ferry pier",
    "ferry https://t.co/Ab1 www.example.org/x example.com/news pier": "ferry pier",
    "ferry:https://t.co/Ab1": "ferry",
    "RT @harbour_1: ferry .@crew captain@example.com u/deck_hand": "ferry",
    "ferry 1,200 3.5% $40 2nd 9pm 10k 2020": "ferry",
    "ferry🎉pier ❤️ 👍🏽 Rovers™": "ferry pier rovers",
    "#StayHome#Ferry #2020": "#stayhome #ferry",
    "don't won’t we'll they're captain's ferry": "captain ferry",
    "COVID-19 covid19 Covid_19 #COVIDー19 5G": "covid19 covid19 covid19 #covid19 5g",
    "Café cafe\u0301 ＦＥＲＲＹ İstanbul": "café café ferry istanbul",
    "हिन्दी विद्यालय": "हिन्दी विद्यालय",
    "ferry\u00a0pier\u2003island\nboat\tcrew/deck": "ferry pier island boat crew deck",
    "el barco de la isla y los pasajeros": "barco isla pasajeros",
    "le bateau est dans la brume avec les passagers": "bateau brume passagers",
    "die Fähre und der Hafen sind nicht leer": "fähre hafen leer",
    "patients die in the war": "patients die war",
    "the and of it": "",
    "": "",
}


@pytest.fixture(scope="module")
def actual_words():
    return dict(zip(EXPECTED_WORDS, tokenise_to_strings(*EXPECTED_WORDS), strict=True))


@pytest.mark.parametrize(("text", "expected"), EXPECTED_WORDS.items())
def test_a_post_is_tokenised_into_the_expected_words(actual_words, text, expected):
    assert actual_words[text] == expected


def test_an_explicit_language_overrides_detection():
    assert tokenise_to_strings("die Fähre") == ["die fähre"]
    assert tokenise_to_strings("die Fähre", language="de") == ["fähre"]
    assert tokenise_to_strings("el barco de los pasajeros", language="en") == ["el barco de los pasajeros"]


def test_the_error_for_an_unknown_language_lists_the_supported_languages():
    with pytest.raises(TopictideError, match=r"--language klingon.*en, .*de"):
        tokenise_to_strings("ferry", language="klingon")
