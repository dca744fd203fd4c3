"""Column charts and date axes."""

from collections.abc import Sequence

from rich.style import Style

from topictide.core.domain.calendar import convert_day_to_date
from topictide.tui.formatting import format_day
from topictide.tui.palette import Palette
from topictide.tui.widgets.lines import Line, make_span

_EIGHTH_BLOCKS = " ▁▂▃▄▅▆▇█"
# An axis that spans fewer days is labelled with days, and a longer one with months and years.
_MIN_DAYS_FOR_MONTH_LABELS = 45


def draw_column_chart(values: Sequence[float], max_value: float, height: int, style: Style) -> list[Line]:
    """Draw one column per value, to an eighth of a row. Any value above zero is at least one eighth high."""
    heights_in_eighths = [max(1, round(8 * height * value / max_value)) if value else 0 for value in values]
    lines = []
    for row in reversed(range(height)):
        text = "".join(_EIGHTH_BLOCKS[max(0, min(8, eighths - 8 * row))] for eighths in heights_in_eighths)
        lines.append([make_span(text, style)])
    return lines


def draw_date_axis(days: Sequence[int], width: int, palette: Palette, cursor_index: int | None = None) -> Line:
    """Label `width` cells that are divided evenly between the slices starting on `days`.

    The cells of the slice `days[cursor_index]` are highlighted.
    """
    if not days:
        return []
    text = _format_date_labels(days, width)
    if cursor_index is None:
        return [make_span(text, palette.muted)]
    start = cursor_index * width // len(days)
    stop = max(start + 1, (cursor_index + 1) * width // len(days))
    cursor_text = text[start:stop] if palette.has_colour else text[start:stop].replace(" ", "▾")
    return [
        make_span(text[:start], palette.muted),
        make_span(cursor_text, palette.active_tab),
        make_span(text[stop:], palette.muted),
    ]


def _format_date_labels(days: Sequence[int], width: int) -> str:
    """Return `width` characters with as many date labels as fit without touching."""
    has_day_labels = days[-1] - days[0] < _MIN_DAYS_FOR_MONTH_LABELS
    cells = [" "] * width
    first_free_column = 0
    labelled_year = None
    for index, day in enumerate(days):
        column = index * width // len(days)
        if column < first_free_column:
            continue
        date = convert_day_to_date(day)
        if has_day_labels:
            label = format_day(day, include_year=False)
        elif index and date.month == convert_day_to_date(days[index - 1]).month:
            continue
        elif date.year == labelled_year or (labelled_year is None and days[-1] - day < 365):
            label = f"{date:%b}"
        else:
            label = str(date.year)
        if column + len(label) <= width:
            cells[column : column + len(label)] = label
            first_free_column = column + len(label) + 1
            labelled_year = date.year
    return "".join(cells)
