"""Stacked areas of topics or themes, and the topics' continuity and popularity."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.periods import PeriodCounts, choose_default_period
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.topic_activity import list_active_days
from topictide.core.analysis.trends import MIN_LASTING_SLICE_COUNT, Trends, select_band_members
from topictide.core.config.model_options import PERIOD_UNITS, ScoreViewOptions
from topictide.core.errors import TopictideError
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.screen import bind_key, clamp_index
from topictide.tui.base.study_screen import SLICE_BINDINGS, StudyScreen, ViewExport
from topictide.tui.formatting import format_compact_number, format_count, format_period_name, resample_timeline
from topictide.tui.palette import BOLD, get_colour_style
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.charts import draw_date_axis
from topictide.tui.widgets.lines import Line, draw_placeholder, find_item_at_column, justify_line, make_span
from topictide.tui.widgets.stacked import (
    NO_TOPIC_PATTERN,
    FloatArray,
    draw_stacked_areas,
    get_fill_pattern,
    rasterize_stack,
    resample_series,
)
from topictide.tui.widgets.topics import draw_score, draw_topic_name
from topictide.tui.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

    from topictide.core.export.style import FigureDefinition

_MODES = ("Lasting", "Short-lived", "Themes", "Continuity")
_AXIS_WIDTH = 6
_MIN_VISIBLE_SLICES = 4
# Every subject has posts in most slices, so a stack of all the significant ones is unreadable.
_MAX_SUBJECT_BANDS = 10


def _compute_ticks(max_value: float, max_tick_count: int) -> list[float]:
    """Return round, evenly spaced ticks, of which the last is at least `max_value`."""
    magnitude = 10 ** math.floor(math.log10(max_value / max_tick_count))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor * max_tick_count >= max_value)
    return [step * multiple for multiple in range(1, math.ceil(max_value / step) + 1)]


def _format_popularity(value: float | None, width: int) -> str:
    if value is None:
        return " " * width
    if not value:
        return "·".ljust(width, "─")
    mark = "●" if value == 1 else str(min(9, int(value)))
    return mark.ljust(width, "─")


class TrendsScreen(StudyScreen, ListScreen):
    """A band is a row of `Trends`, and a column is one of its periods, which are the slices unless one is chosen."""

    TITLE = "Trends"
    HELP_TEXT = f"""
        Each band is a consolidated topic or a theme: its posts, as a share of all the posts of the slice or period, or
        as a count. A topic is active in the slices where it has a quarter of its peak share, and lasting topics are
        active in {MIN_LASTING_SLICE_COUNT} or more. The {_MAX_SUBJECT_BANDS} largest in view have bands: zoom in for
        others. The dotted band is the posts with no topic. Grey is all other topics, and runs off the top of the chart
        where it is large. A slice with no posts is left blank.

        The list is the legend: first the bands under the cursor, in the order of the stack, then the others in view.
        The selected band is hatched. Themes also show their share of the whole run. Mood is the mean sentiment
        score of the band's posts under the cursor.

        Continuity is the number of slices in which a topic is active. Its popularity in a slice is how many of the
        slice's topics belong to it, split from it or were merged into it: ● is one, a digit is more, and · is an
        active slice with none.

        In a --plain run, or one by an older version, a share of a slice is a mean topic weight, a topic is active in
        all its slices, and every significant topic has a band.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("tab", "cycle_mode(1)", "Show lasting topics, short-lived ones, themes or continuity", "view"),
        bind_key("shift+tab", "cycle_mode(-1)", "Show the previous view"),
        *SLICE_BINDINGS,
        bind_key("c", "toggle_counts", "Switch between shares and counts of posts", "counts"),
        bind_key("plus,equals_sign", "change_zoom(1)", "Zoom in on the cursor", "zoom", "+ -"),
        bind_key("minus", "change_zoom(-1)", "Zoom out"),
        bind_key("enter", "open", "List the selected band's posts under the cursor", "posts"),
        bind_key("p", "cycle_period", "Report by day, week, month, quarter or year", "period"),
        bind_key("g", "open_groups", "Compare groups side by side", "groups"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._mode = _MODES[0]
        self._use_counts = False
        self._zoom_level = 0  # each level halves the visible slices
        self._period_by_run: dict[int, str | None] = {}  # the user's choices; None is the run's slices
        self._period_day: int | None = None  # a day of the selected period, within the selected slice
        self._candidates: Trends | None = None  # with every band of the mode
        self._candidates_key: object = None
        self._trends: Trends | None = None  # with the bands that are drawn
        self._trends_key: object = None
        self._listed_bands: list[int] = []  # in the legend's order
        self._column_index = 0  # into `Trends.periods`
        self._visible_indices = range(0)  # into `Trends.periods`

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_title, self._handle_title_click, id="title")
        with Horizontal():
            yield Canvas(self._draw_chart, self._handle_chart_click, id="chart")
            yield self.list_view

    def _get_period(self, view: RunView) -> str | None:
        """Return the unit that shares are reported by, or None for the run's slices."""
        if self._mode == "Continuity":
            return None
        return self._period_by_run.get(view.run.number, choose_default_period(view))

    def _request_period_counts(self, view: RunView, unit: str) -> PeriodCounts | None:
        scorer = self.workspace.scorer

        def compute_counts() -> PeriodCounts:
            from topictide.core.analysis.sentiment_aggregates import SentimentAggregates

            return PeriodCounts(SentimentAggregates(view, scorer), unit)

        key = (view.run.number, view.run.corpus_version, len(view.slices), unit, scorer.key if scorer else None)
        return self.request_versioned_result("periods", key, scorer.scored_count if scorer else 0, compute_counts)

    def _update_candidates(self, view: RunView | None) -> Trends | None:
        """Return None if the run has no consolidated topics yet, and while a thread counts the periods."""
        if not view or not view.slices or not view.is_consolidated:
            return None
        period = self._get_period(view)
        period_counts = self._request_period_counts(view, period) if period else None
        if period and not period_counts:
            return None
        if self._candidates_key != (view, self._mode, period_counts):
            self._candidates_key = (view, self._mode, period_counts)
            self._candidates = Trends(view, select_band_members(view, self._mode), period_counts)
        return self._candidates

    def _select_bands(self, view: RunView, candidates: Trends) -> Trends:
        if not view.run.is_measured or self._mode in ("Themes", "Continuity"):
            self._trends_key = None
            return candidates
        by_peak = self._mode == "Short-lived"
        indices = candidates.find_largest_series(_MAX_SUBJECT_BANDS, self._visible_indices, by_peak=by_peak)
        if self._trends and self._trends_key == (candidates, indices):
            return self._trends
        self._trends_key = (candidates, indices)
        return Trends(view, [candidates.members[index] for index in indices], candidates.period_counts)

    def _find_column_index(self, trends: Trends) -> int:
        time_slice = self.workspace.selected_slice
        if not trends.period_counts or not time_slice:
            return self.workspace.slice_index
        day = self._period_day
        if day is None or not time_slice.day <= day <= time_slice.last_day:
            day = time_slice.day
        return clamp_index(bisect_left(trends.periods, day, key=lambda period: period.last), len(trends.periods))

    def _select_column(self, index: int) -> None:
        """Select the period, and for the other screens the slice in which it starts."""
        if not self._trends or not self._trends.period_counts:
            self.workspace.select_slice(index)
            return
        calendar = self.workspace.calendar
        periods = self._trends.periods
        self._period_day = max(periods[clamp_index(index, len(periods))].first, calendar[0].day)
        self.workspace.select_slice(bisect_left(calendar, self._period_day, key=lambda time_slice: time_slice.last_day))

    def update_state(self) -> None:
        view = self.workspace.view
        candidates = self._update_candidates(view)
        if not view or not candidates:
            self._trends = None
            self._listed_bands = []
            return
        self._column_index = self._find_column_index(candidates)
        self._visible_indices = self._compute_visible_indices(len(candidates.periods))
        self._trends = self._select_bands(view, candidates)
        self._listed_bands = self._list_bands(self._trends)
        selected_topic = self.workspace.selected_topic
        matching_rows = (
            row for row, band in enumerate(self._listed_bands) if selected_topic in self._get_members(band)
        )
        self.cursor = next(matching_rows, clamp_index(self.cursor, len(self._listed_bands)))

    def _compute_visible_indices(self, slice_count: int) -> range:
        """Centre on the selected slice after a zoom, and otherwise scroll just enough to keep it visible."""
        index = self._column_index
        size = min(slice_count, max(_MIN_VISIBLE_SLICES, math.ceil(slice_count / 2**self._zoom_level)))
        if size == len(self._visible_indices):
            start = min(max(self._visible_indices.start, index + 1 - size), index)
        else:
            start = index - size // 2
        start = max(0, min(start, slice_count - size))
        return range(start, start + size)

    def _list_bands(self, trends: Trends) -> list[int]:
        """Return the selected column's bands from the top, and then the other visible bands, nearest first."""
        band_count = len(trends.members)
        if self._mode == "Continuity" or not band_count:
            return list(range(band_count))
        remainder_bands = [trends.other_row, trends.no_topic_row] if trends.are_shares_of_posts else [trends.other_row]
        visible_bands = trends.find_series_within(self._visible_indices)[::-1]
        if self._mode == "Themes":
            return [*remainder_bands, *visible_bands.tolist()]
        is_absent = trends.shares[visible_bands, self._column_index] == 0
        day = trends.periods[self._column_index].first
        absent_bands = visible_bands[is_absent].tolist()
        absent_bands.sort(key=lambda band: abs(trends.members[band][0].first_day - day))
        return [*remainder_bands, *visible_bands[~is_absent].tolist(), *absent_bands]

    def _get_members(self, band: int) -> list[ConsolidatedTopic]:
        return self._trends.members[band] if self._trends and band < len(self._trends.members) else []

    def _get_colour_id(self, band: int) -> int:
        return band if self._mode == "Themes" else self._get_members(band)[0].id

    def handle_cursor_move(self) -> None:
        members = self._get_members(self._listed_bands[self.cursor])
        self.workspace.topic_id = max(members, key=lambda topic: topic.post_count).id if members else None

    def get_row_count(self) -> int:
        return len(self._listed_bands)

    def get_empty_message(self) -> str:
        return self._explain_missing_trends() if self._mode == "Continuity" else ""

    def _explain_missing_trends(self) -> str:
        view = self.workspace.view
        if not view or not view.slices:
            return self.explain_missing_topics()
        if not view.is_consolidated:
            return "Trends appear when the run finishes. Press 3 for the slices so far."
        return self._explain_missing_bands() if self._trends else "Counting posts…"

    def _format_column_name(self, view: RunView, trends: Trends) -> str:
        unit = trends.period_counts.unit if trends.period_counts else view.run.fit_options.slice
        return format_period_name(unit, trends.periods[self._column_index].first)

    def _draw_mode_tabs(self) -> list[Line]:
        tabs = []
        for mode in _MODES:
            if mode == self._mode:
                tabs.append([make_span(f"[{mode}]", self.palette.highlight)])
            else:
                tabs.append([make_span(f" {mode} ", self.palette.muted)])
        return tabs

    def _draw_title(self, width: int, height: int) -> list[Line]:
        view = self.workspace.view
        time_slice = self.workspace.selected_slice
        tabs = [segment for tab in self._draw_mode_tabs() for segment in tab]
        trends = self._trends
        if not view or not time_slice or not trends:
            return [tabs]
        post_count = int(trends.total_counts[self._column_index])
        slice_summary = [
            make_span(self._format_column_name(view, trends), BOLD),
            make_span(f" · {format_count(post_count, 'post')}", self.palette.muted),
        ]
        if time_slice.is_partial and not trends.period_counts and width > 90:
            slice_summary.append(make_span(" · partial", self.palette.accent))
        return [justify_line(tabs, slice_summary, width)]

    def _handle_title_click(self, column: int, row: int, is_double_click: bool) -> None:
        index = find_item_at_column(self._draw_mode_tabs(), column)
        if index is not None:
            self.action_cycle_mode(index - _MODES.index(self._mode))

    def _compute_band_heights(self, trends: Trends, width: int, height: int) -> tuple[FloatArray, list[float]]:
        """Return the heights, with shape (bands, `width`), and ticks that cover every band but "other"."""
        visible = slice(self._visible_indices.start, self._visible_indices.stop)
        values = trends.post_counts if self._use_counts else trends.shares
        heights = resample_series(
            values[:, visible], trends.has_data[visible], width, interpolate=self._mode != "Short-lived"
        )
        max_height = float(heights[:-1].sum(axis=0).max())
        if trends.are_shares_of_posts and trends.is_full[visible].any():
            # An undersized period may extend beyond the top.
            max_height = min(max_height, float(values[:-1, visible].sum(axis=0)[trends.is_full[visible]].max()))
        max_value = max(max_height - 1e-9, 5 if self._use_counts else 0.05)
        return heights, _compute_ticks(max_value, max(2, height // 4))

    def _format_tick(self, value: float) -> str:
        return format_compact_number(value) if self._use_counts else f"{value:.0%}"

    def _explain_missing_bands(self) -> str:
        if self._mode == "Themes":
            return "There are no themes yet. Press 5, then t, to put a topic in one."
        if self._mode == "Continuity":
            return "No topic is significant or labelled."
        return f"No topic is {self._mode.lower()}. Press Tab for another view."

    def _draw_chart(self, width: int, height: int) -> list[Line]:
        view = self.workspace.view
        trends = self._trends
        palette = self.palette
        if not view or not trends or width <= _AXIS_WIDTH or height < 3:
            return draw_placeholder(self._explain_missing_trends(), width, height, palette)
        if not trends.members:
            return draw_placeholder(self._explain_missing_bands(), width, height, palette)
        chart_width = width - _AXIS_WIDTH
        chart_height = height - 2
        heights, ticks = self._compute_band_heights(trends, chart_width, height)
        colour_ids = [self._get_colour_id(band) for band in range(len(trends.members))]
        tick_labels = {round(chart_height * (1 - tick / ticks[-1])): self._format_tick(tick) for tick in ticks}
        cursor_offset = self._column_index - self._visible_indices.start
        cursor_column = int((cursor_offset + 0.5) * chart_width / len(self._visible_indices))
        lines = [[make_span(" " * (_AXIS_WIDTH + cursor_column) + "▼", palette.key)]]
        selected_band = self._listed_bands[self.cursor]
        areas = draw_stacked_areas(heights, colour_ids, selected_band, ticks[-1], chart_height, palette)
        for row, line in enumerate(areas):
            tick_label = make_span(tick_labels.get(row, ""), palette.muted, _AXIS_WIDTH - 1, align_right=True)
            lines.append([tick_label, make_span("▔" if row in tick_labels else "", palette.rule, 1), *line])
        return [*lines, [make_span(" " * _AXIS_WIDTH), *self._draw_axis(trends, chart_width)]]

    def _draw_axis(self, trends: Trends, width: int) -> Line:
        days = [trends.periods[index].first for index in self._visible_indices]
        return draw_date_axis(days, width, self.palette, self._column_index - self._visible_indices.start)

    def _handle_chart_click(self, column: int, row: int, is_double_click: bool) -> None:
        if not self._trends or not self._trends.members or column < _AXIS_WIDTH:
            return
        width, height = self.query_one("#chart").size
        chart_width = width - _AXIS_WIDTH
        chart_height = height - 2
        chart_column = column - _AXIS_WIDTH
        offset = ((chart_column + 1) * len(self._visible_indices) - 1) // chart_width
        self._select_column(self._visible_indices[offset])
        heights, ticks = self._compute_band_heights(self._trends, chart_width, height)
        band = int(rasterize_stack(heights, ticks[-1], chart_height)[clamp_index(row - 1, chart_height), chart_column])
        self.update_state()
        self.move_cursor(self._listed_bands.index(band) if band in self._listed_bands else self.cursor)
        if is_double_click:
            self.schedule_open()

    def _compute_grid_width(self, row_width: int) -> int:
        """Return the width of the continuity grid: half the row at most, with up to four cells a slice."""
        slice_count = len(self._visible_indices)
        max_width = row_width // 2
        return max_width if slice_count > max_width else slice_count * min(4, max_width // slice_count)

    def draw_header(self, width: int) -> list[Line]:
        view = self.workspace.view
        trends = self._trends
        if not view or not trends or not self._listed_bands:
            return []
        if self._mode == "Continuity":
            axis = self._draw_axis(trends, self._compute_grid_width(width - 4))
            count_title = " active  " if view.run.is_measured else " slices  "
            return [justify_line([], [*axis, make_span(count_title, self.palette.muted)], width)]
        column_names = "  posts" if self._use_counts else "  share"
        if self._mode == "Themes":
            column_names += "    all" if trends.are_shares_of_posts else "   mean"
        if self.workspace.scorer:
            column_names += " mood"
        return [justify_line([], [make_span(f"{column_names}  ", self.palette.muted)], width)]

    def _draw_band_name(self, view: RunView, trends: Trends, band: int, *, is_selected: bool) -> Line:
        palette = self.palette
        if band == trends.no_topic_row:
            return [make_span(f"{NO_TOPIC_PATTERN} no topic", palette.muted)]
        if not (members := self._get_members(band)):
            swatch = make_span("■ " if palette.has_colour else "· ", get_colour_style(palette.other_colour))
            return [swatch, make_span("other topics" if trends.are_shares_of_posts else "other", palette.muted)]
        colour_id = self._get_colour_id(band)
        glyph = "■" if palette.has_colour else get_fill_pattern(colour_id, selected=is_selected)
        swatch = make_span(f"{glyph} ", palette.get_topic_style(colour_id))
        if self._mode == "Themes":
            return [swatch, make_span(members[0].theme, BOLD)]
        _, *name = draw_topic_name(view, members[0], palette)  # without its own swatch
        return [swatch, *name]

    def draw_row(self, index: int, width: int) -> Line:
        view = self.workspace.view
        trends = self._trends
        assert view and trends
        band = self._listed_bands[index]
        members = self._get_members(band)
        if self._mode == "Continuity":
            return self._draw_continuity(view, members[0], width)
        columns = []
        share = trends.shares[band, self._column_index]
        if share or (view.run.is_measured and trends.has_data[self._column_index]):
            value = f"{trends.post_counts[band, self._column_index]:,.0f}" if self._use_counts else f"{share:.1%}"
            columns.append(make_span(f" {value:>5}"))
        if self._mode == "Themes":
            overall_share = trends.compute_overall_share(band)
            columns.append(make_span(f"{overall_share:.1%}", self.palette.muted, 7, align_right=True))
        if self.workspace.scorer:
            columns.append(draw_score(self._request_mean_score(trends, band), self.palette, 5))
        return justify_line(self._draw_band_name(view, trends, band, is_selected=index == self.cursor), columns, width)

    def _request_mean_score(self, trends: Trends, band: int) -> float | None:
        if band == trends.other_row:
            return None
        if trends.period_sums:
            score = float(trends.period_sums.mean_scores[band, self._column_index])
            return None if math.isnan(score) else score
        aggregates = self.request_sentiment_aggregates()
        return aggregates.compute_mean(trends.list_topics(band, self._column_index)) if aggregates else None

    def _draw_continuity(self, view: RunView, topic: ConsolidatedTopic, width: int) -> Line:
        offsets_by_day = {view.calendar[index].day: offset for offset, index in enumerate(self._visible_indices)}
        counts_by_day = dict.fromkeys(list_active_days(view, topic), 0) | dict(view.compute_popularity(topic))
        popularity = {day: float(count) for day, count in counts_by_day.items() if day in offsets_by_day}
        grid_width = self._compute_grid_width(width)
        mark_width = max(1, grid_width // len(offsets_by_day))
        values = resample_timeline(popularity, offsets_by_day, grid_width // mark_width)
        marks = "".join(_format_popularity(value, mark_width) for value in values)
        # Erase the connecting lines that lead to no further mark.
        marks = re.sub("─+(?= |$)", lambda match: " " * len(match[0]), marks)
        columns = [
            make_span(" "),
            make_span(marks, self.palette.get_topic_style(topic.id)),
            make_span(topic.active_slice_count, None, 7, align_right=True),
        ]
        return justify_line(draw_topic_name(view, topic, self.palette), columns, width)

    def action_cycle_mode(self, step: int) -> None:
        self._mode = _MODES[(_MODES.index(self._mode) + step) % len(_MODES)]
        self.cursor = 0
        self.set_class(self._mode == "Continuity", "continuity")
        self.redraw()

    def action_move_slice(self, offset: int) -> None:
        if self._trends:
            self._select_column(self._find_column_index(self._trends) + offset)
            self.redraw()

    def action_cycle_period(self) -> None:
        if not (view := self.workspace.view):
            return
        if self._mode == "Continuity":
            raise TopictideError("Continuity is counted in slices. Press Tab for a view that has periods.")
        # None, the run's own slices, replaces their unit.
        slice_unit = view.run.fit_options.slice
        periods = [None if unit == slice_unit else unit for unit in PERIOD_UNITS]
        if None not in periods:
            periods.append(None)
        period = self._get_period(view)
        self._period_by_run[view.run.number] = periods[(periods.index(period) + 1) % len(periods)]
        self._zoom_level = 0
        self.redraw()

    def action_toggle_counts(self) -> None:
        self._use_counts = not self._use_counts
        self.redraw()

    def action_change_zoom(self, step: int) -> None:
        if step < 0 or len(self._visible_indices) > _MIN_VISIBLE_SLICES:
            self._zoom_level = max(0, self._zoom_level + step)
        self.redraw()

    def get_view_export(self) -> ViewExport | None:
        view = self.workspace.view
        mode = self._mode
        use_counts = self._use_counts
        if not view or not self._trends or not self._trends.members:
            return None
        period_counts = self._trends.period_counts

        def read_frames(table_name: str, *where: str) -> Iterable[pl.DataFrame]:
            from topictide.core.tables.query import TableQuery
            from topictide.core.tables.registry import read_table

            options = ScoreViewOptions(period=period_counts.unit if period_counts else None)
            return read_table(table_name, TableQuery(view.catalogue, where=where, reading=options, known_view=view))

        def build_figure() -> FigureDefinition | None:
            from topictide.core.export.topic_figures import define_continuity_figure, define_stacked_figure

            if mode == "Continuity":
                return define_continuity_figure(view)
            return define_stacked_figure(view, mode, use_counts=use_counts, period_counts=period_counts)

        if mode == "Themes":
            return ViewExport("themes", lambda: read_frames("themes"), build_figure)
        conditions = [f"consolidated={members[0].id}" for members in (self._candidates or self._trends).members]
        return ViewExport(mode.lower(), lambda: read_frames("volumes", *conditions), build_figure)

    async def action_open(self) -> None:
        view = self.workspace.view
        trends = self._trends
        if not view or not trends or not self._listed_bands:
            raise TopictideError("No band is selected.")
        band = self._listed_bands[self.cursor]
        members = self._get_members(band)
        if band == trends.no_topic_row:
            name = "No topic"
        elif band == trends.other_row:
            name = "Other topics" if trends.are_shares_of_posts else "Other"
        elif self._mode == "Themes":
            name = members[0].theme
        else:
            name = f"#{members[0].id} {members[0].name}"
            if not trends.shares[band, self._column_index] and not trends.post_counts[band, self._column_index]:
                await self.open_posts(name, members[0].topics)
                return
        period = trends.periods[self._column_index]
        days = range(period.first, period.last + 1) if trends.period_counts else ()
        title = f"{name} · {self._format_column_name(view, trends)}"
        await self.open_posts(title, trends.list_topics(band, self._column_index), days=days)
