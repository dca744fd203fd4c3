"""Drawing a topic's name, timeline, words, posts and sentiment scores, for every screen that shows them."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from topictide.core.domain.records import Run, Topic
from topictide.tui.formatting import format_day, format_sparkline, get_slice_noun, resample_timeline
from topictide.tui.palette import BOLD, Palette
from topictide.tui.widgets.lines import (
    Line,
    draw_bar,
    highlight_matches,
    join_columns,
    justify_line,
    make_span,
    wrap_line,
)

if TYPE_CHECKING:
    from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
    from topictide.core.analysis.posts import Post
    from topictide.core.analysis.run_view import RunView

# How many of a topic's top words are highlighted in its posts.
HIGHLIGHTED_WORD_COUNT = 15
CONSOLIDATION_MESSAGE = "Topics are consolidated when the run finishes."

_MAX_WARNING_LINE_COUNT = 2
_MIN_WORD_COLUMN_WIDTH = 24
_NEUTRAL_SCORE = 0.5
# A score at least this far from neutral is coloured.
_MIN_COLOURED_DEVIATION = 0.1
_SCORE_WIDTH = 5


def get_id_width(view: RunView) -> int:
    """Return the width of the run's longest topic id, with its "#"."""
    return len(str(view.consolidated[-1].id)) + 1 if view.consolidated else 2


def draw_topic_name(view: RunView, topic: ConsolidatedTopic, palette: Palette, words: str | None = None) -> Line:
    """Draw the topic's colour, its id, its label if it has one, and `words`, which default to its top words."""
    line = [
        make_span("■ ", palette.get_topic_style(topic.id)),
        make_span(f"#{topic.id}", palette.muted, get_id_width(view) + 1),
    ]
    if topic.junk:
        line.append(make_span("junk ", palette.error))
    if topic.label:
        line.append(make_span(topic.label + " ", BOLD))
    if len(topic.get_values("label")) > 1:
        line.append(make_span("(two labels) ", palette.accent))
    if words is None:
        words = topic.format_words()
    return [*line, make_span(words, palette.muted if topic.label or topic.junk else None)]


def get_owner_style(view: RunView, topic: Topic, palette: Palette) -> Style:
    """Return the colour of the consolidated topic that owns `topic`, or a neutral one if there is none."""
    owner = view.get_owner(topic)
    return palette.get_topic_style(owner.id) if owner else palette.muted


def draw_owner_name(view: RunView, topic: Topic | None, palette: Palette, words: str | None = None) -> Line:
    """Draw the name of the owner of `topic`, or why it has none. A `topic` of None stands for posts with no topic."""
    if topic and (owner := view.get_owner(topic)):
        return draw_topic_name(view, owner, palette, words)
    reason = "no topic" if view.is_consolidated else "not consolidated yet"
    return [make_span(f"□ {reason} ", palette.muted), make_span(words or "")]


def draw_run_warnings(view: RunView, width: int, palette: Palette) -> list[Line]:
    # Imported here to keep NumPy off the path to the first frame.
    from topictide.core.analysis.warnings import list_run_warnings

    return [
        line
        for warning in list_run_warnings(view)
        for line in wrap_line([make_span(warning, palette.accent)], width, _MAX_WARNING_LINE_COUNT)
    ]


def draw_topic_timeline(view: RunView, topic: ConsolidatedTopic, width: int, palette: Palette) -> Line:
    """Draw a sparkline of the topic's share over the run's calendar."""
    share_by_day = {day: volume.share for day, volume in topic.volumes.items()}
    shares = resample_timeline(share_by_day, view.calendar_index_by_day, width)
    sparkline = format_sparkline(shares, max(share_by_day.values()))
    topic_style = palette.get_topic_style(topic.id)
    return [make_span(part, palette.rule if "·" in part else topic_style) for part in re.findall("·+|[^·]+", sparkline)]


def draw_no_topic_row(view: RunView, width: int, palette: Palette) -> Line:
    """Draw the share of the run's posts that have no topic, aligned with the shares of a list of topics."""
    share = make_span(f"{view.unassigned_share:.1%}", palette.muted, 7, align_right=True)
    return justify_line(draw_owner_name(view, None, palette), [share], width)


def compute_timeline_width(view: RunView, max_width: int) -> int:
    """Return a width with a whole number of cells per slice, or `max_width` if there are more slices than that."""
    slice_count = max(1, len(view.calendar))
    if slice_count > max_width:
        return max_width
    preferred_slice_width = max(3, math.ceil(6 / slice_count))
    return slice_count * min(max_width // slice_count, preferred_slice_width)


def draw_word_bars(words: Sequence[tuple[str, float]], style: Style, width: int, height: int) -> list[Line]:
    """Draw (word, weight) pairs as bars, in as many columns as are needed and fit. Weights are from 0 to 1."""
    column_count = max(1, min(width // _MIN_WORD_COLUMN_WIDTH, math.ceil(len(words) / max(1, height))))
    column_width = (width + 2) // column_count - 2
    columns = []
    for start in range(0, column_count * height, max(1, height)):
        column_words = words[start : start + height]
        word_width = min(column_width * 3 // 5, max((cell_len(word) for word, _ in column_words), default=0))
        lines = [
            [make_span(word, None, word_width), make_span(" "), draw_bar(weight, column_width - word_width - 1, style)]
            for word, weight in column_words
        ]
        columns.append((lines, column_width))
    return join_columns(columns) if columns else []


def compile_query_pattern(query: str) -> re.Pattern[str]:
    """Return a case-insensitive pattern that matches any word of `query`."""
    return re.compile("|".join(map(re.escape, query.split())), re.IGNORECASE)


def draw_posts(
    posts: Sequence[Post], pattern: re.Pattern[str] | None, width: int, height: int, palette: Palette
) -> list[Line]:
    """Draw as many `posts` as fit, as a bulleted list with the matches of `pattern` highlighted."""
    max_lines_per_post = 2 if height < 9 else 4
    lines: list[Line] = []
    for post in posts:
        max_lines = min(height - len(lines), max_lines_per_post)
        if max_lines < 1:
            break
        highlighted = highlight_matches(post.text[: width * max_lines + 50], pattern, palette.highlight)
        for row, line in enumerate(wrap_line(highlighted, width - 2, max_lines)):
            lines.append([make_span("· " if row == 0 else "  ", palette.muted), *line])
    return lines


def draw_score(score: float | None, palette: Palette, width: int | None = None) -> Segment:
    """Draw a sentiment score from 0 to 1, coloured unless it is near neutral. None is drawn blank."""
    if score is None:
        return make_span("", None, width)
    is_near_neutral = abs(score - _NEUTRAL_SCORE) < _MIN_COLOURED_DEVIATION
    style = None if is_near_neutral else palette.get_polarity_style(score > _NEUTRAL_SCORE)
    return make_span(f"{score:.2f}", style, width, align_right=True)


def draw_score_history(
    mean_score: float, mean_by_day: dict[int, float | None], run: Run, width: int, palette: Palette
) -> Line:
    """Draw a topic's mean score and its score per slice: as numbers if they fit, or as a sparkline with extremes."""
    score_by_day = {day: score for day, score in mean_by_day.items() if score is not None}
    scores = list(score_by_day.values())
    line = [draw_score(mean_score, palette)]
    if len(scores) < 2:
        return line
    line.append(make_span(f"  by {get_slice_noun(run)}", palette.muted))
    if _SCORE_WIDTH * len(scores) + 14 <= width:
        return line + [draw_score(score, palette, _SCORE_WIDTH) for score in scores]

    min_score = min(scores)
    max_score = max(scores)
    cell_count = max(4, min(len(scores), width - 62))
    heights: list[float | None] = []
    for cell in range(cell_count):
        cell_scores = scores[cell * len(scores) // cell_count : (cell + 1) * len(scores) // cell_count] or scores
        heights.append(sum(cell_scores) / len(cell_scores) - min_score)
    line.append(make_span(f" {format_sparkline(heights, max_score - min_score)}", palette.key))
    days = list(score_by_day)
    for score in (min_score, max_score):
        day = days[scores.index(score)]
        line += [make_span("  "), draw_score(score, palette), make_span(f" {format_day(day)}", palette.muted)]
    return line
