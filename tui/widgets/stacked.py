"""Stacked area charts, drawn with half blocks: two pixels per cell."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from rich.segment import Segment

from topictide.tui.palette import Palette, get_colour_style
from topictide.tui.widgets.lines import Line

FloatArray = NDArray[np.float64]

_SELECTION_HATCH = "╱"
# The fill of the band "no topic", in the chart and in its legend.
NO_TOPIC_PATTERN = ":"
_FILL_PATTERNS = "▒▚░▞▓╱╲┼"


def resample_series(
    values: FloatArray, has_data: NDArray[np.bool_], width: int, *, interpolate: bool = True
) -> FloatArray:
    """Resample `values` from shape (series_count, slice_count) to (series_count, width).

    `has_data`, with shape (slice_count,), is False for a gap. If there are more slices than columns, each column is
    the mean of its slices without the gaps. Otherwise `interpolate` joins adjacent slices linearly, except at a gap.
    """
    slice_count = len(has_data)
    columns = np.arange(width)
    if slice_count > width:
        first_slice_indices = -(-columns * slice_count // width)  # rounded up
        sums = np.add.reduceat(values, first_slice_indices, axis=1)
        counts = np.add.reduceat(has_data, first_slice_indices, dtype=int)
        return np.asarray(sums / np.maximum(counts, 1))

    slice_indices = ((columns + 1) * slice_count - 1) // width
    offsets_from_centre = (columns + 0.5) * slice_count / width - slice_indices - 0.5
    neighbour_indices = np.clip(slice_indices + np.sign(offsets_from_centre).astype(int), 0, slice_count - 1)
    is_interpolated = has_data[neighbour_indices] & has_data[slice_indices] & interpolate
    # The central half of each slice is flat, so that the height there is the slice's exact value.
    neighbour_weights = np.where(is_interpolated, np.clip(2 * np.abs(offsets_from_centre) - 0.5, 0, 0.5), 0)
    return np.asarray(
        values[:, slice_indices] * (1 - neighbour_weights) + values[:, neighbour_indices] * neighbour_weights
    )


def get_fill_pattern(topic_id: int, *, selected: bool) -> str:
    """Return the glyph that replaces a topic's colour under NO_COLOR."""
    return "█" if selected else _FILL_PATTERNS[topic_id % len(_FILL_PATTERNS)]


def rasterize_stack(heights: FloatArray, y_max: float, row_count: int) -> NDArray[np.intp]:
    """Return each pixel's series index, with shape (row_count, column_count) and the top row first.

    `heights` has shape (series_count, column_count). A pixel above the whole stack has the index series_count.
    """
    row_centres = (np.arange(row_count)[::-1] + 0.5) * y_max / row_count
    return np.stack([np.searchsorted(upper_edges, row_centres) for upper_edges in heights.cumsum(axis=0).T], axis=1)


def draw_stacked_areas(
    heights: FloatArray, topic_ids: Sequence[int], selected_index: int, y_max: float, height: int, palette: Palette
) -> list[Line]:
    """Draw `heights`, with shape (len(topic_ids) + 2, width). Its last rows are "no topic" and "other"."""
    if not palette.has_colour:
        glyphs = [
            get_fill_pattern(topic_id, selected=index == selected_index) for index, topic_id in enumerate(topic_ids)
        ]
        glyphs += [NO_TOPIC_PATTERN, "·", " "]  # "no topic", "other", and the space above the stack
        rows = rasterize_stack(heights, y_max, height).tolist()
        return [[Segment("".join(glyphs[series_index] for series_index in row))] for row in rows]

    colours = [*map(palette.get_topic_colour, topic_ids), None, palette.other_colour, None]

    def draw_cells(upper_index: int, lower_index: int, cell_count: int) -> Segment:
        if upper_index == lower_index == selected_index < len(topic_ids):
            return Segment(_SELECTION_HATCH * cell_count, get_colour_style(palette.marker_colour, colours[upper_index]))
        if upper_index == lower_index == len(topic_ids):
            return Segment(NO_TOPIC_PATTERN * cell_count, palette.muted)
        if upper_index != lower_index and colours[lower_index] is None:
            # A half block has no transparent foreground.
            glyph = " " if colours[upper_index] is None else "▀"
            return Segment(glyph * cell_count, get_colour_style(colours[upper_index]))
        glyph = " " if upper_index == lower_index else "▄"
        return Segment(glyph * cell_count, get_colour_style(colours[lower_index], colours[upper_index]))

    pixels = rasterize_stack(heights, y_max, 2 * height).tolist()
    return [
        [draw_cells(*indices, len(list(cells))) for indices, cells in groupby(zip(upper_row, lower_row, strict=True))]
        for upper_row, lower_row in zip(pixels[::2], pixels[1::2], strict=True)
    ]
