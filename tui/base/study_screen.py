"""The base of the screens of an open study: the tab bar, search, export, and routes to posts."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from textual.binding import Binding, BindingType

from topictide.core.config.paths import expand_user_path
from topictide.core.domain.records import Topic
from topictide.core.errors import TopictideError
from topictide.tui.base.navigation import ExportRoute, GroupsRoute, NewRunRoute, PostsRoute, SearchRoute
from topictide.tui.base.screen import BaseScreen, bind_key
from topictide.tui.formatting import format_slice_name
from topictide.tui.widgets.lines import Line, find_item_at_column, make_span, measure_line
from topictide.tui.widgets.prompt import Prompt
from topictide.tui.widgets.topics import CONSOLIDATION_MESSAGE
from topictide.tui.workspace import JobSpec, Workspace

if TYPE_CHECKING:
    import polars as pl

    from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
    from topictide.core.analysis.run_view import RunView
    from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
    from topictide.core.analysis.subsets import PostFilter
    from topictide.core.export.style import FigureDefinition

SLICE_BINDINGS = (
    bind_key("right", "move_slice(1)", "Go to the next slice", "slice", "←→"),
    bind_key("left", "move_slice(-1)", "Go to the previous slice"),
    bind_key("shift+right", "move_slice(10)", "Go ten slices on"),
    bind_key("shift+left", "move_slice(-10)", "Go ten slices back"),
)
# The digits 1 to 9 select the tabs in their order of registration. `iter_bindings` supplies the help texts.
_TAB_BINDINGS = tuple(bind_key(str(number), f"select_tab({number})", "") for number in range(1, 10))
_MIN_WIDTH_FOR_TAB_GAPS = 110
_TITLE_WORD_COUNT = 4


class ViewExport(NamedTuple):
    """The table and figure of what a screen shows. The callbacks run on a thread, and import matplotlib there."""

    name: str  # the default file name, without a suffix
    read_frames: Callable[[], Iterable[pl.DataFrame]]
    build_figure: Callable[[], FigureDefinition | None] = lambda: None


class StudyScreen(BaseScreen):
    """The tab bar is one drawn line, because mounting Textual's Tabs would delay the first frame of every screen."""

    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("slash", "search", "Find topics and posts by word, in all slices", "search"),
        bind_key("e", "export_view", "Save what is on screen as a table and a figure", "export"),
        bind_key("E", "export_run", "Export the whole run: tables, figures and a report"),
        *_TAB_BINDINGS,
        bind_key("0", "close_study", "Close the study, and go to the start screen"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace

    def iter_bindings(self) -> Iterator[Binding]:
        tab_names = self.controller.tab_names
        for binding in super().iter_bindings():
            if not binding.action.startswith("select_tab"):
                yield binding
            elif int(binding.key) <= len(tab_names):
                yield replace(binding, tooltip=f"Go to {tab_names[int(binding.key) - 1]}")

    def _draw_tabs(self) -> list[Line]:
        palette = self.palette
        gap = " " if self.app.size.width >= _MIN_WIDTH_FOR_TAB_GAPS else ""
        tabs = []
        for number, name in enumerate(self.controller.tab_names, 1):
            if name == self.controller.active_tab:
                text = f" {number} {name} " if palette.has_colour else f"[{number} {name}]"
                tabs.append([make_span(text, palette.active_tab)])
            else:
                tabs.append([make_span(f" {number}", palette.key), make_span(f" {name}{gap}")])
        return tabs

    def draw_top(self, width: int, height: int) -> list[Line]:
        line = [segment for tab in self._draw_tabs() for segment in tab]
        free_width = width - measure_line(line) - 1
        if self.workspace.is_job_running:
            text = self._format_job_stage() if free_width > 12 else "●"
            style = self.palette.accent
        else:
            text = self._format_study_name(free_width)
            style = self.palette.muted
        return [[*line, make_span(text, style, free_width, align_right=True)]]

    def _format_job_stage(self) -> str:
        progress = self.workspace.progress
        assert progress
        if progress.stage == "fitting":
            return f"fitting {progress.done}/{progress.total}"
        if progress.stage in ("scoring", "encoding"):
            return f"{progress.stage} {progress.done / max(1, progress.total):.0%}"
        return f"{progress.stage} …"

    def _format_study_name(self, width: int) -> str:
        name = self.workspace.name
        if self.workspace.view and width > len(name) + 9:
            return f"{name} · run {self.workspace.view.run.number}"
        return name if width > 5 else ""

    def handle_top_click(self, column: int, row: int, is_double_click: bool) -> None:
        index = find_item_at_column(self._draw_tabs(), column)
        if index is not None and not self.prompt:
            self.app.call_later(self.controller.show_tab, self.controller.tab_names[index])

    def get_empty_message(self) -> str:
        return self.explain_missing_topics()

    def explain_missing_topics(self) -> str:
        workspace = self.workspace
        if not workspace.is_ready:
            return "Opening the study…"
        if workspace.view and workspace.view.slices and not workspace.view.is_consolidated:
            advice = "Press 3 to browse its slices." if workspace.is_job_running else "Press 2, then r, to resume it."
            return f"{CONSOLIDATION_MESSAGE} {advice}"
        if workspace.is_job_running:
            return "The first topics are on their way. Press 2 to watch."
        if workspace.view:
            return "This run stopped before its first topics. Press 2, then r to resume it, or choose another."
        return "There are no topics yet. Press 2, then n, to start a run."

    def require_owner(self, view: RunView, topic: Topic) -> ConsolidatedTopic:
        """Return the owner of `topic`. Raise TopictideError, with the reason, if it has none."""
        if owner := view.get_owner(topic):
            return owner
        if view.is_consolidated:
            raise TopictideError("This topic's posts belong to no consolidated topic.")
        raise TopictideError(CONSOLIDATION_MESSAGE)

    def request_sentiment_aggregates(self) -> SentimentAggregates | None:
        """Return the score sums of the run's topics, or None until a thread has computed them."""
        view = self.workspace.view
        scorer = self.workspace.scorer
        if not view or not scorer:
            return None

        def compute_aggregates() -> SentimentAggregates:
            from topictide.core.analysis.sentiment_aggregates import SentimentAggregates

            aggregates = SentimentAggregates(view, scorer)
            aggregates.compute_mean(())  # fills the cached sums on this thread
            return aggregates

        version = (view.run.corpus_version, len(view.slices), view.is_consolidated, scorer.scored_count)
        return self.request_versioned_result("aggregates", (view.run.number, scorer.key), version, compute_aggregates)

    def read_table_frames(self, table_name: str, *where: str) -> Iterable[pl.DataFrame]:
        """Read a registered table for the selected run. Call this on a worker thread."""
        from topictide.core.tables.query import TableQuery
        from topictide.core.tables.registry import read_table

        return read_table(table_name, TableQuery(self.workspace.catalogue, where=where, known_view=self.workspace.view))

    def get_view_export(self) -> ViewExport | None:
        """Return what the key `e` exports, or None if there is nothing."""
        return None

    def action_export_view(self) -> None:
        if not (view_export := self.get_view_export()):
            raise TopictideError("There is nothing here to export. Press E for the whole run.")

        def write_files(name: str) -> list[str]:
            from topictide.core.export.files import export_view

            return export_view(expand_user_path(name), view_export.read_frames(), view_export.build_figure())

        async def save_view(name: str) -> None:
            messages = await asyncio.to_thread(write_files, name or view_export.name)
            self.show_status(" ".join(messages))

        help_text = "A name for the .csv or .xlsx, and any .svg and .png"
        self.show_prompt(Prompt("Save as:", save_view, view_export.name, help=help_text))

    async def action_export_run(self) -> None:
        if not self.workspace.view:
            raise TopictideError(self.explain_missing_topics())
        await self.controller.open_route(ExportRoute(self.workspace))

    async def action_open_groups(self) -> None:
        await self.controller.open_route(GroupsRoute(self.workspace))

    def action_move_slice(self, offset: int) -> None:
        self.workspace.select_slice(self.workspace.slice_index + offset)
        self.redraw()

    async def action_select_tab(self, number: int) -> None:
        if number <= len(self.controller.tab_names):
            await self.controller.show_tab(self.controller.tab_names[number - 1])

    async def action_show_tab(self, name: str) -> None:
        await self.controller.show_tab(name)

    async def action_close_study(self) -> None:
        await self.controller.close_study()

    def action_search(self) -> None:
        async def open_search(query: str) -> None:
            if query and self.workspace.view:
                await self.controller.open_route(SearchRoute(self.workspace, self.workspace.view, query))

        self.show_prompt(Prompt("Find:", open_search, help="Topics and posts that hold all these words"))

    async def open_new_run_form(self, values: dict[str, Any]) -> None:
        """Open the form for a new run of this study, with the initial option `values`."""

        async def start_run(options: dict[str, Any]) -> None:
            await self.workspace.start_job(JobSpec([], options))
            await self.controller.show_tab("Runs")

        await self.controller.open_route(NewRunRoute(values, start_run))

    async def open_topic_posts(self, topic: Topic) -> None:
        if not (view := self.workspace.view):
            return
        owner = view.get_owner(topic)
        if owner and (topic.is_measured or not view.run.is_measured):
            name = f"#{owner.id} {owner.name}"
        else:
            # The posts of a measured run's slice topic are not those of its owner.
            name = f"Topic {topic.number}: {' '.join(topic.get_top_words(_TITLE_WORD_COUNT))}"
        await self.open_posts(f"{name} · {format_slice_name(view.run, topic.day)}", [topic])

    async def open_posts(
        self,
        title: str,
        topics: Sequence[Topic] | None,
        subset: PostFilter | None = None,
        days: Sequence[int] = (),
        highlighted_words: Sequence[str] = (),
    ) -> None:
        """List posts of the selected run. The parameters are the fields of `PostsRoute`."""
        if view := self.workspace.view:
            route = PostsRoute(self.workspace, view, title, topics, subset, days, highlighted_words)
            await self.controller.open_route(route)
