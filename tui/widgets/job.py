"""The panel of a running job: progress bars, the loss curve and a preview of the topics."""

from topictide.core.domain.calendar import convert_date_to_day
from topictide.core.domain.records import Run
from topictide.core.runtime.progress import Progress
from topictide.tui.formatting import (
    COMPILING_MESSAGE,
    build_progress_bars,
    format_run_title,
    format_slice_name,
    get_slice_noun,
)
from topictide.tui.palette import Palette
from topictide.tui.widgets.lines import Line, draw_heading, join_columns, justify_line, make_span, wrap_line
from topictide.tui.widgets.topics import CONSOLIDATION_MESSAGE

_MAX_HINT_LINE_COUNT = 5


def draw_job_panel(progress: Progress, run: Run | None, width: int, height: int, palette: Palette) -> list[Line]:
    """Draw the whole panel. `run` is None while the job is not fitting topics."""
    if run:
        title = format_run_title(run)
    elif progress.model:
        title = "Scoring the posts"
    else:
        title = "Getting the posts ready"
    lines = [draw_heading(title, width, palette), *draw_progress_bars(progress, run, width, palette)]
    if not run or not progress.topics:
        return lines

    remaining_height = height - len(lines)
    left_width = max(24, width // 3)
    right_width = width - left_width - 2
    left_lines = [
        draw_heading("Loss", left_width, palette),
        *_draw_loss_curve(progress.losses, left_width, min(12, remaining_height - 2 - _MAX_HINT_LINE_COUNT), palette),
        [],
    ]
    if progress.done:
        hint = f"Finished {get_slice_noun(run)}s can be browsed now: press 3."
        if run.is_measured:
            hint += f" {CONSOLIDATION_MESSAGE}"
        left_lines += wrap_line([make_span(hint, palette.muted)], left_width)
    right_lines = _draw_topic_preview(progress, run, right_width, palette)[:remaining_height]
    return lines + join_columns([(left_lines, left_width), (right_lines, right_width)])


def draw_progress_bars(progress: Progress, run: Run | None, width: int, palette: Palette) -> list[Line]:
    """Draw one line per bar, and a last line that is empty unless kernels are being compiled."""
    bar_width = max(10, min(90, width - 54))
    lines = []
    for bar in build_progress_bars(progress):
        title = f"{get_slice_noun(run).capitalize()}s" if run and bar.title == "Slices" else bar.title
        filled_width = min(bar_width, bar_width * bar.done // max(bar.total, 1))
        lines.append(
            [
                make_span(title, None, max(15, len(title) + 1)),
                make_span("━" * filled_width, palette.key),
                make_span("─" * (bar_width - filled_width), palette.rule),
                make_span(f"  {bar.details}"),
            ]
        )
    return [*lines, [make_span(COMPILING_MESSAGE if progress.compiling else "", palette.accent)]]


def _draw_loss_curve(losses: list[float], width: int, height: int, palette: Palette) -> list[Line]:
    # Imported here to keep NumPy and plotext off the path to the first frame.
    from topictide.tui.widgets.plot import Plot

    if len(losses) < 2 or height < 2:
        return []
    plot = Plot(range(len(losses)), min(losses), max(losses), width, height, palette)
    plot.draw_series(0, losses, palette.key)
    return plot.render_lines({0: f"{max(losses):.3f}", height - 1: f"{min(losses):.3f}"})


def _draw_topic_preview(progress: Progress, run: Run, width: int, palette: Palette) -> list[Line]:
    """List the current words of the slice that is being fitted, with new topics first."""
    topic_count = run.fit_options.topics
    has_spare_topics = topic_count != "auto" and len(progress.topics) > topic_count
    title = f"{format_slice_name(run, convert_date_to_day(progress.preview_of))}, so far"
    new_topic_lines = []
    continued_topic_lines = []
    for words, is_new in progress.topics:
        line = justify_line([make_span(words)], [make_span(" new" if is_new else "", palette.success)], width)
        if is_new:
            new_topic_lines.append(line)
        else:
            continued_topic_lines.append(line)
    heading = draw_heading(title, width, palette, "with spares" if has_spare_topics else "")
    return [heading, *new_topic_lines, *continued_topic_lines]
