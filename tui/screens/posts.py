"""All the posts of some topics, in a list that is read from disk as it is scrolled."""

import asyncio
import re
import time
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.analysis.search_results import SearchResults
from topictide.core.analysis.subsets import PostFilter, read_post_batches
from topictide.core.errors import TopictideError
from topictide.core.evolution.volumes import pool_top_words
from topictide.core.labels.phrases import compile_word_pattern
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import PostsRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import StudyScreen, ViewExport
from topictide.tui.formatting import format_count
from topictide.tui.sanitizing import sanitize_text
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_heading, highlight_matches, make_span, wrap_line
from topictide.tui.widgets.prompt import Prompt
from topictide.tui.widgets.topics import HIGHLIGHTED_WORD_COUNT, compile_query_pattern, draw_owner_name, draw_score

if TYPE_CHECKING:
    from topictide.core.analysis.posts import Post

_POST_BATCH_SIZE = 64
# Adjacent batches use different slots, so that a request for one visible batch does not replace another's.
_BATCH_SLOT_COUNT = 3
_REDRAW_INTERVAL_SECONDS = 0.1
_MAX_POOLED_TOPIC_COUNT = 200
_TIME_COLUMN_WIDTH = 18
_CONTEXT_BEFORE_MATCH = 15  # characters
_COUNT_SUFFIXES = {"searching": " so far", "stopped": ", stopped", "finished": ""}


class PostsScreen(StudyScreen, ListScreen):
    TITLE = "Posts"
    HELP_TEXT = """
        The posts of the topic that you came from, slice by slice, with its words marked. The number after the time is
        the post's sentiment score. The selected post is shown whole at the bottom, under its own consolidated topic,
        or "no topic" if it fits none. The posts of one slice's topic can be in different consolidated topics.

        A search keeps the posts that hold all the words you type, in any letter case, and shows its hits as it finds
        them.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("slash", "search_posts", "Search these posts", "search"),
        bind_key("escape", "stop_search_or_go_back", "Stop the search, or go back", "back"),
        bind_key("c", "copy_post", "Copy the post, where the terminal allows it", "copy"),
        bind_key("e,s", "export_view", "Save these posts, with their text, to a new CSV file", "save"),
    ]

    def __init__(self, route: PostsRoute) -> None:
        super().__init__(route.workspace)
        self._route = route
        self._view = route.view
        self._subset = route.subset or PostFilter()
        self._query = self._subset.search
        self._highlighted_words = route.highlighted_words
        if not self._highlighted_words:
            pooled_words = pool_top_words((route.topics or [])[:_MAX_POOLED_TOPIC_COUNT], HIGHLIGHTED_WORD_COUNT)
            self._highlighted_words = [word for word, _ in pooled_words]
        self._pattern: re.Pattern[str] | None = None
        self._matches = SearchResults()
        self._search_state: Literal["searching", "stopped", "finished"] = "finished"

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self._draw_detail, id="detail")

    def on_mount(self) -> None:
        self._start_search(self._query)

    def _start_search(self, query: str) -> None:
        self._query = query
        self._matches = SearchResults()
        self._search_state = "searching"
        self._pattern = compile_query_pattern(query) if query else compile_word_pattern(self._highlighted_words)
        self.cursor = 0
        self.run_worker(self._run_search(self._matches, query), group="search", exclusive=True)

    async def _run_search(self, matches: SearchResults, query: str) -> None:
        subset = replace(self._subset, search=query)
        batches = read_post_batches(self._view, subset, self._route.topics, self._route.days)

        def read_next_batches() -> bool:
            """Read for one redraw interval, or one batch while nothing has matched. Return False at the end."""
            deadline = time.monotonic() + (_REDRAW_INTERVAL_SECONDS if len(matches) else 0)
            for batch in batches:
                matches.append(batch.slice, batch.assignments)
                if time.monotonic() > deadline:
                    return True
            return False

        try:
            while await asyncio.to_thread(read_next_batches):
                self.redraw()
        except TopictideError as error:
            self.controller.show_error(error)
        self._search_state = "finished"
        self.redraw()

    def _request_post(self, index: int) -> Post | None:
        matches = self._matches
        if not len(matches):
            return None
        batch_index, offset = divmod(index, _POST_BATCH_SIZE)
        start = batch_index * _POST_BATCH_SIZE
        stop = min(len(matches), start + _POST_BATCH_SIZE)

        def read_batch() -> list[Post]:
            from topictide.core.analysis.posts import read_posts

            return read_posts(self._view, matches.get_post_numbers(start, stop), self.workspace.scorer)

        posts = self.request_result(f"batch {batch_index % _BATCH_SLOT_COUNT}", (self._query, start, stop), read_batch)
        return posts[offset] if posts and offset < len(posts) else None

    def get_row_count(self) -> int:
        return len(self._matches)

    def get_empty_message(self) -> str:
        if self._search_state == "searching":
            return "Searching…"
        return "No post is found. Press / to search for something else, or Esc to go back."

    def draw_header(self, width: int) -> list[Line]:
        annotation = format_count(len(self._matches), "post") + _COUNT_SUFFIXES[self._search_state]
        title = f"{self._route.title} · “{self._query}”" if self._query else self._route.title
        truncated_title = make_span(title, None, width - len(annotation) - 4).text.rstrip()
        return [draw_heading(truncated_title, width, self.palette, annotation)]

    def _extract_excerpt(self, text: str, width: int) -> str:
        """Return the start of `text` or, if the query's first match would be cut off, the part around that."""
        match = self._pattern.search(text) if self._query and self._pattern else None
        cells_per_character = 1 if text.isascii() else 2
        visible_length = (width - _TIME_COLUMN_WIDTH) // cells_per_character
        if match and match.end() > visible_length and match.start() > _CONTEXT_BEFORE_MATCH:
            start = match.start() - _CONTEXT_BEFORE_MATCH
            return "…" + text[start : start + width]
        return text[:width]

    def draw_row(self, index: int, width: int) -> Line:
        if not (post := self._request_post(index)):
            return []
        line = [make_span(f"{post.time:%Y-%m-%d %H:%M} ", self.palette.muted)]
        if self.workspace.scorer:
            line += [draw_score(post.score, self.palette, 4), make_span(" ")]
        return line + highlight_matches(self._extract_excerpt(post.text, width), self._pattern, self.palette.highlight)

    def _draw_detail(self, width: int, height: int) -> list[Line]:
        palette = self.palette
        if not (post := self._request_post(self.cursor)):
            return [[make_span("─" * width, palette.rule)]]
        annotation = " · ".join(filter(None, (f"{post.time:%a %d %b %Y %H:%M}", post.author, post.id)))
        lines = [draw_heading(f"{self.cursor + 1:,}", width, palette, annotation[: width - 15])]
        lines.append(draw_owner_name(self._view, self._matches.get_topic(self.cursor), palette))
        text = highlight_matches(post.text[: width * height], self._pattern, palette.highlight)
        return lines + wrap_line(text, min(width, 120), height - 2)

    def action_search_posts(self) -> None:
        help_text = "Posts that hold all these words; nothing shows all"
        self.show_prompt(Prompt("Search:", self._start_search, self._query, help=help_text))

    async def action_stop_search_or_go_back(self) -> None:
        if self._search_state == "searching" and self._query:
            self.workers.cancel_group(self, "search")
            self._search_state = "stopped"
            self.redraw()
        else:
            await self.controller.go_back()

    def action_copy_post(self) -> None:
        if post := self._request_post(self.cursor):
            self.app.copy_to_clipboard(sanitize_text(post.text))
            self.show_status("Sent to the clipboard. If tmux drops it, press e to save to a file.")

    def get_view_export(self) -> ViewExport:
        from topictide.core.analysis.posts import read_post_frames

        post_numbers = self._matches.get_post_numbers(0, len(self._matches))
        return ViewExport("posts", lambda: read_post_frames(self._view.catalogue, self._view.corpus, post_numbers))
