"""The tables for assessing a run: the sources of its topics, its sweep of topic counts and its quality measures."""

import polars as pl

from topictide.core.analysis.quality import compute_run_quality
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.topic_sources import compute_topic_sources
from topictide.core.storage.diagnostics import read_sweep_trials
from topictide.core.tables.query import Frames, TableDefinition, TableQuery, build_frame


def _read_sources(query: TableQuery) -> Frames:
    schema = {
        "consolidated": pl.Int64,
        "sampled": pl.Int64,
        "top_authors": pl.Float64,
        "near_copies": pl.Float64,
        "authors": pl.String,
    }
    query.remark_if_unconsolidated()
    rows = []
    for id, topic in query.selected_topics.items():
        if sources := compute_topic_sources(query.view, topic.topics):
            authors = " ".join(sources.authors)
            rows.append((id, sources.sample_size, sources.top_author_share, sources.near_duplicate_share, authors))
    yield build_frame(schema, rows)


def _read_sweep(query: TableQuery) -> Frames:
    schema = {
        "slice": pl.Date,
        "topics": pl.Int64,
        "npmi": pl.Float64,
        "stability": pl.Float64,
        "perplexity": pl.Float64,
        "sound": pl.Int64,
    }
    run = query.view.run
    if run.fit_options.topics != "auto":
        query.remarks.append(f"Run {run.number} has a fixed number of topics. Only --topics auto makes a sweep.")
    trials = build_frame(schema, map(tuple, read_sweep_trials(query.catalogue, run.number)))
    yield trials.with_columns(chosen=pl.col("topics") == pl.col("sound").max().over("slice").clip(1))


def _read_quality(query: TableQuery) -> Frames:
    schema = {
        "run": pl.Int64,
        "method": pl.String,
        "npmi": pl.Float64,
        "umass": pl.Float64,
        "diversity": pl.Float64,
        "evolution_score": pl.Float64,
        "topics": pl.Int64,
        "consolidated": pl.Int64,
        "significant": pl.Int64,
        "duration": pl.Float64,
    }
    rows = (
        (run.number, run.fit_options.method, *compute_run_quality(RunView(query.catalogue, run.number)))
        for run in query.runs
    )
    yield build_frame(schema, rows)


TABLES = {
    "sources": TableDefinition(_read_sources, ("topics",)),
    "sweep": TableDefinition(_read_sweep),
    "quality": TableDefinition(_read_quality, is_per_run=False),
}
