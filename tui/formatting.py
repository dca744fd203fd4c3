"""Formatting of numbers, dates and progress, shared by the commands and the app."""

from typing import NamedTuple

from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.domain.records import Run
from topictide.core.runtime.progress import Progress

COMPILING_MESSAGE = "Compiling kernels for this processor. This happens once."

_STAGE_TITLES = {
    "starting": "Starting",
    "checking": "Checking files",
    "loading": "Loading",
    "deduplicating": "Duplicates",
    "choosing": "Choosing posts",
    "consolidating": "Consolidating",
    "measuring": "Measuring",
    "scoring": "Scoring",
    "encoding": "Encoding",
    "converting": "Converting the model, once",
    "pretraining": "Masked words",
    "training": "Training",
    "forecasting": "Forecasting",
    "exporting": "Tables",
    "drawing": "Figures",
    "matching": "Matching runs",
}
# Stages by the unit of their `done` and `total`.
_BYTE_STAGES = ("checking", "loading")
_ITEM_STAGES = ("scoring", "encoding", "pretraining", "training", "forecasting", "exporting", "drawing")

# Full-height blocks are omitted, so that the sparklines of adjacent rows do not touch.
_SPARKLINE_GLYPHS = "▁▂▃▄▅▆"


class ProgressBarState(NamedTuple):
    title: str
    done: int
    total: int
    details: str  # the counts, the rate and the remaining time


def format_count(count: int, noun: str) -> str:
    """Return "1 post" or "1,200 posts"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_compact_number(number: float) -> str:
    """Return "1.2M" for 1234567, and "12M" for 12345678."""
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= unit * 0.9995:
            decimal_count = 1 if number < 9.95 * unit else 0
            return f"{number / unit:.{decimal_count}f}{suffix}"
    return f"{number:.0f}"


def format_duration(seconds: float) -> str:
    """Return minutes and seconds, as in "2:05"."""
    minutes, remaining_seconds = divmod(round(seconds), 60)
    return f"{minutes}:{remaining_seconds:02}"


def get_slice_noun(run: Run) -> str:
    """Return the calendar unit, such as "week", or "slice" for a run with --slice all."""
    return "slice" if run.fit_options.slice == "all" else run.fit_options.slice


def format_day(day: int, *, include_year: bool = True) -> str:
    """Return "3 Mar 2024" or "3 Mar" for a day number."""
    date = convert_day_to_date(day)
    day_and_month = f"{date.day} {date:%b}"
    return f"{day_and_month} {date.year}" if include_year else day_and_month


def format_slice_name(run: Run, day: int) -> str:
    """Return the display name of the slice of `run` that starts on `day`."""
    return format_period_name(run.fit_options.slice, day)


def format_period_name(unit: str, day: int) -> str:
    """Return the display name of the period that starts on `day`. `unit` is a value of --slice or --period."""
    date = convert_day_to_date(day)
    match unit:
        case "week":
            return f"Week of {format_day(day)}"
        case "month":
            return f"{date:%B %Y}"
        case "quarter":
            return f"Q{(date.month + 2) // 3} {date.year}"
        case "year":
            return str(date.year)
        case "all":
            return "All posts"
        case _:
            return f"{date:%a} {format_day(day)}"


def format_run_title(run: Run) -> str:
    options = run.fit_options
    parts = (
        f"Run {run.number}",
        options.title,
        "automatic K" if options.topics == "auto" else format_count(options.topics, "topic"),
        format_count(run.slice_count, get_slice_noun(run)),
        format_count(run.post_count, "post"),
    )
    return " · ".join(parts)


def format_measure_cells(
    first: float | None, second: float | None, t_statistic: float | None, p_value: float | None
) -> list[str]:
    """Return the four cells of one row of a run comparison. None gives an empty cell."""
    return [
        _format_measure(first),
        _format_measure(second),
        "" if t_statistic is None else f"{t_statistic:.1f}",
        _format_p_value(p_value),
    ]


def _format_measure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def _format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def build_progress_bars(progress: Progress) -> list[ProgressBarState]:
    """Return two bars (slices and batches) while topics are fitted, and one bar in any other stage."""
    done = progress.done
    total = progress.total
    remaining_time = f"{format_duration(progress.seconds_left)} left" if progress.seconds_left is not None else ""
    rate = f"{format_compact_number(progress.posts_per_second)} posts/s" if progress.posts_per_second else ""

    if progress.stage in ("fitting", "refitting"):
        title = "Slices" if progress.stage == "fitting" else "Other seeds"
        batch_details = f"{progress.batches_done:,}/{progress.batches_total:,}  {rate}"
        return [
            ProgressBarState(title, done, total, f"{done:,}/{total:,}  {remaining_time}"),
            ProgressBarState("Batches", progress.batches_done, progress.batches_total, batch_details),
        ]

    parts = []
    if progress.stage in _BYTE_STAGES:
        parts = [f"{format_compact_number(done)}B/{format_compact_number(total)}B"]
    elif progress.stage in _ITEM_STAGES and total:
        parts = [progress.model, f"{done:,}/{total:,}"]
    details = "  ".join(part for part in (*parts, rate, remaining_time) if part)
    return [ProgressBarState(_STAGE_TITLES[progress.stage], done, total, details)]


def format_sparkline(values: list[float | None], max_value: float) -> str:
    """Return one glyph per value, on a scale from 0 to `max_value`. None is drawn as a dot."""
    level_count = len(_SPARKLINE_GLYPHS)
    scale = max_value or 1
    return "".join(
        "·" if value is None else _SPARKLINE_GLYPHS[min(level_count - 1, int(level_count * value / scale))]
        for value in values
    )


def resample_timeline(
    share_by_day: dict[int, float], calendar_index_by_day: dict[int, int], width: int
) -> list[float | None]:
    """Resample a topic's shares to `width` cells. A cell has the maximum share of its slices, or None without any.

    Both mappings are keyed by a slice's first day. `calendar_index_by_day` has every slice of the calendar.
    """
    slice_count = len(calendar_index_by_day)
    cells: list[float | None] = [None] * width
    for day, share in share_by_day.items():
        slice_index = calendar_index_by_day[day]
        start = slice_index * width // slice_count
        stop = max(start + 1, (slice_index + 1) * width // slice_count)
        for column in range(start, stop):
            cells[column] = max(cells[column] or 0, share)
    return cells
