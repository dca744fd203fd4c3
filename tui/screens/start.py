"""The start screen."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import FilesRoute, StartRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, make_span

_WAVE = "▁▂▃▅▆▇▇▆▅▃▂▁▁▂▃▄▅▅▄▃▂▁▁▂▃▃▂▁"


class _MenuEntry(NamedTuple):
    name: str
    description: str
    on_select: Callable[[], Awaitable[None]]
    is_recent_study: bool = False


class StartScreen(ListScreen):
    TITLE = "Start"
    HELP_TEXT = """
        topictide finds what people talked about, week by week. A study is a folder that holds one corpus of posts,
        its runs and your labels. Open files of posts to make one, or try a demo: its posts are synthetic.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter", "open", "Open the selected entry", "open"),
        bind_key("o", "browse_files", "Open files or a study", "files"),
        bind_key("d", "open_demo('en')", "Try the English demo", "demo"),
        bind_key("q", "quit_app", "Quit", "quit"),
    ]

    def __init__(self, route: StartRoute) -> None:
        super().__init__()
        formats = "CSV, JSON, Parquet, Excel, archives, platform exports"
        self._entries = [
            _MenuEntry("Open files or a study…", formats, self.action_browse_files),
            _MenuEntry("Try the demo", "synthetic English posts, 17 weeks", partial(self.action_open_demo, "en")),
            _MenuEntry(
                "Try the Chinese demo", "synthetic Chinese posts, 24 months", partial(self.action_open_demo, "zh")
            ),
        ]
        for directory in route.recent_studies:
            name_without_digest = re.sub(r"-[0-9a-f]{6,8}$", "", directory.name)
            on_select = partial(self._open_study, directory)
            self._entries.append(
                _MenuEntry(name_without_digest, f"recent study: {directory}", on_select, is_recent_study=True)
            )

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_welcome, id="welcome")
        yield self.list_view

    def _draw_welcome(self, width: int, height: int) -> list[Line]:
        wave = [make_span(block, self.palette.get_topic_style(index // 4)) for index, block in enumerate(_WAVE)]
        tagline = make_span("  what people talked about, week by week", self.palette.muted)
        return [[], [make_span("  "), *wave], [], [make_span("  topictide", BOLD), tagline]]

    def get_row_count(self) -> int:
        return len(self._entries)

    def draw_row(self, index: int, width: int) -> Line:
        entry = self._entries[index]
        return [
            make_span(entry.name, None if entry.is_recent_study else self.palette.key, max(23, width // 4)),
            make_span(f" {entry.description}", self.palette.muted),
        ]

    async def action_open(self) -> None:
        await self._entries[self.cursor].on_select()

    async def action_back(self) -> None:
        """No screen precedes this one."""

    async def action_browse_files(self) -> None:
        await self.controller.open_route(FilesRoute(self.controller.open_paths))

    async def action_open_demo(self, language: str) -> None:
        await self.controller.open_demo(language)

    async def _open_study(self, directory: Path) -> None:
        await self.controller.open_study(directory)
