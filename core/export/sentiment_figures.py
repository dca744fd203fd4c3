"""Figures of sentiment: the curve, each group's distinctive words, and the forecast."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib import ticker
from matplotlib.figure import Figure

from topictide.core.analysis.sentiment_series import SentimentSeries
from topictide.core.export.style import (
    FIGURE_WIDTH_INCHES,
    GREY,
    LINE_STYLES,
    NEGATIVE_COLOUR,
    POSITIVE_COLOUR,
    TEXT_COLOUR,
    FigureDefinition,
    configure_date_axis,
    convert_days_to_datetimes,
    format_percent_tick,
    get_topic_colour,
    truncate_text,
)
from topictide.core.stats.forecasting import FORECAST_HORIZON_DAYS, compute_forecast_errors, summarise_forecast_errors

MAX_MARKED_TURNING_POINTS = 7
_TURNING_POINT_MARKERS = {"peak": "^", "trough": "v", "shock": "D"}
# In points. Turning points that are close together use them in turn for their numbers.
_NUMBER_OFFSETS = ((0, 8), (0, -9), (8, 0), (-8, 0))
_CLASS_COLOURS = {"positive": get_topic_colour(0), "neutral": "#b2b2b2", "negative": get_topic_colour(1)}
_MAX_GROUPS = 6
_MAX_WORDS_PER_GROUP = 12


def define_sentiment_figure(all_series: Sequence[SentimentSeries], name: str = "sentiment") -> FigureDefinition:
    """Define the curves and their velocities. A single series also has its daily means, turning points and volumes."""
    first_series = all_series[0]
    is_single_series = len(all_series) == 1

    def draw_figure() -> Figure:
        figure = Figure((FIGURE_WIDTH_INCHES, 5.2 if is_single_series else 4))
        height_ratios = (4, 1, 1.3) if is_single_series else (4, 1)
        level_axes, velocity_axes, *volume_axes = figure.subplots(
            len(height_ratios), sharex=True, height_ratios=height_ratios
        )
        for index, series in enumerate(all_series):
            # matplotlib omits a label that starts with an underscore, which the leading space prevents.
            label = "Curve and 95% band" if is_single_series else " " + truncate_text(series.name, 28)
            _draw_curve(level_axes, velocity_axes, series, index, label)
        title = "Sentiment"
        if is_single_series:
            _draw_daily_means(level_axes, first_series)
            _draw_turning_points(level_axes, first_series)
            _draw_volumes(volume_axes[0], first_series)
            if first_series.name not in ("", "all posts"):
                title += f": {truncate_text(first_series.name, 60)}"

        y_min, y_max = level_axes.get_ylim()
        level_axes.axhline(0.5, color=GREY, linewidth=0.5, linestyle=":")
        y_limits = (max(y_min, -0.02), min(y_max, 1.02) + 0.05 * (y_max - y_min))
        level_axes.set(ylabel="Score (0.5 is neutral)", ylim=y_limits)
        figure.suptitle(title, x=0.01, ha="left", fontsize=9, fontweight="bold")
        level_axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5 if is_single_series else 3, fontsize=7)
        velocity_axes.axhline(0, color=GREY, linewidth=0.5)
        velocity_axes.set(ylabel="Velocity\na day")
        velocity_axes.yaxis.set_major_locator(ticker.MaxNLocator(2))
        configure_date_axis(level_axes)
        level_axes.margins(x=0.01)
        return figure

    if is_single_series:
        caption = (
            f"Daily mean scores, larger for more posts, and their curve, a {first_series.curve.name}. "
            "The largest turning points are numbered."
        )
    else:
        caption = "Each group's sentiment curve, with its 95% band."
    return FigureDefinition(name, caption, draw_figure)


def _draw_curve(level_axes: Any, velocity_axes: Any, series: SentimentSeries, series_index: int, label: str) -> None:
    dates = convert_days_to_datetimes(series.daily.days)
    curve = series.curve
    colour = get_topic_colour(series_index)
    style = {"color": colour, "linestyle": LINE_STYLES[series_index % len(LINE_STYLES)], "linewidth": 1.4}
    level_axes.fill_between(dates, curve.lower_bound, curve.upper_bound, color=colour, alpha=0.18, linewidth=0)
    level_axes.plot(dates, curve.level, label=label, **style)
    velocity_axes.plot(dates, curve.velocity, **style)


def _draw_daily_means(axes: Any, series: SentimentSeries) -> None:
    """Draw one dot per day, whose area grows with the day's number of scored posts."""
    daily = series.daily
    dates = convert_days_to_datetimes(daily.days)
    median_count = np.median(daily.scored_counts[daily.observed_indices])
    median_area = 4 if len(daily.days) > 200 else 9
    areas = median_area * np.sqrt(daily.scored_counts / median_count).clip(0.15, 2)
    is_sparse = daily.scored_counts < 0.1 * median_count
    style = {"alpha": 0.6, "linewidths": 0}
    axes.scatter(dates[~is_sparse], daily.mean[~is_sparse], areas[~is_sparse], GREY, label="Day", **style)
    # Freeze the limits, so that days with very few posts do not extend them.
    axes.set_ylim(axes.get_ylim())
    axes.scatter(dates[is_sparse], daily.mean[is_sparse], areas[is_sparse], GREY, **style)


def _draw_turning_points(axes: Any, series: SentimentSeries) -> None:
    """Mark and number the largest turning points."""
    daily = series.daily
    max_overlap_days = 0.025 * len(daily.days)
    max_overlap_score = 0.07 * np.ptp(axes.get_ylim())
    kinds_in_legend = set()
    drawn_positions: list[tuple[int, float]] = []
    for number, point in enumerate(series.turning_points[:MAX_MARKED_TURNING_POINTS], 1):
        scores = daily.mean if point.kind == "shock" else series.curve.level
        score = scores[point.day - daily.first_day]
        date = convert_days_to_datetimes(point.day)
        label = None if point.kind in kinds_in_legend else point.kind.capitalize()
        marker = _TURNING_POINT_MARKERS[point.kind]
        axes.scatter(date, score, 20, "white", marker=marker, edgecolors=TEXT_COLOUR, zorder=4, label=label)
        overlap_count = sum(
            abs(point.day - other_day) < max_overlap_days and abs(score - other_score) < max_overlap_score
            for other_day, other_score in drawn_positions
        )
        offset = _NUMBER_OFFSETS[overlap_count % len(_NUMBER_OFFSETS)]
        axes.annotate(number, (date, score), offset, textcoords="offset points", ha="center", va="center", fontsize=7)
        kinds_in_legend.add(point.kind)
        drawn_positions.append((point.day, score))


def _draw_volumes(axes: Any, series: SentimentSeries) -> None:
    """Draw the daily count of positive posts above zero, and that of negative posts below it."""
    day_edges = np.append(series.daily.days, series.daily.days[-1] + 1) - 0.5
    axes.stairs(series.class_counts["positive"], day_edges, fill=True, color=POSITIVE_COLOUR)
    axes.stairs(-series.class_counts["negative"], day_edges, fill=True, color=NEGATIVE_COLOUR)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
    axes.yaxis.set_major_formatter(lambda value, _: f"{abs(value):,.0f}")
    axes.set(ylabel="Negative, positive\nposts")
    axes.yaxis.label.set_fontsize(7)


def define_group_words_figure(group_words: pl.DataFrame, group_column: str) -> FigureDefinition | None:
    """Define one bar chart per group of the group-words table, or return None if it is empty.

    Bars replace the paper's word clouds, from which values cannot be read.
    """
    groups = [group.head(_MAX_WORDS_PER_GROUP) for group in group_words.partition_by("group")[:_MAX_GROUPS]]
    if not groups:
        return None

    def draw_figure() -> Figure:
        column_count = 2 if len(groups) == 4 else min(len(groups), 3)
        row_count = math.ceil(len(groups) / column_count)
        figure = Figure((FIGURE_WIDTH_INCHES, 0.4 + 2.4 * row_count))
        for index, group in enumerate(groups):
            axes = figure.add_subplot(row_count, column_count, index + 1)
            group_name = group["group"][0]
            y_values = range(len(group))
            axes.barh(y_values, group["share"], 0.7, color=_CLASS_COLOURS.get(group_name, get_topic_colour(index)))
            axes.scatter(group["others"], y_values, 30, TEXT_COLOUR, marker="|", linewidths=1.2)
            axes.set_yticks(y_values, [truncate_text(word, 20) for word in group["word"]], fontsize=7)
            axes.set(title=truncate_text(group_name, 20), ylim=(_MAX_WORDS_PER_GROUP - 0.4, -0.6))
            axes.xaxis.set_major_locator(ticker.MaxNLocator(3))
            axes.xaxis.set_major_formatter(format_percent_tick)
        figure.supxlabel("Share of the group's posts with the word (bar), and of the others' (tick)", fontsize=7.5)
        return figure

    return FigureDefinition("group-words", f"The most distinctive words of each group, by {group_column}.", draw_figure)


def define_forecast_figure(forecasts: pl.DataFrame, model: str | None = None) -> FigureDefinition:
    """Define the figure of one model in the forecast table. `model` defaults to the one with the lowest RMSE."""
    errors = compute_forecast_errors(forecasts)
    model = model or errors.sort("rmse")["model"][0]
    daily_rows = forecasts.filter(model=model).upsample("date", every="1d")
    past = daily_rows[:-FORECAST_HORIZON_DAYS]
    future = daily_rows[-FORECAST_HORIZON_DAYS:]

    def draw_figure() -> Figure:
        figure = Figure((FIGURE_WIDTH_INCHES, 2.8))
        axes = figure.subplots()
        past_colour = get_topic_colour(0)
        future_colour = get_topic_colour(1)
        axes.plot(past["date"], past["actual"], ".-", color=GREY, linewidth=0.7, markersize=2, label="Actual")
        axes.plot(past["date"], past["predicted"], color=past_colour, linewidth=1.2, label="Predicted a day ahead")
        axes.fill_between(future["date"], future["low"], future["high"], color=future_colour, alpha=0.2, linewidth=0)
        axes.plot(
            future["date"], future["predicted"], color=future_colour, linestyle=LINE_STYLES[1], label="Forecast, 95%"
        )
        axes.set(title=f"Forecast: {model}", ylabel="Daily mean score")
        axes.legend(loc="upper left", bbox_to_anchor=(0, -0.1), ncols=3, fontsize=7)
        configure_date_axis(axes)
        return figure

    caption = f"The test days and the {FORECAST_HORIZON_DAYS} days ahead. {summarise_forecast_errors(errors)}"
    return FigureDefinition("forecast", caption, draw_figure)
