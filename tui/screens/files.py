"""The file picker. It is a VirtualList because Textual's DirectoryTree takes seconds to show a large directory."""

import asyncio
import os
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.config.paths import expand_user_path
from topictide.core.ingestion.sources import find_sources
from topictide.core.storage.catalogue import is_study
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import FilesRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.formatting import format_compact_number
from topictide.tui.widgets.lines import Line, draw_heading, justify_line, make_span
from topictide.tui.widgets.prompt import Prompt

_DESCRIPTION_BATCH_SIZE = 64
_MAX_ROW_WIDTH = 100


class _DirectoryEntry(NamedTuple):
    path: Path
    is_directory: bool


def _list_directory(directory: Path) -> list[_DirectoryEntry]:
    """Return the parent of `directory`, then its subdirectories and its files by name, without hidden ones."""
    with os.scandir(directory) as children:
        visible_children = [child for child in children if not child.name.startswith(".")]
    visible_children.sort(key=lambda child: (not child.is_dir(), child.name.casefold()))
    return [
        _DirectoryEntry(directory.parent, True),
        *(_DirectoryEntry(Path(child), child.is_dir()) for child in visible_children),
    ]


def _describe_entry(entry: _DirectoryEntry) -> str:
    try:
        if entry.is_directory:
            return "study" if is_study(entry.path) else ""
        return f"{format_compact_number(entry.path.stat().st_size)}B"
    except OSError:
        return "unreadable"


def _resolve_browsable_directory(path: Path) -> Path | None:
    """Return None for a file, a pattern or a study."""
    return path.resolve() if path.is_dir() and not is_study(path) else None


def _validate_selection(paths: list[str]) -> None:
    if not is_study(Path(paths[0])):
        find_sources(paths)


class FilesScreen(ListScreen):
    TITLE = "Open files or a study"
    HELP_TEXT = """
        Choose a file of posts, several with Space, or a whole folder. A folder that is a study opens as one.
        Your files are only read, never changed.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter,right", "open", "Open the file, the marked files or the folder", "open"),
        bind_key("space", "toggle_mark", "Mark a file or folder, to load several", "mark"),
        bind_key("a", "select_directory", "Load every file in this folder", "all here"),
        bind_key("slash", "enter_path", "Type a name, a path or a pattern", "type a path"),
        bind_key("left,backspace", "open_parent", "Go to the folder above", "up"),
    ]

    def __init__(self, route: FilesRoute) -> None:
        super().__init__()
        self._on_select = route.on_select
        self._marked_paths: list[Path] = []
        self._directory = Path.cwd()
        self._entries = [_DirectoryEntry(self._directory.parent, True)]
        self._listing_number = 0  # distinguishes the cached descriptions of successive listings

    async def on_mount(self) -> None:
        await self.controller.report_errors(self._change_directory(self._directory))

    async def _change_directory(self, directory: Path) -> None:
        """List `directory`, with the cursor on the previous directory if that is one of its children."""
        self._entries = await asyncio.to_thread(_list_directory, directory)
        self._listing_number += 1
        previous_entry = _DirectoryEntry(self._directory, True)
        self._directory = directory
        if previous_entry.path.parent == directory and previous_entry in self._entries[1:]:
            self.cursor = self._entries.index(previous_entry, 1)
        else:
            self.cursor = min(1, len(self._entries) - 1)
        self.redraw()

    def compose_panels(self) -> ComposeResult:
        yield self.list_view

    def get_row_count(self) -> int:
        return len(self._entries)

    def draw_header(self, width: int) -> list[Line]:
        annotation = f"{len(self._marked_paths)} marked" if self._marked_paths else ""
        return [draw_heading(str(self._directory)[-(width - 14) :], width, self.palette, annotation)]

    def _request_description(self, index: int) -> str:
        batch_index, offset = divmod(index, _DESCRIPTION_BATCH_SIZE)
        batch = self._entries[index - offset : index - offset + _DESCRIPTION_BATCH_SIZE]
        descriptions = self.request_result(
            "descriptions", (self._listing_number, batch_index), lambda: list(map(_describe_entry, batch)), queued=True
        )
        return descriptions[offset] if descriptions else ""

    def draw_row(self, index: int, width: int) -> Line:
        palette = self.palette
        if index == 0:
            return [make_span("  ../", palette.key)]
        entry = self._entries[index]
        mark = make_span("✓ " if entry.path in self._marked_paths else "  ", palette.success)
        name = make_span(f"{entry.path.name}/", palette.key) if entry.is_directory else make_span(entry.path.name)
        description = make_span(f" {self._request_description(index)}", palette.muted)
        return justify_line([mark, name], [description], min(width, _MAX_ROW_WIDTH))

    async def action_open(self) -> None:
        entry = self._entries[self.cursor]
        if self._marked_paths and (entry.path in self._marked_paths or not entry.is_directory):
            await self._select_paths([str(path) for path in self._marked_paths])
        else:
            await self._open_path(entry.path)

    async def _open_path(self, path: Path) -> None:
        if directory := await asyncio.to_thread(_resolve_browsable_directory, path):
            await self._change_directory(directory)
        else:
            await self._select_paths([str(path)])

    async def _select_paths(self, paths: list[str]) -> None:
        await asyncio.to_thread(_validate_selection, paths)
        await self._on_select(paths)

    def action_toggle_mark(self) -> None:
        path = self._entries[self.cursor].path
        if path in self._marked_paths:
            self._marked_paths.remove(path)
        elif self.cursor:
            self._marked_paths.append(path)
        self.move_cursor(self.cursor + 1)

    async def action_select_directory(self) -> None:
        await self._select_paths([str(self._directory)])

    async def action_open_parent(self) -> None:
        await self._change_directory(self._directory.parent)

    def action_enter_path(self) -> None:
        async def open_typed_path(text: str) -> None:
            await self._open_path(self._directory / expand_user_path(text or "."))

        names = [entry.path.name for entry in self._entries[1:]]
        help_text = "A file, a folder, or a pattern such as *.csv"
        self.show_prompt(Prompt("Path:", open_typed_path, get_suggestions=lambda: names, help=help_text))
