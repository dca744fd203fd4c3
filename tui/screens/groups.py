"""Groups of posts side by side, each with its sentiment curve, top topics and distinctive words."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import polars as pl
from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.analysis.contrasts import compute_group_keywords, compute_group_topic_shares
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
from topictide.core.analysis.sentiment_series import SentimentSeries
from topictide.core.analysis.subset_expressions import find_grouping_columns
from topictide.core.analysis.subsets import PostFilter
from topictide.core.errors import TopictideError
from topictide.core.storage.columns import SENTIMENT_CLASS_COLUMN, PostColumns
from topictide.core.storage.filters import resolve_column_name
from topictide.tui.base.navigation import GroupsRoute
from topictide.tui.base.screen import bind_key, clamp_index
from topictide.tui.base.study_screen import StudyScreen, ViewExport
from topictide.tui.formatting import format_compact_number, format_count
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.charts import draw_date_axis
from topictide.tui.widgets.lines import (
    Line,
    draw_heading,
    draw_placeholder,
    fit_line,
    join_columns,
    justify_line,
    make_span,
    wrap_line,
)
from topictide.tui.widgets.plot import Y_AXIS_WIDTH, Plot
from topictide.tui.widgets.prompt import Prompt
from topictide.tui.widgets.sentiment_charts import compute_level_limits
from topictide.tui.widgets.topics import draw_topic_name

if TYPE_CHECKING:
    from topictide.core.export.style import FigureDefinition

_MIN_COLUMN_WIDTH = 38
_COLUMN_GAP = 2
_MIN_HEIGHT_FOR_CURVES = 16
_MAX_GROUP_COUNT = 30
_MAX_TOPIC_COUNT = 200


class _Group(NamedTuple):
    name: str
    aggregates: SentimentAggregates
    series: SentimentSeries | None  # None if no post is scored
    post_count: int
    topic_rows: list[dict[str, Any]]  # rows of the table `groups`


def _compute_groups(aggregates: SentimentAggregates) -> list[_Group]:
    topic_shares = compute_group_topic_shares(aggregates)
    aggregates_by_name = aggregates.groups
    names = list(aggregates_by_name)[:_MAX_GROUP_COUNT]
    if aggregates.by == SENTIMENT_CLASS_COLUMN:
        # The paper compares positive with negative, so those come first.
        names.sort(key=lambda name: name == "neutral")
    groups = []
    for name in names:
        group_aggregates = aggregates_by_name[name]
        series = None
        if len(group_aggregates.daily.observed_indices):
            series = SentimentSeries(name, group_aggregates)
            _ = series.curve  # fills the cached property on this thread
        topic_rows = topic_shares.filter(pl.col("group") == name).head(_MAX_TOPIC_COUNT).to_dicts()
        groups.append(_Group(name, group_aggregates, series, int(group_aggregates.sums["posts"].sum()), topic_rows))
    return groups


def _compute_keywords(aggregates: SentimentAggregates) -> dict[str, list[str]]:
    return dict(compute_group_keywords(aggregates).group_by("group").agg("word").rows())


def _resolve_group_column(view: RunView, name: str) -> str:
    columns = PostColumns(view.catalogue)
    column = resolve_column_name(name or SENTIMENT_CLASS_COLUMN, columns.names, "the posts", "The answer")
    scorer = columns.find_column_scorer(column)
    return SENTIMENT_CLASS_COLUMN if scorer and scorer.is_sentiment else column


class GroupsScreen(StudyScreen):
    TITLE = "Groups"
    HELP_TEXT = """
        A group is the posts that share a value of a column, or a class that a model gave them. Negative is not the
        same as opposed: for stances, train a model on them, score the posts with it, and group by its name.

        Each group has its sentiment curve, on one scale with the others. Below are its largest consolidated
        topics: the share of the group's posts, the half-width of its 95% interval, and the count. Distinctive words
        are those whose use differs most surely from the other groups'.

        These are the run's topics, counted within each group. To fit a group's own topics, press n.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("b", "choose_column", "Group by another column or model", "group by"),
        bind_key("right", "move_group(1)", "Go to the next group", "group", "←→"),
        bind_key("left", "move_group(-1)", "Go to the previous group"),
        bind_key("down,j", "move_cursor(1)", "Move down"),
        bind_key("up,k", "move_cursor(-1)", "Move up"),
        bind_key("enter", "open", "List the group's posts in this topic", "posts"),
        bind_key("n", "fit_group", "Start a run on this group's posts alone, in one slice", "fit its topics"),
        bind_key("escape", "back", "Go back", "back"),
    ]

    def __init__(self, route: GroupsRoute) -> None:
        super().__init__(route.workspace)
        self._aggregates: SentimentAggregates | None = None
        self._groups: list[_Group] | None = None  # None while they are being computed
        self._keywords_by_group: dict[str, list[str]] = {}
        self._group_index = 0
        self._topic_index = 0

    @property
    def _selected_group(self) -> _Group | None:
        return self._groups[self._group_index] if self._groups else None

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_groups, id="groups")

    def update_state(self) -> None:
        view = self.workspace.view
        scorer = self.workspace.scorer
        column = self.workspace.group_column
        if not view or (column == SENTIMENT_CLASS_COLUMN and not scorer):
            self._groups = []
            return
        aggregates = SentimentAggregates(view, scorer, PostFilter(model=scorer.name if scorer else None), by=column)
        self._aggregates = aggregates
        key = (view.run.number, scorer.key if scorer else None, column)
        self._groups = self.request_versioned_result("groups", key, view.revision, partial(_compute_groups, aggregates))
        self._keywords_by_group = {}
        if self._groups:
            compute = partial(_compute_keywords, aggregates)
            self._keywords_by_group = self.request_versioned_result("keywords", key, view.revision, compute) or {}
        self._group_index = clamp_index(self._group_index, len(self._groups or ()))
        group = self._selected_group
        self._topic_index = clamp_index(self._topic_index, len(group.topic_rows) if group else 0)

    def _draw_groups(self, width: int, height: int) -> list[Line]:
        groups = self._groups
        column_name = self.workspace.group_column.replace(SENTIMENT_CLASS_COLUMN, "sentiment")
        if groups is None:
            return draw_placeholder("Adding up the groups…", width, height, self.palette)
        if not groups:
            message = f"No post has a value of {column_name}. Press b to group by something else."
            return draw_placeholder(message, width, height, self.palette)
        visible_count = max(1, min(len(groups), (width + _COLUMN_GAP) // (_MIN_COLUMN_WIDTH + _COLUMN_GAP)))
        column_width = (width + _COLUMN_GAP) // visible_count - _COLUMN_GAP
        first_index = max(0, self._group_index - visible_count + 1)
        position = f"{self._group_index + 1} of {len(groups)}"
        if first_index + visible_count < len(groups):
            position += " ▶"
        title = [make_span(f"Groups by {column_name}", BOLD)]
        columns = [
            (self._draw_group(groups, index, column_width, height - 1), column_width)
            for index in range(first_index, first_index + visible_count)
        ]
        return [justify_line(title, [make_span(position, self.palette.muted)], width), *join_columns(columns)]

    def _draw_group(self, groups: list[_Group], index: int, width: int, height: int) -> list[Line]:
        group = groups[index]
        lines = [draw_heading(group.name, width, self.palette, format_count(group.post_count, "post"))]
        if height >= _MIN_HEIGHT_FOR_CURVES:
            lines += self._draw_curve(groups, index, width, height // 4)
        keywords_height = max(2, height // 6)
        topics_height = max(1, height - len(lines) - keywords_height - 2)
        selected_index = self._topic_index if index == self._group_index else None
        keywords = make_span(" ".join(self._keywords_by_group.get(group.name, ())))
        return [
            *lines,
            [make_span(" share    ±  posts", self.palette.muted)],
            *self._draw_topics(group, selected_index, width, topics_height),
            draw_heading("Distinctive", width, self.palette),
            *wrap_line([keywords], width, keywords_height),
        ]

    def _draw_curve(self, groups: list[_Group], index: int, width: int, height: int) -> list[Line]:
        all_series = [group.series for group in groups if group.series]
        if not all_series:
            return []
        days = range(
            min(series.daily.first_day for series in all_series),
            max(series.daily.first_day + len(series.daily.scored_counts) for series in all_series),
        )
        series = groups[index].series
        # Sentiment classes have very different means by definition, so each gets its own scale.
        scaled_series = [series] if series and self.workspace.group_column == SENTIMENT_CLASS_COLUMN else all_series
        limits = compute_level_limits(scaled_series, days, include_daily_means=False)
        plot = Plot(days, *limits, width, height, self.palette)
        plot.draw_horizontal_line(0.5)
        if series:
            curve = series.curve
            plot.draw_band(series.daily.first_day, curve.lower_bound, curve.upper_bound, self.palette.band)
            plot.draw_series(series.daily.first_day, curve.level, self.palette.get_series_style(index))
        axis = [make_span(" " * Y_AXIS_WIDTH), *draw_date_axis(days, width - Y_AXIS_WIDTH, self.palette)]
        return [*plot.render_lines(), axis]

    def _draw_topics(self, group: _Group, selected_index: int | None, width: int, height: int) -> list[Line]:
        """Return exactly `height` lines, scrolled so that `selected_index` is visible."""
        palette = self.palette
        view = group.aggregates.view
        first_index = 0 if selected_index is None else max(0, selected_index + 1 - height)
        lines: list[Line] = []
        for index, row in enumerate(group.topic_rows[first_index : first_index + height], first_index):
            share = make_span(f"{row['share']:.1%}", None, 6, align_right=True)
            half_width_percent = 50 * (row["high"] - row["low"])
            details = [
                make_span(f"{half_width_percent:.1f}", palette.muted, 5, align_right=True),
                make_span(f"{format_compact_number(row['posts'])} ", palette.muted, 8, align_right=True),
                *draw_topic_name(view, view.by_id[row["consolidated"]], palette),
            ]
            if index == selected_index:
                line = fit_line([make_span("▶", palette.key), make_span(share.text[1:]), *details], width)
                lines.append([segment._replace(style=palette.cursor + segment.style) for segment in line])
            else:
                lines.append([share, *details])
        return lines + [[]] * (height - len(lines))

    def action_move_group(self, offset: int) -> None:
        self._group_index = max(0, self._group_index + offset)
        self.redraw()

    def action_move_cursor(self, offset: int) -> None:
        self._topic_index = max(0, self._topic_index + offset)
        self.redraw()

    def action_choose_column(self) -> None:
        if not (view := self.workspace.view):
            raise TopictideError(self.explain_missing_topics())

        async def select_column(name: str) -> None:
            self.workspace.group_column = await asyncio.to_thread(_resolve_group_column, view, name)
            self._group_index = 0
            self._topic_index = 0

        def request_column_names() -> list[str] | None:
            return self.request_result(
                "columns", view.revision, lambda: [*find_grouping_columns(view), SENTIMENT_CLASS_COLUMN]
            )

        self.show_prompt(Prompt("Group by:", select_column, get_suggestions=request_column_names))

    def _require_group(self) -> _Group:
        group = self._selected_group
        if not group or not group.topic_rows:
            raise TopictideError("No group is selected.")
        return group

    def get_view_export(self) -> ViewExport | None:
        aggregates = self._aggregates
        if not aggregates or not self._groups:
            return None

        def build_figure() -> FigureDefinition | None:
            from topictide.core.export.sentiment_figures import define_group_words_figure

            return define_group_words_figure(compute_group_keywords(aggregates), aggregates.by or "")

        return ViewExport("groups", lambda: [compute_group_topic_shares(aggregates)], build_figure)

    async def action_open(self) -> None:
        group = self._require_group()
        topic = group.aggregates.view.by_id[group.topic_rows[self._topic_index]["consolidated"]]
        self.workspace.select_topic(topic)
        await self.open_posts(f"{group.name} · #{topic.id} {topic.name}", topic.topics, group.aggregates.subset)

    async def action_fit_group(self) -> None:
        aggregates = self._require_group().aggregates
        selection = aggregates.view.run.selection
        values = selection.to_dict() | {"where": [*selection.where, *aggregates.subset.where], "slice": "all"}
        if self.workspace.group_column == SENTIMENT_CLASS_COLUMN:
            values["model"] = aggregates.subset.model
        await self.open_new_run_form(values)
