"""The job's progress, and a table of the study's runs."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, ClassVar

from rich.style import Style
from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.config.run_options import escape_stop_words
from topictide.core.domain.records import Run
from topictide.core.errors import TopictideError, format_shell_command
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import CompareRoute, SweepRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import StudyScreen, ViewExport
from topictide.tui.formatting import format_compact_number, format_count, format_run_title
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.job import draw_job_panel
from topictide.tui.widgets.lines import Line, draw_heading, draw_placeholder, justify_line, make_span, wrap_line
from topictide.tui.widgets.prompt import Prompt
from topictide.tui.widgets.topics import (
    CONSOLIDATION_MESSAGE,
    compute_timeline_width,
    draw_no_topic_row,
    draw_run_warnings,
    draw_topic_name,
    draw_topic_timeline,
)
from topictide.tui.workspace import JobSpec

if TYPE_CHECKING:
    from topictide.core.analysis.quality import RunQuality
    from topictide.core.analysis.run_view import RunView

_COLUMN_WIDTHS = {
    "run": 3,
    "method": 9,
    "K": 5,
    "posts": 6,
    "status": 12,
    "time": 5,
    "NPMI": 6,
    "score": 6,
    "consol": 7,
    "signif": 7,
    "length": 7,
}
_LEFT_ALIGNED_COLUMNS = ("method", "status")
_MAX_VISIBLE_RUNS = 6


def _format_decimal(value: float | None, digit_count: int) -> str:
    return "" if value is None else f"{value:.{digit_count}f}"


def _draw_cells(values: Sequence[object], style: Style | None = None) -> Line:
    """Draw one row of the table. Columns beyond `values` are blank."""
    line = []
    for name, value in zip_longest(_COLUMN_WIDTHS, values, fillvalue=""):
        if name in _LEFT_ALIGNED_COLUMNS:
            line.append(make_span(f" {value}", style, _COLUMN_WIDTHS[name]))
        else:
            line.append(make_span(value, style, _COLUMN_WIDTHS[name], align_right=True))
    return line


def _get_option_values(run: Run) -> dict[str, Any]:
    """Return the option values that reproduce `run`."""
    values = run.selection.to_dict() | run.options.fit_options.to_dict() | run.link_options.to_dict()
    return values | {"stop_words": tuple(escape_stop_words(run.fit_options.stop_words))}


class RunsScreen(StudyScreen, ListScreen):
    TITLE = "Runs"
    HELP_TEXT = """
        While a job runs you see its slices and batches, the loss and the topics as they form. The loss is the share
        of the posts that the topics leave unexplained; with short posts it stays near 0.9, and it steps up each time
        that spare topics are dropped. Finished slices can be browsed at once, and topics are consolidated when the
        run finishes. The job is a process of its own: quit, or lose the connection, and it carries on.

        K is the number of topics in a slice. NPMI is their coherence, from -1 to 1: how much more often than by
        chance a topic's top ten words share a post. Score is the mean of each one's best evolution score against the
        slice before.

        Consol is the number of consolidated topics. The significant ones are the 20 largest, and any that reach 1/K
        of a slice's posts. Length is the mean number of slices in which those are active, with at least a quarter of
        their peak share. Below the table, a share is a consolidated topic's posts over all the run's posts.

        In a --plain run, consolidated topics are chains of linked topics. A chain's share is the mean over its
        slices, it is significant from 1/K, and its length counts all its slices.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("x", "cancel_job", "Stop the job; finished slices are kept", "cancel"),
        bind_key("enter", "open", "Browse the selected run", "browse"),
        bind_key("n", "create_run", "Start a new run from the selected one's settings", "new run"),
        bind_key("r", "resume_run", "Resume the selected run", "resume"),
        bind_key("c", "compare_runs", "Compare the selected run with another", "compare"),
        bind_key("a", "open_sweep", "Show how the number of topics was chosen", "sweep"),
        bind_key("d", "delete_run", "Delete the selected run", "delete"),
    ]

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self._draw_detail, id="below")

    @property
    def selected_run(self) -> Run | None:
        return self.workspace.view.run if self.workspace.view else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        workspace = self.workspace
        run = self.selected_run
        is_idle = not workspace.is_job_running
        is_resumable = run.status != "finished" if run else workspace.last_job is not None
        is_enabled = {
            "cancel_job": not is_idle,
            "open": run is not None,
            "create_run": is_idle and workspace.overview is not None,
            "resume_run": is_idle and is_resumable,
            "compare_runs": len(workspace.runs) > 1,
            "open_sweep": run is not None and run.fit_options.topics == "auto",
            "delete_run": is_idle and run is not None,
        }
        return super().check_action(action, parameters) and is_enabled.get(action, True)

    def update_state(self) -> None:
        runs = self.workspace.runs
        run_number = self.workspace.run_number
        if not run_number and self.selected_run:
            run_number = self.selected_run.number
        self.cursor = next((index for index, run in enumerate(runs) if run.number == run_number), 0)
        self.list_view.styles.height = min(len(runs), _MAX_VISIBLE_RUNS) + 1 if runs else 0

    def handle_cursor_move(self) -> None:
        self.workspace.run_number = self.workspace.runs[self.cursor].number
        self.run_worker(self.controller.refresh_workspace())

    def get_row_count(self) -> int:
        return len(self.workspace.runs)

    def draw_header(self, width: int) -> list[Line]:
        line = [make_span("  "), *_draw_cells(list(_COLUMN_WIDTHS), self.palette.muted)]
        if width > 100:
            line.append(make_span("  options", self.palette.muted))
        return [line]

    def draw_row(self, index: int, width: int) -> Line:
        run = self.workspace.runs[index]
        values: list[object] = [
            run.number,
            run.fit_options.method,
            run.fit_options.topics,
            format_compact_number(run.post_count),
            self.workspace.run_statuses[run.number],
            _format_decimal(run.elapsed_seconds, 1 if run.elapsed_seconds < 100 else 0) + "s",
        ]
        if run.status == "finished" and (quality := self._request_quality(run)):
            values += [
                _format_decimal(quality.npmi, 3),
                _format_decimal(quality.evolution_score, 2),
                quality.consolidated,
                quality.significant,
                _format_decimal(quality.duration, 1),
            ]
        line = _draw_cells(values)
        if width > 96:
            line.append(make_span(f"  {shlex.join(run.format_arguments())}", self.palette.muted))
        return line

    def _request_quality(self, run: Run) -> RunQuality | None:
        view = self.workspace.view

        def compute_quality() -> RunQuality:
            from topictide.core.analysis.quality import compute_run_quality
            from topictide.core.analysis.run_view import RunView

            return compute_run_quality(RunView(self.workspace.catalogue, run.number, view))

        # Of the edits, only merges and splits change the measures.
        edit_numbers = tuple(edit.number for edit in view.edits if edit.kind in ("merge", "split")) if view else ()
        key = (run.link_options, run.corpus_version, edit_numbers)
        return self.request_result(f"quality {run.number}", key, compute_quality)

    def _draw_detail(self, width: int, height: int) -> list[Line]:
        workspace = self.workspace
        progress = workspace.progress
        if progress and workspace.is_job_running:
            job_run = next((run for run in workspace.runs if run.number == progress.run), None)
            return draw_job_panel(progress, job_run, width, height, self.palette)
        message_lines = []
        if progress and progress.message:
            style = self.palette.accent if progress.state == "cancelled" else self.palette.error
            message_lines = wrap_line([make_span(progress.message, style)], width)
        remaining_height = height - len(message_lines)
        if workspace.view:
            return message_lines + self._draw_run_summary(workspace.view, width, remaining_height)
        if workspace.overview:
            advice = "Press n to start a run."
        elif not message_lines:
            advice = "Opening the study…"
        elif workspace.last_job:
            advice = "Press r to try again, or 0 to open other files."
        else:
            advice = "Press 0 to open files."
        return message_lines + draw_placeholder(advice, width, remaining_height, self.palette)

    def _draw_run_summary(self, view: RunView, width: int, height: int) -> list[Line]:
        palette = self.palette
        run = view.run
        if run.status == "finished":
            advice = "Press 3 to browse the slices, 5 to label topics, 6 for trends, 7 for sentiment."
        else:
            advice = f"{len(view.slices)} of {run.slice_count} slices are fitted. Press r to resume."
        subtitle: Line = []
        if view.newly_added_topics:
            new_count = format_count(len(view.newly_added_topics), "topic")
            subtitle = [make_span(f"New with the posts last added: {new_count}", palette.success)]
        if not view.is_consolidated:
            subtitle = [make_span(CONSOLIDATION_MESSAGE, palette.accent)]
        lines = [
            draw_heading(format_run_title(run), width, palette),
            [make_span(advice, BOLD)],
            *draw_run_warnings(view, width, palette),
            subtitle,
        ]
        command = format_shell_command("run", "--study", self.workspace.study_directory, *run.format_arguments())
        footer = [[], *wrap_line([make_span(command, palette.muted)], width, 2)]
        if run.is_measured and view.is_consolidated:
            footer.insert(0, draw_no_topic_row(view, width, palette))
        timeline_width = compute_timeline_width(view, width // 3)
        topic_count = max(0, height - len(lines) - len(footer))
        for topic in (view.newly_added_topics or view.largest_topics)[:topic_count]:
            timeline = draw_topic_timeline(view, topic, timeline_width, palette)
            share = make_span(f"{topic.share:.1%}", None, 7, align_right=True)
            lines.append(justify_line(draw_topic_name(view, topic, palette), [make_span(" "), *timeline, share], width))
        return lines + footer

    def get_view_export(self) -> ViewExport | None:
        return ViewExport("runs", lambda: self.read_table_frames("quality")) if self.selected_run else None

    async def action_open(self) -> None:
        await self.controller.refresh_workspace()
        await self.controller.show_tab("Weekly")

    async def action_cancel_job(self) -> None:
        from topictide.core.jobs.control import cancel_job

        await asyncio.to_thread(cancel_job, self.workspace.study_directory)

    async def action_create_run(self) -> None:
        await self.open_new_run_form(_get_option_values(self.selected_run) if self.selected_run else {})

    async def action_resume_run(self) -> None:
        if run := self.selected_run:
            await self.workspace.start_job(JobSpec([], _get_option_values(run), "resume"))
        elif self.workspace.last_job:
            await self.workspace.start_job(self.workspace.last_job)
        self.redraw()

    async def action_compare_runs(self) -> None:
        assert self.selected_run
        run_number = self.selected_run.number
        titles_by_number = {
            run.number: format_run_title(run).removeprefix("Run ")
            for run in self.workspace.runs
            if run.number != run_number
        }
        titles = list(titles_by_number.values())

        async def open_comparison(text: str) -> None:
            number_match = re.match(r"\d{1,9}", text)
            if not number_match or int(number_match[0]) not in titles_by_number:
                raise TopictideError("Type another run's number, or press Tab.")
            await self.controller.open_route(CompareRoute(self.workspace, (run_number, int(number_match[0]))))

        if len(titles) == 1:
            await open_comparison(titles[0])
        else:
            self.show_prompt(Prompt(f"Compare run {run_number} with:", open_comparison, get_suggestions=lambda: titles))

    async def action_open_sweep(self) -> None:
        await self.controller.open_route(SweepRoute(self.workspace))

    def action_delete_run(self) -> None:
        assert self.selected_run
        run_number = self.selected_run.number

        async def confirm_deletion(text: str) -> None:
            if text.lower() in ("yes", "y", "--force"):
                await self.run_write(lambda: self._delete_run(run_number, force=text == "--force"))

        self.show_prompt(Prompt(f"Delete run {run_number}?", confirm_deletion, help="Type yes, then Enter"))

    async def _delete_run(self, run_number: int, *, force: bool) -> None:
        def delete_from_study() -> None:
            from topictide.core import Study

            Study(self.workspace.study_directory).delete(run_number, force=force)

        await asyncio.to_thread(delete_from_study)
        self.workspace.run_number = None
        await self.controller.refresh_workspace()
        self.controller.show_status("")
