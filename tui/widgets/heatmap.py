"""A matrix of scores as coloured cells, with a cursor. It scrolls when it cannot fit."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from topictide.core.evolution.scores import ScoreMatrix
from topictide.tui.palette import SHADE_GLYPHS, Palette, get_colour_style
from topictide.tui.widgets.lines import Line, make_span

# The top of the colour scale. Few pairs of topics score higher, so the ramp covers the range below it.
SATURATION_SCORE = 0.8

_BLACK = 16
_WHITE = 231


@dataclass(frozen=True)
class HeatmapGrid:
    """The visible rows and columns of a matrix, and the size at which each of its cells is drawn."""

    rows: range
    columns: range
    cell_width: int  # in terminal columns
    cell_height: float  # in lines: 0.5, 1, 2 or 3

    @classmethod
    def fit_to_size(
        cls, shape: tuple[int, ...], cursor: tuple[int, int], width: int, height: int, *, allow_half_lines: bool
    ) -> HeatmapGrid:
        """Return the largest grid that fits `width` and `height`, scrolled to the (row, column) `cursor`."""
        row_count, column_count = shape
        cursor_row, cursor_column = cursor
        cell_height: float = min(3, height // row_count)
        if not cell_height:
            cell_height = 0.5 if allow_half_lines else 1
        cell_width = max(1, min(int(3 * cell_height), width // column_count))
        return cls(
            rows=_compute_visible_range(row_count, cursor_row, max(1, int(height / cell_height))),
            columns=_compute_visible_range(column_count, cursor_column, max(1, width // cell_width)),
            cell_width=cell_width,
            cell_height=cell_height,
        )

    @property
    def width(self) -> int:
        return len(self.columns) * self.cell_width

    def get_line_index(self, row: int) -> int:
        """Return the index of the line through the middle of the matrix's `row`."""
        return int((row - self.rows.start) * self.cell_height + max(0, self.cell_height - 1) // 2)

    def find_cell(self, x: int, y: int) -> tuple[int, int] | None:
        """Return the matrix's (row, column) at an offset from the heatmap's top left, or None outside it."""
        if x < 0 or y < 0:
            return None
        row = self.rows.start + int(y / self.cell_height)
        column = self.columns.start + x // self.cell_width
        return (row, column) if row in self.rows and column in self.columns else None


def _compute_visible_range(count: int, cursor: int, max_visible_count: int) -> range:
    start = max(0, min(cursor - max_visible_count // 2, count - max_visible_count))
    return range(start, min(count, start + max_visible_count))


def _quantise_scores(scores: ScoreMatrix, level_count: int) -> list[list[int]]:
    """Map scores from 0 to `SATURATION_SCORE` onto the levels 0 to `level_count - 1`."""
    levels: list[list[int]] = np.rint(np.minimum(scores / SATURATION_SCORE, 1) * (level_count - 1)).astype(int).tolist()
    return levels


def draw_heatmap(
    scores: ScoreMatrix, grid: HeatmapGrid, cursor: tuple[int, int], threshold: float, palette: Palette
) -> list[Line]:
    """Draw the visible cells. If they are large enough, those above `threshold` show their score in hundredths."""
    levels = _quantise_scores(scores, len(palette.ramp_colours if palette.has_colour else SHADE_GLYPHS))

    def get_cell_colour(row: int, column: int) -> int:
        if (row, column) == cursor:
            return palette.ramp_marker_colour
        return palette.ramp_colours[levels[row][column]]

    def draw_half_height_cells(upper_row: int, column: int) -> Segment:
        lower_colour = get_cell_colour(upper_row + 1, column) if upper_row + 1 in grid.rows else None
        return Segment("▀", get_colour_style(get_cell_colour(upper_row, column), lower_colour))

    def draw_cell_line(row: int, column: int, is_middle_line: bool) -> Segment:
        score = scores[row, column]
        width = grid.cell_width
        is_cursor = (row, column) == cursor
        label = ""
        if is_middle_line and width > 1 and (score > threshold or is_cursor):
            label = f"{score:.2f}".removeprefix("0.").removesuffix(".00")
        if palette.has_colour:
            background = get_cell_colour(row, column)
            return Segment(label.center(width), get_colour_style(_get_contrasting_colour(background), background))
        if is_cursor:
            return Segment((label or "+").center(width), Style(reverse=True))
        level = levels[row][column]
        shade = SHADE_GLYPHS[level]
        return Segment(shade * width if level else shade.center(width))

    if grid.cell_height < 1:
        return [
            list(Segment.simplify(draw_half_height_cells(row, column) for column in grid.columns))
            for row in grid.rows[::2]
        ]
    middle_line_index = (grid.cell_height - 1) // 2
    return [
        list(Segment.simplify(draw_cell_line(row, column, line_index == middle_line_index) for column in grid.columns))
        for row in grid.rows
        for line_index in range(int(grid.cell_height))
    ]


@cache
def _get_contrasting_colour(background: int) -> int:
    red, green, blue = Color.from_ansi(background).get_truecolor()
    luminance = 0.3 * red + 0.59 * green + 0.11 * blue
    return _BLACK if luminance > 125 else _WHITE


def draw_heatmap_legend(palette: Palette) -> Line:
    if palette.has_colour:
        swatches = [Segment("█", get_colour_style(colour)) for colour in palette.ramp_colours]
    else:
        swatches = [Segment(shade * 2) for shade in SHADE_GLYPHS]
    return [make_span("0 ", palette.muted), *swatches, make_span(f" {SATURATION_SCORE}+", palette.muted)]
