"""The form that exports a whole run, and shows the export's progress."""

import asyncio
from collections.abc import Sequence
from typing import Any, ClassVar

from textual.binding import BindingType

from topictide.core.config.model_options import ExportOptions
from topictide.core.config.options import Option
from topictide.core.config.paths import expand_user_path
from topictide.core.errors import JobCancelledError, format_shell_command, translate_os_errors
from topictide.core.runtime.progress import ProgressReporter
from topictide.tui.base.form_screen import FormScreen
from topictide.tui.base.navigation import ExportRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.widgets.job import draw_progress_bars
from topictide.tui.widgets.lines import Line, make_span, wrap_line
from topictide.tui.widgets.prompt import Prompt
from topictide.tui.workspace import DEFAULT_GROUP_COLUMN

_DEFAULT_DIRECTORY_NAME = "export"


class ExportScreen(FormScreen):
    TITLE = "Export"
    SUBMIT_LABEL = "Choose a folder, and export"
    OPTION_GROUPS = (ExportOptions,)
    HELP_TEXT = """
        An export is a folder with every table, every figure as SVG and PNG, one HTML report to send to a colleague,
        and the settings that repeat the run. The posts' text is left out unless you ask for it. Leaving this screen
        stops the export, and an export that stops leaves nothing behind.
    """
    BINDINGS: ClassVar[list[BindingType]] = [bind_key("s", "submit_form", "Choose a folder, and export", "start")]

    def __init__(self, route: ExportRoute) -> None:
        workspace = route.workspace
        assert workspace.view
        values = {}
        if workspace.scorer and workspace.scorer != workspace.default_scorer:
            values["model"] = workspace.scorer.name
        if workspace.group_column != DEFAULT_GROUP_COLUMN:
            values["by"] = workspace.group_column
        super().__init__(ExportOptions.list_options(), values)
        self._workspace = workspace
        self._view = workspace.view
        self._reporter: ProgressReporter | None = None  # set while an export is running
        self._result_messages: list[str] = []

    def update_state(self) -> None:
        self._request_grouping_columns()

    def _request_grouping_columns(self) -> list[str] | None:
        def read_columns() -> list[str]:
            from topictide.core.analysis.subset_expressions import find_grouping_columns

            return list(find_grouping_columns(self._view))

        return self.request_result("columns", None, read_columns)

    def get_choices(self, option: Option) -> Sequence[Any]:
        if option.name == "model":
            return [scorer.name for scorer in self._workspace.scorers if scorer.is_sentiment]
        if option.name == "by":
            return self._request_grouping_columns() or ()
        return super().get_choices(option)

    def describe_submission(self) -> str:
        arguments = ExportOptions.from_mapping(self.values).to_arguments()
        study_directory = self._workspace.study_directory
        return format_shell_command("export", study_directory, "OUT", "--run", self._view.run.number, *arguments)

    def draw_description(self, width: int, height: int) -> list[Line]:
        if self._reporter:
            return draw_progress_bars(self._reporter.progress, None, width, self.palette)
        lines = super().draw_description(width, height)
        for message in self._result_messages:
            lines += wrap_line([make_span(message, self.palette.success)], width)
        return lines

    async def submit_form(self) -> None:
        if not self._reporter:
            self.show_prompt(Prompt("Export to:", self._start_export, _DEFAULT_DIRECTORY_NAME))

    def _start_export(self, output_directory: str) -> None:
        self._reporter = ProgressReporter(lambda _: self.call_later(self.redraw))
        self.run_worker(self._run_export(output_directory or _DEFAULT_DIRECTORY_NAME, self._reporter))

    async def _run_export(self, output_directory: str, reporter: ProgressReporter) -> None:
        export = asyncio.to_thread(self._write_export, output_directory, reporter)
        self._result_messages = await self.controller.report_errors(export) or []
        self._reporter = None
        self.redraw()

    def _write_export(self, output_directory: str, reporter: ProgressReporter) -> list[str]:
        """Return the messages to show, or none if the export was cancelled."""
        from topictide.core.export.bundle import export_run
        from topictide.core.tables.query import TableQuery

        query = TableQuery(self._view.catalogue, reporter=reporter, known_view=self._view)
        output_path = expand_user_path(output_directory)
        try:
            with translate_os_errors():
                notes = export_run(query, output_path, ExportOptions.from_mapping(self.values))
        except JobCancelledError:
            return []
        report_path = output_path.resolve() / "report.html"
        return [f"Wrote {report_path}, with the tables and figures.", *notes, "Press Esc to go back."]

    def on_unmount(self) -> None:
        if self._reporter:
            self._reporter.cancel_event.set()
