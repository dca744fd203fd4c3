"""The stages that consolidate and measure a run: their reproducibility, resumption and slice units."""

import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from random import Random

import pytest

from topictide.core import Study
from topictide.core.analysis.run_view import RunView
from topictide.core.errors import JobCancelledError
from topictide.core.pipeline.fit import subject_fitting
from topictide.core.pipeline.load import segment_writing
from topictide.sample_data import get_sample_path

WEEK = {"ferry": 90, "rent": 70, "match": 50, "whale": 12}
WEEKS = (WEEK, WEEK | {"storm": 30}, WEEK, WEEK | {"garden": 40})
OPTIONS = {"topics": 3, "no_sentiment": True}
FORMAT_2_STUDY = Path(__file__).parents[3] / "studies/format-2/synthetic"
INTERRUPTIONS = [("consolidating", 2), ("measuring", 1)]

# Runs a study, and kills the process when the stage argv[3] has done argv[4] steps.
KILL_SCRIPT = f"""
import os, signal, sys
from topictide.core import Study

def kill_in_stage(progress):
    if progress.stage == sys.argv[3] and progress.done >= int(sys.argv[4]):
        os.kill(os.getpid(), signal.SIGKILL)

Study(sys.argv[1]).run(sys.argv[2], progress=kill_in_stage, **{OPTIONS})
"""


@pytest.fixture(scope="module")
def posts(plant_posts):
    """Planted posts, and posts that mix two subjects, whose confidence is sensitive to any change of the model."""
    planted_posts = plant_posts(*WEEKS)
    random = Random(0)
    mixed_posts = [
        post._replace(text=" ".join(random.sample(f"{post.text} {other.text}".split(), 8)), subject="mixed")
        for post, other in (random.sample(planted_posts, 2) for _ in range(60))
    ]
    return planted_posts + mixed_posts


@pytest.fixture(params=[{}, {"max_sample_size": 500}, {"max_sample_token_count": 2500}], ids=["all", "posts", "tokens"])
def sample_limit(request, monkeypatch):
    """Fits subjects on all posts, or on a sample that is limited by posts or by tokens."""
    tuning = replace(subject_fitting.DEFAULT_SUBJECT_TUNING, **request.param)
    monkeypatch.setattr(subject_fitting, "DEFAULT_SUBJECT_TUNING", tuning)


@pytest.fixture
def whole_study(posts, write_planted_posts, new_study):
    """A study of all the posts in one uninterrupted run."""
    return new_study(write_planted_posts(posts), **OPTIONS)


def read_measurements(study):
    """Return the measured tables as CSV lines, with the ids renumbered in order of each topic's first post."""
    posts = study.table("posts").sort_values(["time", "text"])
    new_ids = {id: index for index, id in enumerate(posts["consolidated"].dropna().unique())}
    tables = {name: study.table(name) for name in ("consolidated", "volumes", "topics")} | {"posts": posts}
    lines = {"slices": study.table("slices").to_csv().splitlines()}
    for name, table in tables.items():
        table["consolidated"] = table["consolidated"].map(new_ids)
        table = table.drop(columns=["label", "id"], errors="ignore")
        lines[name] = sorted(table.to_csv(index=False).splitlines())
    return lines


def create_interrupter(stage, done):
    def interrupt_in_stage(progress):
        if progress.state == "running" and progress.stage == stage and progress.done >= done:
            raise KeyboardInterrupt

    return interrupt_in_stage


def list_run_file_kinds(study):
    return sorted(path.name.split(".", 1)[1] for path in study.folder.glob("runs/*"))


# Reproducibility


@pytest.mark.usefixtures("sample_limit")
@pytest.mark.parametrize(
    ("since", "until"),
    [("2024-03-24", "2025"), ("2024-03-20", "2025"), ("2024", "2024-03-10")],
    ids=["new-week", "partial-week", "earlier-week"],
)
def test_add_equals_one_whole_run(whole_study, posts, write_planted_posts, new_study, since, until):
    study = new_study(write_planted_posts(post for post in posts if not since <= post.time < until), **OPTIONS)
    study.add(write_planted_posts(post for post in posts if since <= post.time < until))
    assert study.table("runs")["run"].tolist() == [1]
    assert read_measurements(study) == read_measurements(whole_study)
    assert list_run_file_kinds(study) == list_run_file_kinds(whole_study)


def test_add_keeps_ids_and_labels_and_returns_the_new_subject(
    write_planted_posts, new_study, plant_posts, find_planted_topic
):
    planted_posts = plant_posts(*WEEKS)
    study = new_study(write_planted_posts(post for post in planted_posts if post.time < "2024-03-24"), **OPTIONS)
    old_ids = {subject: find_planted_topic(study, subject).id for subject in (*WEEK, "storm")}
    study.edit().set(old_ids["whale"], label="Whales")
    new_ids = study.add(write_planted_posts(post for post in planted_posts if post.time >= "2024-03-24"))
    assert {subject: find_planted_topic(study, subject).id for subject in old_ids} == old_ids
    assert find_planted_topic(study, "whale").label == "Whales"
    assert new_ids == [find_planted_topic(study, "garden").id]


@pytest.mark.usefixtures("sample_limit")
def test_measurements_do_not_depend_on_the_order_of_rows_and_files(
    whole_study, posts, write_planted_posts, new_study, monkeypatch
):
    monkeypatch.setattr(segment_writing, "POSTS_PER_SEGMENT", 200)
    shuffled = Random(0).sample(posts, len(posts))
    study = new_study(*(write_planted_posts(shuffled[start::3]) for start in range(3)), **OPTIONS)
    assert read_measurements(study) == read_measurements(whole_study)
    assert study.table("consolidated").equals(whole_study.table("consolidated"))


def test_measurements_do_not_depend_on_the_thread_count(new_study):
    single_threaded, multithreaded = (
        new_study(get_sample_path(), threads=thread_count, no_sentiment=True) for thread_count in (1, 3)
    )
    assert read_measurements(single_threaded) == read_measurements(multithreaded)


def test_threshold_changes_links_and_keeps_the_consolidated_topics(whole_study):
    whole_study.edit().set(1, label="Ferry")
    before = {name: whole_study.table(name) for name in ("consolidated", "posts", "topics", "links")}
    stages = set()
    assert whole_study.run(threshold=1, progress=lambda progress: stages.add(progress.stage), **OPTIONS) == 1
    assert not stages & {"fitting", "consolidating", "measuring"}
    assert whole_study.table("links")["kind"].count() < before.pop("links")["kind"].count()
    for name, table in before.items():
        assert whole_study.table(name).equals(table), name


# Interruption


@pytest.mark.parametrize(("stage", "done"), INTERRUPTIONS)
def test_cancelled_run_resumes_without_refitting(whole_study, posts, write_planted_posts, new_study, stage, done):
    study = new_study()
    with pytest.raises(JobCancelledError):
        study.run(write_planted_posts(posts), progress=create_interrupter(stage, done), **OPTIONS)
    assert study.table("runs")["status"].tolist() == ["cancelled"]
    fitted_names = [time_slice.file_name for time_slice in study.view().slices]
    assert study.run(**OPTIONS) == 1
    assert [time_slice.file_name for time_slice in study.view().slices] == fitted_names
    assert read_measurements(study) == read_measurements(whole_study)
    assert study.table("consolidated").equals(whole_study.table("consolidated"))


@pytest.mark.skipif(sys.platform == "win32", reason="Needs SIGKILL")
@pytest.mark.parametrize(("stage", "done"), [("consolidating", 2), ("measuring", 400)])
def test_killed_run_resumes_to_the_same_tables(whole_study, posts, write_planted_posts, new_study, stage, done):
    study = new_study()
    path = write_planted_posts(posts)
    result = subprocess.run([sys.executable, "-c", KILL_SCRIPT, study.folder, path, stage, str(done)])
    assert result.returncode == -9
    assert not study.view().is_consolidated
    assert study.run(path, **OPTIONS) == 1
    assert read_measurements(study) == read_measurements(whole_study)
    assert list_run_file_kinds(study) == list_run_file_kinds(whole_study)


@pytest.mark.parametrize(("stage", "done"), [*INTERRUPTIONS, ("matching", 0)])
def test_cancelled_add_resumes_with_its_labels(
    whole_study, posts, write_planted_posts, new_study, find_planted_topic, stage, done
):
    study = new_study(write_planted_posts(post for post in posts if post.time < "2024-03-24"), **OPTIONS)
    old_id = find_planted_topic(study, "rent", 0.8).id
    study.edit().set(old_id, label="Rents")
    added_path = write_planted_posts(post for post in posts if post.time >= "2024-03-24")
    with pytest.raises(JobCancelledError):
        study.add(added_path, progress=create_interrupter(stage, done))
    assert "Rents" in study.table("labels")["label"].tolist()
    study.add(added_path)
    topic = find_planted_topic(study, "rent", 0.8)
    assert (topic.id, topic.label) == (old_id, "Rents")
    assert read_measurements(study) == read_measurements(whole_study)


@pytest.mark.parametrize(("stage", "done", "slice_count"), [("fitting", 2, 2), ("measuring", 1, 4)])
def test_unfinished_run_has_slice_topics_and_no_consolidated_topics(
    whole_study, posts, write_planted_posts, new_study, stage, done, slice_count
):
    study = new_study()
    with pytest.raises(JobCancelledError):
        study.run(write_planted_posts(posts), progress=create_interrupter(stage, done), **OPTIONS)
    view = study.view()
    assert (view.is_consolidated, view.consolidated, len(view.slices)) == (False, [], slice_count)
    assert {view.get_owner(topic) for time_slice in view.slices for topic in time_slice.topics} == {None}
    topics = study.table("topics")
    assert topics["words"].tolist() == whole_study.table("topics")["words"].tolist()[: 3 * slice_count]
    assert topics["consolidated"].isna().all()
    assert study.table("links")["kind"].count()
    finished_posts = study.table("posts")
    assert finished_posts["topic"].notna().all()
    assert finished_posts[["consolidated", "confidence"]].isna().all(axis=None)
    for name in ("consolidated", "volumes", "themes", "labels"):
        assert study.table(name).empty

    study.run(**OPTIONS)
    refreshed_view = RunView(study.catalogue, previous=view)
    assert refreshed_view.is_consolidated
    assert [topic.topics for topic in refreshed_view.consolidated] == [
        topic.topics for topic in study.view().consolidated
    ]


# Slice units


def spread_posts(posts, first_date, day_count):
    """Return `posts` in random order, evenly dated over `day_count` days."""
    return [
        post._replace(time=f"{first_date + timedelta(index * day_count // len(posts))}T12:00:00")
        for index, post in enumerate(Random(0).sample(posts, len(posts)))
    ]


@pytest.mark.parametrize(
    ("day_count", "unit"), [(182, "week"), (365, "month"), (1826, "quarter"), (5479, "year"), (18262, "all")]
)
def test_automatic_slice_is_the_shortest_unit_with_enough_posts(posts, write_planted_posts, new_study, day_count, unit):
    study = new_study(write_planted_posts(spread_posts(posts, date(1975, 1, 1), day_count)), **OPTIONS)
    run = study.view().run
    assert (run.fit_options.slice, run.options.fit_options.slice) == (unit, "auto")
    assert study.run(**OPTIONS) == 1
    assert study.run(slice=unit, **OPTIONS) == 1


def test_automatic_slice_keeps_weeks_despite_a_long_sparse_tail(posts, write_planted_posts, new_study):
    tail_posts = spread_posts(posts[:40], date(2023, 1, 1), 400)
    tail_posts = [post._replace(text=f"{post.text} earlier") for post in tail_posts]
    assert new_study(write_planted_posts(posts + tail_posts), **OPTIONS).view().run.fit_options.slice == "week"


@pytest.mark.parametrize(("step", "old_unit"), [(3, "month"), (12, "quarter"), (70, "all")])
def test_add_that_changes_the_automatic_unit_equals_one_whole_run(
    posts, write_planted_posts, new_study, step, old_unit
):
    dated_posts = spread_posts(posts, date(2023, 1, 1), 182)
    study = new_study(write_planted_posts(dated_posts[::step]), **OPTIONS)
    assert study.view().run.fit_options.slice == old_unit
    study.edit().set(1, label="Largest")
    study.add(write_planted_posts(post for index, post in enumerate(dated_posts) if index % step))
    assert (study.view().run.number, study.view().run.fit_options.slice) == (1, "week")
    assert read_measurements(study) == read_measurements(new_study(write_planted_posts(dated_posts), **OPTIONS))
    assert "Largest" in study.table("labels")["label"].tolist()
    if old_unit != "all":
        assert study.view().find_topic(1).format_words(1).startswith("ferry")


def test_add_keeps_a_requested_unit(posts, write_planted_posts, new_study):
    study = new_study(write_planted_posts(posts[::2]), slice="month", **OPTIONS)
    study.add(write_planted_posts(posts[1::2]))
    assert study.view().run.fit_options.slice == "month"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"slice": "quarter"},
            [
                ("2023-10-01", "2023-12-31", 1),
                ("2024-01-01", "2024-03-31", 3),
                ("2024-04-01", "2024-06-30", 1),
                ("2024-07-01", "2024-09-30", 0),
                ("2024-10-01", "2024-12-31", 1),
            ],
        ),
        ({"slice": "year"}, [("2023-01-01", "2023-12-31", 1), ("2024-01-01", "2024-12-31", 5)]),
        (
            {"slice": "year", "timezone": "Asia/Tokyo"},
            [("2024-01-01", "2024-12-31", 5), ("2025-01-01", "2025-12-31", 1)],
        ),
    ],
)
def test_quarters_and_years_follow_the_calendar(write_posts, new_study, options, expected):
    times = [
        "2023-12-31T23:59:59Z",
        "2024-01-01T00:00:00Z",
        "2024-02-29T12:00:00Z",
        "2024-03-31T23:59:59Z",
        "2024-04-01T00:00:00Z",
        "2024-12-31T23:59:59Z",
    ]
    path = write_posts((time, f"ferry pier {index}") for index, time in enumerate(times))
    slices = new_study(path, no_sentiment=True, **options).table("slices")
    assert [(f"{row.slice:%F}", f"{row.end:%F}", row.posts) for row in slices.itertuples()] == expected


# Runs of an older algorithm


@pytest.fixture
def stored_study(tmp_path):
    """A copy of the study of format 2, whose run 2 has --topics 8, weekly slices and labels."""
    with Study(shutil.copytree(FORMAT_2_STUDY, tmp_path / "stored")) as study:
        yield study


@pytest.mark.parametrize("command", ["run", "add"])
def test_stored_runs_keep_their_numbers_and_a_new_run_carries_the_labels(stored_study, write_posts, command):
    def read_stored_tables():
        names = ("slices", "topics", "consolidated", "volumes")
        return [
            stored_study.table(name, run=run).drop(columns="sentiment", errors="ignore").to_csv()
            for run in (1, 2)
            for name in names
        ]

    stored_tables = read_stored_tables()
    old_topics = {topic.label: topic for topic in stored_study.view().consolidated if topic.label}
    assert not stored_study.view().run.is_measured
    if command == "run":
        assert stored_study.run(topics=8) == 3
    else:
        stored_study.add(write_posts([("2024-05-13T10:00:00", "The island ferry was cancelled at the pier")]))
    view = stored_study.view()
    assert (view.run.number, view.run.is_measured, view.run.fit_options.topics) == (3, True, 8)
    for label, word in (("Island ferry", "ferry"), ("Football", "rovers")):
        topic = view.find_topic(old_topics[label].id)
        assert (topic.label, topic.theme) == (label, old_topics[label].theme)
        assert word in topic.format_words().split()
    assert read_stored_tables() == stored_tables
    assert stored_study.run(topics=8, slice="week") == 3


def test_plain_run_consolidates_chains_and_has_no_confidence(posts, write_planted_posts, new_study):
    study = new_study(write_planted_posts(posts), plain=True, **OPTIONS)
    view = study.view()
    assert not view.run.is_measured
    assert [topic.topics for topic in view.consolidated] == list(view.chains.members)
    assert study.table("posts")["confidence"].isna().all()
    assert not list(study.folder.glob("runs/*.subjects.npy"))


# Stability


def test_stability_of_planted_subjects_is_high_and_changes_no_measurement(whole_study, find_planted_topic):
    before = whole_study.table("consolidated")
    assert before["stability"].isna().all()
    assert whole_study.run(stability=2, **OPTIONS) == 1
    after = whole_study.table("consolidated")
    assert after.drop(columns="stability").equals(before.drop(columns="stability"))
    assert after["stability"].isin([0, 0.5, 1]).all()
    for subject in WEEK:
        assert whole_study.view().compute_stability(find_planted_topic(whole_study, subject, 0.8)) == 1


def test_add_discards_the_stability_of_the_earlier_subjects(posts, write_planted_posts, new_study):
    study = new_study(write_planted_posts(post for post in posts if post.time < "2024-03-24"), stability=1, **OPTIONS)
    study.add(write_planted_posts(post for post in posts if post.time >= "2024-03-24"))
    assert study.table("consolidated")["stability"].isna().all()
    study.run(stability=1, **OPTIONS)
    assert study.table("consolidated")["stability"].notna().all()
