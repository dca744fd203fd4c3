"""Applying a run's selection options to the corpus."""

from dataclasses import replace

import numpy as np
import polars as pl

from topictide.core.config.run_options import SelectionOptions
from topictide.core.domain.calendar import parse_day_range
from topictide.core.errors import TopictideError, format_shell_command
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.columns import PostColumns
from topictide.core.storage.corpus import Corpus, PostMask
from topictide.core.storage.filters import build_text_conditions


def resolve_selection_model(catalogue: Catalogue, selection: SelectionOptions) -> SelectionOptions:
    """Return `selection` with `model` set to the sentiment scorer that its conditions use, if any.

    The run then selects the same posts after another model becomes the default.
    """
    columns = PostColumns(catalogue, selection.model)
    scorers = [
        scorer
        for name in columns.list_referenced_columns(selection.where)
        if (scorer := columns.find_column_scorer(name))
    ]
    if selection.model and not scorers:
        command = format_shell_command("score", catalogue.directory, "--model", selection.model)
        raise TopictideError(f"For a run, --model only says whose classes --where means. To score, use: {command}")
    return replace(selection, model=next((scorer.name for scorer in scorers if scorer.is_sentiment), None))


def select_posts(
    catalogue: Catalogue,
    corpus: Corpus,
    selection: SelectionOptions,
    seed: int,
    reporter: ProgressReporter,
) -> PostMask:
    """Return the mask of the kept posts that match `selection`. `seed` is for --sample."""
    columns = PostColumns(catalogue, selection.model)
    text_conditions = build_text_conditions(selection)
    conditions = columns.build_conditions(selection.where) + text_conditions
    column_names = columns.list_referenced_columns(selection.where)
    if text_conditions:
        column_names.append("text")
    for scorer in filter(None, map(columns.find_column_scorer, column_names)):
        if scorer.corpus_version != corpus.version:
            raise TopictideError(
                f"--where needs every post's class, and {scorer.name} has not scored them all. "
                f"Let it finish with: {format_shell_command('score', catalogue.directory, '--model', scorer.name)}"
            )
    reporter.begin_stage("choosing", len(corpus.segments))
    selected_mask = PostMask(np.zeros_like(corpus.kept_mask.bits))
    days = parse_day_range(selection.since, selection.until)
    for segment_count, (segment, start, stop) in enumerate(corpus.iter_day_ranges(days), 1):
        rows = np.arange(start["row"], stop["row"])
        rows = rows[corpus.kept_mask.unpack_range(segment.first_post + start["row"], segment.first_post + stop["row"])]
        if conditions and len(rows):
            values = columns.read_values(segment, rows, column_names)
            rows = rows[values.select(pl.all_horizontal(conditions)).to_series()]
        selected_mask.set_bits(segment.first_post + rows)
        reporter.update_progress(done=segment_count)
    if selection.sample:
        sampled_posts = corpus.sample_posts(selected_mask, selection.sample, seed)
        selected_mask.bits[:] = 0
        selected_mask.set_bits(sampled_posts)
    return selected_mask
