"""The Textual app: navigation between screens, error reporting, and polling of the open study."""

import asyncio
import gc
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from textual import events
from textual.app import App, SystemCommand
from textual.screen import Screen

from topictide.core.errors import TopictideError, translate_os_errors
from topictide.core.storage import user_data
from topictide.core.storage.catalogue import is_study
from topictide.tui import routes
from topictide.tui.base.navigation import LoadRoute, Route, StartRoute
from topictide.tui.base.screen import BaseScreen
from topictide.tui.base.write_queue import WriteQueue
from topictide.tui.palette import DARK_THEME, LIGHT_THEME
from topictide.tui.sanitizing import sanitize_text
from topictide.tui.workspace import JobSpec, Workspace

_POLL_INTERVAL_SECONDS = 0.15
_INPUT_DELIVERY_TIMEOUT_SECONDS = 0.5
_ERROR_DISPLAY_SECONDS = 60
# The stack holds Textual's default screen, then a tab or the start screen, then any screens opened from there.
_ROOT_STACK_DEPTH = 2


class TopictideApp(App[None]):
    """Implements `base.navigation.AppController`, the interface through which screens reach the app."""

    TITLE = "topictide"
    CSS_PATH = "app.tcss"

    def __init__(self, paths: Sequence[str] = (), demo: str | None = None) -> None:
        """Open `paths` (a study or input files), the sample in the language `demo`, or else the start screen."""
        super().__init__()
        self.workspace: Workspace | None = None
        self.write_queue = WriteQueue()
        self.tab_names = routes.get_tab_names()
        self.active_tab = ""
        self._initial_paths = list(paths)
        self._demo_language = demo
        self._tab_screens: dict[str, BaseScreen] = {}
        self._previous_tab = ""
        self._is_showing_error = False
        self.animation_level = "none"
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        is_light = user_data.read_user_state("theme", "") == LIGHT_THEME.name
        self.theme = LIGHT_THEME.name if is_light else DARK_THEME.name

    def on_load(self) -> None:
        # Textual's eager task factory would start a worker inside the call that creates it, possibly in mid-draw.
        asyncio.get_running_loop().set_task_factory(None)

    async def on_mount(self) -> None:
        if self._demo_language:
            await self.open_demo(self._demo_language)
        elif self._initial_paths:
            await self.open_paths(self._initial_paths)
        else:
            await self.close_study()

    async def on_unmount(self) -> None:
        await self.write_queue.join()

    async def on_event(self, event: events.Event) -> None:
        is_keyboard_input = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if is_keyboard_input and isinstance(self.screen, BaseScreen):
            self.screen.clear_status()
            self._clear_error()
        await super().on_event(event)
        if is_keyboard_input:
            await self._wait_for_focused_widget()

    async def _wait_for_focused_widget(self) -> None:
        """Let the prompt process this key first: the next may be Enter, whose binding reads the prompt's value."""
        if not self.screen_stack or not self.focused:
            return
        processed = asyncio.Event()
        if self.focused.call_later(processed.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(processed.wait(), _INPUT_DELIVERY_TIMEOUT_SECONDS)

    async def run_action(self, *arguments: Any, **keywords: Any) -> bool:
        # An action that raised an error (None) has still handled its key.
        return await self.report_errors(super().run_action(*arguments, **keywords)) is not False

    async def report_errors[Result](self, operation: Awaitable[Result]) -> Result | None:
        try:
            with translate_os_errors():
                return await operation
        except TopictideError as error:
            self.show_error(error)
            return None

    def show_error(self, error: Exception) -> None:
        self._is_showing_error = True
        self.clear_notifications()
        self.notify(sanitize_text(str(error)), severity="error", timeout=_ERROR_DISPLAY_SECONDS, markup=False)

    def _clear_error(self) -> None:
        if self._is_showing_error:
            self._is_showing_error = False
            self.clear_notifications()

    def show_status(self, text: str) -> None:
        if self.screen_stack and isinstance(self.screen, BaseScreen):
            self.screen.show_status(text)

    def redraw(self) -> None:
        if self.screen_stack and isinstance(self.screen, BaseScreen):
            self.screen.redraw()

    async def refresh_workspace(self) -> None:
        if self.workspace:
            await self.report_errors(self.workspace.refresh())
            self.redraw()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, BaseScreen):
            for binding in screen.iter_bindings():
                callback = partial(self.run_action, binding.action, screen)
                yield SystemCommand(binding.tooltip, screen.format_key(binding), callback)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not (action == "command_palette" and isinstance(self.screen, BaseScreen) and self.screen.prompt)

    async def action_toggle_theme(self) -> None:
        self.theme = LIGHT_THEME.name if self.current_theme.dark else DARK_THEME.name
        self.redraw()
        await asyncio.to_thread(user_data.write_user_state, "theme", self.theme)

    async def action_quit(self) -> None:
        """Exit once the queued writes are on disk. If one fails, stay open so that its error can be read."""
        if self.write_queue.is_busy:
            self.show_status("Saving before quitting…")
        if await self.write_queue.join():
            self.exit()

    async def open_route(self, route: Route) -> None:
        await self.push_screen(routes.create_screen(route))

    async def open_paths(self, paths: list[str]) -> None:
        if await asyncio.to_thread(is_study, Path(paths[0])):
            await self.open_study(Path(paths[0]))
        else:
            await self.open_route(LoadRoute(paths))

    async def open_demo(self, language: str) -> None:
        await self.open_study(*await asyncio.to_thread(_locate_demo, language))

    async def open_study(self, study_directory: Path, job: JobSpec | None = None) -> None:
        directory_name = await asyncio.to_thread(lambda: study_directory.resolve().name)
        await self._remove_screens()
        self.workspace = Workspace(study_directory, directory_name)
        await self.show_tab("Runs")
        self.call_after_refresh(self.run_worker, self._poll_study(self.workspace, job), group="poll", exclusive=True)

    async def close_study(self) -> None:
        recent_studies = await asyncio.to_thread(user_data.list_recent_studies)
        await self._remove_screens()
        await self.open_route(StartRoute(recent_studies))

    async def _poll_study(self, workspace: Workspace, job: JobSpec | None) -> None:
        """Refresh `workspace` for as long as it is open, after starting `job` unless another job is running."""
        last_error_message = ""
        while workspace is self.workspace:
            try:
                had_overview = workspace.overview is not None
                was_running = workspace.is_job_running
                with translate_os_errors():
                    has_changed = await workspace.refresh()
                    initial_job = job
                    job = None
                    if initial_job and not workspace.is_job_running:
                        await workspace.start_job(initial_job)
                if was_running:
                    self._report_job_failure(workspace)
                if has_changed:
                    self.redraw()
                if workspace.overview and not had_overview:
                    self.run_worker(self._preload_modules())
                    await asyncio.to_thread(user_data.record_recent_study, workspace.study_directory)
            except TopictideError as error:
                if str(error) != last_error_message:
                    last_error_message = str(error)
                    self.show_error(error)
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    def _report_job_failure(self, workspace: Workspace) -> None:
        progress = workspace.progress
        # The Runs screen displays the message itself.
        if progress and progress.state in ("failed", "interrupted") and self.active_tab != "Runs":
            self.show_error(TopictideError(progress.message))

    async def _preload_modules(self) -> None:
        """Import the other screens after the first frame, and before a key needs them."""
        for load_module in (*routes.list_screen_loaders(), _import_label_suggestions):
            await asyncio.to_thread(load_module)
        # The libraries' objects are never freed, and each garbage collection that traversed them would delay a key.
        gc.freeze()

    async def show_tab(self, name: str) -> None:
        if not self.workspace:
            return
        if name not in self._tab_screens:
            self._tab_screens[name] = routes.create_tab_screen(name, self.workspace)
            self.install_screen(self._tab_screens[name], name)
        if isinstance(self.screen, BaseScreen):
            self.screen.handle_tab_exit()
        if name != self.active_tab:
            self._previous_tab = self.active_tab
            self.active_tab = name
        while len(self.screen_stack) > _ROOT_STACK_DEPTH:
            await self.pop_screen()
        if len(self.screen_stack) == _ROOT_STACK_DEPTH:
            await self.switch_screen(name)
        else:
            await self.push_screen(name)
        self._tab_screens[name].update_state()

    async def go_back(self) -> None:
        if len(self.screen_stack) > _ROOT_STACK_DEPTH:
            await self.pop_screen()
            self.redraw()
        elif self.workspace:
            await self.show_tab(self._previous_tab or self.active_tab)
        else:
            await self.close_study()

    async def _remove_screens(self) -> None:
        while len(self.screen_stack) >= _ROOT_STACK_DEPTH:
            await self.pop_screen()
        for name, screen in self._tab_screens.items():
            self.uninstall_screen(name)
            await screen.remove()
        self._tab_screens = {}
        self.workspace = None
        self.active_tab = ""


def _locate_demo(language: str) -> tuple[Path, JobSpec]:
    """Return the study directory of the sample in `language`, and the job that loads and fits it."""
    from topictide.sample_data import get_sample_options, get_sample_path

    sample_path = get_sample_path(language)
    study_name = f"synthetic-demo-{language}-{sample_path.stat().st_size}"
    study_directory = user_data.get_data_directory() / "studies" / study_name
    return study_directory, JobSpec([str(sample_path)], get_sample_options(language))


def _import_label_suggestions() -> None:
    import topictide.core.analysis.label_suggestions  # noqa: F401
