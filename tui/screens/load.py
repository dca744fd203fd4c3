"""A preview of how input files will be read, with a form to override the inferred options."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

from textual.app import ComposeResult

from topictide.core.config.options import Option
from topictide.core.config.run_options import PER_FILE_OPTION_NAMES, RUN_OPTIONS, LoadOptions
from topictide.core.errors import TopictideError, translate_os_errors
from topictide.core.ingestion.sources import find_sources
from topictide.core.storage.catalogue import is_study
from topictide.core.storage.files import generate_file_name
from topictide.core.storage.user_data import get_default_study_directory
from topictide.tui.base.form_screen import FormScreen
from topictide.tui.base.navigation import AddPostsRoute, LoadRoute, NewRunRoute
from topictide.tui.formatting import format_count
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_heading, draw_placeholder, make_span, wrap_line
from topictide.tui.widgets.prompt import Prompt
from topictide.tui.workspace import JobSpec

if TYPE_CHECKING:
    from topictide.core.ingestion.reader import FilePreview

_PREVIEW_RECORD_COUNT = 60


class _FileInspection(NamedTuple):
    files: list[Path]
    preview: FilePreview  # of the first file


class _PreviewFormScreen(FormScreen):
    """A form of load options above a preview of the first file. A subclass defines `accept_preview`."""

    def __init__(self, paths: list[str], options: Sequence[Option], values: dict[str, Any]) -> None:
        super().__init__(options, values)
        self.paths = paths
        self._last_error_message = ""

    async def accept_preview(self) -> None:
        raise NotImplementedError

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self._draw_preview, id="preview")

    def _request_inspection(self) -> _FileInspection | None:
        load_options = LoadOptions.from_mapping(self.values)

        def inspect_files() -> _FileInspection:
            from topictide.core.ingestion.reader import preview_file

            with translate_os_errors():
                files = find_sources(self.paths).files
                return _FileInspection(files, preview_file(files[0], load_options, _PREVIEW_RECORD_COUNT))

        return self.request_result("preview", load_options, inspect_files)

    def update_state(self) -> None:
        """When the preview has a new error, move the cursor to the first option that its message names."""
        inspection = self._request_inspection()
        message = inspection.preview.error_message if inspection else None
        if not message or message == self._last_error_message:
            return
        self._last_error_message = message
        rows_by_flag = {option.flag: row for row, option in enumerate(self.options, 1) if option.flag in message}
        if rows_by_flag:
            self.cursor = rows_by_flag[min(rows_by_flag, key=message.index)]

    def draw_header(self, width: int) -> list[Line]:
        if not (inspection := self._request_inspection()):
            return [draw_heading(Path(self.paths[0]).name, width, self.palette)]
        title = inspection.files[0].name
        if len(inspection.files) > 1:
            title += f" and {format_count(len(inspection.files) - 1, 'more file')}"
        return [draw_heading(title, width, self.palette, inspection.preview.layout.format)]

    def get_choices(self, option: Option) -> Sequence[Any]:
        inspection = self._request_inspection()
        if inspection and option.name == "date_format":
            # The message about ambiguous dates lists the candidate formats.
            return re.findall(r"%\w\W%\w\W%\w", inspection.preview.error_message or "")
        if inspection and option.metavar == "COLUMN":
            return inspection.preview.layout.columns
        return super().get_choices(option)

    def get_inferred_value(self, option: Option) -> str:
        if not (inspection := self._request_inspection()):
            return ""
        return str(getattr(inspection.preview.layout, option.name, None) or "")

    def _draw_preview(self, width: int, height: int) -> list[Line]:
        palette = self.palette
        timezone = LoadOptions.from_mapping(self.values).timezone
        lines = [
            [make_span(self.selected_option.help if self.selected_option else "", palette.muted)],
            draw_heading("Preview", width, palette, f"times in {timezone}"),
        ]
        if not (inspection := self._request_inspection()):
            return lines + draw_placeholder("Reading…", width, height - 1, palette)
        preview = inspection.preview
        if preview.error_message:
            return lines + wrap_line([make_span(preview.error_message, palette.error)], width)
        lines += [[make_span(note, palette.accent)] for note in preview.layout.notes[:2]]
        zone = ZoneInfo(timezone)
        for fault, detail, time, author, text in preview.records["fault", "detail", "time", "author", "text"].rows():
            if fault:
                lines.append([make_span(fault, palette.error, 18), make_span(detail or "", palette.muted)])
            else:
                time_span = make_span(f"{time.astimezone(zone):%Y-%m-%d %H:%M}  ", palette.key)
                author_span = make_span(f"{author}  " if author else "", palette.muted)
                lines.append([time_span, author_span, make_span(text[:500])])
        return lines

    async def submit_form(self) -> None:
        if self._request_inspection() is None:
            await self.wait_for_workers()
        inspection = self._request_inspection()
        if inspection and inspection.preview.error_message:
            raise TopictideError(inspection.preview.error_message)
        await self.accept_preview()


class LoadScreen(_PreviewFormScreen):
    TITLE = "Load posts"
    SUBMIT_LABEL = "These look right: go on"
    HELP_TEXT = """
        Below the settings are the first posts of the first file, as they will be read. Check that the times and the
        texts are right. Guesses are faint; change one and the preview follows. Columns that you leave to be guessed
        are guessed file by file.

        The study is kept in your data folder. Opening the same files again leads back to it.
    """

    def __init__(self, route: LoadRoute) -> None:
        super().__init__(route.paths, LoadOptions.list_options(), {})

    async def accept_preview(self) -> None:
        directory = await self._locate_study()
        if not await asyncio.to_thread(is_study, directory):
            await self._create_study(directory)
        elif await asyncio.to_thread(self._is_study_current, directory):
            await self.controller.open_study(directory)
        else:
            self._prompt_for_changed_files(directory)

    async def _locate_study(self, *unique_suffix: str) -> Path:
        # Load options belong to a study, so each set of options has its own directory.
        variant = [*LoadOptions.from_mapping(self.values).to_arguments(), *unique_suffix]
        return await asyncio.to_thread(get_default_study_directory, self.paths, variant)

    def _is_study_current(self, directory: Path) -> bool:
        from topictide.core.analysis.loaded_files import has_loaded_files

        return has_loaded_files(directory, find_sources(self.paths).files)

    def _prompt_for_changed_files(self, directory: Path) -> None:
        async def apply_choice(choice: str) -> None:
            if choice.lower().startswith("a"):
                await self.controller.open_study(directory, JobSpec(self.paths, {}, "add"))
            elif choice.lower().startswith("m"):
                await self._create_study(await self._locate_study(generate_file_name()))

        choices = ("add the new posts to their study", "make a new study")
        label = "The files have changed since they were loaded:"
        self.show_prompt(Prompt(label, apply_choice, get_suggestions=lambda: choices))

    async def _create_study(self, directory: Path) -> None:
        async def start_run(run_options: dict[str, Any]) -> None:
            await self.controller.open_study(directory, JobSpec(self.paths, self.values | run_options))

        await self.controller.open_route(NewRunRoute({}, start_run))


class AddPostsScreen(_PreviewFormScreen):
    TITLE = "Add posts"
    SUBMIT_LABEL = "These look right: add them for good"
    HELP_TEXT = """
        Below the settings are the first posts of the first file, as they will be read. Check that the times and the
        texts are right, since posts cannot be taken out of a study again.

        Posts that the study already holds count as duplicates. The latest run is refitted from the first slice that
        the new posts change, and its labels follow their topics.
    """

    def __init__(self, route: AddPostsRoute) -> None:
        assert route.workspace.overview
        options = [RUN_OPTIONS[name] for name in PER_FILE_OPTION_NAMES]
        super().__init__(route.paths, options, route.workspace.overview.load_options.to_dict())
        self._workspace = route.workspace

    async def accept_preview(self) -> None:
        options = {name: self.values.get(name) for name in PER_FILE_OPTION_NAMES}
        await self._workspace.start_job(JobSpec(self.paths, options, "add"))
        await self.controller.show_tab("Runs")
