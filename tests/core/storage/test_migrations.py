import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from topictide.core.errors import JobCancelledError
from topictide.core.storage.anchors import read_anchors
from topictide.core.storage.runs import find_snapshot, read_slices

FORMAT_2_STUDY = Path(__file__).parents[2] / "studies/format-2/synthetic"
OPTIONS = {"topics": 2, "slice": "week", "plain": True}


def read_schema(study_directory):
    """Return the format version, and the column names of each table."""
    with closing(sqlite3.connect(f"{(study_directory / 'study.sqlite').as_uri()}?immutable=1", uri=True)) as connection:
        columns = connection.execute(
            "SELECT tables.name, columns.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns"
            " WHERE tables.type = 'table' ORDER BY tables.name, columns.cid"
        )
        return connection.execute("PRAGMA user_version").fetchone(), columns.fetchall()


def downgrade_to_format_2(study_directory):
    """Format 2 stored a snapshot in the run's own tables, under the negative of the run's number."""
    with closing(sqlite3.connect(study_directory / "study.sqlite")) as connection, connection:
        for table in ("runs", "slices", "topics", "anchors"):
            connection.execute(f"UPDATE snapshot_{table} SET run = -run")
            connection.execute(f"INSERT INTO {table} SELECT * FROM snapshot_{table}")
            connection.execute(f"DROP TABLE snapshot_{table}")
        for table in ("measurements", "measured_topics", "snapshot_measurements", "snapshot_measured_topics"):
            connection.execute(f"DROP TABLE {table}")
        for column in ("algorithm", "automatic_slice"):
            connection.execute(f"ALTER TABLE runs DROP COLUMN {column}")
        connection.execute("UPDATE runs SET fitting = json_remove(fitting, '$.encoder')")
        connection.execute("PRAGMA user_version = 2")
    assert read_schema(study_directory) == read_schema(FORMAT_2_STUDY)


def interrupt_fit(progress):
    if progress.stage == "fitting" and progress.state == "running":
        raise KeyboardInterrupt


def test_add_interrupted_in_format_2_migrates_and_resumes_with_its_labels(
    new_study, write_posts, weekly_posts, fitted_tables
):
    rows = weekly_posts(*[{"ferry": 60, "rent": 40}] * 3)
    # The added posts change every slice, so only the snapshot connects the label to the refitted topics.
    initial_path = write_posts([row for index, row in enumerate(rows) if index % 5])
    added_path = write_posts(rows[::5])
    study = new_study(initial_path, **OPTIONS)
    topic_id = study.view().largest_topics[0].id
    study.edit().set(topic_id, label="Ferry")
    original_slices = read_slices(study.catalogue, 1)
    original_anchors = read_anchors(study.catalogue, 1)
    with pytest.raises(JobCancelledError):
        study.add(added_path, progress=interrupt_fit)
    assert topic_id not in read_anchors(study.catalogue, 1)
    study.close()
    downgrade_to_format_2(study.folder)

    assert study.table("runs")[["run", "status"]].to_numpy().tolist() == [[1, "cancelled"]]
    assert read_slices(study.catalogue, 1, snapshot=True) == original_slices
    assert read_anchors(study.catalogue, 1, snapshot=True) == original_anchors

    study.add(added_path)
    labelled_topic = study.table("consolidated").set_index("consolidated").loc[topic_id]
    assert labelled_topic["label"] == "Ferry"
    assert "ferry" in labelled_topic["words"].split()
    assert find_snapshot(study.catalogue, 1) is None
    uninterrupted_study = new_study(initial_path, added_path, **OPTIONS)
    assert fitted_tables(study, ids=False) == fitted_tables(uninterrupted_study, ids=False)


def test_add_interrupted_under_an_older_algorithm_passes_its_labels_to_a_new_run(new_study, write_posts, weekly_posts):
    rows = weekly_posts(*[{"ferry": 60, "rent": 40}] * 3)
    added_path = write_posts(rows[::5])
    study = new_study(write_posts([row for index, row in enumerate(rows) if index % 5]), **OPTIONS)
    topic_id = study.view().largest_topics[0].id
    study.edit().set(topic_id, label="Ferry")
    with pytest.raises(JobCancelledError):
        study.add(added_path, progress=interrupt_fit)
    # In format 2, a run without --plain also consolidated chains.
    for table in ("runs", "snapshot_runs"):
        study.catalogue.query(f"UPDATE {table} SET fitting = json_set(fitting, '$.plain', json('false'))")
    study.close()
    downgrade_to_format_2(study.folder)

    study.add(added_path)
    view = study.view()
    assert (view.run.number, view.run.is_measured) == (2, True)
    assert view.find_topic(topic_id).label == "Ferry"
    assert "ferry" in view.find_topic(topic_id).format_words(8).split()
