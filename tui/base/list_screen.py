"""The base of screens that are built around one list with a cursor."""

from typing import ClassVar

from textual.binding import BindingType

from topictide.tui.base.screen import BaseScreen, bind_key, clamp_index
from topictide.tui.widgets.lines import Line
from topictide.tui.widgets.virtual_list import VirtualList


class ListScreen(BaseScreen):
    """A subclass yields `list_view` from `compose_panels`, and defines `get_row_count`, `draw_row`, `action_open`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("up,k", "move_cursor(-1)", "Move up"),
        bind_key("down,j", "move_cursor(1)", "Move down"),
        bind_key("pageup", "move_page(-1)", "Move up a page"),
        bind_key("pagedown", "move_page(1)", "Move down a page"),
        bind_key("home", "select_first_row", "Go to the first row"),
        bind_key("end", "select_last_row", "Go to the last row"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.cursor = 0
        self.list_view = VirtualList(self, self.schedule_open)

    def get_row_count(self) -> int:
        raise NotImplementedError

    def draw_row(self, index: int, width: int) -> Line:
        raise NotImplementedError

    def draw_header(self, width: int) -> list[Line]:
        return []

    def get_empty_message(self) -> str:
        return ""

    def handle_cursor_move(self) -> None:
        """Called after the user has moved the cursor."""

    def schedule_open(self) -> None:
        """Run `action_open` from the app's message queue, as if Enter had been pressed."""
        self.app.call_later(self.app.run_action, "open", self)

    def move_cursor(self, index: int) -> None:
        if row_count := self.get_row_count():
            self.cursor = clamp_index(index, row_count)
            self.handle_cursor_move()
            self.redraw()

    def action_move_cursor(self, offset: int) -> None:
        self.move_cursor(self.cursor + offset)

    def action_move_page(self, page_count: int) -> None:
        self.move_cursor(self.cursor + page_count * self.list_view.page_size)

    def action_select_first_row(self) -> None:
        self.move_cursor(0)

    def action_select_last_row(self) -> None:
        self.move_cursor(self.get_row_count() - 1)
