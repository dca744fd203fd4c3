"""The level, velocity and volume charts of the Sentiment screen, which share one date axis.

Each `size` is (width, height) in cells.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.style import Style

from topictide.tui.formatting import format_compact_number
from topictide.tui.palette import Palette
from topictide.tui.widgets.charts import draw_column_chart
from topictide.tui.widgets.lines import Line
from topictide.tui.widgets.plot import Y_AXIS_WIDTH, Plot, compute_axis_limits, draw_axis_label

if TYPE_CHECKING:
    from topictide.core.analysis.sentiment_series import SentimentSeries

TURNING_POINT_GLYPHS = {"peak": "▲", "trough": "▼", "shock": "◆"}
# A day with fewer scored posts is drawn, but does not affect the axis limits.
_MIN_POSTS_FOR_AXIS_LIMITS = 10


def _select_days(series: SentimentSeries, values: Any, days: range) -> Any:
    """Return the part of `values`, which has one element per day of `series`, that falls within `days`."""
    first_day = series.daily.first_day
    return values[max(0, days.start - first_day) : max(0, days.stop - first_day)]


def compute_level_limits(
    all_series: Sequence[SentimentSeries], days: range, *, include_daily_means: bool
) -> tuple[float, float]:
    """Return y limits around every confidence band and, with `include_daily_means`, the first series' daily means."""
    arrays = [
        _select_days(series, bounds, days)
        for series in all_series
        for bounds in (series.curve.lower_bound, series.curve.upper_bound)
    ]
    if include_daily_means:
        daily = all_series[0].daily
        means = np.where(daily.scored_counts >= _MIN_POSTS_FOR_AXIS_LIMITS, daily.mean, np.nan)
        arrays.append(_select_days(all_series[0], means, days))
    return compute_axis_limits(*arrays)


def draw_level_chart(
    styled_series: Sequence[tuple[SentimentSeries, Style]],
    days: range,
    cursor_day: int,
    selected_point_index: int,
    size: tuple[int, int],
    palette: Palette,
) -> list[Line]:
    """Draw the smoothed curves.

    The first series is in focus: it is drawn on top, with its confidence band and its turning points, of which
    `selected_point_index` is highlighted. If it is the only series, its daily means and all its shocks are drawn too.
    """
    all_series = [series for series, _ in styled_series]
    focused = all_series[0]
    first_day = focused.daily.first_day
    is_single_series = len(all_series) == 1

    plot = Plot(days, *compute_level_limits(all_series, days, include_daily_means=is_single_series), *size, palette)
    plot.draw_horizontal_line(0.5)
    plot.draw_band(first_day, focused.curve.lower_bound, focused.curve.upper_bound, palette.band)
    if is_single_series:
        plot.draw_series(first_day, focused.daily.mean, palette.muted, connect_points=False)
    for series, style in (*styled_series[1:], styled_series[0]):
        plot.draw_series(series.daily.first_day, series.curve.level, style)

    # The selected point is drawn last, so that no other covers it.
    for index in sorted(range(len(focused.turning_points)), key=lambda index: index == selected_point_index):
        point = focused.turning_points[index]
        is_selected = index == selected_point_index
        if is_single_series or is_selected or point.kind != "shock":
            values = focused.daily.mean if point.kind == "shock" else focused.curve.level
            style = palette.highlight if is_selected else palette.get_polarity_style(point.is_rising)
            plot.draw_marker(point.day, values[point.day - first_day], TURNING_POINT_GLYPHS[point.kind], style)
    plot.draw_cursor(cursor_day)
    return plot.render_lines()


def draw_velocity_chart(
    styled_series: Sequence[tuple[SentimentSeries, Style]],
    days: range,
    cursor_day: int,
    size: tuple[int, int],
    palette: Palette,
) -> list[Line]:
    """Draw the curves' first derivatives, on a scale that is symmetric about zero."""
    width, height = size
    speeds = [np.abs(_select_days(series, series.curve.velocity, days)) for series, _ in styled_series]
    _, y_max = compute_axis_limits(*speeds, min_range=1e-9)
    plot = Plot(days, -y_max, y_max, width, height, palette)
    plot.draw_horizontal_line(0)
    for series, style in reversed(styled_series):
        plot.draw_series(series.daily.first_day, series.curve.velocity, style)
    plot.draw_cursor(cursor_day)
    return plot.render_lines({0: "rise", height - 1: "fall"} if height > 1 else {})


def draw_volume_chart(series: SentimentSeries, days: range, size: tuple[int, int], palette: Palette) -> list[Line]:
    """Draw positive post counts above negative ones, on one scale. A column of several days shows their mean."""
    width, height = size
    column_count = width - Y_AXIS_WIDTH
    column_starts = np.arange(column_count) * len(days) // column_count
    days_per_column = np.diff(column_starts, append=len(days)).clip(1)
    day_count = len(series.post_counts)
    day_indices = np.array(days) - series.daily.first_day
    has_data = (day_indices >= 0) & (day_indices < day_count)

    means_by_sign = {}
    for sign, class_name in (("+", "positive"), ("−", "negative")):
        counts = np.where(has_data, series.class_counts[class_name][day_indices.clip(0, day_count - 1)], 0)
        means_by_sign[sign] = np.add.reduceat(counts, column_starts) / days_per_column
    max_mean = max(1, *(means.max() for means in means_by_sign.values()))

    lines = []
    for sign, means in means_by_sign.items():
        chart = draw_column_chart(means.tolist(), max_mean, height // 2, palette.get_polarity_style(sign == "+"))
        for row, line in enumerate(chart):
            label = sign + format_compact_number(max_mean) if row == 0 else ""
            lines.append([*draw_axis_label(label, palette), *line])
    return lines
