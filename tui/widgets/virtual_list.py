"""A list with a cursor that draws only its visible rows, so its cost is independent of the row count."""

from collections.abc import Callable
from typing import Protocol

from rich.segment import Segment
from textual import events

from topictide.tui.palette import Palette
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_placeholder, fit_line, make_span

CURSOR_WIDTH = 2
# The cursor, one cell of padding and one for the scrollbar.
GUTTER_WIDTH = CURSOR_WIDTH + 2


class RowSource(Protocol):
    """The screen that owns the rows and the cursor."""

    @property
    def palette(self) -> Palette: ...
    @property
    def cursor(self) -> int: ...
    def get_row_count(self) -> int: ...
    def draw_row(self, index: int, width: int) -> Line: ...
    def draw_header(self, width: int) -> list[Line]: ...
    def get_empty_message(self) -> str: ...
    def move_cursor(self, index: int) -> None: ...


class VirtualList(Canvas):
    """Shows the rows of `source`. A double click moves the cursor to the row and then calls `open_row`."""

    def __init__(self, source: RowSource, open_row: Callable[[], object]) -> None:
        super().__init__(self._draw_rows, self._handle_row_click, id="rows")
        self._source = source
        self._open_row = open_row
        self._header_height = 0
        self.first_visible_index = 0
        self.page_size = 1

    def _draw_rows(self, width: int, height: int) -> list[Line]:
        source = self._source
        palette = source.palette
        header = source.draw_header(width)
        row_count = source.get_row_count()
        self._header_height = len(header)
        self.page_size = max(1, height - len(header))
        if not row_count:
            return header + draw_placeholder(source.get_empty_message(), width, self.page_size, palette)

        cursor = source.cursor
        self._scroll_to_cursor(cursor, row_count)
        thumb_rows = self._compute_thumb_rows(row_count)
        visible_indices = range(self.first_visible_index, min(row_count, self.first_visible_index + self.page_size))
        content_width = width - GUTTER_WIDTH
        lines = []
        for visible_row, index in enumerate(visible_indices):
            line = [
                make_span("▶ " if index == cursor else "  ", palette.key),
                *fit_line(source.draw_row(index, content_width), content_width),
                make_span(" "),
            ]
            if index == cursor:
                line = list(Segment.apply_style(line, palette.cursor))
            lines.append([*line, make_span("▐" if visible_row in thumb_rows else " ", palette.rule)])
        return header + lines

    def _scroll_to_cursor(self, cursor: int, row_count: int) -> None:
        """Scroll by the minimum that shows the cursor and, if the page is tall enough, one row on each side."""
        margin = min(1, self.page_size // 4)
        first_index = max(self.first_visible_index, cursor + margin + 1 - self.page_size)
        first_index = min(first_index, cursor - margin, row_count - self.page_size)
        self.first_visible_index = max(0, first_index)

    def _compute_thumb_rows(self, row_count: int) -> range:
        """Return the rows of the page that the scrollbar's thumb covers: none if all rows fit."""
        if row_count <= self.page_size:
            return range(0)
        thumb_height = max(1, self.page_size * self.page_size // row_count)
        thumb_top = round((self.page_size - thumb_height) * self.first_visible_index / (row_count - self.page_size))
        return range(thumb_top, thumb_top + thumb_height)

    def _handle_row_click(self, _column: int, row: int, is_double_click: bool) -> None:
        index = self.first_visible_index + row - self._header_height
        if row >= self._header_height and index < self._source.get_row_count():
            self._source.move_cursor(index)
            if is_double_click:
                self._open_row()

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self._source.move_cursor(self._source.cursor + 1)

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self._source.move_cursor(self._source.cursor - 1)
