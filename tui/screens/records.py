"""A list of files or dropped records, with the selected one in full."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import RecordsRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import StudyScreen
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_heading, make_span, wrap_line


class RecordsScreen(StudyScreen, ListScreen):
    TITLE = "Records"
    HELP_TEXT = """
        Each row names a file, or a file and the line at which a dropped record starts. In Parquet and Excel files
        that is the row, and in a JSON array the item. The study keeps the first 50 examples of each reason.
    """
    BINDINGS: ClassVar[list[BindingType]] = [bind_key("escape", "back", "Go back", "back")]

    def __init__(self, route: RecordsRoute) -> None:
        super().__init__(route.workspace)
        self._heading = route.title
        self._records = route.records
        self._name_width = max((len(record.name) for record in route.records), default=0)

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self._draw_detail, id="detail")

    def get_row_count(self) -> int:
        return len(self._records)

    def get_empty_message(self) -> str:
        return "There are none. Press Esc to go back."

    def draw_header(self, width: int) -> list[Line]:
        return [draw_heading(self._heading, width, self.palette)]

    def draw_row(self, index: int, width: int) -> Line:
        record = self._records[index]
        name_width = min(self._name_width, width // 2)
        return [make_span(record.name, self.palette.key, name_width), make_span(f"  {record.text}")]

    def _draw_detail(self, width: int, height: int) -> list[Line]:
        if not self._records:
            return []
        record = self._records[self.cursor]
        return [
            [make_span("─" * width, self.palette.rule)],
            *wrap_line([make_span(record.source, self.palette.muted)], width),
            *wrap_line([make_span(record.text)], width),
        ]
