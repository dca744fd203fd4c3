from itertools import pairwise

import polars as pl
import pytest

from topictide.core import TopictideError
from topictide.core.tables.query import TableDefinition, build_frame
from topictide.core.tables.registry import TABLES


def test_tables_of_a_measured_run_are_mutually_consistent(study):
    posts, slices, volumes = map(study.table, ("posts", "slices", "volumes"))
    consolidated = study.table("consolidated").set_index("consolidated")
    assert len(posts) == slices["posts"].sum() == dict(study.table("intake").values)["kept"]
    assert posts["consolidated"].isna().sum() == slices["unassigned"].sum()
    post_counts = posts.groupby(["consolidated", "slice"]).size().to_dict()
    assert post_counts == volumes[volumes["posts"] > 0].set_index(["consolidated", "slice"])["posts"].to_dict()
    assert len(volumes) == len(consolidated) * len(slices)
    slice_sizes = volumes["slice"].map(slices.set_index("slice")["posts"])
    assert volumes["share"].tolist() == pytest.approx((volumes["posts"] / slice_sizes).tolist())
    assert consolidated["share"].tolist() == pytest.approx((consolidated["posts"] / len(posts)).tolist())


def test_tables_of_a_plain_run_are_mutually_consistent(study):
    study.run(plain=True)
    topics, posts, slices, volumes = map(study.table, ("topics", "posts", "slices", "volumes"))
    consolidated = study.table("consolidated").set_index("consolidated")
    assert len(posts) == slices["posts"].sum() == dict(study.table("intake").values)["kept"]
    assert posts["topic"].isna().sum() == slices["unassigned"].sum()
    post_counts = posts.groupby(["consolidated", "slice"]).size().to_dict()
    assert post_counts == volumes[volumes["posts"] > 0].set_index(["consolidated", "slice"])["posts"].to_dict()
    assert consolidated["share"].to_dict() == pytest.approx(topics.groupby("consolidated")["share"].mean().to_dict())
    assert consolidated["significant"].equals(consolidated["share"] >= 1 / 25)


def test_link_scores_and_quality_match_the_top_words(study):
    topics = study.table("topics")
    links = study.table("links")
    words = {(row.slice, row.topic): set(row.words.split()) for row in topics.itertuples()}
    pairs = [(words[row.source_slice, row.source], words[row.slice, row.target]) for row in links.itertuples()]
    assert links["score"].tolist() == [len(source & target) / len(source | target) for source, target in pairs]
    assert sum(links["kind"] != "returns") == sum(
        before * after for before, after in pairwise(topics.groupby("slice").size())
    )
    assert links["kind"].notna().equals(links["score"] > 0.2)
    (quality,) = study.table("quality").itertuples()
    assert quality.npmi == pytest.approx(topics["npmi"].mean())
    links = links[links["kind"] != "returns"]
    assert quality.evolution_score == pytest.approx(links.groupby(["slice", "target"])["score"].max().mean())
    significant_topics = study.table("consolidated", where="significant=true")
    assert quality.duration == pytest.approx(significant_topics["active_slices"].mean())


def test_popularity_counts_the_topics_that_split_off_or_merge_in(write_posts, new_study):
    # The ferry and rents are one subject in the first and third weeks, and two in the second.
    ferry = "ferry pier island crew boat"
    rent = "rent flat lease tenant"
    weeks = {"03": [f"{ferry} {rent}"] * 4, "10": [ferry] * 8 + [rent] * 6, "17": [f"{ferry} {rent}"] * 4}
    rows = [(f"2024-03-{day}", f"{text} {index}") for day, texts in weeks.items() for index, text in enumerate(texts)]
    study = new_study(write_posts(rows), topics=2, method="sliding", window=1, top_words=9, plain=True, slice="week")
    assert sorted(study.table("links")["kind"]) == ["continues", "continues", "merges", "splits"]
    assert study.table("volumes", consolidated=1)["popularity"].tolist() == [1, 2, 2]


def test_topic_theme_and_column_filters_select_rows(study):
    study.edit().set(2, theme="Town")
    all_posts = study.table("posts")
    expected = all_posts[(all_posts["consolidated"] == 2) & (all_posts["group"] == "hills")]["id"].tolist()
    assert expected
    assert study.table("posts", theme="town", where="group=hills")["id"].tolist() == expected
    assert set(study.table("topics", consolidated=[1, 3])["consolidated"]) == {1, 3}


@pytest.mark.parametrize(
    ("name", "filters", "message"),
    [
        ("topic", {}, "The tables are"),
        ("topics", {"run": 9}, "The runs are 1"),
        ("topics", {"theme": "Town"}, "no themes yet"),
        ("topics", {"where": "party=red"}, "columns of the topics table"),
        ("slices", {"consolidated": 1}, "no rows by topic"),
    ],
)
def test_invalid_query_error_lists_the_valid_values(study, name, filters, message):
    with pytest.raises(TopictideError, match=message):
        study.table(name, **filters)


def test_topic_of_an_undersized_slice_is_not_significant(new_study, write_posts, weekly_posts):
    study = new_study(
        write_posts(weekly_posts({"match": 4}, {"ferry": 80, "rent": 80})), topics=4, plain=True, slice="week"
    )
    first, *others = study.table("consolidated").sort_values("first").itertuples()
    assert (first.share, first.significant) == (1, False)
    assert any(topic.significant for topic in others)


def test_registered_table_is_available_in_python_show_and_export(study, topictide, monkeypatch, tmp_path):
    def read_slice_sizes(query):
        rows = ((time_slice.day, len(time_slice.topics)) for time_slice in query.view.slices)
        yield build_frame({"slice": pl.Date, "topics": pl.Int64}, rows)

    monkeypatch.setitem(TABLES, "slice-sizes", TableDefinition(read_slice_sizes))
    table = study.table("slice_sizes")
    assert table["topics"].sum() == len(study.table("topics"))
    expected_lines = table.to_csv(index=False).splitlines()
    assert topictide("show", study.folder, "slice-sizes", "--format", "csv").out.splitlines() == expected_lines
    study.export(tmp_path / "out")
    assert (tmp_path / "out/tables/slice-sizes.csv").read_text(encoding="utf-8-sig").splitlines() == expected_lines
