"""A slice's topics depend on its own and earlier slices' posts, and on nothing else."""

import csv
import gzip
from random import Random
from typing import NamedTuple

import pytest

from topictide.core.errors import JobCancelledError
from topictide.core.pipeline.load import segment_writing
from topictide.sample_data import get_sample_path

pytestmark = pytest.mark.parametrize(
    "options", [{"batch_size": 300}, {"method": "sliding"}, {"plain": True}], ids=["rolling", "sliding", "plain"]
)


class Post(NamedTuple):
    time: str
    text: str


@pytest.fixture(scope="module")
def rows():
    """The sample's first four weeks."""
    with gzip.open(get_sample_path(), "rt", encoding="utf-8", newline="") as file:
        return [Post(row["time"], row["text"]) for row in csv.DictReader(file) if row["time"] < "2024-03-31"]


@pytest.fixture
def reference_study(rows, options, write_posts, new_study):
    """A study of all the rows in one uninterrupted run."""
    return new_study(write_posts(rows), **options)


def test_tables_depend_on_the_seed_but_not_on_the_thread_count(
    reference_study, rows, options, write_posts, new_study, fitted_tables
):
    single_threaded = new_study(write_posts(rows), threads=1, **options)
    assert fitted_tables(single_threaded) == fitted_tables(reference_study)
    single_threaded.run(seed=1, **options)
    assert fitted_tables(single_threaded, ids=False) != fitted_tables(reference_study, ids=False)


def test_tables_do_not_depend_on_the_order_of_rows_and_files(
    reference_study, rows, options, write_posts, new_study, fitted_tables, monkeypatch
):
    monkeypatch.setattr(segment_writing, "POSTS_PER_SEGMENT", 500)
    shuffled = Random(0).sample(rows, len(rows))
    split_study = new_study(*(write_posts(shuffled[start::3]) for start in range(3)), **options)
    assert fitted_tables(split_study) == fitted_tables(reference_study)


def test_an_interrupted_run_resumes_to_the_same_tables(
    reference_study, rows, options, write_posts, new_study, fitted_tables
):
    def interrupt_after_two_slices(progress):
        if (progress.state, progress.stage, progress.done) == ("running", "fitting", 2):
            raise KeyboardInterrupt

    study = new_study()
    path = write_posts(rows)
    with pytest.raises(JobCancelledError):
        study.run(path, progress=interrupt_after_two_slices, **options)
    assert study.table("runs")["status"].tolist() == ["cancelled"]
    assert len(study.table("slices")) == 2
    assert study.run(path, **options) == 1
    assert fitted_tables(study) == fitted_tables(reference_study)


@pytest.mark.parametrize(
    ("since", "until", "refitted_count"),
    [("2024-03-24", "2025", 1), ("2024-03-20", "2025", 2), ("2024-03-10", "2024-03-17", 3), ("2024", "2024-03-10", 4)],
)
def test_adding_posts_refits_from_the_first_changed_slice(
    reference_study, rows, options, write_posts, new_study, fitted_tables, since, until, refitted_count
):
    study = new_study(write_posts(row for row in rows if not since <= row.time < until), **options)
    reported_slices = set()
    study.add(
        write_posts(row for row in rows if since <= row.time < until),
        progress=lambda progress: reported_slices.add(progress.slice),
    )
    assert len(reported_slices - {""}) == refitted_count
    assert study.table("runs")["run"].tolist() == [1]
    assert fitted_tables(study, ids=False) == fitted_tables(reference_study, ids=False)


def test_later_slices_do_not_change_earlier_ones(reference_study, rows, options, write_posts, new_study):
    early_study = new_study(write_posts(row for row in rows if row.time < "2024-03-17"), **options)
    # Subjects are fitted on the whole run, so a slice topic's owner may depend on later slices. A chain's id does not.
    ignored_columns = [] if options.get("plain") else ["consolidated"]
    early_topics = early_study.table("topics").drop(columns=ignored_columns)
    assert early_topics.equals(reference_study.table("topics").drop(columns=ignored_columns)[:50])
    reference_study.run(until="2024-03-16", **options)
    assert len(reference_study.table("slices")) == 2
    assert (
        reference_study.table("topics")["words"].tolist()
        == reference_study.table("topics", run=1)["words"].tolist()[:50]
    )
