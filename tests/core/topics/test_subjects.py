"""The consolidated topics of a measured run, on corpora with planted subjects."""

from datetime import date, timedelta
from itertools import product
from random import Random
from string import ascii_lowercase

import pandas as pd
import pytest

from topictide.core import Study, TopictideError
from topictide.core.analysis.consolidated_topic import LARGEST_TOPIC_COUNT

WEEK = {"ferry": 160, "rent": 120, "match": 90, "garden": 70}
WEEK_COUNT = 6
FIRST_DAY = date(2024, 3, 3)
OPTIONS = {"topics": 4, "no_sentiment": True}


def format_time(day_offset, second=0):
    return f"{FIRST_DAY + timedelta(day_offset)}T12:{second // 60 % 60:02}:{second % 60:02}"


def get_weekly_shares(study, topic):
    return [
        topic.volumes[time_slice.day].share if time_slice.day in topic.volumes else 0
        for time_slice in study.view().slices
    ]


def generate_noise_posts(post_count, posts_per_word):
    """Return posts of 8 words that no planted subject has. Each word occurs in about `posts_per_word` of them."""
    random = Random(0)
    words = ["xo" + "".join(letters) for letters in product(ascii_lowercase, repeat=3)]
    words = words[: int(8 * post_count / posts_per_word)]
    return [
        (format_time(index % (7 * WEEK_COUNT), index), " ".join(random.sample(words, 8)), f"user{index}", "noise")
        for index in range(post_count)
    ]


@pytest.fixture(scope="module")
def planted_weeks():
    """Four large subjects, a small one, one that pauses for three weeks, and an event of one week."""
    weeks = [WEEK | {"whale": 8 + 2 * index} for index in range(WEEK_COUNT)]
    for index in (0, 1, 5):
        weeks[index]["strike"] = 60
    weeks[3]["storm"] = 25
    return weeks


@pytest.fixture(scope="module")
def planted_study(planted_weeks, plant_posts, tmp_path_factory):
    rows = plant_posts(*planted_weeks) + generate_noise_posts(42, 0.02)
    with Study(tmp_path_factory.mktemp("planted")) as study:
        study.run(pd.DataFrame(rows, columns=["time", "text", "author", "subject"]), **OPTIONS)
        yield study


def compute_planted_shares(study, planted_weeks, subject):
    slices = study.view().slices
    return [
        week.get(subject, 0) / time_slice.post_count for week, time_slice in zip(planted_weeks, slices, strict=True)
    ]


@pytest.mark.parametrize("subject", WEEK)
def test_large_subject_has_one_topic_with_its_share(planted_study, planted_weeks, find_planted_topic, subject):
    topic = find_planted_topic(planted_study, subject)
    expected_shares = compute_planted_shares(planted_study, planted_weeks, subject)
    assert get_weekly_shares(planted_study, topic) == pytest.approx(expected_shares, abs=0.01)
    assert all(word.startswith(subject) for word in topic.format_words(10).split())


def test_subject_too_small_for_any_slice_is_measured_in_every_slice(planted_study, planted_weeks, find_planted_topic):
    topic = find_planted_topic(planted_study, "whale")
    assert not planted_study.table("topics")["words"].str.startswith("whale").any()
    assert not planted_study.view().get_slice_topics(topic)
    expected_shares = compute_planted_shares(planted_study, planted_weeks, "whale")
    assert get_weekly_shares(planted_study, topic) == pytest.approx(expected_shares, abs=0.003)
    assert all(member.words.startswith("whale") for member in topic.topics)


def test_subject_that_pauses_keeps_one_id(planted_study, planted_weeks, find_planted_topic):
    topic = find_planted_topic(planted_study, "strike")
    expected_shares = compute_planted_shares(planted_study, planted_weeks, "strike")
    assert get_weekly_shares(planted_study, topic) == pytest.approx(expected_shares, abs=0.005)
    assert topic.active_slice_count == 3


def test_event_of_one_week_is_its_own_topic(planted_study, planted_weeks, find_planted_topic):
    topic = find_planted_topic(planted_study, "storm")
    expected_shares = compute_planted_shares(planted_study, planted_weeks, "storm")
    assert get_weekly_shares(planted_study, topic) == pytest.approx(expected_shares, abs=0.003)
    assert topic.active_slice_count == 1


def test_shares_are_post_fractions_that_sum_to_one_with_the_unassigned(planted_study):
    posts = planted_study.table("posts")
    slices = planted_study.table("slices").set_index("slice")
    volumes = planted_study.table("volumes").query("posts > 0").set_index(["consolidated", "slice"])
    assert volumes["posts"].to_dict() == posts.groupby(["consolidated", "slice"]).size().to_dict()
    expected_shares = volumes["posts"].div(slices["posts"], level="slice")
    assert volumes["share"].to_dict() == pytest.approx(expected_shares.to_dict())
    assert slices["unassigned"].tolist() == posts["consolidated"].isna().groupby(posts["slice"]).sum().tolist()
    totals = volumes["share"].groupby("slice").sum() + slices["unassigned"] / slices["posts"]
    assert totals.tolist() == pytest.approx([1] * WEEK_COUNT)

    consolidated = planted_study.table("consolidated")
    assert consolidated["share"].tolist() == pytest.approx((consolidated["posts"] / len(posts)).tolist())
    assert planted_study.view().unassigned_share > 0
    assert consolidated["share"].sum() + planted_study.view().unassigned_share == pytest.approx(1)


def test_unrelated_posts_have_no_topic(planted_study):
    noise_posts = planted_study.table("posts").query("subject == 'noise'")
    assert noise_posts["consolidated"].isna().mean() >= 0.9


@pytest.mark.parametrize("noise_count", [30, 126])
def test_posts_of_rare_words_do_not_join_a_subject_that_has_none_of_their_words(
    plant_posts, write_planted_posts, new_study, find_planted_topic, noise_count
):
    rows = plant_posts(WEEK | {"storm": 25}) + generate_noise_posts(noise_count, 2)
    study = new_study(write_planted_posts(rows), **OPTIONS)
    for subject in (*WEEK, "storm"):
        find_planted_topic(study, subject)


def test_confidence_is_from_zero_to_one_for_exactly_the_assigned_posts(planted_study):
    posts = planted_study.table("posts")
    assert posts["confidence"].isna().equals(posts["consolidated"].isna())
    assert posts["confidence"].dropna().between(0, 1).all()


def test_post_of_two_subjects_has_low_confidence(plant_posts, write_planted_posts, new_study):
    mixed_post = (format_time(1), "ferryba ferrybe ferrybi rentba rentbe rentbi", "user1", "mixed")
    posts = new_study(write_planted_posts([*plant_posts(WEEK, WEEK), mixed_post]), **OPTIONS).table("posts")
    confidences = posts.groupby("subject")["confidence"].median().fillna(0)
    assert confidences["mixed"] < confidences[["ferry", "rent"]].min()


def test_short_template_flood_is_its_own_topic(plant_posts, write_planted_posts, new_study, find_planted_topic):
    # The template shares two words with a subject. Its numbers keep the copies from being duplicates.
    flood = [
        (format_time(7 + index % 7, index), f"ferryba ferrybe voucher winner {index}", f"bot{index}", "flood")
        for index in range(300)
    ]
    study = new_study(write_planted_posts(plant_posts(WEEK, WEEK, WEEK) + flood), **OPTIONS)
    flood_topic = find_planted_topic(study, "flood", 0.99)
    assert set(flood_topic.format_words(4).split()) == {"ferryba", "ferrybe", "voucher", "winner"}
    week_size = sum(WEEK.values())
    for subject, post_count in WEEK.items():
        topic = find_planted_topic(study, subject)
        expected_shares = [post_count / size for size in (week_size, week_size + len(flood), week_size)]
        assert get_weekly_shares(study, topic) == pytest.approx(expected_shares, abs=0.01)
        assert not {"voucher", "winner"} & set(topic.format_words().split())


@pytest.mark.parametrize("day_count", [12, 42])
def test_daily_copies_of_one_author_do_not_lead_the_words_of_a_shared_topic(
    plant_posts, write_planted_posts, new_study, day_count
):
    slogan_words = {"petition", "signature", "newsletter", "subscribe"}
    text = f"whaleba whalebe whalebi whalebo whalebu {' '.join(sorted(slogan_words))}"
    copies = [(format_time(day), f"Day {day}: {text}", "campaigner", "whale") for day in range(day_count)]
    study = new_study(write_planted_posts(plant_posts(*[WEEK | {"whale": 8}] * WEEK_COUNT) + copies), **OPTIONS)
    posts = study.table("posts").query("subject == 'whale' and author != 'campaigner'")
    assert posts["consolidated"].value_counts().max() >= 0.9 * len(posts)
    topic = study.view().find_topic(int(posts["consolidated"].mode()[0]))
    assert not slogan_words & set(topic.format_words(8).split())


def test_largest_topics_are_significant_and_a_smaller_one_needs_a_peak(
    plant_posts, write_planted_posts, new_study, find_planted_topic
):
    week = {f"zu{letter}": 42 - index for index, letter in enumerate(ascii_lowercase[:24])}
    # The event is the smallest subject of the run, and has over 1/K of a short last week.
    study = new_study(write_planted_posts(plant_posts(week, week, {"zua": 60, "storm": 30})), **OPTIONS)
    event_id = find_planted_topic(study, "storm").id
    topics = study.table("consolidated").sort_values("posts", ascending=False).set_index("consolidated")
    assert topics["significant"][:LARGEST_TOPIC_COUNT].all()
    assert (topics["share"][:LARGEST_TOPIC_COUNT] < 1 / OPTIONS["topics"]).all()
    smaller_topics = topics[topics["posts"] < topics["posts"].iloc[LARGEST_TOPIC_COUNT - 1]]
    assert len(smaller_topics) > 1
    assert smaller_topics.query("significant").index.tolist() == [event_id]


def create_rows(texts):
    return [(format_time(index % 14, index), text, "user", "") for index, text in enumerate(texts)]


DEGENERATE_CORPORA = {
    "one-post": lambda posts: posts[:1],
    "one-word": lambda posts: create_rows(["ferry"]),
    "five-posts": lambda posts: posts[::180],
    "no-shared-word": lambda posts: create_rows(f"xo{first}{second}" for first, second in product("abcdef", repeat=2)),
    "identical-posts": lambda posts: create_rows(["ferry pier island"] * 300),
    "identical-but-one": lambda posts: create_rows(["ferry pier island"] * 300 + ["rent"]),
    "only-templates": lambda posts: create_rows(["ferry pier island"] * 300 + ["42"] * 5 + ["the", "pier"]),
    "one-subject": lambda posts: [post for post in posts if post.subject == "ferry"],
    "no-words": lambda posts: create_rows(f"{index} !!! 🙂" for index in range(50)),
    "mostly-no-words": lambda posts: posts[:3] + create_rows(f"and the {index}" for index in range(300)),
    "long-posts": lambda posts: create_rows(
        " ".join(post.text for post in posts[start : start + 110]) * 8 for start in range(0, len(posts), 55)
    ),
}


def check_degenerate_run(study, path, **options):
    """Assert that the run has consistent tables, or that it is rejected for lack of words and leaves no run."""
    try:
        study.run(path, keep_duplicates=True, no_sentiment=True, stability=1, **options)
    except TopictideError as error:
        assert "no topics to find" in str(error)
        assert study.table("runs").empty
        return
    tables = {name: study.table(name) for name in ("slices", "topics", "links", "consolidated", "volumes", "posts")}
    consolidated = tables["consolidated"]
    assert len(consolidated)
    assert consolidated["words"].str.len().gt(0).all()
    assert consolidated["posts"].sum() + tables["slices"]["unassigned"].sum() == len(tables["posts"])
    assert tables["posts"]["confidence"].dropna().between(0, 1).sum() == consolidated["posts"].sum()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", DEGENERATE_CORPORA)
@pytest.mark.parametrize("unit", ["auto", "day"])
def test_degenerate_corpus_gives_a_result_or_a_clear_error(plant_posts, write_planted_posts, new_study, name, unit):
    path = write_planted_posts(DEGENERATE_CORPORA[name](plant_posts(WEEK, WEEK)))
    check_degenerate_run(new_study(), path, slice=unit)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("max_words", [1, 2, 10])
def test_tiny_vocabulary_gives_a_result_or_a_clear_error(plant_posts, write_planted_posts, new_study, max_words):
    check_degenerate_run(new_study(), write_planted_posts(plant_posts(WEEK, WEEK)), max_words=max_words)


def test_corpus_without_structure_gives_few_topics_and_a_warning(plant_posts, write_planted_posts, new_study):
    study = new_study(write_planted_posts(plant_posts({"ferry": 300}, {"ferry": 300})), no_sentiment=True)
    topics = study.table("consolidated")
    assert len(topics) < 10
    assert any("fit no topic" in remark for remark in topics.attrs["remarks"])
