"""The explanation of another screen, and its keys."""

import re
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.tui.base.navigation import HelpRoute
from topictide.tui.base.screen import BaseScreen, bind_key
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_heading, join_columns, make_span, wrap_line

_MAX_TEXT_WIDTH = 90
_MIN_TWO_COLUMN_WIDTH = 110
_COLUMN_GAP = 3
_KEY_NAME_WIDTH = 9


class HelpScreen(BaseScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("escape,question_mark,enter,q", "back", "Close the help", "close"),
        bind_key("down,j", "scroll_text(1)", "Scroll down", "scroll", "↑↓"),
        bind_key("up,k", "scroll_text(-1)", "Scroll up"),
        bind_key("pagedown,space", "scroll_text(15)", "Scroll down a page"),
        bind_key("pageup", "scroll_text(-15)", "Scroll up a page"),
    ]

    def __init__(self, route: HelpRoute) -> None:
        super().__init__()
        self._route = route
        self._first_visible_line = 0

    def draw_top(self, width: int, height: int) -> list[Line]:
        return [[make_span(" Help ", self.palette.active_tab), make_span(f" {self._route.title}")]]

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_help, id="help")

    def _draw_help(self, width: int, height: int) -> list[Line]:
        if width >= _MIN_TWO_COLUMN_WIDTH:
            keys_width = min(66, width * 9 // 20)
            text_width = min(_MAX_TEXT_WIDTH, width - keys_width - _COLUMN_GAP)
            columns = [(self._draw_text(text_width), text_width), (self._draw_keys(keys_width), keys_width)]
            lines = join_columns(columns, _COLUMN_GAP)
        else:
            lines = self._draw_text(width) + self._draw_keys(width)
        self._first_visible_line = max(0, min(self._first_visible_line, len(lines) - height))
        lines = lines[self._first_visible_line :]
        if len(lines) > height:
            return [*lines[: height - 1], [make_span("↓ more", self.palette.muted)]]
        return lines

    def _draw_text(self, width: int) -> list[Line]:
        lines = [draw_heading("What you see", width, self.palette)]
        for paragraph in re.split(r"\n\s*\n", self._route.help_text.strip()):
            lines += [*wrap_line([make_span(" ".join(paragraph.split()))], width), []]
        return lines

    def _draw_keys(self, width: int) -> list[Line]:
        lines = [draw_heading("Keys", width, self.palette)]
        description_width = width - _KEY_NAME_WIDTH - 2
        for key_name, description in [*self._route.keys, ("ctrl+p", "Find any action by name")]:
            name_lines = [[make_span(key_name, self.palette.key)]]
            description_lines = wrap_line([make_span(description)], description_width)
            lines += join_columns([(name_lines, _KEY_NAME_WIDTH), (description_lines, description_width)])
        return lines

    def action_scroll_text(self, line_count: int) -> None:
        self._first_visible_line += line_count
        self.redraw()

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.action_scroll_text(2)

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self.action_scroll_text(-2)
