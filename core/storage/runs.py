"""Runs, and their finished slices.

When `add` refits part of a run, a snapshot keeps the run's previous state until the new topics have been matched to it.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from topictide.core.config.options import Options
from topictide.core.config.run_options import FitOptions, LinkOptions, SelectionOptions
from topictide.core.domain.calendar import ALL_DAYS
from topictide.core.domain.records import Measurement, Run, RunOptions, Slice, Topic
from topictide.core.errors import TopictideError, format_shell_command
from topictide.core.storage.catalogue import Catalogue, get_table_name
from topictide.core.storage.files import remove_unreferenced_files, resolve_stored_path

# Each list is in the order of the fields of its record.
_RUN_COLUMNS = (
    "run, corpus, selection, fitting, linking, status, posts, slices, seconds, used, algorithm, automatic_slice"
)
_SLICE_COLUMNS = "day, last_day, posts, unassigned, partial, fingerprint, name"
_TOPIC_COLUMNS = "day, topic, share, posts, npmi, umass, words, tokens, weights"
# The tables whose rows belong to one slice of one run.
_TABLES_BY_DAY = ("slices", "topics", "anchors", "candidates", "sweeps", "refits")
_MEASUREMENT_TABLES = ("measurements", "measured_topics")
_SNAPSHOT_TABLES = ("runs", "slices", "topics", "anchors", *_MEASUREMENT_TABLES)


def get_slice_path(catalogue: Catalogue, time_slice: Slice, part: str) -> Path:
    """`part` is dictionary.npy or posts.npy."""
    return resolve_stored_path(catalogue.runs_directory, time_slice.file_name, part)


def _decode_run(row: Sequence[Any]) -> Run:
    number, corpus_version, selection_json, fit_json, link_json, *remaining_fields = row
    run = Run(
        number,
        corpus_version,
        SelectionOptions(**json.loads(selection_json)),
        FitOptions(**json.loads(fit_json)),
        LinkOptions(**json.loads(link_json)),
        *remaining_fields,
    )
    return replace(run, is_slice_automatic=bool(run.is_slice_automatic))


def list_runs(catalogue: Catalogue) -> list[Run]:
    return [_decode_run(row) for row in catalogue.query(f"SELECT {_RUN_COLUMNS} FROM runs ORDER BY run")]


def find_run(catalogue: Catalogue, number: int | None = None) -> Run:
    """Return the run with this `number` or, by default, the most recently used one."""
    rows = catalogue.query(
        f"SELECT {_RUN_COLUMNS} FROM runs WHERE run = coalesce(?, run) ORDER BY used DESC LIMIT 1", number
    )
    if rows:
        return _decode_run(rows[0])
    if runs := list_runs(catalogue):
        raise TopictideError(f"There is no run {number}. The runs are {', '.join(str(run.number) for run in runs)}.")
    raise TopictideError(
        f"The study has no runs. Start one with: {format_shell_command('run', '--study', catalogue.directory)}"
    )


def find_snapshot(catalogue: Catalogue, run_number: int) -> Run | None:
    rows = catalogue.query(f"SELECT {_RUN_COLUMNS} FROM snapshot_runs WHERE run = ?", run_number)
    return _decode_run(rows[0]) if rows else None


def create_run(catalogue: Catalogue, corpus_version: int, options: RunOptions) -> Run:
    """Insert an unfinished run with no slices, under the current version of its algorithm."""
    option_values = (json.dumps(group.to_dict()) for group in options)
    algorithm_version = options.fit_options.tuning.algorithm_version
    is_slice_automatic = options.fit_options.slice == "auto"
    row = (None, corpus_version, *option_values, "unfinished", 0, 0, 0.0, 0, algorithm_version, is_slice_automatic)
    with catalogue.transaction():
        catalogue.insert(f"runs ({_RUN_COLUMNS})", [row])
        return find_run(catalogue, catalogue.value("SELECT last_insert_rowid()"))


def update_run(catalogue: Catalogue, run: Run, **changes: Any) -> Run:
    """`changes` are fields of `Run`. Only those are written, since another process may have changed the others."""
    columns = dict(zip((field.name for field in fields(Run)), _RUN_COLUMNS.split(", "), strict=True))
    assignments = ", ".join(f"{columns[name]} = ?" for name in changes)
    values = (json.dumps(value.to_dict()) if isinstance(value, Options) else value for value in changes.values())
    catalogue.query(f"UPDATE runs SET {assignments} WHERE run = ?", *values, run.number)
    return replace(run, **changes)


def save_slice(catalogue: Catalogue, run_number: int, time_slice: Slice) -> None:
    """Store a fitted slice and its topics. The caller provides the transaction."""
    slice_row = (
        time_slice.day,
        time_slice.last_day,
        time_slice.post_count,
        time_slice.unassigned_count,
        time_slice.is_partial,
        time_slice.fingerprint,
        time_slice.file_name,
    )
    catalogue.insert(f"slices (run, {_SLICE_COLUMNS})", [(run_number, *slice_row)])
    _save_topics(catalogue, "topics", run_number, time_slice.topics)


def save_measurement(catalogue: Catalogue, run_number: int, day: int, measurement: Measurement) -> None:
    """Store the measurement of the slice that starts on `day`. The caller provides the transaction."""
    owners = json.dumps(list(measurement.owner_numbers.items()))
    catalogue.insert("measurements (run, day, name, owners)", [(run_number, day, measurement.file_name, owners)])
    _save_topics(catalogue, "measured_topics", run_number, measurement.topics)


def _save_topics(catalogue: Catalogue, table: str, run_number: int, topics: Iterable[Topic]) -> None:
    topic_rows = (
        (
            run_number,
            topic.day,
            topic.number,
            topic.share,
            topic.post_count,
            topic.npmi,
            topic.umass,
            topic.words,
            topic.tokens,
            topic.weights,
        )
        for topic in topics
    )
    catalogue.insert(f"{table} (run, {_TOPIC_COLUMNS})", topic_rows)


def set_slice_partial(catalogue: Catalogue, run_number: int, day: int, *, is_partial: bool) -> None:
    catalogue.query("UPDATE slices SET partial = ? WHERE run = ? AND day = ?", is_partial, run_number, day)


def read_slices(
    catalogue: Catalogue, run_number: int, after_day: int = ALL_DAYS.first, *, snapshot: bool = False
) -> list[Slice]:
    """Return the slices that start after `after_day`, with their topics and measurements."""

    def select_rows(table: str, columns: str, order: str) -> list[Any]:
        table = get_table_name(table, snapshot=snapshot)
        sql = f"SELECT {columns} FROM {table} WHERE run = ? AND day > ? ORDER BY {order}"
        return catalogue.query(sql, run_number, after_day)

    def read_topics(table: str) -> dict[int, list[Topic]]:
        topics_by_day = defaultdict(list)
        for row in select_rows(table, _TOPIC_COLUMNS, "day, topic"):
            topic = Topic(*row)
            topics_by_day[topic.day].append(topic)
        return topics_by_day

    with catalogue.transaction(writing=False):
        slice_rows = select_rows("slices", _SLICE_COLUMNS, "day")
        topics = read_topics("topics")
        measured_topics = read_topics("measured_topics")
        measurements = {
            day: Measurement(name, measured_topics[day], dict(json.loads(owners)))
            for day, name, owners in select_rows("measurements", "day, name, owners", "day")
        }
    return [
        Slice(
            day, last_day, post_count, unassigned, bool(partial), fingerprint, name, topics[day], measurements.get(day)
        )
        for day, last_day, post_count, unassigned, partial, fingerprint, name in slice_rows
    ]


def has_measurements(catalogue: Catalogue, run_number: int) -> bool:
    """A run's measurements are stored, and deleted, for all its slices at once."""
    return bool(catalogue.value("SELECT 1 FROM measurements WHERE run = ?", run_number))


def read_slice_names(catalogue: Catalogue, run_number: int) -> list[str]:
    return [name for (name,) in catalogue.query("SELECT name FROM slices WHERE run = ? ORDER BY day", run_number)]


def has_topics(catalogue: Catalogue, run_number: int) -> bool:
    return bool(catalogue.value("SELECT 1 FROM topics WHERE run = ?", run_number))


def delete_run(catalogue: Catalogue, run_number: int) -> None:
    """Delete the run's rows and its snapshot. The next `remove_unused_files` deletes its files."""
    with catalogue.transaction():
        for table in ("runs", *_TABLES_BY_DAY, *_MEASUREMENT_TABLES):
            catalogue.query(f"DELETE FROM {table} WHERE run = ?", run_number)
        delete_snapshot(catalogue, run_number)


def delete_snapshot(catalogue: Catalogue, run_number: int) -> None:
    with catalogue.transaction():
        for table in _SNAPSHOT_TABLES:
            catalogue.query(f"DELETE FROM {get_table_name(table, snapshot=True)} WHERE run = ?", run_number)


def reopen_run_from_day(catalogue: Catalogue, run_number: int, day: int) -> None:
    """Delete the run's slices from `day` on, after taking a snapshot unless the run already has one.

    Subjects depend on every post of the run, so all measurements are deleted, with the rows that refer to them.
    """
    with catalogue.transaction():
        if find_snapshot(catalogue, run_number) is None:
            for table in _SNAPSHOT_TABLES:
                snapshot_table = get_table_name(table, snapshot=True)
                catalogue.query(f"INSERT INTO {snapshot_table} SELECT * FROM {table} WHERE run = ?", run_number)
        for table in _TABLES_BY_DAY:
            catalogue.query(f"DELETE FROM {table} WHERE run = ? AND day >= ?", run_number, day)
        if has_measurements(catalogue, run_number):
            for table in (*_MEASUREMENT_TABLES, "anchors", "candidates", "refits"):
                catalogue.query(f"DELETE FROM {table} WHERE run = ?", run_number)


def remove_unused_files(catalogue: Catalogue) -> None:
    """Delete the files that no slice refers to.

    The caller must hold the study's lock, since a job writes files before it commits their names.
    """
    tables = ("slices", "snapshot_slices", "measurements", "snapshot_measurements")
    rows = catalogue.query(" UNION ".join(f"SELECT name FROM {table}" for table in tables))
    remove_unreferenced_files(catalogue.runs_directory, {name for (name,) in rows})
