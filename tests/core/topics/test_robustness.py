import csv
import io

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_ind

from benchmarks.corpora import WEEK
from benchmarks.planted_topics import detect_injected_events, generate_slice, inject_events, inject_flood
from topictide.core.storage.metadata import Metadata
from topictide.sample_data import get_sample_path


@pytest.fixture(scope="module")
def posts():
    """The first six weeks of the sample."""
    posts = pl.read_csv(get_sample_path(), try_parse_dates=True).unique("id", keep="first", maintain_order=True)
    return posts.with_columns(WEEK).filter(pl.col("week").rank("dense") <= 6)["time", "text", "week"]


def find_topic_id(view, query):
    best_topic, _ = view.search_topics(query)[0]
    return best_topic.id


def count_slices_of_matches(study, query):
    return [topic.slice_count for topic, _ in study.view().search_topics(query)]


@pytest.mark.parametrize("method", ["rolling", "sliding"])
def test_small_events_are_detected_in_their_week_by_default_but_not_with_plain(posts, new_study, method):
    # Pairs of weeks are merged, so that 1.5% of a week is about thirty posts.
    shift = pl.duration(weeks=(pl.col("week").rank("dense").cast(int)) // 2)
    posts_with_events, events = inject_events(posts.with_columns(pl.col("time") - shift).with_columns(WEEK), 0)
    study = new_study(posts_with_events.drop("week"), method=method)
    assert all(detect_injected_events(study.view(), events))
    study.run(method=method, plain=True)
    assert not all(detect_injected_events(study.view(), events))


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_flood_gets_one_topic_per_slice_and_is_flagged_in_the_sources_table(posts, new_study, share):
    flooded_posts, flood_words = inject_flood(posts, share)
    author = pl.col("text").str.starts_with("zq").replace_strict({True: "bot"}, default=None)
    study = new_study(flooded_posts.drop("week").with_columns(author=author))
    topics = study.table("topics")
    flood_topics = topics[[len(flood_words & set(words.split()[:10])) >= 2 for words in topics["words"]]]
    assert flood_topics.groupby("slice").size().tolist() == [1] * 6
    sources = study.table("sources").set_index("consolidated")
    assert (sources.loc[flood_topics["consolidated"], ["top_authors", "near_copies"]] > 0.9).all(axis=None)
    assert sources["near_copies"].median() < 0.5


@pytest.mark.parametrize("share", [0.45, 0.9])
def test_a_very_frequent_hashtag_leads_at_most_one_topic_per_slice(posts, new_study, share):
    has_hashtag = pl.Series(np.random.default_rng(0).random(len(posts)) < share)
    text = pl.when(has_hashtag).then(pl.col("text") + " #merrowfest").otherwise("text")
    topics = new_study(posts.select("time", text=text)).table("topics")
    hashtag_topics = topics[["merrowfest" in " ".join(words.split()[:3]) for words in topics["words"]]]
    assert hashtag_topics.groupby("slice").size().le(1).all()


@pytest.mark.parametrize(("plain", "unlinked_slice_counts"), [(False, [2]), (True, [1, 1])])
@pytest.mark.usefixtures("robust_plain_tuning")
def test_a_topic_is_linked_across_a_pause_within_the_limit(
    new_study, write_posts, weekly_posts, plain, unlinked_slice_counts
):
    with_rent = {"ferry": 60, "rent": 60}
    without_rent = {"ferry": 60, "match": 60}
    study = new_study(
        write_posts(weekly_posts(with_rent, without_rent, without_rent, with_rent)), topics=2, plain=plain, pause=2
    )
    assert count_slices_of_matches(study, "landlord")[0] == 2
    assert study.table("links", where="kind=returns")["source_slice"].astype(str).tolist() == ["2024-03-03"]
    study.run(topics=2, plain=plain, pause=1)
    assert study.table("links", where="kind=returns").empty
    assert count_slices_of_matches(study, "landlord") == unlinked_slice_counts


def test_lda_recovers_and_links_the_subjects_deterministically(
    new_study, write_posts, weekly_posts, subjects, fitted_tables
):
    subject_names = ("ferry", "rent", "match")
    week = dict.fromkeys(subject_names, 80)
    path = write_posts(weekly_posts(week, week))
    study = new_study(path, method="lda", topics=3)
    table = study.table("consolidated")
    expected_words = {frozenset(subjects[name].split()) for name in subject_names}
    assert {frozenset(words.split()[:8]) for words in table["words"]} == expected_words
    assert table["share"].tolist() == pytest.approx([1 / 3] * 3, abs=0.01)
    assert table["slices"].tolist() == [2] * 3
    assert fitted_tables(new_study(path, method="lda", topics=3, threads=1)) == fitted_tables(study)


@pytest.mark.parametrize(("method", "planted_count"), [("rolling", 5), ("rolling", 25), ("sliding", 12), ("lda", 12)])
def test_auto_recovers_the_planted_topic_count(new_study, method, planted_count):
    study = new_study(generate_slice(planted_count, 7), topics="auto", method=method)
    selected = study.table("sweep", where="chosen=true")
    assert selected["topics"].tolist() == [len(study.table("topics"))] == [pytest.approx(planted_count, abs=2)]
    assert selected["perplexity"].notna().all() == (method == "lda")


def test_slices_with_different_topic_counts_are_linked(new_study, write_posts, weekly_posts, subjects):
    path = write_posts(weekly_posts(dict.fromkeys(subjects, 150), {"ferry": 200, "rent": 200}))
    study = new_study(path, topics="auto")
    assert study.table("topics").groupby("slice").size().tolist() == [4, 2]
    assert sorted(study.table("consolidated")["slices"]) == [1, 1, 2, 2]


def test_stability_separates_planted_topics_from_noise(new_study, write_posts, weekly_posts):
    rng = np.random.default_rng(0)
    noise = [("2024-03-04", " ".join(f"w{word}x" for word in rng.integers(900, size=6))) for _ in range(1500)]
    study = new_study(write_posts(weekly_posts({"ferry": 80, "rent": 80}) + noise), topics=6)
    assert study.table("consolidated")["stability"].isna().all()
    assert study.run(topics=6, stability=4) == 1
    table = study.table("consolidated")
    is_planted = table["words"].str.match(r"(?!w\d)")
    assert table["stability"][is_planted].tolist() == [1, 1]
    assert table["stability"][~is_planted].mean() < 0.6


def test_compare_reports_the_welch_test_and_unmatched_topics(new_study, write_posts, weekly_posts, subjects, topictide):
    week = dict.fromkeys(subjects, 60)
    study = new_study(write_posts(weekly_posts(week, week)), topics=4)
    study.run(topics=3, exclude="|".join(subjects["garden"].split()))
    output = topictide("compare", study.folder, 1, 2, "--format", "csv").out
    rows = {row["measure"]: row for row in csv.DictReader(io.StringIO(output))}
    expected = ttest_ind(*(study.table("topics", run=run)["umass"] for run in (1, 2)), equal_var=False)
    assert (float(rows["umass"]["t"]), float(rows["umass"]["p"])) == pytest.approx(tuple(expected))
    assert (float(rows["topics"]["first"]), float(rows["topics"]["second"])) == (8, 6)
    assert study.found_only_by(1, 2) == [find_topic_id(study.view(1), "tulip")]
    assert not study.found_only_by(2, 1)
    assert "Only run 1 found 1 topic." in topictide("compare", study.folder, 1, 2).out


@pytest.mark.parametrize(
    "options", [{}, {"plain": True}, {"method": "sliding", "window": 3}, {"match": "the", "topics": "auto"}]
)
def test_adding_later_weeks_equals_a_single_run_and_fits_on_no_unchanged_week(new_study, fitted_tables, options):
    all_posts = pl.read_csv(get_sample_path(), infer_schema=False).filter(pl.col("time") < "2024-04-28")
    part_index = (pl.col("time") > "2024-03-17").cast(int) + (pl.col("time") > "2024-04-10").cast(int)
    first_part, second_part, third_part = all_posts.with_columns(part=part_index).partition_by(
        "part", include_key=False
    )
    study = new_study(first_part, **options)
    study.add(second_part)
    ferry_id = find_topic_id(study.view(), "ferry")
    study.edit().set(ferry_id, label="Ferry")
    previous_ids = set(study.table("consolidated")["consolidated"])

    # The first part's tokens are moved away, so that reading them would fail. Only subjects need every post.
    tokens_path = study.view().corpus.segments[0].get_path("words.npy")
    moved_path = tokens_path.rename(study.folder / "hidden")

    def restore_tokens(progress):
        if moved_path.exists() and (progress.stage == "consolidating" or progress.state == "finished"):
            moved_path.rename(tokens_path)

    new_ids = study.add(third_part, progress=restore_tokens)
    assert new_ids
    assert set(new_ids) == set(study.table("consolidated")["consolidated"]) - previous_ids
    assert study.view().find_topic(ferry_id).label == "Ferry"

    single_run = new_study(first_part, second_part, third_part, **options)
    assert fitted_tables(study, ids=False) == fitted_tables(single_run, ids=False)
    assert study.table("intake").equals(single_run.table("intake"))
    assert Metadata(study.catalogue).top_words == Metadata(single_run.catalogue).top_words
    assert study.add(third_part) == []
    assert fitted_tables(study, ids=False) == fitted_tables(single_run, ids=False)


@pytest.mark.parametrize("seed", range(4))
def test_adding_posts_removes_the_same_duplicates_as_a_single_load(new_study, seed):
    rng = np.random.default_rng(seed)
    texts = []
    for _ in range(300):
        prefix = "RT @a: " if rng.random() < 0.2 else ""
        texts.append(f"{prefix}ferry pier w{rng.integers(25)}x")
    times = np.sort(np.datetime64("2024-03-04T00:00") + rng.choice(5000, 300, replace=False))
    ids = [str(10**15 + 7 * number + 1) if number < 400 else "" for number in rng.integers(500, size=300)]
    all_posts = pl.DataFrame({"id": ids, "time": times.astype("datetime64[ms]"), "text": texts})
    incremental = new_study(all_posts[:170], id_column="id")
    incremental.add(all_posts[170:])
    single_load = new_study(all_posts[:170], all_posts[170:], id_column="id")
    assert incremental.table("posts")["time"].tolist() == single_load.table("posts")["time"].tolist()
