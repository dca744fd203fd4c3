"""Exporting a run: every table, every figure, the report, and the settings that reproduce it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from topictide.core.analysis.periods import PeriodCounts, choose_default_period
from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
from topictide.core.analysis.sentiment_series import SentimentSeries
from topictide.core.analysis.subset_expressions import MAX_OVERLAID_SERIES
from topictide.core.analysis.warnings import list_run_warnings
from topictide.core.config.model_options import ExportOptions, ScoreViewOptions
from topictide.core.errors import InsufficientDataError, TopictideError, format_shell_command
from topictide.core.export import sentiment_figures, topic_figures
from topictide.core.export.files import require_paths_absent, stage_directory, write_figure, write_table
from topictide.core.export.methods_text import build_methods_text
from topictide.core.export.report import render_report
from topictide.core.export.style import FigureDefinition
from topictide.core.pipeline.run_manifest import build_run_manifest, record_input_paths
from topictide.core.storage.columns import SENTIMENT_CLASS_COLUMN
from topictide.core.storage.metadata import Metadata
from topictide.core.tables.query import Frames, TableQuery
from topictide.core.tables.registry import TABLES, read_table
from topictide.core.tables.sentiment_tables import build_sentiment_series, compute_cached_forecast

_OVERWRITE_ADVICE = "Name a new folder, or add --overwrite."
# The columns that hold post text or author names, by table. They are exported only with --with-text.
_PRIVATE_COLUMNS = {"dropped": ("detail",), "checks": ("text",), "sources": ("authors",)}
# The tables to which --by applies.
_GROUPED_TABLES = ("groups", "group-words")
# With more input files, the report's command has a placeholder for them.
_MAX_FILES_IN_COMMAND = 5


def export_run(query: TableQuery, output_directory: Path, options: ExportOptions) -> list[str]:
    """Export the run of `query`. Return remarks for the user, such as which tables were omitted and why."""
    view = query.view
    remarks = list_run_warnings(view)
    if not any(time_slice.topics for time_slice in view.slices):
        raise TopictideError(f"Run {view.run.number} has no topics yet. Let it finish, or choose another with --run.")
    if not view.is_consolidated:
        raise TopictideError(
            f"Run {view.run.number} is not finished, so it has no consolidated topics to export yet. "
            "Let it finish, or choose another with --run."
        )
    if view.run.status != "finished":
        remarks.append(f"Run {view.run.number} is not finished, so the export covers only its first slices.")
    if not options.overwrite:
        table_paths = [f"tables/{name}.{options.format}" for name in TABLES]
        require_paths_absent(output_directory, ["report.html", "settings.json", *table_paths], _OVERWRITE_ADVICE)

    query = replace(query, known_view=view, reading=ScoreViewOptions(model=options.model))
    grouped_query = replace(query, reading=replace(query.reading, by=options.by))
    scorer = query.columns.scorer
    if options.by:
        # Raises for an invalid --by before anything is written.
        next(read_table("groups", grouped_query))

    with stage_directory(output_directory, overwrite=options.overwrite, advice=_OVERWRITE_ADVICE) as staging_directory:
        tables = _write_tables(query, grouped_query, staging_directory / "tables", options, remarks)
        series = build_sentiment_series(query)[0] if "sentiment" in tables else None
        definitions = [definition for definition in _define_figures(query, grouped_query, tables, series) if definition]
        figures = _write_figures(query, definitions, staging_directory / "figures", remarks)

        manifest = build_run_manifest(query.catalogue, view.run, scorer)
        manifest_json = json.dumps(manifest, indent=1, ensure_ascii=False) + "\n"
        (staging_directory / "settings.json").write_text(manifest_json, encoding="utf-8")

        version = (manifest["versions"] or manifest["exported_with"])["topictide"]
        report_html = render_report(
            title=options.title or _get_default_title(query, manifest),
            view=view,
            post_count_by_day=_count_posts_by_day(query),
            tables=tables,
            figures=figures,
            methods_text=build_methods_text(view, scorer, series, version),
            manifest=manifest,
            rerun_command=_format_rerun_command(query, manifest),
        )
        (staging_directory / "report.html").write_text(report_html, encoding="utf-8")
    record_input_paths(query.catalogue)
    return remarks


def _write_tables(
    query: TableQuery, grouped_query: TableQuery, directory: Path, options: ExportOptions, remarks: list[str]
) -> dict[str, pl.DataFrame]:
    """Write each table that has enough data. Return them by name, except for `posts`, which is streamed."""
    tables = {}
    omitted_names_by_reason: dict[str, list[str]] = {}
    for index, name in enumerate(TABLES):
        query.reporter.update_progress(stage="exporting", model=name, done=index, total=len(TABLES))
        table_query = grouped_query if name in _GROUPED_TABLES else query
        if "model" not in TABLES[name].accepted_options:
            table_query = replace(table_query, reading=ScoreViewOptions())
        frames = read_table(name, table_query) if options.with_text else _read_table_without_text(name, table_query)
        path = directory / f"{name}.{options.format}"
        if name == "posts":
            write_table(path, _make_cancellable(frames, query))
            continue
        try:
            tables[name] = pl.concat(frames)
        except InsufficientDataError as error:
            omitted_names_by_reason.setdefault(str(error), []).append(name)
        else:
            write_table(path, [tables[name]])
    if options.by and "sentiment" in tables:
        write_table(directory / f"group-sentiment.{options.format}", read_table("sentiment", grouped_query))
    remarks += [f"Left out {', '.join(names)}. {reason}" for reason, names in omitted_names_by_reason.items()]
    return tables


def _read_table_without_text(name: str, query: TableQuery) -> Frames:
    if name == "posts":
        return read_table(name, replace(query, omits_post_content=True))
    return (frame.drop(_PRIVATE_COLUMNS.get(name, ())) for frame in read_table(name, query))


def _make_cancellable(frames: Frames, query: TableQuery) -> Frames:
    """Report progress at each frame, which is where a cancellation is raised."""
    for frame in frames:
        query.reporter.update_progress()
        yield frame


def _count_posts_by_day(query: TableQuery) -> dict[int, int]:
    sums = SentimentAggregates(query.view, query.columns.scorer).sums
    return dict(sums.group_by("day").agg(pl.col("posts").sum()).rows())


def _define_figures(
    query: TableQuery, grouped_query: TableQuery, tables: dict[str, pl.DataFrame], series: SentimentSeries | None
) -> Iterator[FigureDefinition | None]:
    """Yield each figure's definition, or None for a figure that has no data."""
    view = query.view
    group_column = grouped_query.reading.by
    yield topic_figures.define_volume_figure(_count_posts_by_day(query))
    slice_pairs = [(before, after) for before, after in pairwise(view.slices) if before.topics and after.topics]
    if slice_pairs:
        largest_pair = max(slice_pairs, key=lambda pair: min(time_slice.post_count for time_slice in pair))
        yield topic_figures.define_evolution_figure(view, *largest_pair)
    period = choose_default_period(view)
    period_counts = PeriodCounts(SentimentAggregates(view, query.columns.scorer), period) if period else None
    for kind in ("Lasting", "Short-lived", "Themes"):
        yield topic_figures.define_stacked_figure(view, kind, period_counts=period_counts)
    if not period:
        yield topic_figures.define_continuity_figure(view)
    yield topic_figures.define_sweep_figure(tables["sweep"].rows())

    if series:
        yield sentiment_figures.define_sentiment_figure([series])
    if series and group_column and group_column not in ("sentiment", SENTIMENT_CLASS_COLUMN):
        group_series = build_sentiment_series(grouped_query)[:MAX_OVERLAID_SERIES]
        yield sentiment_figures.define_sentiment_figure(group_series, "group-curves")
    if "group-words" in tables:
        yield sentiment_figures.define_group_words_figure(tables["group-words"], group_column or "sentiment")
    if series and "forecast" in tables:
        forecasts = compute_cached_forecast(query.catalogue, series.daily, query.reporter)
        yield sentiment_figures.define_forecast_figure(forecasts)


def _write_figures(
    query: TableQuery, definitions: list[FigureDefinition], directory: Path, remarks: list[str]
) -> list[tuple[FigureDefinition, bytes]]:
    """Write each figure, and return the definitions paired with their SVG."""
    query.reporter.begin_stage("drawing", len(definitions))
    figures = []
    for definition in definitions:
        figures.append((definition, write_figure(directory / definition.name, definition, remarks)))
        query.reporter.update_progress(done=len(figures))
    return figures


def _get_default_title(query: TableQuery, manifest: dict[str, Any]) -> str:
    """Return the name of the only input file, or else of the study's directory."""
    if len(manifest["inputs"]) == 1:
        return str(manifest["inputs"][0]["path"])
    return query.catalogue.directory.resolve().name


def _format_rerun_command(query: TableQuery, manifest: dict[str, Any]) -> str:
    input_paths = [file["path"] for file in manifest["inputs"]]
    if len(input_paths) > _MAX_FILES_IN_COMMAND:
        input_paths = ["FILES"]
    load_arguments = Metadata(query.catalogue).load_options.to_arguments()
    return format_shell_command("run", *input_paths, *load_arguments, *query.view.run.format_arguments())
