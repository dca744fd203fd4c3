"""The tables of a study's inputs and runs."""

import shlex
from pathlib import Path

import polars as pl

from topictide.core.analysis.overview import get_run_status, read_dropped_examples, read_overview, shorten_paths
from topictide.core.tables.query import Frames, TableDefinition, TableQuery, build_frame


def _read_intake(query: TableQuery) -> Frames:
    yield build_frame({"reason": pl.String, "count": pl.Int64}, read_overview(query.catalogue).intake.items())


def _read_dropped(query: TableQuery) -> Frames:
    schema = {"reason": pl.String, "file": pl.String, "line": pl.Int64, "detail": pl.String}
    short_paths = shorten_paths([file.path for file in read_overview(query.catalogue).files])
    rows = (
        (example.reason, short_paths[Path(example.file)], example.line, example.detail)
        for example in read_dropped_examples(query.catalogue)
    )
    yield build_frame(schema, rows)


def _read_runs(query: TableQuery) -> Frames:
    schema = {
        "run": pl.Int64,
        "method": pl.String,
        "topics": pl.Int64,
        "posts": pl.Int64,
        "status": pl.String,
        "seconds": pl.Float64,
        "options": pl.String,
    }
    rows = (
        (
            run.number,
            run.fit_options.method,
            None if run.fit_options.topics == "auto" else run.fit_options.topics,
            run.post_count,
            get_run_status(run, query.catalogue.directory),
            round(run.elapsed_seconds, 2),
            shlex.join(run.format_arguments()),
        )
        for run in query.runs
    )
    yield build_frame(schema, rows)


TABLES = {
    "intake": TableDefinition(_read_intake, is_per_run=False),
    "dropped": TableDefinition(_read_dropped, is_per_run=False),
    "runs": TableDefinition(_read_runs, is_per_run=False),
}
