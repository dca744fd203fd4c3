"""The study's files and posts, and the outcome of every input record."""

import asyncio
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from topictide.core.analysis.overview import InputFile, StudyOverview, read_dropped_examples
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import AddPostsRoute, FilesRoute, Record, RecordsRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import StudyScreen, ViewExport
from topictide.tui.formatting import format_compact_number, format_count, format_day
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.charts import draw_column_chart, draw_date_axis
from topictide.tui.widgets.lines import Line, draw_heading, draw_placeholder, make_span, pack_items, wrap_line

if TYPE_CHECKING:
    from topictide.core.analysis.posts import Post
    from topictide.core.export.style import FigureDefinition

_COLUMN_ROLES = ("text", "time", "id", "author")
_AXIS_WIDTH = 6
_FIRST_POST_COUNT = 30


def _get_columns_by_role(file: InputFile) -> dict[str, str | None]:
    return {role: file.layout.get(f"{role}_column") for role in _COLUMN_ROLES}


def _describe_file(file: InputFile) -> str:
    roles = (f"{role} from {column}" for role, column in _get_columns_by_role(file).items() if column)
    parts = (format_count(file.record_count, "record"), file.layout.get("format"), file.layout.get("encoding"), *roles)
    return ". ".join([", ".join(filter(None, parts)), *file.layout.get("notes", ())])


def _describe_gaps(days_with_posts: list[int], *, include_longest: bool) -> str:
    gaps = [(after - before - 1, before + 1) for before, after in pairwise(days_with_posts) if after - before > 1]
    if not gaps:
        return "no gaps"
    description = format_count(len(gaps), "gap")
    if include_longest:
        day_count, first_day = max(gaps)
        description += f", the longest {format_count(day_count, 'day')} from {format_day(first_day)}"
    return description


class CorpusScreen(StudyScreen, ListScreen):
    TITLE = "Corpus"
    HELP_TEXT = """
        Intake says what became of every record that was read. Each takes the first reason that applies: private
        (such as a direct message), malformed (it could not be parsed), undated, empty (it has no text), duplicate
        (the same id, or the same text on the same day, as an earlier post) or kept. Enter shows examples, with their
        file and line.

        The chart shows kept posts by day; where a column covers several days, their mean. A gap is a stretch of
        days with no post. Words are counted once a post, without stop words; hashtags at every use.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter", "open", "Show examples of these records", "examples"),
        bind_key("f", "list_files", "List every file, with how it was read", "files"),
        bind_key("a", "add_posts", "Add posts from more files", "add posts"),
    ]

    def compose_panels(self) -> ComposeResult:
        with Horizontal(id="summary"):
            yield self.list_view
            yield Canvas(self._draw_files, id="files")
        yield Canvas(self._draw_posts, id="posts")

    def get_row_count(self) -> int:
        return len(self.workspace.overview.intake) if self.workspace.overview else 0

    def get_empty_message(self) -> str:
        return ""

    def draw_header(self, width: int) -> list[Line]:
        return [draw_heading("Intake", width, self.palette)] if self.workspace.overview else []

    def draw_row(self, index: int, width: int) -> Line:
        assert self.workspace.overview
        intake = self.workspace.overview.intake
        outcome = list(intake)[index]
        record_count = intake[outcome]
        style = None if record_count else self.palette.muted
        if outcome in ("read", "kept"):
            style = BOLD
        share = f"{record_count / max(1, intake['read']):.1%}" if index and record_count else ""
        return [
            make_span(outcome, style, 10),
            make_span(f"{record_count:,}", style, 11, align_right=True),
            make_span(share, self.palette.muted, 7, align_right=True),
        ]

    def _draw_files(self, width: int, height: int) -> list[Line]:
        if not (overview := self.workspace.overview):
            return []
        palette = self.palette
        first_file = overview.files[0]
        total_size = f"{format_compact_number(sum(file.byte_count for file in overview.files))}B"
        lines = [
            draw_heading(format_count(len(overview.files), "file"), width, palette, total_size),
            [make_span(", ".join(file.path.name for file in overview.files[:20]))],
        ]
        format_fields = {
            "format": first_file.layout.get("format"),
            "encoding": first_file.layout.get("encoding"),
            "days in": overview.load_options.timezone,
        }
        for fields in (format_fields, _get_columns_by_role(first_file)):
            items = (
                [make_span(f"{name} ", palette.muted), make_span(value)] for name, value in fields.items() if value
            )
            lines += pack_items(items, width, 2)
        notes = list(dict.fromkeys(note for file in overview.files for note in file.layout.get("notes", ())))
        notes += [f"Skipped {description}" for description in overview.skipped]
        for note in notes[:3]:
            lines += wrap_line([make_span(note, palette.accent)], width)
        return lines

    def _explain_missing_posts(self) -> str:
        if not self.workspace.is_ready:
            return "Opening the study…"
        if self.workspace.is_job_running:
            return "The posts are being loaded. Press 2 to watch."
        return "No posts are loaded. Press 0 to open files."

    def _draw_posts(self, width: int, height: int) -> list[Line]:
        palette = self.palette
        if not (overview := self.workspace.overview):
            return draw_placeholder(self._explain_missing_posts(), width, height, palette)
        lines = list(self._draw_daily_counts(overview, width, max(3, min(14, height // 3 - 1))))
        for title, word_counts in (("Top words", overview.top_words), ("Top hashtags", overview.top_hashtags)):
            if word_counts:
                items = (
                    [make_span(word), make_span(f" {format_compact_number(count)}", palette.muted)]
                    for word, count in word_counts
                )
                lines += [draw_heading(title, width, palette), *pack_items(items, width, max(1, height // 12))]
        lines.append(draw_heading("First posts", width, palette))
        for post in self.request_result("first posts", overview.version, self._read_first_posts) or ():
            lines.append([make_span(f"{post.time:%Y-%m-%d %H:%M}  ", palette.muted), make_span(post.text[:400])])
        return lines

    def _read_first_posts(self) -> list[Post]:
        from topictide.core.analysis.posts import read_first_posts

        return read_first_posts(self.workspace.catalogue, _FIRST_POST_COUNT)

    def _draw_daily_counts(self, overview: StudyOverview, width: int, height: int) -> Iterator[Line]:
        palette = self.palette
        counts_by_day = overview.post_counts_by_day
        days = range(min(counts_by_day), max(counts_by_day) + 1)
        title = f"Posts a day, {format_day(days[0])} to {format_day(days[-1])}"
        yield draw_heading(title, width, palette, _describe_gaps(list(counts_by_day), include_longest=width > 100))
        chart_width = width - _AXIS_WIDTH
        means = []
        for column in range(chart_width):
            start = column * len(days) // chart_width
            stop = max(start + 1, (column + 1) * len(days) // chart_width)
            means.append(sum(counts_by_day.get(day, 0) for day in days[start:stop]) / (stop - start))
        for row, line in enumerate(draw_column_chart(means, max(means), height, palette.key)):
            tick = format_compact_number(max(means)) if row == 0 else ""
            yield [
                make_span(tick, palette.muted, _AXIS_WIDTH - 1, align_right=True),
                make_span("│", palette.rule),
                *line,
            ]
        yield [make_span(" " * _AXIS_WIDTH), *draw_date_axis(days, chart_width, palette)]

    def get_view_export(self) -> ViewExport | None:
        if not (overview := self.workspace.overview):
            return None

        def build_figure() -> FigureDefinition | None:
            from topictide.core.export.topic_figures import define_volume_figure

            return define_volume_figure(overview.post_counts_by_day)

        return ViewExport("corpus", lambda: self.read_table_frames("intake"), build_figure)

    async def action_open(self) -> None:
        if not (overview := self.workspace.overview):
            return
        outcome = list(overview.intake)[self.cursor]
        if outcome == "read":
            await self.action_list_files()
        elif outcome == "kept":
            await self.open_posts("All posts of the run", None)
        else:
            await self._open_dropped_records(outcome, overview.intake[outcome])

    async def _open_dropped_records(self, reason: str, record_count: int) -> None:
        examples = await asyncio.to_thread(lambda: list(read_dropped_examples(self.workspace.catalogue)))
        records = [
            Record(f"{Path(row.file).name}:{row.line}", row.detail or "", f"{row.file}, line {row.line:,}")
            for row in examples
            if row.reason == reason
        ]
        title = f"{reason.capitalize()}: {len(records):,} of {format_count(record_count, 'record')}"
        await self.controller.open_route(RecordsRoute(self.workspace, title, records))

    async def action_list_files(self) -> None:
        if overview := self.workspace.overview:
            records = [Record(file.path.name, _describe_file(file), str(file.path)) for file in overview.files]
            records += [Record("skipped", description, "") for description in overview.skipped]
            title = format_count(len(overview.files), "file")
            await self.controller.open_route(RecordsRoute(self.workspace, title, records))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "add_posts" and (self.workspace.overview is None or self.workspace.is_job_running):
            return False
        return super().check_action(action, parameters)

    async def action_add_posts(self) -> None:
        async def preview_files(paths: list[str]) -> None:
            await self.controller.open_route(AddPostsRoute(self.workspace, paths))

        await self.controller.open_route(FilesRoute(preview_files))
