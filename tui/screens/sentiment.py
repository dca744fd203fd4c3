"""Daily scores, their smoothed curve, and its turning points with their explanations."""

import math
from bisect import bisect_left, bisect_right
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from topictide.core.analysis.contrasts import TurningPointExplanation, explain_turning_point
from topictide.core.analysis.posts import Post, read_distinct_posts
from topictide.core.analysis.sentiment_series import SentimentSeries
from topictide.core.analysis.subset_expressions import MAX_OVERLAID_SERIES
from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.errors import TopictideError
from topictide.core.labels.phrases import compile_word_pattern
from topictide.core.stats.turning_points import MIN_POSTS_PER_DAY, TurningPoint
from topictide.core.tables.sentiment_tables import add_group_column, build_daily_frame
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import CheckRoute
from topictide.tui.base.score_screen import ScoreScreen
from topictide.tui.base.screen import bind_key, clamp_index
from topictide.tui.base.study_screen import ViewExport
from topictide.tui.formatting import format_count, format_day
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.charts import draw_date_axis
from topictide.tui.widgets.lines import Line, draw_heading, draw_placeholder, justify_line, make_span, wrap_line
from topictide.tui.widgets.plot import Y_AXIS_WIDTH
from topictide.tui.widgets.sentiment_charts import (
    TURNING_POINT_GLYPHS,
    draw_level_chart,
    draw_velocity_chart,
    draw_volume_chart,
)
from topictide.tui.widgets.topics import draw_posts, draw_topic_name
from topictide.tui.workspace import Workspace

if TYPE_CHECKING:
    from topictide.core.export.style import FigureDefinition

_BASES = ("auto", "bernstein", "spline")
_MIN_VISIBLE_DAYS = 14
_MAX_SCROLL_DAYS = 14  # a longer jump of the cursor recentres the chart
_EXAMPLE_POST_COUNT = 8
_MIN_COMPLETE_SCORED_SHARE = 0.98


class _ExplainedPoint(NamedTuple):
    explanation: TurningPointExplanation
    posts: list[Post]


class SentimentScreen(ScoreScreen, ListScreen):
    TITLE = "Sentiment"
    HELP_TEXT = f"""
        A post's score is P(positive) plus half of P(neutral), so 0.5, the dashed line, is neutral. Each dot is a
        day's mean. The curve is fitted to the days, weighted by their posts, and the shading is its 95% band. Days
        with no scored post are left blank. Below are the curve's velocity, and the positive and negative posts a day.

        The curve is a Bernstein polynomial whose degree is chosen by cross-validation, or a spline where that
        polynomial would ring at an end or a gap.

        ▲ and ▼ are the curve's peaks and troughs, and ◆ is a shock: a day with {MIN_POSTS_PER_DAY} scored posts or more
        that stands apart from the week on either side. A shock is compared with those days, and a peak or a trough
        with the turn before it. The change is split into a shift between topics and a change of mood within them.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("right", "move_day(1)", "Go to the next day", "day", "←→"),
        bind_key("left", "move_day(-1)", "Go to the previous day"),
        bind_key("shift+right", "move_day(14)", "Go two weeks on"),
        bind_key("shift+left", "move_day(-14)", "Go two weeks back"),
        bind_key("enter", "open", "List the day's posts", "posts"),
        bind_key("plus,equals_sign", "change_zoom(1)", "Zoom in on the cursor", "zoom", "+ -"),
        bind_key("minus", "change_zoom(-1)", "Zoom out"),
        bind_key("left_square_bracket", "change_degree(-1)", "Make the curve smoother", "smooth", "[ ]"),
        bind_key("right_square_bracket", "change_degree(1)", "Let the curve bend more"),
        bind_key("f", "filter_series", "Show one topic, theme, group or search word", "narrow"),
        bind_key("o", "overlay_series", "Add the curve of a topic, theme, group or search word", "overlay"),
        bind_key("g", "open_groups", "Compare groups side by side", "groups"),
        bind_key("tab", "focus_next_series", "Put the next curve in focus"),
        bind_key("a", "reset_degree", "Let cross-validation choose the smoothness again"),
        bind_key("b", "cycle_basis", "Use the automatic, Bernstein or spline basis"),
        bind_key("c", "open_check", "Classify random posts yourself, and see how well the models agree", "check"),
        bind_key("escape", "clear_filter_or_go_back", "Show all posts again, or go back"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._all_series: list[SentimentSeries] = []
        self._series_key: object = None
        self._basis = "auto"
        self._degree: int | None = None  # None selects it by cross-validation
        self._zoom_level = 0  # each level halves the visible days
        self._visible_days = range(0)
        self._cursor_day = 0

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_title, id="title")
        yield Canvas(self._draw_charts, self._handle_chart_click, id="chart")
        with Horizontal(id="below"):
            yield self.list_view
            yield Canvas(self._draw_detail, id="detail")

    @property
    def _focused_series(self) -> SentimentSeries | None:
        return self._all_series[self.workspace.series_index % len(self._all_series)] if self._all_series else None

    @property
    def _visible_series(self) -> list[SentimentSeries]:
        return self._all_series[:MAX_OVERLAID_SERIES]

    @property
    def _turning_points(self) -> list[TurningPoint]:
        return self._focused_series.turning_points if self._focused_series else []

    @property
    def _selected_point(self) -> TurningPoint | None:
        return self._turning_points[self.cursor] if self._turning_points else None

    @property
    def _has_default_smoothing(self) -> bool:
        return self._basis == "auto" and self._degree is None

    def update_state(self) -> None:
        self._update_series()
        if not self._all_series:
            return
        self.cursor = clamp_index(self.cursor, self.get_row_count())
        days = range(
            min(series.daily.first_day for series in self._all_series),
            max(series.daily.first_day + len(series.post_counts) for series in self._all_series),
        )
        self._update_cursor_day(days)
        self._update_visible_days(days)

    def _update_series(self) -> None:
        """Apply the smoothing settings, and keep the cursor on the same turning point if it still exists."""
        all_series = self.request_series() or []
        series_key = (all_series, self._basis, self._degree)
        if self._series_key == series_key:
            return
        self._series_key = series_key
        previous_point = self._selected_point
        if not self._has_default_smoothing:
            all_series = [series.with_smoothing(self._basis, self._degree) for series in all_series]
        self._all_series = all_series
        days = [point.day for point in self._turning_points]
        self.cursor = days.index(previous_point.day) if previous_point and previous_point.day in days else 0

    def _update_cursor_day(self, days: range) -> None:
        """Start on the first turning point, and follow a slice that was selected on another screen."""
        time_slice = self.workspace.selected_slice
        if self.workspace.day is None:
            if not self._visible_days and self._selected_point:
                self._cursor_day = self._selected_point.day
        elif time_slice and not time_slice.day <= self._cursor_day <= time_slice.last_day:
            self._cursor_day = time_slice.day
        self._cursor_day = max(days.start, min(self._cursor_day, days.stop - 1))

    def _update_visible_days(self, days: range) -> None:
        previous = self._visible_days
        size = min(len(days), max(_MIN_VISIBLE_DAYS, math.ceil(len(days) / 2**self._zoom_level)))
        is_nearby = previous.start - _MAX_SCROLL_DAYS <= self._cursor_day < previous.stop + _MAX_SCROLL_DAYS
        if size == len(previous) and is_nearby:
            start = min(max(previous.start, self._cursor_day + 1 - size), self._cursor_day)
        else:
            start = self._cursor_day - size // 2
        start = max(days.start, min(start, days.stop - size))
        self._visible_days = range(start, start + size)

    def _select_day(self, day: int) -> None:
        self._cursor_day = day
        self.workspace.day = day
        point_days = [point.day for point in self._turning_points]
        if day in point_days and point_days[self.cursor] != day:
            self.cursor = point_days.index(day)

    def handle_cursor_move(self) -> None:
        if self._selected_point:
            self._select_day(self._selected_point.day)

    def _list_styled_series(self) -> list[tuple[SentimentSeries, Style]]:
        """Return each visible series with its style, the focused one first."""
        styles = {index: self.palette.get_series_style(index) for index in range(len(self._visible_series))}
        indices = sorted(styles, key=lambda index: self._all_series[index] is not self._focused_series)
        return [(self._all_series[index], styles[index]) for index in indices]

    def _draw_legend(self, width: int) -> Line:
        palette = self.palette
        max_name_length = max(12, width // len(self._all_series) - 22)
        line = []
        for index, series in enumerate(self._visible_series):
            is_focused = series is self._focused_series
            line += [
                make_span("■ " if palette.has_colour or is_focused else "□ ", palette.get_series_style(index)),
                make_span(series.name[:max_name_length], BOLD if is_focused else palette.muted),
                make_span("  "),
            ]
        return line

    def _draw_title(self, width: int, height: int) -> list[Line]:
        series = self._focused_series
        scorer = self.workspace.scorer
        if not series or not scorer:
            return []
        palette = self.palette
        scored_count = int(series.daily.scored_counts.sum())
        post_count = int(series.post_counts.sum())
        settings = [make_span(scorer.name, palette.muted)]
        if scored_count < _MIN_COMPLETE_SCORED_SHARE * post_count:
            settings.append(make_span(f" {scored_count / post_count:.0%} scored", palette.accent))
        basis_name = "spline" if series.curve.is_spline else "Bernstein"
        curve_style = palette.muted if self._has_default_smoothing else palette.highlight
        settings += [make_span(" · ", palette.muted), make_span(f"{basis_name} {series.curve.degree}", curve_style)]
        return [justify_line(self._draw_legend(width), settings, width), self._draw_readout(series)]

    def _draw_readout(self, series: SentimentSeries) -> Line:
        palette = self.palette
        day = self._cursor_day
        index = day - series.daily.first_day
        date = make_span(f"{convert_day_to_date(day):%a} {format_day(day)}", palette.highlight, 16)
        if not 0 <= index < len(series.post_counts) or not series.daily.scored_counts[index]:
            return [date, make_span("no scored post", palette.muted)]
        low, high = (bound[index] for bound in series.daily.compute_confidence_interval())
        scored_count = int(series.daily.scored_counts[index])
        post_count = int(series.post_counts[index])
        counts = format_count(post_count, "post")
        if scored_count < post_count:
            counts = f"{scored_count:,} of {counts}"
        return [
            date,
            make_span("mean ", palette.muted),
            make_span(f"{series.daily.mean[index]:.2f}", BOLD),
            make_span(f" ±{(high - low) / 2:.2f}  {counts}", palette.muted),
            make_span(f" +{series.class_counts['positive'][index]:,}", palette.positive),
            make_span(f" −{series.class_counts['negative'][index]:,}", palette.negative),
            make_span("  curve ", palette.muted),
            make_span(f"{series.curve.level[index]:.3f}"),
            make_span(f"  {series.curve.velocity[index]:+.4f} a day", palette.muted),
        ]

    def _draw_charts(self, width: int, height: int) -> list[Line]:
        palette = self.palette
        days = self._visible_days
        if not (series := self._focused_series):
            return draw_placeholder(self.explain_missing_scores(), width, height, palette)
        if width <= Y_AXIS_WIDTH + 4 or height < 4:
            return []
        volume_height = 0
        velocity_height = 0
        if height >= 11:
            volume_height = 2 if height < 24 else 4
            velocity_height = volume_height if height < 17 else volume_height + 1
        level_height = height - 1 - velocity_height - volume_height
        styled_series = self._list_styled_series()
        lines = draw_level_chart(styled_series, days, self._cursor_day, self.cursor, (width, level_height), palette)
        if volume_height:
            lines += draw_velocity_chart(styled_series, days, self._cursor_day, (width, velocity_height), palette)
            lines += draw_volume_chart(series, days, (width, volume_height), palette)
        axis = draw_date_axis(days, width - Y_AXIS_WIDTH, palette, self._cursor_day - days.start)
        return [*lines, [make_span(" " * Y_AXIS_WIDTH), *axis]]

    def _handle_chart_click(self, column: int, row: int, is_double_click: bool) -> None:
        if not self._all_series or column < Y_AXIS_WIDTH:
            return
        chart_width = self.query_one("#chart").size.width - Y_AXIS_WIDTH
        offset = int((column - Y_AXIS_WIDTH + 0.5) * len(self._visible_days) / chart_width)
        self._select_day(self._visible_days[offset])
        self.redraw()
        if is_double_click:
            self.schedule_open()

    def get_row_count(self) -> int:
        return len(self._turning_points)

    def draw_header(self, width: int) -> list[Line]:
        if not self._focused_series:
            return []
        return [draw_heading("Turning points", width, self.palette, str(self.get_row_count()))]

    def get_empty_message(self) -> str:
        return "None stands out from the noise." if self._focused_series else self.explain_missing_scores()

    def _request_explanation(self, series: SentimentSeries, point: TurningPoint) -> _ExplainedPoint | None:
        aggregates = series.aggregates

        def explain_point() -> _ExplainedPoint:
            explanation = explain_turning_point(aggregates, point)
            posts = read_distinct_posts(aggregates.view, explanation.post_numbers, _EXAMPLE_POST_COUNT)
            return _ExplainedPoint(explanation, posts)

        # While a job is running, the revision is left out of the key, so that the first explanation is kept.
        revision = None if self.workspace.is_job_running else aggregates.view.revision
        scorer_key = aggregates.scorer.key if aggregates.scorer else None
        key = (series.name, aggregates.view.run.number, revision, scorer_key, point.days, point.baseline_days)
        return self.request_result("explanations", key, explain_point, queued=True)

    def draw_row(self, index: int, width: int) -> Line:
        series = self._focused_series
        assert series
        point = series.turning_points[index]
        explained = self._request_explanation(series, point)
        style = self.palette.get_polarity_style(point.is_rising)
        sign = "+" if point.is_rising else "−"
        return [
            make_span(f"{TURNING_POINT_GLYPHS[point.kind]} ", style),
            make_span(format_day(point.day), None, 11, align_right=True),
            make_span(f" {sign}{point.magnitude:.2f} ", style),
            make_span(" ".join(explained.explanation.words) if explained else "", self.palette.muted),
        ]

    def _draw_detail(self, width: int, height: int) -> list[Line]:
        series = self._focused_series
        point = self._selected_point
        if not series or not point:
            return []
        palette = self.palette
        baseline = "the days around"
        if point.kind != "shock":
            baseline = format_day(point.baseline_days[len(point.baseline_days) // 2])
        title = f"{point.kind.capitalize()} on {format_day(point.day)}"
        lines = [draw_heading(title, width, palette, f"against {baseline}")]
        if not (explained := self._request_explanation(series, point)):
            return lines
        explanation = explained.explanation
        decomposition = [
            make_span(f"{explanation.change:+.3f}", BOLD),
            make_span(" = ", palette.muted),
            make_span(f"{explanation.between:+.3f}"),
            make_span(" between topics ", palette.muted),
            make_span(f"{explanation.within:+.3f}"),
            make_span(" within them", palette.muted),
        ]
        lines += wrap_line(decomposition, width, 2 if height > 7 else 1)
        view = series.aggregates.view
        topic_count = 2 if height > 9 else 1
        for topic_id, contribution in explanation.topic_contributions[:topic_count]:
            if topic := view.by_id.get(topic_id):
                lines.append([make_span(f"{contribution:+.3f} "), *draw_topic_name(view, topic, palette)])
        pattern = compile_word_pattern(explanation.words)
        return lines + draw_posts(explained.posts, pattern, width, height - len(lines), palette)

    def action_move_day(self, offset: int) -> None:
        if self._all_series:
            self._select_day(self._cursor_day + offset)
            self.update_state()  # clamps the cursor to the days of the series
            self._select_day(self._cursor_day)
            self.redraw()

    def action_change_zoom(self, step: int) -> None:
        if step < 0 or len(self._visible_days) > _MIN_VISIBLE_DAYS:
            self._zoom_level = max(0, self._zoom_level + step)
        self.redraw()

    def action_change_degree(self, direction: int) -> None:
        """Move to the next stable degree above (`direction` 1) or below (`direction` -1)."""
        if not (series := self._focused_series):
            return
        # The step grows with the degree, because adjacent high degrees look the same.
        target_degree = series.curve.degree + direction * (1 + series.curve.degree // 6)
        degrees = series.stable_degrees
        index = bisect_left(degrees, target_degree) if direction > 0 else bisect_right(degrees, target_degree) - 1
        self._degree = degrees[clamp_index(index, len(degrees))]
        self.redraw()

    def action_reset_degree(self) -> None:
        self._degree = None
        self.redraw()

    def action_cycle_basis(self) -> None:
        self._basis = _BASES[(_BASES.index(self._basis) + 1) % len(_BASES)]
        self._degree = None
        self.show_status(f"Basis: {self._basis}")

    def action_overlay_series(self) -> None:
        if len(self._all_series) >= MAX_OVERLAID_SERIES:
            raise TopictideError(f"{MAX_OVERLAID_SERIES} curves are the most. Press Esc to start again.")
        self.prompt_for_series("Add:", self.workspace.series_expressions)

    def action_focus_next_series(self) -> None:
        self.workspace.series_index = (self.workspace.series_index + 1) % max(1, len(self._visible_series))
        self.cursor = 0
        self.redraw()

    async def action_clear_filter_or_go_back(self) -> None:
        if self.workspace.series_expressions == [""]:
            await self.controller.go_back()
        self.workspace.series_expressions = [""]
        self.redraw()

    async def action_open_check(self) -> None:
        if not self.workspace.scorers:
            raise TopictideError(self.explain_missing_scores())
        await self.controller.open_route(CheckRoute(self.workspace))

    def get_view_export(self) -> ViewExport | None:
        if not (visible_series := self._visible_series):
            return None

        def build_figure() -> FigureDefinition | None:
            from topictide.core.export.sentiment_figures import define_sentiment_figure

            return define_sentiment_figure(visible_series)

        return ViewExport(
            "sentiment",
            lambda: (add_group_column(series, build_daily_frame(series)) for series in visible_series),
            build_figure,
        )

    async def action_open(self) -> None:
        if not (series := self._focused_series):
            raise TopictideError(self.explain_missing_scores())
        point = self._selected_point
        explained = self._request_explanation(series, point) if point and point.day == self._cursor_day else None
        words = explained.explanation.words if explained else []
        title = f"{series.name} · {format_day(self._cursor_day)}"
        await self.open_posts(title, series.aggregates.topics, series.aggregates.subset, [self._cursor_day], words)
