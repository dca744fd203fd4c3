"""The topics and posts that contain a query's words, across all slices."""

from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.subsets import PostFilter
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import SearchRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import StudyScreen
from topictide.tui.formatting import format_count
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_heading, highlight_matches, justify_line, make_span
from topictide.tui.widgets.topics import (
    CONSOLIDATION_MESSAGE,
    compile_query_pattern,
    compute_timeline_width,
    draw_posts,
    draw_topic_name,
    draw_topic_timeline,
)

if TYPE_CHECKING:
    from topictide.core.analysis.posts import Post


class SearchScreen(StudyScreen, ListScreen):
    """Row 0 stands for all posts, and each other row is a matching consolidated topic."""

    TITLE = "Search"
    HELP_TEXT = """
        The first row leads to every post that holds all your words, including posts with no topic. Below it are the
        consolidated topics that have them in their label, theme or note, or among their top words in any slice, best
        first. Each shows its words in the slice that matches best. Select one, and the other screens go to it: press
        3 to see the nearest slice that found it, or 5 to label it.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter", "open", "List the posts", "posts"),
        bind_key("3", "show_tab('Weekly')", "Go to Weekly", "in its slice"),
        bind_key("5", "show_tab('Label')", "Go to Label", "label it"),
        bind_key("escape", "back", "Go back", "back"),
    ]

    def __init__(self, route: SearchRoute) -> None:
        super().__init__(route.workspace)
        self._view = route.view
        self._query = route.query
        self._pattern = compile_query_pattern(route.query)
        self._matches = route.view.search_topics(route.query)

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self._draw_first_posts, id="detail")

    def _get_highlighted_topic(self) -> ConsolidatedTopic | None:
        if self.cursor == 0:
            return None
        topic, _ = self._matches[self.cursor - 1]
        return topic

    def handle_cursor_move(self) -> None:
        if self.cursor:
            topic, best_member = self._matches[self.cursor - 1]
            self.workspace.day = best_member.day
            self.workspace.select_topic(topic)

    def get_row_count(self) -> int:
        return len(self._matches) + 1

    def draw_header(self, width: int) -> list[Line]:
        title = f"“{self._query[:40]}”"
        if not self._view.is_consolidated:
            return [draw_heading(title, width, self.palette), [make_span(CONSOLIDATION_MESSAGE, self.palette.accent)]]
        return [draw_heading(title, width, self.palette, format_count(len(self._matches), "topic"))]

    def draw_row(self, index: int, width: int) -> Line:
        if index == 0:
            return [make_span("All posts that hold it", BOLD)]
        view = self._view
        topic, best_member = self._matches[index - 1]
        top_words = " ".join(best_member.get_top_words(view.run.link_options.top_words))
        name = draw_topic_name(view, topic, self.palette, "")
        words = highlight_matches(top_words, self._pattern, self.palette.highlight)
        timeline = draw_topic_timeline(view, topic, compute_timeline_width(view, width // 3), self.palette)
        return justify_line([*name, *words], [make_span(" "), *timeline], width)

    def _draw_first_posts(self, width: int, height: int) -> list[Line]:
        topic = self._get_highlighted_topic()

        def find_posts() -> list[Post]:
            from topictide.core.analysis.posts import find_first_matches

            return find_first_matches(self._view, topic.topics if topic else None, self._query, height)

        posts = self.request_result("posts", (self.cursor, height), find_posts)
        heading = draw_heading("First posts", width, self.palette)
        if posts:
            return [heading, *draw_posts(posts, self._pattern, width, height - 1, self.palette)]
        message = "Searching…" if posts is None else "None near the start. Enter searches all of them."
        return [heading, [make_span(message, self.palette.muted)]]

    async def action_open(self) -> None:
        subset = PostFilter(search=self._query)
        if topic := self._get_highlighted_topic():
            await self.open_posts(f"#{topic.id} {topic.name}", topic.topics, subset)
        else:
            await self.open_posts("All posts", None, subset)
