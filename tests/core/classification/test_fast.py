import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topictide.core import classify, evaluate
from topictide.core.classification.model_cards import BUILT_IN_MODELS_DIRECTORY


def compute_scores(*texts):
    return classify(texts)["score"].tolist()


@pytest.mark.parametrize(
    ("more_positive", "more_negative"),
    [
        ("the ferry is good", "the ferry is not good"),
        ("I like the new pier", "I don't like the new pier"),
        ("ferry today 😍", "ferry today 😡"),
        ("ferry today :)", "ferry today :("),
        ("#LoveThis ferry", "#HateThis ferry"),
        ("今天很开心", "今天很不开心"),
    ],
)
def test_negation_emojis_emoticons_and_hashtags_affect_the_score(more_positive, more_negative):
    higher_score, lower_score = compute_scores(more_positive, more_negative)
    assert higher_score > lower_score + 0.1


@pytest.mark.parametrize(
    "spelling",
    [
        "I DON’T love it sooooo much",
        "i dont love it soo much https://example.org/a",
        "@pier Ｉ don't love it sooo much",
    ],
)
def test_score_is_invariant_to_case_apostrophes_urls_and_mentions(spelling):
    expected, actual = compute_scores("I don't love it soo much", spelling)
    assert actual == expected


def test_score_is_positive_plus_half_of_neutral():
    table = classify(["what a wonderful day", "the meeting is on Monday", "this is a horrible disgrace", "气死我了"])
    assert table["class"].tolist() == ["positive", "neutral", "negative", "negative"]
    assert table[["negative", "neutral", "positive"]].sum(axis=1).tolist() == pytest.approx([1] * 4)
    assert table["score"].tolist() == pytest.approx((table["positive"] + table["neutral"] / 2).tolist())


@pytest.mark.parametrize(
    "text",
    [
        "Qué día tan bonito para pasear por el puerto",
        "Guten Morgen, die Fähre ist wieder kaputt",
        "Je déteste attendre le bateau",
        "Kapal hari ini terlambat lagi",
        "Паром опять опоздал",
        "今日はフェリーがとても遅いです",
        "오늘 배가 또 늦었다",
        "العبارة متأخرة اليوم",
    ],
)
def test_unsupported_language_is_unscored(text):
    assert classify([text]).isna().all(axis=None)


def test_foreign_proper_nouns_do_not_change_the_detected_language():
    assert classify(["Lovely day in Los Angeles with José", "lol", "🎉🎉", "RT 加油 ok"])["class"].notna().all()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from("@#<h:/ '"), max_size=60), min_size=1, max_size=6)
)
def test_score_is_independent_of_the_batch(texts):
    batch_scores = classify([*texts, "x" * 5000, "a b " * 2000])["score"][: len(texts)]
    np.testing.assert_allclose(batch_scores, [compute_scores(text)[0] for text in texts], rtol=1e-5)


def test_built_in_models_are_under_five_megabytes():
    sizes = {
        directory.name: sum(file.stat().st_size for file in directory.iterdir())
        for directory in BUILT_IN_MODELS_DIRECTORY.glob("*-*")
    }
    assert sorted(sizes) == ["bert-en", "bert-zh", "fast-en", "fast-zh"]
    assert max(sizes.values()) < 5e6


@pytest.mark.parametrize(("language", "min_recall"), [("en", 0.66), ("zh", 0.79)])
def test_macro_recall_on_real_labels(shared_data, language, min_recall):
    assert evaluate(shared_data / f"labelled/{language}_test.csv.gz").macro_recall >= min_recall


def test_real_spanish_tweets_are_unscored_and_english_tweets_are_scored(shared_data):
    posts = pl.read_parquet(shared_data / "corpora/congress_2019_2020.parquet").gather_every(4)
    scored = posts.with_columns(scored=classify(posts["text"])["class"].notna().to_numpy())
    assert scored.filter(lang="en")["scored"].mean() > 0.999
    assert scored.filter(lang="es")["scored"].mean() < 0.1


def test_single_string_gives_one_row_and_missing_texts_are_unscored():
    assert classify("what a lovely day")["class"].tolist() == ["positive"]
    assert classify(["", " ", None, float("nan")]).isna().all(axis=None)
