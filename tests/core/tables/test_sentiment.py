import shutil
from datetime import date

import numpy as np
import pytest
from scipy.stats import binomtest

from topictide.core import Study, TopictideError
from topictide.sample_data import get_sample_options, get_sample_path, read_story


@pytest.mark.parametrize("language", ["en", "zh"])
def test_synthetic_shock_is_the_largest_and_mostly_within_topics(new_study, language):
    turning_points = new_study(get_sample_path(language), **get_sample_options(language)).table("turning-points")
    shock = turning_points[turning_points["kind"] == "shock"].iloc[0]
    assert shock["date"].date() == read_story(language)["shock"]["day"]
    assert shock["within"] < min(0, shock["between"]) and shock["change"] == pytest.approx(-shock["size"])
    np.testing.assert_allclose(turning_points["between"] + turning_points["within"], turning_points["change"])


def test_synthetic_trough_and_more_negative_group_are_detected(study):
    turning_points = study.table("turning-points", where="kind=trough")
    assert abs((turning_points["date"][0].date() - date(2024, 4, 17)).days) <= 7
    curves = study.table("sentiment", by="group").groupby("group")["curve"].mean()
    assert curves["harbour"] < curves["hills"]
    assert study.table("sentiment", where="group=hills")["curve"].mean() == pytest.approx(curves["hills"])


def test_sentiment_is_filtered_by_topic_theme_or_search(study):
    ferry_topic, _ = study.view().search_topics("ferry")[0]
    ferry_id = ferry_topic.id
    study.edit().set(ferry_id, theme="Boats")
    posts = study.table("posts")
    for filters, is_selected in (
        ({"consolidated": ferry_id}, posts["consolidated"] == ferry_id),
        ({"theme": "boats"}, posts["consolidated"] == ferry_id),
        ({"search": "LANDLORD rent"}, posts["text"].str.contains("(?is)^(?=.*landlord)(?=.*rent)")),
    ):
        days = study.table("sentiment", **filters)
        assert days["posts"].sum() == is_selected.sum()
        assert (days["mean"] * days["scored"]).sum() == pytest.approx(posts["sentiment"][is_selected].sum(), abs=0.05)
    weekly = posts[posts["consolidated"] == ferry_id].groupby("slice")["sentiment"].mean()
    np.testing.assert_allclose(study.table("themes")["sentiment"], weekly, atol=1e-4)


def test_groups_count_main_topics_with_wilson_intervals(study):
    posts = study.table("posts")
    groups = study.table("groups", by="group")
    assert (
        groups.set_index(["group", "consolidated"])["posts"].to_dict()
        == posts.groupby(["group", "consolidated"]).size().to_dict()
    )
    row = groups.iloc[0]
    group_size = (posts["group"] == row["group"]).sum()
    interval = binomtest(row["posts"], group_size).proportion_ci(method="wilson")
    assert (row["low"], row["high"]) == pytest.approx(interval, abs=1e-5)
    words = study.table("group-words", by="group").groupby("group")["word"].agg(set)
    assert "ferry" in words["harbour"] and "school" in words["hills"]
    assert set(study.table("groups", by="sentiment")["group"]) == {"positive", "neutral", "negative"}


@pytest.mark.parametrize(
    ("table", "filters", "message"),
    [
        ("groups", {"by": "party"}, "--by names 'party'"),
        ("groups", {"by": "id"}, "too many to compare"),
        ("sentiment", {"search": "zzzz"}, "No post of the run is left"),
        ("sentiment", {"model": "bert"}, "no bert scores"),
        ("topics", {"by": "group"}, "takes no --by"),
        ("forecast", {"search": "whale"}, "needs 40 days"),
    ],
)
def test_unavailable_table_error_states_the_cause(study, table, filters, message):
    with pytest.raises(TopictideError, match=message):
        study.table(table, **filters)


def test_forecast_is_cached_and_a_corrupt_cache_is_ignored(study, tmp_path):
    expected = study.table("forecast-errors")
    progress_events = []

    def read_from_copy(name):
        # A copy has the study's cache files, but not its tables in memory.
        with Study(shutil.copytree(study.folder, tmp_path / name)) as copy:
            return copy.table("forecast-errors", progress=progress_events.append)

    assert read_from_copy("intact").equals(expected)
    assert not progress_events
    for path in study.folder.glob("cache/*"):
        path.write_bytes(b"PAR1")
    assert read_from_copy("corrupt").equals(expected)
    assert progress_events


def test_congress_corpus_shocks_match_real_events(shared_data, new_study):
    turning_points = new_study(shared_data / "corpora/congress_2019_2020.parquet", slice="month").table(
        "turning-points"
    )
    words = dict(zip(turning_points["date"].astype(str), turning_points["words"], strict=True))
    assert "thanksgiving" in words["2019-11-28"]
    assert "dayton" in words["2019-08-04"]
    assert "soleimani" in words["2020-01-03"]
