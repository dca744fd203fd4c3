import pytest

from topictide.core import TopictideError
from topictide.core.pipeline.fit import measuring

TOPIC_TABLES = ("consolidated", "topics", "volumes", "themes")


@pytest.fixture
def changing_study(new_study, write_posts, weekly_posts):
    """The ferry is absent from the last week, and the week before that has no posts."""
    rows = weekly_posts({"ferry": 40, "rent": 40}, {}, {"rent": 40, "garden": 40})
    return new_study(write_posts(rows), topics=2, slice="week")


@pytest.mark.parametrize(
    ("period", "frequency"), [("day", "D"), ("week", "W-SAT"), ("month", "M"), ("quarter", "Q"), ("year", "Y")]
)
def test_period_share_is_the_topics_posts_over_all_posts_of_the_period(study, period, frequency):
    study.edit().set(1, theme="Town")
    study.edit().set(2, theme="Town")
    posts = study.table("posts")
    posts["period"] = posts["time"].dt.tz_localize(None).dt.to_period(frequency).dt.start_time
    for table, ids in (
        (study.table("volumes", consolidated=3, period=period), [3]),
        (study.table("themes", period=period), [1, 2]),
    ):
        is_selected = posts["consolidated"].isin(ids)
        expected = is_selected.groupby(posts["period"]).agg(["mean", "sum"])
        assert table["slice"].tolist() == expected.index.tolist()
        assert table["posts"].tolist() == expected["sum"].tolist()
        assert table["share"].tolist() == pytest.approx(expected["mean"].tolist())
        expected_scores = posts["sentiment"].where(is_selected).groupby(posts["period"]).mean()
        assert table["sentiment"].tolist() == pytest.approx(expected_scores.tolist(), abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("options", [{}, {"period": "week"}])
def test_absent_subject_has_a_zero_share_and_a_gap_has_no_row(changing_study, options):
    ((ferry, _),) = changing_study.view().search_topics("ferry")
    changing_study.edit().set(ferry.id, theme="Sea")
    for name in ("volumes", "themes"):
        table = changing_study.table(name, consolidated=ferry.id, **options)
        assert table["slice"].astype(str).tolist() == ["2024-03-03", "2024-03-17"]
        assert table["share"].tolist() == [0.5, 0]


def test_period_is_validated(topictide, sample_study):
    assert "2024-04-01" in topictide("show", sample_study, "volumes", "--period", "month").out
    assert "one of day, week" in topictide("show", sample_study, "volumes", "--period", "hour", status=1).err
    assert "are volumes, themes" in topictide("show", sample_study, "topics", "--period", "day", status=1).err


def test_group_share_is_of_all_the_groups_posts(study):
    posts = study.table("posts")
    assert posts["consolidated"].isna().any()
    expected = posts.groupby(["group", "consolidated"]).size() / posts.groupby("group").size()
    shares = study.table("groups", by="group").set_index(["group", "consolidated"])["share"]
    assert shares.to_dict() == pytest.approx(expected.to_dict())


def test_run_warnings_reach_the_tables_the_summary_and_the_export(changing_study, topictide, tmp_path):
    warning = "The run has only 160 posts"
    for name in TOPIC_TABLES:
        assert changing_study.table(name).attrs["remarks"][0].startswith(warning)
    assert warning in topictide("show", changing_study.folder, "consolidated").err
    summary = topictide("run", changing_study.folder, "--topics", 2, "--slice", "week").out
    assert summary.count("too few to trust") == summary.count(warning) == 1
    assert "of the posts have no topic" in " ".join(summary.split())
    assert sum(remark.startswith(warning) for remark in changing_study.export(tmp_path / "out")) == 1
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert warning in report
    assert "spherical k-means" in report


def test_unconsolidated_run_has_empty_tables_and_no_export(changing_study, topictide, tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "fit_run_subjects", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        changing_study.run(topics=3, slice="week")
    for name in ("consolidated", "volumes", "themes", "groups", "sources"):
        table = changing_study.table(name)
        assert table.empty
        assert "empty until it finishes" in table.attrs["remarks"][0]
    assert changing_study.table("volumes", period="day").empty
    assert topictide("show", changing_study.folder, "volumes").err.count("is not finished") == 1
    assert "no consolidated topics to compare" in topictide("compare", changing_study.folder, 1, 2).out
    with pytest.raises(TopictideError, match="no consolidated topics to export"):
        changing_study.export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_only_a_subject_that_the_other_run_lacks_is_unmatched(changing_study):
    changing_study.run(topics=2, slice="week", exclude="ferry|pier|island|crew")
    ((ferry, _),) = changing_study.view(1).search_topics("ferry")
    assert changing_study.found_only_by(1, 2) == [ferry.id]
    assert changing_study.found_only_by(2, 1) == []
