"""The tables of a run's slices, topics, links, labels and themes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import isnan
from typing import NamedTuple

import polars as pl

from topictide.core.analysis.periods import PeriodCounts
from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
from topictide.core.analysis.warnings import list_run_warnings
from topictide.core.domain.records import Topic
from topictide.core.evolution.volumes import Volume, compute_volumes
from topictide.core.labels.baseline import format_baseline
from topictide.core.labels.edits import IDENTIFYING_WORD_COUNT
from topictide.core.labels.replay import TopicAttributes
from topictide.core.storage.edits import read_edits
from topictide.core.tables.query import Frames, TableDefinition, TableQuery, build_frame


class _VolumeRow(NamedTuple):
    day: int  # the first of the slice or period
    share: float
    post_count: int
    mean_score: float | None


def _add_run_remarks(query: TableQuery, empty_part: str = "this table") -> None:
    query.remark_if_unconsolidated(empty_part)
    query.remarks.extend(list_run_warnings(query.view))


def _read_slices(query: TableQuery) -> Frames:
    schema = {"slice": pl.Date, "end": pl.Date, "posts": pl.Int64, "unassigned": pl.Int64, "partial": pl.Boolean}
    rows = (
        (time_slice.day, time_slice.last_day, time_slice.post_count, time_slice.no_topic_count, time_slice.is_partial)
        for time_slice in query.view.calendar
    )
    yield build_frame(schema, rows)


def _read_topics(query: TableQuery) -> Frames:
    schema = {
        "slice": pl.Date,
        "topic": pl.Int64,
        "consolidated": pl.Int64,
        "share": pl.Float64,
        "posts": pl.Int64,
        "words": pl.String,
        "npmi": pl.Float64,
        "umass": pl.Float64,
    }
    view = query.view
    _add_run_remarks(query, "the consolidated column")
    rows = []
    for time_slice in view.slices:
        for topic in time_slice.topics:
            owner = view.get_owner(topic)
            id = owner.id if owner else None
            if not query.has_topic_filter or id in query.selected_topics:
                words = " ".join(topic.get_top_words(view.run.link_options.top_words))
                rows.append(
                    (topic.day, topic.number, id, topic.share, topic.post_count, words, topic.npmi, topic.umass)
                )
    yield build_frame(schema, rows)


def _read_links(query: TableQuery) -> Frames:
    """Yield every pair of topics of adjacent slices, and every link. `kind` is null for a pair that is not linked."""
    schema = {
        "source_slice": pl.Date,
        "source": pl.Int64,
        "slice": pl.Date,
        "target": pl.Int64,
        "score": pl.Float64,
        "kind": pl.String,
    }
    view = query.view

    def is_selected(topic: Topic) -> bool:
        owner = view.get_owner(topic)
        return owner is not None and owner.id in query.selected_topics

    pairs = {}
    for before, after in pairwise(view.slices):
        for source, scores in zip(before.topics, view.chains.compute_scores(before, after).tolist(), strict=True):
            for target, score in zip(after.topics, scores, strict=True):
                pairs[source.key, target.key] = (source, target, score, "")
    for link in view.chains.links:
        pairs[link.source.key, link.target.key] = (link.source, link.target, link.score, link.kind)
    rows = (
        (source.day, source.number, target.day, target.number, score, kind)
        for source, target, score, kind in pairs.values()
        if not query.has_topic_filter or is_selected(source) or is_selected(target)
    )
    yield build_frame(schema, rows).sort("slice", "source_slice", "source", "target")


def _read_consolidated(query: TableQuery) -> Frames:
    schema = {
        "consolidated": pl.Int64,
        "label": pl.String,
        "theme": pl.String,
        "first": pl.Date,
        "last": pl.Date,
        "slices": pl.Int64,
        "active_slices": pl.Int64,
        "share": pl.Float64,
        "significant": pl.Boolean,
        "posts": pl.Int64,
        "sentiment": pl.Float64,
        "stability": pl.Float64,
        "junk": pl.Boolean,
        "words": pl.String,
    }
    _add_run_remarks(query)
    aggregates = SentimentAggregates(query.view, query.columns.scorer)
    rows = (
        (
            topic.id,
            topic.label,
            topic.theme,
            topic.first_day,
            topic.last_day,
            topic.slice_count,
            topic.active_slice_count,
            topic.share,
            topic.is_significant,
            topic.post_count,
            aggregates.compute_mean(topic.topics),
            query.view.compute_stability(topic),
            topic.junk,
            topic.format_words(),
        )
        for topic in query.selected_topics.values()
    )
    yield build_frame(schema, rows)


def _read_labels(query: TableQuery) -> Frames:
    """Yield the run's topics, then the annotated ids that it lacks, with a null `run`, even if no run is left."""
    schema = {
        "consolidated": pl.Int64,
        "label": pl.String,
        "theme": pl.String,
        "note": pl.String,
        "junk": pl.Boolean,
        "colliding": pl.String,
        "suggested": pl.String,
        "words": pl.String,
        "run": pl.Int64,
        "baseline": pl.String,
    }
    rows = []
    run_ids: set[int] = set()
    if query.runs or query.has_topic_filter:
        view = query.view
        query.remark_if_unconsolidated("the run column")
        attributes = view.attributes
        run_ids = set(view.by_id)
        for topic in query.selected_topics.values():
            words = topic.format_words(IDENTIFYING_WORD_COUNT)
            rows.append(_build_label_row(attributes, topic.ids, words, view.get_suggestions(topic), view.run.number))
    else:
        attributes = TopicAttributes(read_edits(query.catalogue))
    if not query.has_topic_filter:
        for id in sorted(attributes.find_annotated_ids() - run_ids):
            words = next((edit.words for edit in reversed(attributes.edits_by_id[id]) if edit.words), "")
            rows.append(_build_label_row(attributes, [id], words, suggestions=(), run_number=None))
    yield build_frame(schema, rows)


def _build_label_row(
    attributes: TopicAttributes, ids: Sequence[int], words: str, suggestions: Sequence[str], run_number: int | None
) -> tuple[object, ...]:
    label, *conflicting_labels = attributes.get_values(ids, "label") or [""]
    cells: dict[str, str | bool] = {
        "label": label,
        "theme": next(iter(attributes.get_values(ids, "theme")), ""),
        "note": " / ".join(attributes.get_values(ids, "note")),
        "junk": attributes.is_junk(ids),
    }
    baseline = format_baseline(cells, words, (edit for id in ids for edit in attributes.edits_by_id.get(id, ())))
    return ids[0], *cells.values(), " | ".join(conflicting_labels), " | ".join(suggestions), words, run_number, baseline


def _compute_volume_rows(query: TableQuery, series: Sequence[Sequence[Topic]]) -> Iterator[list[_VolumeRow]]:
    """Yield the rows of each set of member topics, by slice or by --period.

    A measured run has a row wherever the run has posts. A chain has one only where it occurs.
    """
    view = query.view
    aggregates = SentimentAggregates(view, query.columns.scorer)
    if query.reading.period:
        yield from _compute_period_rows(PeriodCounts(aggregates, query.reading.period), series, view.run.is_measured)
        return
    zero_volumes = dict.fromkeys(view.slice_by_day, Volume(0.0, 0)) if view.run.is_measured else {}
    for topics in series:
        mean_scores = aggregates.compute_mean_by_slice(topics)
        volumes = zero_volumes | compute_volumes(topics)
        yield [_VolumeRow(day, *volumes[day], mean_scores.get(day)) for day in sorted(volumes)]


def _compute_period_rows(
    counts: PeriodCounts, series: Sequence[Sequence[Topic]], include_zeros: bool
) -> Iterator[list[_VolumeRow]]:
    sums = counts.sum_series(series)
    total_counts = counts.total_counts.tolist()
    for post_counts, mean_scores in zip(sums.post_counts.tolist(), sums.mean_scores.tolist(), strict=True):
        columns = zip(counts.periods, total_counts, post_counts, mean_scores, strict=True)
        yield [
            _VolumeRow(period.first, post_count / total_count, int(post_count), None if isnan(score) else score)
            for period, total_count, post_count, score in columns
            if post_count or (total_count and include_zeros)
        ]


def _read_volumes(query: TableQuery) -> Frames:
    """`popularity` counts the topics of one slice, so it is null with --period."""
    schema = {
        "consolidated": pl.Int64,
        "slice": pl.Date,
        "share": pl.Float64,
        "posts": pl.Int64,
        "popularity": pl.Int64,
        "sentiment": pl.Float64,
    }
    _add_run_remarks(query)
    topics = list(query.selected_topics.values())
    rows = []
    for topic, volume_rows in zip(topics, _compute_volume_rows(query, [topic.topics for topic in topics]), strict=True):
        popularity_by_day = query.view.compute_popularity(topic)
        for row in volume_rows:
            popularity = None if query.reading.period else popularity_by_day[row.day]
            rows.append((topic.id, row.day, row.share, row.post_count, popularity, row.mean_score))
    yield build_frame(schema, rows)


def _read_themes(query: TableQuery) -> Frames:
    schema = {"theme": pl.String, "slice": pl.Date, "share": pl.Float64, "posts": pl.Int64, "sentiment": pl.Float64}
    _add_run_remarks(query)
    selected_topics = query.selected_topics
    topics_by_theme = {}
    for theme, members in query.view.themes.items():
        if topics := [topic for member in members if member.id in selected_topics for topic in member.topics]:
            topics_by_theme[theme] = topics
    rows_by_theme = zip(topics_by_theme, _compute_volume_rows(query, list(topics_by_theme.values())), strict=True)
    yield build_frame(schema, ((theme, *row) for theme, rows in rows_by_theme for row in rows))


TABLES = {
    "slices": TableDefinition(_read_slices),
    "topics": TableDefinition(_read_topics, ("topics",)),
    "links": TableDefinition(_read_links, ("topics",)),
    "consolidated": TableDefinition(_read_consolidated, ("topics", "model")),
    "labels": TableDefinition(_read_labels, ("topics",)),
    "volumes": TableDefinition(_read_volumes, ("topics", "model", "period")),
    "themes": TableDefinition(_read_themes, ("topics", "model", "period")),
}
