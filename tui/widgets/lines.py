"""Building lines of styled text. Widths are in terminal cells.

Users' text must enter through `make_span` or `highlight_matches`, which sanitise it.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from topictide.tui.palette import BOLD, Palette
from topictide.tui.sanitizing import sanitize_line

Line = list[Segment]

# A line may be broken between any two matches.
_WRAP_TOKEN = re.compile(
    r"[ ]+"
    r"|(?<![^ ])[^ ]{1,6}(?![^ ])"  # a short word between spaces, even a Chinese one
    r"|[\u2e80-\u9fff\uff00-\uffef]"  # one CJK or full-width character
    r"|[^ \u2e80-\u9fff\uff00-\uffef]+"
)
_MAX_PLACEHOLDER_WIDTH = 70


def make_span(
    text: object, style: Style | None = None, width: int | None = None, *, align_right: bool = False
) -> Segment:
    """Return `text` as a sanitised segment. With a `width`, it is padded, or truncated with an ellipsis."""
    sanitized = sanitize_line(text)
    if width is None:
        return Segment(sanitized, style)
    padding_width = width - cell_len(sanitized)
    if padding_width < 0:
        return Segment(set_cell_size(sanitized, width - 1) + "…" if width > 0 else "", style)
    padding = " " * padding_width
    return Segment(padding + sanitized if align_right else sanitized + padding, style)


def measure_line(line: Iterable[Segment]) -> int:
    """Return the width of `line` in cells."""
    return sum(cell_len(segment.text) for segment in line)


def find_item_at_column(items: Iterable[Line], column: int) -> int | None:
    """Return the index of the item that covers `column` when `items` are concatenated, or None."""
    for index, end_column in enumerate(accumulate(map(measure_line, items))):
        if column < end_column:
            return index
    return None


def fit_line(line: Line, width: int) -> Line:
    """Pad `line` to `width`, or truncate it with an ellipsis."""
    padding_width = width - measure_line(line)
    if padding_width >= 0:
        return [*line, Segment(" " * padding_width)]
    truncated = Segment.adjust_line_length(line, width - 1) if width > 1 else []
    if not truncated:
        return [Segment(" " * max(width, 0))]
    return [*truncated, Segment("…", truncated[-1].style)]


def justify_line(left: Line, right: Line, width: int) -> Line:
    """Align `left` and `right` to the two ends of one line. If they do not fit, `left` is truncated."""
    return fit_line(left, width - measure_line(right)) + right


def draw_heading(title: str, width: int, palette: Palette, annotation: str = "") -> Line:
    """Draw `title` and a rule. `annotation` follows the rule if it fits."""
    left = [make_span(title, BOLD), make_span(" ")]
    right = []
    if annotation and measure_line(left) + cell_len(annotation) + 2 < width:
        right.append(make_span(f" {annotation}", palette.muted))
    return [*left, make_span("─" * (width - measure_line(left + right)), palette.rule), *right]


def draw_bar(fraction: float, width: int, style: Style | None) -> Segment:
    """Draw a horizontal bar that fills `fraction` (clamped to 0..1) of `width`, to the nearest half cell."""
    full_cell_count, half_cell_count = divmod(round(max(0, min(fraction, 1)) * width * 2), 2)
    return Segment(("━" * full_cell_count + "╸" * half_cell_count).ljust(width), style)


def highlight_matches(
    text: str, pattern: re.Pattern[str] | None, match_style: Style, style: Style | None = None
) -> Line:
    """Return sanitised `text`, with the matches of `pattern` in `match_style` and the rest in `style`."""
    text = sanitize_line(text)
    line = []
    offset = 0
    if pattern:
        for match in pattern.finditer(text):
            line += [Segment(text[offset : match.start()], style), Segment(match[0], match_style)]
            offset = match.end()
    return [*line, Segment(text[offset:], style)]


def wrap_line(line: Line, width: int, max_lines: int = 1000) -> list[Line]:
    """Break `line` at spaces, or within a long run of Chinese. Text beyond `max_lines` becomes an ellipsis."""
    width = max(width, 2)
    text = "".join(segment.text for segment in line)
    line_starts, end_offset = _find_line_starts(text, width, max_lines)
    ranges = [
        (start, start + len(text[start:stop].rstrip(" "))) for start, stop in pairwise([*line_starts, end_offset])
    ]
    if len(ranges) > max_lines:
        # The last line takes the overflow, so that `fit_line` ends it with an ellipsis.
        ranges[max_lines - 1 :] = [(line_starts[max_lines - 1], end_offset)]
    wrapped_lines = [_slice_line(line, start, stop) for start, stop in ranges]
    return [fit_line(wrapped, width) if measure_line(wrapped) > width else wrapped for wrapped in wrapped_lines]


def _find_line_starts(text: str, width: int, max_lines: int) -> tuple[list[int], int]:
    """Return the character offset of each wrapped line, and the offset at which scanning stopped."""
    line_starts = [0]
    remaining_width = width
    offset = 0
    for match in _WRAP_TOKEN.finditer(text):
        token = match[0]
        chunks = chop_cells(token, width) if len(token) > width // 2 else [token]
        for chunk in chunks:
            chunk_width = cell_len(chunk)
            if chunk_width > remaining_width and chunk[0] != " ":
                line_starts.append(offset)
                remaining_width = width
            remaining_width -= chunk_width
            offset += len(chunk)
        if len(line_starts) > max_lines:
            break
    return line_starts, offset


def _slice_line(line: Line, start: int, stop: int) -> Line:
    """Slice `line` by character offsets. Rich slices only by cells."""
    segments = []
    for text, style, _ in line:
        if start < len(text) and stop > 0:
            segments.append(Segment(text[max(start, 0) : stop], style))
        start -= len(text)
        stop -= len(text)
    return segments


def pack_items(items: Iterable[Line], width: int, max_lines: int) -> list[Line]:
    """Lay out as many `items` as fit on `max_lines` lines, two cells apart, without breaking any of them."""
    lines: list[Line] = [[]]
    for item in items:
        if lines[-1] and measure_line(lines[-1] + item) + 2 > width:
            if len(lines) == max_lines:
                break
            lines.append([])
        if lines[-1]:
            lines[-1].append(Segment("  "))
        lines[-1] += item
    return lines


def join_columns(columns: Sequence[tuple[Sequence[Line], int]], gap: int = 2) -> list[Line]:
    """Put `columns` side by side, `gap` cells apart. Each column is a pair of its lines and its width."""
    joined_lines = []
    for row in range(max(len(lines) for lines, _ in columns)):
        joined: Line = []
        for lines, width in columns:
            if joined:
                joined.append(Segment(" " * gap))
            joined += fit_line(lines[row] if row < len(lines) else [], width)
        joined_lines.append(joined)
    return joined_lines


def draw_placeholder(text: str, width: int, height: int, palette: Palette) -> list[Line]:
    """Draw the message of an empty panel, centred horizontally and a third of the way down."""
    lines = wrap_line([make_span(text, palette.muted)], min(width, _MAX_PLACEHOLDER_WIDTH))
    top_padding: list[Line] = [[]] * ((height - len(lines)) // 3)
    return top_padding + [[make_span(" " * ((width - measure_line(line)) // 2)), *line] for line in lines]
