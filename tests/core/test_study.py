"""The Python API, as it is used from a notebook."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from topictide.core import Study, TopictideError


@pytest.fixture
def small_study(weekly_posts, write_posts, new_study):
    return new_study(write_posts(weekly_posts(*[{"ferry": 40, "rent": 30}] * 3)), topics=2)


def test_recreated_study_returns_the_new_tables(small_study, weekly_posts, write_posts):
    assert "ferry" in small_study.table("topics").to_csv()
    shutil.rmtree(small_study.folder)
    with pytest.raises(TopictideError, match="is not a study"):
        small_study.table("topics")
    small_study.run(write_posts(weekly_posts({"garden": 30, "match": 30})), topics=2)
    assert len(small_study.table("posts")) == 60
    assert "ferry" not in small_study.table("topics").to_csv()


def test_relative_study_path_is_independent_of_later_chdir(small_study, monkeypatch):
    monkeypatch.chdir(small_study.folder.parent)
    with Study(small_study.folder.name) as study:
        study.table("runs")
        monkeypatch.chdir(small_study.folder / "runs")
        assert len(study.table("posts")) == 210


@pytest.mark.parametrize("ids", [np.int64(2), 2.0, "#2", np.array([2]), pd.Series([2]), pl.Series([2]), {2}])
def test_ids_may_be_scalars_or_arrays(small_study, ids):
    assert small_study.table("consolidated", consolidated=ids, run=np.int64(1))["consolidated"].tolist() == [2]
    small_study.edit(np.int32(1)).merge(np.int64(1), ids)
    assert len(small_study.table("consolidated")) == 1


def test_empty_series_of_ids_selects_no_topic(small_study):
    assert small_study.table("volumes", consolidated=pd.Series([], dtype=int)).empty


@pytest.mark.parametrize(
    "day", ["2024-03-10", date(2024, 3, 10), pd.Timestamp("2024-03-10"), np.datetime64("2024-03-10", "ns")]
)
def test_days_may_be_text_or_dates(small_study, day):
    small_study.edit().split(np.int64(1), day)
    assert sorted(small_study.table("consolidated")["slices"]) == [1, 2, 3]
    small_study.run(topics=np.int64(2), since=day, stop_words=pd.Series(["pier", "deck"]), threads=np.int64(1))
    assert small_study.table("runs")["options"][1] == "--since=2024-03-10 --topics=2 --stop-words=deck,pier"
    assert len(small_study.compare(*small_study.table("runs")["run"].to_numpy()))
    small_study.delete(np.int64(2))


def test_values_may_come_from_a_data_frame(small_study):
    small_study.edit().set(small_study.table("consolidated")["consolidated"][0], junk=np.True_, label=np.str_("Spam"))
    assert small_study.table("labels", where={"junk": np.array(["true"])})["label"].tolist() == ["Spam"]


@pytest.mark.parametrize(
    "call",
    [
        lambda study: study.edit().merge(1, None),
        lambda study: study.edit().set(1.5, label="x"),
        lambda study: study.edit().split(1, "next week"),
        lambda study: study.table("topics", run="latest"),
    ],
)
def test_invalid_argument_raises_topictide_error(small_study, call):
    with pytest.raises(TopictideError, match=r"is not a|must be a day"):
        call(small_study)
