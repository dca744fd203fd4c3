"""Line and scatter plots over a range of days. plotext rasterises each series; this module colours and merges them."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import plotext
from rich.segment import Segment
from rich.style import Style

from topictide.tui.palette import Palette
from topictide.tui.widgets.lines import Line, make_span

if TYPE_CHECKING:
    from numpy.typing import NDArray

Y_AXIS_WIDTH = 7  # cells, for the tick labels and the axis line

_SPACE = ord(" ")
_EMPTY_BRAILLE = 0x2800


@lru_cache(maxsize=64)
def _rasterize_points(point_bytes: bytes, connect_points: bool, width: int, height: int) -> NDArray[np.uint32]:
    """Return Braille code points with shape (height, width), with a space in each empty cell.

    `point_bytes` is a float64 array with shape (2, point_count), as bytes so that it is hashable. Its rows are x and y
    in the unit square. A NaN in y breaks the line.
    """
    x, y = np.frombuffer(point_bytes).reshape(2, -1)
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(width, height)
    figure.axes(False)
    for axis in "xy":
        figure.ruler(axis).frequency(0).lim(0, 1).alignment(lim="edge")
    valid_indices = np.flatnonzero(~np.isnan(y))
    clipped_y = y[valid_indices].clip(1e-3, 1 - 1e-3)
    signal = figure.signal(x[valid_indices].tolist(), clipped_y.tolist(), marker="braille").lines(connect_points)
    if connect_points:
        for index_before_gap in np.flatnonzero(np.diff(valid_indices) > 1).tolist():
            signal.line(index_before_gap + 1, False)
    figure.draw(signal)
    rows = str(figure.build().string(colorless=True)).splitlines()
    cells = np.frombuffer("".join(row.ljust(width) for row in rows[:height]).encode("utf-32-le"), np.uint32)
    return np.where(cells > _EMPTY_BRAILLE, cells, _SPACE).reshape(height, width)


class Plot:
    """A grid of characters on which later drawing calls cover earlier ones.

    `days` divide the width evenly, as in `draw_date_axis`. `width` includes the y axis. A value outside `y_min` to
    `y_max` is drawn at the edge.
    """

    def __init__(self, days: range, y_min: float, y_max: float, width: int, height: int, palette: Palette) -> None:
        self._days = days
        self._y_min = y_min
        self._y_max = max(y_max, y_min + 1e-9)
        self._width = max(1, width - Y_AXIS_WIDTH)
        self._height = max(1, height)
        self._palette = palette
        shape = (self._height, self._width)
        self._code_points = np.full(shape, _SPACE, np.uint32)
        # Each cell's foreground and background, as indices into `_styles`.
        self._foreground_indices = np.zeros(shape, int)
        self._background_indices = np.zeros(shape, int)
        self._styles: list[Style] = [Style()]

    def _register_style(self, style: Style) -> int:
        self._styles.append(style)
        return len(self._styles) - 1

    def _set_cells(self, selector: Any, code_points: Any, style: Style) -> None:
        """Set the characters and the foreground of the cells that the NumPy index `selector` selects."""
        self._code_points[selector] = code_points
        self._foreground_indices[selector] = self._register_style(style)

    def _normalise_values(self, first_day: int, values: Any) -> NDArray[np.float64]:
        """Return a height for each of the plot's days: 0 at `y_min`, 1 at `y_max`, and NaN outside `values`."""
        indices = np.array(self._days) - first_day
        has_value = (indices >= 0) & (indices < len(values))
        visible_values = np.where(has_value, np.asarray(values, float)[indices.clip(0, len(values) - 1)], np.nan)
        return np.asarray((visible_values - self._y_min) / (self._y_max - self._y_min))

    def get_column(self, day: int) -> int:
        """Return the column of `day`, counted from the right of the y axis."""
        return int((day - self._days.start + 0.5) * self._width / len(self._days))

    def _get_row(self, value: float) -> int:
        row = int((self._y_max - value) / (self._y_max - self._y_min) * self._height)
        return min(self._height - 1, max(0, row))

    def draw_series(self, first_day: int, values: Any, style: Style, *, connect_points: bool = True) -> None:
        """Draw `values`, one per day from `first_day`. A NaN leaves a gap."""
        heights = self._normalise_values(first_day, values)
        if np.isnan(heights).all():
            return
        points = np.array([(np.arange(len(heights)) + 0.5) / len(heights), heights])
        layer = _rasterize_points(points.tobytes(), connect_points, self._width, self._height)
        is_drawn = layer != _SPACE
        self._set_cells(is_drawn, layer[is_drawn], style)

    def draw_band(self, first_day: int, lower_bounds: Any, upper_bounds: Any, style: Style) -> None:
        """Set the background of the cells whose centres lie between the bounds. Without colour, shade them."""
        day_indices = ((np.arange(self._width) + 0.5) * len(self._days) / self._width).astype(int)
        row_centres = 1 - (np.arange(self._height)[:, None] + 0.5) / self._height
        tolerance = 0.25 / self._height
        lower_heights = self._normalise_values(first_day, lower_bounds)[day_indices] - tolerance
        upper_heights = self._normalise_values(first_day, upper_bounds)[day_indices] + tolerance
        is_inside = (lower_heights <= row_centres) & (row_centres <= upper_heights)
        self._background_indices[is_inside] = self._register_style(style)
        if not self._palette.has_colour:
            self._code_points[is_inside] = ord("░")

    def draw_horizontal_line(self, value: float) -> None:
        if self._y_min <= value <= self._y_max:
            self._set_cells(self._get_row(value), ord("╌"), self._palette.rule)

    def draw_marker(self, day: int, value: float, glyph: str, style: Style) -> None:
        if day in self._days and not math.isnan(value):
            self._set_cells((self._get_row(value), self.get_column(day)), ord(glyph), style)

    def draw_cursor(self, day: int) -> None:
        """Draw a vertical line through the empty cells of the column of `day`."""
        if day in self._days:
            column = self.get_column(day)
            is_empty = self._code_points[:, column] == _SPACE
            self._set_cells((is_empty, column), ord("│"), self._palette.accent)

    def compute_ticks(self) -> dict[int, str]:
        """Return the y axis's labels by row. Their step is 1, 2 or 5 times a power of ten."""
        min_step = (self._y_max - self._y_min) / max(4, self._height // 3)
        power_of_ten = 10 ** math.floor(math.log10(min_step))
        step = next(power_of_ten * factor for factor in (1, 2, 5, 10) if power_of_ten * factor >= min_step)
        values = np.arange(math.ceil(self._y_min / step), math.floor(self._y_max / step) + 1) * step
        decimal_count = 0 if step >= 1 else max(2, -math.floor(math.log10(step)))
        return {self._get_row(value): f"{value:.{decimal_count}f}" for value in values}

    def render_lines(self, label_by_row: dict[int, str] | None = None) -> list[Line]:
        """Return the plot with its y axis. `label_by_row` defaults to `compute_ticks()`."""
        if label_by_row is None:
            label_by_row = self.compute_ticks()
        # One integer per (foreground, background) pair, so that NumPy can find the runs of equal style.
        style_count = len(self._styles)
        style_keys = self._foreground_indices * style_count + self._background_indices
        style_by_key = {
            key: self._styles[key // style_count] + self._styles[key % style_count]
            for key in np.unique(style_keys).tolist()
        }
        lines = []
        for row, (code_points, row_keys) in enumerate(zip(self._code_points, style_keys, strict=True)):
            text = code_points.tobytes().decode("utf-32-le")
            starts = [0, *(np.flatnonzero(np.diff(row_keys)) + 1).tolist()]
            stops = [*starts[1:], len(text)]
            segments = [
                Segment(text[start:stop], style_by_key[key])
                for start, stop, key in zip(starts, stops, row_keys[starts].tolist(), strict=True)
            ]
            lines.append([*draw_axis_label(label_by_row.get(row, ""), self._palette), *segments])
        return lines


def draw_axis_label(label: str, palette: Palette) -> Line:
    """Draw one row of the y axis, `Y_AXIS_WIDTH` cells wide."""
    return [make_span(label, palette.muted, Y_AXIS_WIDTH - 1, align_right=True), make_span("│", palette.rule)]


def compute_axis_limits(*arrays: Any, min_range: float = 0.02) -> tuple[float, float]:
    """Return limits around all values of `arrays` except NaN, with 4% padding and at least `min_range` apart."""
    values = np.concatenate([np.ravel(array) for array in arrays])
    values = values[~np.isnan(values)]
    minimum = float(values.min()) if len(values) else 0.0
    maximum = float(values.max()) if len(values) else 1.0
    padding = max(0.04 * (maximum - minimum), (min_range - (maximum - minimum)) / 2)
    return minimum - padding, maximum + padding
