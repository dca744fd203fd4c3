"""A widget that is drawn line by line. Only changed lines are sent to the terminal, which matters over SSH."""

from collections.abc import Callable

from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from topictide.tui.widgets.lines import Line, fit_line

# (width, height) -> lines
DrawCallback = Callable[[int, int], list[Line]]
# (column, row, is_double_click)
ClickCallback = Callable[[int, int, bool], object]


class Canvas(Widget):
    """Shows the lines that `draw` returns. They are cached until the size changes or `redraw` is called."""

    ALLOW_SELECT = False

    def __init__(self, draw: DrawCallback, handle_click: ClickCallback | None = None, *, id: str) -> None:
        super().__init__(id=id)
        self._draw_callback = draw
        self._click_callback = handle_click
        self._cached_lines: list[Line] = []
        self._cached_size: tuple[int, int] | None = None

    def redraw(self) -> None:
        """Call the draw callback again, and refresh the rows that changed."""
        if self._cached_size != self.size:
            self._cached_size = None
            self.refresh()
            return
        previous_lines = self._cached_lines
        self._update_cached_lines()
        changed_regions = [
            Region(0, row, self.size.width, 1)
            for row, (previous_line, line) in enumerate(zip(previous_lines, self._cached_lines, strict=True))
            if previous_line != line
        ]
        if changed_regions:
            self.refresh(*changed_regions)

    def _update_cached_lines(self) -> None:
        self._cached_size = self.size
        width, height = self._cached_size
        lines = self._draw_callback(width, height)[:height] if width and height else []
        self._cached_lines = lines + [[]] * (height - len(lines))

    def render_line(self, y: int) -> Strip:
        if self._cached_size != self.size:
            self._update_cached_lines()
        line = self._cached_lines[y] if y < len(self._cached_lines) else []
        segments = [segment for segment in fit_line(line, self.size.width) if segment.text]
        return Strip(segments, self.size.width).apply_style(self.rich_style).simplify()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if self._click_callback and offset is not None:
            self._click_callback(offset.x, offset.y, event.chain > 1)
