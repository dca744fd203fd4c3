import gzip
from datetime import date
from functools import cache

import polars as pl
import pytest

from topictide.core.text.chinese_segmentation import segment_words
from topictide.sample_data import SAMPLE_LANGUAGES, get_sample_path, read_planted_topics, read_story
from topictide.sample_data.generate import generate_sample_csv

parametrize_language = pytest.mark.parametrize("language", SAMPLE_LANGUAGES)
IS_RETWEET = pl.col("text").str.contains("^(RT |转发微博//)@")


@cache
def read_sample(language: str) -> pl.DataFrame:
    return pl.read_csv(get_sample_path(language), try_parse_dates=True).with_columns(day=pl.col("time").dt.date())


def read_original_posts(language: str) -> pl.DataFrame:
    return read_sample(language).filter(~IS_RETWEET)


def compute_negative_share(posts: pl.DataFrame) -> float:
    """Return the share of posts with a negative emoji, among those with a positive or negative emoji."""
    negative_count = posts["text"].str.contains(r"😡|😭|😞|💔|\[[怒泪]\]").sum()
    positive_count = posts["text"].str.contains(r"😊|🎉|😍|👏|\[[赞心]\]").sum()
    return negative_count / (negative_count + positive_count)


@parametrize_language
def test_the_bundled_file_equals_the_generator_output(language: str) -> None:
    # Compared after decompression, since builds of zlib compress the same bytes differently.
    is_current = gzip.decompress(get_sample_path(language).read_bytes()) == generate_sample_csv(language)
    assert is_current, "Run: python -m topictide.sample_data.generate"
    assert get_sample_path(language).stat().st_size < 2_000_000


def test_the_english_sample_covers_seventeen_weeks_from_a_sunday() -> None:
    days = read_sample("en")["day"].unique().sort()
    assert days[0].strftime("%A") == "Sunday"
    assert len(days) == (days[-1] - days[0]).days + 1 == 17 * 7
    assert 19_000 < len(read_original_posts("en")) < 21_000


def test_the_chinese_sample_covers_twenty_four_months() -> None:
    assert (
        read_sample("zh")["day"].unique().sort().equals(pl.date_range(date(2022, 1, 1), date(2023, 12, 31), eager=True))
    )


@parametrize_language
def test_only_retweets_repeat_and_each_follows_its_original(language: str) -> None:
    posts = read_original_posts(language)
    assert posts["id"].is_unique().all()
    assert posts["text"].is_unique().all()
    pairs = read_sample(language).filter(IS_RETWEET).join(posts, on="id", how="left", suffix="_original")
    assert len(pairs) > 500
    assert (pairs["time"] > pairs["time_original"]).all(ignore_nulls=False)
    assert pairs["text"].str.ends_with(pairs["text_original"]).all()


@parametrize_language
def test_every_template_is_expanded(language: str) -> None:
    assert not read_sample(language)["text"].str.contains(r"[{}|<>]").any()


@parametrize_language
def test_planted_words_co_occur_during_their_topics_lifetime(language: str) -> None:
    posts = read_original_posts(language)
    words = segment_words(posts["text"]).str.to_lowercase().str.extract_all(r"\w+")
    for topic in read_planted_topics(language):
        match_counts = sum(words.list.contains(word).cast(pl.Int8) for word in topic.words)
        is_in_lifetime = posts["day"].is_between(topic.first_date, topic.last_date)
        assert set(topic.words) <= set(words.filter(is_in_lifetime).explode()), topic.name
        is_on_topic = match_counts >= 2
        assert is_on_topic.filter(is_in_lifetime).mean() > 0.005, topic.name
        if topic.name in ("whale", "marathon", "flu"):
            assert not is_on_topic.filter(~is_in_lifetime).any(), topic.name


@parametrize_language
def test_one_topic_splits_in_two_and_two_merge_into_one(language: str) -> None:
    topics = {topic.name: topic for topic in read_planted_topics(language)}
    splits = [(topics[topic.splits_from], topic) for topic in topics.values() if topic.splits_from]
    merges = [(topic, topics[topic.merges_into]) for topic in topics.values() if topic.merges_into]
    assert len(splits) == len(merges) == 2
    for earlier, later in splits + merges:
        assert (later.first_date - earlier.last_date).days == 1
        assert set(earlier.words) & set(later.words)


@parametrize_language
def test_the_shock_day_is_more_negative_than_adjacent_days(language: str) -> None:
    posts = read_original_posts(language)
    distance = (pl.col("day") - read_story(language)["shock"]["day"]).dt.total_days().abs()
    assert compute_negative_share(posts.filter(distance == 0)) > 0.7
    assert compute_negative_share(posts.filter(distance.is_between(1, 7))) < 0.5


@pytest.mark.parametrize(
    ("language", "low_month", "high_month", "negative_group"),
    [("en", date(2024, 4, 1), date(2024, 6, 1), "harbour"), ("zh", date(2022, 11, 1), date(2023, 5, 1), "老城")],
)
def test_sentiment_varies_by_month_and_by_group(
    language: str, low_month: date, high_month: date, negative_group: str
) -> None:
    posts = read_original_posts(language)
    month = pl.col("day").dt.month_start()
    assert (
        compute_negative_share(posts.filter(month == low_month))
        > compute_negative_share(posts.filter(month == high_month)) + 0.25
    )
    assert (
        compute_negative_share(posts.filter(group=negative_group))
        > compute_negative_share(posts.filter(pl.col("group") != negative_group)) + 0.05
    )


def test_the_error_for_an_unknown_language_lists_the_supported_languages() -> None:
    with pytest.raises(ValueError, match="en, zh"):
        get_sample_path("fr")
