"""Two runs side by side."""

from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.run_comparison import (
    MEASURE_TITLES,
    MeasureComparison,
    build_comparison_frame,
    compare_measures,
    find_unmatched_topics,
)
from topictide.core.analysis.run_view import RunView
from topictide.core.errors import TopictideError
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import CompareRoute, PostsRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import StudyScreen, ViewExport
from topictide.tui.formatting import format_count, format_measure_cells
from topictide.tui.palette import BOLD
from topictide.tui.widgets.lines import Line, draw_heading, justify_line, make_span
from topictide.tui.widgets.topics import compute_timeline_width, draw_topic_name, draw_topic_timeline

_CELL_WIDTH = 11
_SIGNIFICANCE_LEVEL = 0.05


class _Comparison(NamedTuple):
    views: list[RunView]
    measures: list[MeasureComparison]
    unmatched_topics: list[list[ConsolidatedTopic]]  # for each of `views`


class CompareScreen(StudyScreen, ListScreen):
    TITLE = "Compare runs"
    HELP_TEXT = """
        The first paper's table 1. Coherence is the mean over all the topics of all the slices, diversity the mean over
        the slices, and the evolution score the mean of each topic's best against the slice before. Welch's test asks
        whether two means differ by more than chance. Topics of one run are not independent, so read p as a rough guide.

        Below are the consolidated topics that only one run found: no topic of the other run on the same days shares
        enough words to be linked to them. A measured subject is listed if under half of its posts are in slices with
        such a match, and its overall top words match no subject of the other run.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("tab,right,left", "switch_run", "List the topics that only the other run found", "other run"),
        bind_key("enter", "open", "List the topic's posts", "posts"),
        bind_key("escape", "back", "Go back", "back"),
    ]

    def __init__(self, route: CompareRoute) -> None:
        super().__init__(route.workspace)
        self._run_numbers = route.run_numbers
        self._listed_index = 0  # which of the two runs has its unmatched topics listed

    def compose_panels(self) -> ComposeResult:
        yield self.list_view

    def _request_comparison(self) -> _Comparison | None:
        def compare_runs() -> _Comparison:
            first, second = (RunView(self.workspace.catalogue, number) for number in self._run_numbers)
            unmatched_topics = [find_unmatched_topics(first, second), find_unmatched_topics(second, first)]
            return _Comparison([first, second], compare_measures(first, second), unmatched_topics)

        return self.request_result("comparison", self._run_numbers, compare_runs)

    def _get_listed_topic(self, index: int) -> tuple[RunView, ConsolidatedTopic]:
        comparison = self._request_comparison()
        assert comparison
        return comparison.views[self._listed_index], comparison.unmatched_topics[self._listed_index][index]

    def get_row_count(self) -> int:
        comparison = self._request_comparison()
        return len(comparison.unmatched_topics[self._listed_index]) if comparison else 0

    def get_empty_message(self) -> str:
        return "The other run found every topic of this one." if self._request_comparison() else "Comparing…"

    def draw_header(self, width: int) -> list[Line]:
        if not (comparison := self._request_comparison()):
            return []
        lines = [
            [
                make_span(f"Run {view.run.number}  ", BOLD),
                make_span(f"{view.run.fit_options.title}  "),
                make_span(" ".join(view.run.format_arguments()), self.palette.muted),
            ]
            for view in comparison.views
        ]
        lines += self._draw_measures(comparison.measures, width)
        listed_run = self._run_numbers[self._listed_index]
        other_run = self._run_numbers[1 - self._listed_index]
        title = f"Found only by run {listed_run}: {format_count(self.get_row_count(), 'topic')}"
        return [*lines, draw_heading(title, width, self.palette, f"Tab for run {other_run}")]

    def _draw_measures(self, measures: list[MeasureComparison], width: int) -> list[Line]:
        muted = self.palette.muted
        title_width = max(20, min(46, width - 4 * _CELL_WIDTH))
        column_names = [*(f"run {number}" for number in self._run_numbers), "Welch's t", "p"]
        header = [make_span(name, muted, _CELL_WIDTH, align_right=True) for name in column_names]
        lines = [[make_span("", None, title_width), *header]]
        for measure in measures:
            is_significant = measure.p is not None and measure.p < _SIGNIFICANCE_LEVEL
            styles = (None, None, muted, self.palette.accent if is_significant else muted)
            texts = format_measure_cells(measure.first, measure.second, measure.t, measure.p)
            line = [make_span(MEASURE_TITLES[measure.name], None, title_width)]
            for text, style in zip(texts, styles, strict=True):
                line.append(make_span(text, style, _CELL_WIDTH, align_right=True))
            lines.append(line)
        return lines

    def draw_row(self, index: int, width: int) -> Line:
        view, topic = self._get_listed_topic(index)
        timeline = draw_topic_timeline(view, topic, compute_timeline_width(view, width // 3), self.palette)
        share = make_span(f"{topic.share:.1%}", None, 7, align_right=True)
        return justify_line(draw_topic_name(view, topic, self.palette), [make_span(" "), *timeline, share], width)

    def action_switch_run(self) -> None:
        self._listed_index = 1 - self._listed_index
        self.cursor = 0
        self.redraw()

    def get_view_export(self) -> ViewExport | None:
        if not (comparison := self._request_comparison()):
            return None
        return ViewExport("comparison", lambda: [build_comparison_frame(*comparison.views)])

    async def action_open(self) -> None:
        if not self.get_row_count():
            raise TopictideError("No topic is selected.")
        view, topic = self._get_listed_topic(self.cursor)
        await self.controller.open_route(PostsRoute(self.workspace, view, f"#{topic.id} {topic.name}", topic.topics))
