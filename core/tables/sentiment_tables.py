"""The tables of sentiment scores: by day, at turning points, by group and as forecasts."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from topictide.core.analysis.contrasts import compute_group_keywords, compute_group_topic_shares, explain_turning_point
from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
from topictide.core.analysis.sentiment_series import SentimentSeries
from topictide.core.errors import InsufficientDataError, TopictideError
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.stats.daily_series import DailyScores
from topictide.core.stats.forecasting import compute_forecast_errors, compute_forecasts, summarise_forecast_errors
from topictide.core.storage.cache import get_or_compute_table
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.columns import SENTIMENT_CLASS_COLUMN
from topictide.core.storage.scores import UNSCORED, find_scorer
from topictide.core.tables.query import Frames, TableDefinition, TableQuery, build_frame

_GROUP_TOPIC_WORD_COUNT = 10


def load_scored_aggregates(query: TableQuery) -> SentimentAggregates:
    """Return the aggregates of the selected posts. Raise InsufficientDataError if none of them is scored."""
    scorer = find_scorer(query.catalogue, query.reading.model)
    if not scorer.is_sentiment:
        raise TopictideError(
            f"The classes of {scorer.name} are {', '.join(scorer.classes)}, which give no score. "
            f"Compare them with --by {scorer.name}."
        )
    aggregates = SentimentAggregates(query.view, scorer, query.subset, query.topics, query.reading.by)
    post_count = aggregates.sums["posts"].sum()
    scored_count = int(aggregates.daily.scored_counts.sum())
    if not post_count:
        raise InsufficientDataError("No post of the run is left by that choice. Widen it.")
    if not scored_count:
        is_unsupported = aggregates.sums["state"].eq(UNSCORED).all()
        reason = "none is in a language that it knows" if is_unsupported else "none has been reached yet"
        raise InsufficientDataError(f"{scorer.name} has scored none of these {post_count:,} posts: {reason}.")
    query.remarks.append(
        f"Scores are those of {scorer.name}, which has scored {scored_count:,} of these {post_count:,} posts."
    )
    return aggregates


def build_sentiment_series(query: TableQuery) -> list[SentimentSeries]:
    """Return one series for each group that has a scored post or, without --by, one series with an empty name."""
    aggregates = load_scored_aggregates(query)
    groups = aggregates.groups if aggregates.by else {"": aggregates}
    all_series = [
        SentimentSeries(name, group, query.reading.basis, query.reading.degree)
        for name, group in groups.items()
        if len(group.daily.observed_indices)
    ]
    if ungrouped_count := int(aggregates.sums.filter(pl.col("group").is_null())["posts"].sum()):
        query.remarks.append(f"{ungrouped_count:,} posts have no value of {aggregates.by}, and are in no group.")
    if not all_series:
        raise InsufficientDataError(f"No scored post has a value of {aggregates.by}.")
    query.remarks.extend(_describe_curve(series) for series in all_series)
    return all_series


def _describe_curve(series: SentimentSeries) -> str:
    subject = f"The curve of {series.name}" if series.name else "The curve"
    description = f"{subject} is a {series.curve.name}."
    if series.curve.has_ringing:
        description += " It rings at an end or a gap: lower --degree, or use --basis spline."
    return description


def add_group_column(series: SentimentSeries, table: pl.DataFrame) -> pl.DataFrame:
    """Insert the name of `series` into `table` as its first column, and return `table`."""
    return table.insert_column(0, pl.lit(series.name).alias("group"))


def _read_series_frames(query: TableQuery, build_series_frame: Callable[[SentimentSeries], pl.DataFrame]) -> Frames:
    for series in build_sentiment_series(query):
        frame = build_series_frame(series)
        yield add_group_column(series, frame) if query.reading.by else frame


def build_daily_frame(series: SentimentSeries) -> pl.DataFrame:
    """Return the `sentiment` table of one series, with one row for each day."""
    daily = series.daily
    curve = series.curve
    mean_lower_bounds, mean_upper_bounds = daily.compute_confidence_interval()
    columns = {
        "date": pl.Series(daily.days).cast(pl.Date),
        "posts": series.post_counts,
        "scored": daily.scored_counts.astype(int),
        "mean": daily.mean,
        **series.class_counts,
        "curve": curve.level,
        "low": curve.lower_bound,
        "high": curve.upper_bound,
        "velocity": curve.velocity,
        "acceleration": curve.acceleration,
        "mean_low": mean_lower_bounds,
        "mean_high": mean_upper_bounds,
    }
    return pl.DataFrame(columns).fill_nan(None)


def _build_turning_point_frame(series: SentimentSeries) -> pl.DataFrame:
    schema = {
        "date": pl.Date,
        "kind": pl.String,
        "size": pl.Float64,
        "words": pl.String,
        "change": pl.Float64,
        "between": pl.Float64,
        "within": pl.Float64,
        "posts": pl.Int64,
        "consolidated": pl.Int64,
    }
    rows = []
    for turning_point in series.turning_points:
        explanation = explain_turning_point(series.aggregates, turning_point)
        top_contributor_id = next((id for id, _ in explanation.topic_contributions), None)
        rows.append(
            (
                turning_point.day,
                turning_point.kind,
                turning_point.magnitude,
                " ".join(explanation.words),
                explanation.change,
                explanation.between,
                explanation.within,
                int(series.post_counts[turning_point.day - series.daily.first_day]),
                top_contributor_id,
            )
        )
    return build_frame(schema, rows)


def _read_sentiment(query: TableQuery) -> Frames:
    return _read_series_frames(query, build_daily_frame)


def _read_turning_points(query: TableQuery) -> Frames:
    return _read_series_frames(query, _build_turning_point_frame)


def build_grouped_aggregates(query: TableQuery) -> SentimentAggregates:
    """Return the aggregates of the selected posts, grouped by the --by column or else by sentiment class."""
    group_column = query.reading.by or SENTIMENT_CLASS_COLUMN
    return SentimentAggregates(query.view, query.columns.scorer, query.subset, query.topics, group_column)


def _read_groups(query: TableQuery) -> Frames:
    query.remark_if_unconsolidated()
    # Shares are fractions of the whole group, so the topic filter selects rows instead of posts.
    aggregates = replace(build_grouped_aggregates(query), topics=None)
    shares = compute_group_topic_shares(aggregates, list(query.selected_topics) if query.has_topic_filter else None)
    topics = map(query.view.find_topic, shares["consolidated"].unique())
    names = build_frame(
        {"consolidated": pl.Int64, "label": pl.String, "words": pl.String},
        ((topic.id, topic.label, topic.format_words(_GROUP_TOPIC_WORD_COUNT)) for topic in topics),
    )
    yield shares.join(names, "consolidated", "left", maintain_order="left")


def _read_group_words(query: TableQuery) -> Frames:
    yield compute_group_keywords(build_grouped_aggregates(query))


def compute_cached_forecast(catalogue: Catalogue, daily: DailyScores, reporter: ProgressReporter) -> pl.DataFrame:
    """Return the result of `compute_forecasts`, cached by the daily means and counts."""
    digest = hashlib.sha256(daily.mean.round(12).tobytes() + daily.scored_counts.tobytes()).hexdigest()
    cache_key = ("forecast", daily.first_day, digest)
    return get_or_compute_table(catalogue, cache_key, lambda: compute_forecasts(daily, reporter))


def _compute_forecasts_and_errors(query: TableQuery) -> tuple[pl.DataFrame, pl.DataFrame]:
    forecasts = compute_cached_forecast(query.catalogue, load_scored_aggregates(query).daily, query.reporter)
    errors = compute_forecast_errors(forecasts)
    query.remarks.append(summarise_forecast_errors(errors))
    return forecasts.drop("settings"), errors


def _read_forecast(query: TableQuery) -> Frames:
    forecasts, _ = _compute_forecasts_and_errors(query)
    yield forecasts


def _read_forecast_errors(query: TableQuery) -> Frames:
    _, errors = _compute_forecasts_and_errors(query)
    yield errors


_POST_OPTIONS = ("topics", "posts", "model", "search")
_GROUP_OPTIONS = (*_POST_OPTIONS, "by")
_CURVE_OPTIONS = (*_GROUP_OPTIONS, "basis", "degree")

TABLES = {
    "sentiment": TableDefinition(_read_sentiment, _CURVE_OPTIONS),
    "turning-points": TableDefinition(_read_turning_points, _CURVE_OPTIONS),
    "groups": TableDefinition(_read_groups, _GROUP_OPTIONS, is_always_grouped=True),
    "group-words": TableDefinition(_read_group_words, _GROUP_OPTIONS, is_always_grouped=True),
    "forecast-errors": TableDefinition(_read_forecast_errors, _POST_OPTIONS),
    "forecast": TableDefinition(_read_forecast, _POST_OPTIONS),
}
