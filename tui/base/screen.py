"""The base of all screens: top and bottom lines, key bindings, the prompt, and background reads and writes."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import replace
from typing import ClassVar, cast

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Input

from topictide.core.errors import TopictideError, translate_os_errors
from topictide.tui.base.navigation import AppController, HelpRoute
from topictide.tui.base.result_cache import ResultCache
from topictide.tui.palette import Palette, get_palette
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, fit_line, justify_line, make_span, measure_line
from topictide.tui.widgets.prompt import Prompt, PromptInput

# How long a write may delay the following keys before it continues in the background.
WRITE_WAIT_SECONDS = 0.25
_WORKER_POLL_SECONDS = 0.002
_PROMPT_ACTIONS = ("submit_prompt", "cycle_suggestion", "cancel_prompt")
_KEY_NAMES = {
    "enter": "Enter",
    "escape": "Esc",
    "tab": "Tab",
    "shift+tab": "Shift+Tab",
    "shift+left": "Shift+←",
    "shift+right": "Shift+→",
}


def bind_key(keys: str, action: str, help_text: str, hint: str = "", key_display: str | None = None) -> Binding:
    """Declare an action for the keyboard, the help screen and the command palette.

    With a `hint`, it also appears on the bottom line, under `key_display` if that is given.
    """
    return Binding(keys, action, hint, bool(hint), key_display, priority=True, tooltip=help_text)


def clamp_index(index: int, count: int) -> int:
    """Return the nearest index in range(`count`), or 0 if `count` is 0."""
    return max(0, min(index, count - 1))


class BaseScreen(Screen[None], inherit_bindings=False):
    """A subclass defines `TITLE`, `HELP_TEXT`, `BINDINGS` and `compose_panels`.

    Code on the event loop does no I/O: it reads through `request_result`, and writes through `run_write`.
    """

    AUTO_FOCUS = ""
    HELP_TEXT: ClassVar[str] = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("escape", "back", "Go back"),
        bind_key("T", "app.toggle_theme", "Switch between the dark and light themes"),
        bind_key("question_mark", "help", "Explain this screen"),
        bind_key("q,ctrl+c", "quit_app", "Quit; a job carries on"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.prompt: Prompt | None = None
        self._prompt_input = PromptInput()
        self._submitted_prompt: Prompt | None = None  # with its submitted text, until the next key
        self._status_line: Line = []
        self._result_cache = ResultCache(self.run_worker, self.redraw, lambda error: self.controller.show_error(error))

    @property
    def controller(self) -> AppController:
        return cast(AppController, self.app)

    @property
    def palette(self) -> Palette:
        return get_palette(self.app.current_theme.dark, not self.app.no_color)

    def compose(self) -> ComposeResult:
        yield Canvas(self.draw_top, self.handle_top_click, id="top")
        with Vertical(id="body"):
            yield from self.compose_panels()
        with Horizontal(id="prompt"):
            yield Canvas(self._draw_prompt_label, id="prompt-label")
            yield self._prompt_input
        yield Canvas(self._draw_bottom, id="bottom")

    def compose_panels(self) -> ComposeResult:
        """Yield the widgets between the top and bottom lines."""
        raise NotImplementedError

    def update_state(self) -> None:
        """Compute the state that the panels share. Called before every redraw."""

    def handle_tab_exit(self) -> None:
        """Called before the app switches to another tab."""

    def redraw(self) -> None:
        if self.is_mounted and self.is_current:
            self.update_state()
            for canvas in self.query(Canvas):
                canvas.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    def draw_top(self, width: int, height: int) -> list[Line]:
        return [[make_span(" topictide ", self.palette.active_tab), make_span(f" {self.TITLE}")]]

    def handle_top_click(self, column: int, row: int, is_double_click: bool) -> None:
        pass

    def iter_bindings(self) -> Iterator[Binding]:
        """Yield one binding for each key, with a subclass's bindings before those that it inherits."""
        seen_keys = set()
        for screen_type in type(self).__mro__:
            if not issubclass(screen_type, BaseScreen):
                continue
            for binding in screen_type.__dict__.get("BINDINGS", ()):
                primary_key = binding.key.split(",")[0]
                if primary_key not in seen_keys:
                    seen_keys.add(primary_key)
                    yield binding

    def format_key(self, binding: Binding) -> str:
        primary_key = binding.key.split(",")[0]
        return _KEY_NAMES.get(primary_key) or self.app.get_key_display(binding.with_key(primary_key))

    def _draw_bottom(self, width: int, height: int) -> list[Line]:
        if self.prompt:
            return [fit_line(self._draw_suggestions(self.prompt, width), width)]
        help_hint = [make_span("  ?", self.palette.key), make_span(" help")]
        line = self._status_line or self._draw_key_hints(width - measure_line(help_hint))
        return [justify_line(line, help_hint, width)]

    def _draw_key_hints(self, width: int) -> Line:
        line: Line = []
        for binding in self.iter_bindings():
            if not binding.show or not self.check_action(binding.action, ()):
                continue
            separator = "  " if line else ""
            key_name = binding.key_display or self.format_key(binding)
            hint = [make_span(separator + key_name, self.palette.key), make_span(f" {binding.description}")]
            if measure_line(line + hint) <= width:
                line += hint
        return line

    def _draw_prompt_label(self, width: int, height: int) -> list[Line]:
        return [[make_span(self.prompt.label if self.prompt else "", self.palette.key)]]

    def _draw_suggestions(self, prompt: Prompt, width: int) -> Line:
        palette = self.palette
        suggestions = prompt.get_suggestions()
        if suggestions is None:
            return [make_span("Finding suggestions…", palette.muted)]
        matches = self._prompt_input.filter_suggestions(suggestions)
        if not matches:
            return [make_span(prompt.help or "Enter saves, Esc cancels", palette.muted)]
        value = self._prompt_input.value
        # Scroll so that the current suggestion is the second one shown.
        start = max(0, matches.index(value) - 1) if value in matches[2:] else 0
        line = [make_span("Tab ", palette.key)]
        for match in matches[start : start + width // 4]:
            line += [make_span(match, palette.highlight if match == value else None), make_span(" · ", palette.muted)]
        return line[:-1]

    def show_status(self, text: str) -> None:
        """Show `text` on the bottom line until the next key. An empty `text` restores the key hints."""
        self._status_line = [make_span(text, self.palette.success)] if text else []
        self.redraw()

    def clear_status(self) -> None:
        """Called before each key is handled."""
        self._status_line = []
        self._submitted_prompt = None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While a prompt is open, only its own actions are enabled."""
        return (action in _PROMPT_ACTIONS) == (self.prompt is not None)

    def show_prompt(self, prompt: Prompt | None) -> None:
        """Open `prompt`, or close the open one if it is None."""
        self.prompt = prompt
        self.query_one("#prompt").display = prompt is not None
        if prompt:
            self.query_one("#prompt-label").styles.width = measure_line([make_span(prompt.label)]) + 1
            self._prompt_input.reset_value(prompt.value)
        self.set_focus(self._prompt_input if prompt else None)
        self.redraw()

    def on_input_changed(self, _: Input.Changed) -> None:
        self.query_one("#bottom", Canvas).redraw()

    def on_click(self, _: events.Click) -> None:
        if self.prompt:
            self.set_focus(self._prompt_input)

    async def action_submit_prompt(self) -> None:
        if not (prompt := self.prompt):
            return
        self._submitted_prompt = replace(prompt, value=self._prompt_input.value)
        result = prompt.on_submit(self._prompt_input.value.strip())
        if inspect.isawaitable(result):
            await result
        # The callback may have opened another prompt, or closed this screen.
        if self.prompt is prompt and self in self.app.screen_stack:
            self.show_prompt(None)

    async def action_cycle_suggestion(self, step: int) -> None:
        if prompt := self.prompt:
            await self.wait_for_workers(until=lambda: prompt.get_suggestions() is not None)
            self._prompt_input.cycle_suggestion(prompt.get_suggestions() or (), step)

    def action_cancel_prompt(self) -> None:
        self.show_prompt(None)

    async def action_back(self) -> None:
        await self.controller.go_back()

    async def action_help(self) -> None:
        keys = [(self.format_key(binding), binding.tooltip) for binding in self.iter_bindings()]
        await self.controller.open_route(HelpRoute(str(self.TITLE), self.HELP_TEXT, keys))

    async def action_quit_app(self) -> None:
        await self.app.action_quit()

    def request_result[Result](
        self, slot: str, key: Hashable, compute: Callable[[], Result], *, queued: bool = False
    ) -> Result | None:
        """Return None until a thread has run `compute`; the screen then redraws. See `ResultCache.request`."""
        return self._result_cache.request(slot, key, compute, queued=queued)

    def request_versioned_result[Result](
        self, slot: str, key: Hashable, version: Hashable, compute: Callable[[], Result]
    ) -> Result | None:
        """Like `request_result`, for a large result that becomes stale. See `ResultCache.request_versioned`."""
        return self._result_cache.request_versioned(slot, key, version, compute)

    async def wait_for_workers(self, until: Callable[[], bool] = lambda: False) -> None:
        """Wait until every requested result is ready, or `until` returns true."""
        while not until() and self._result_cache.is_busy:
            await asyncio.sleep(_WORKER_POLL_SECONDS)

    async def run_write(self, write: Callable[[], Awaitable[None]]) -> None:
        """Run `write` after all earlier writes. It does its I/O on a thread, and then shows its own confirmation.

        Normally this returns when `write` has finished, and propagates its error. If `write` takes longer than
        WRITE_WAIT_SECONDS, as when another process has locked the study, or earlier writes are still queued, it
        continues in the background so that keys are handled.
        """
        queue = self.controller.write_queue
        timeout = 0 if queue.is_busy else WRITE_WAIT_SECONDS
        task = queue.submit(write)
        await asyncio.wait([task], timeout=timeout)
        if task.done():
            task.result()
        else:
            self.show_status("Saving…")
            task.add_done_callback(lambda _: self.app.call_later(self._report_background_write, task))

    def _report_background_write(self, task: asyncio.Task[None]) -> None:
        try:
            with translate_os_errors():
                task.result()
        except TopictideError as error:
            self.controller.show_error(error)
            self._status_line = []
            # Reopen the rejected text for correction, unless the user has gone on typing.
            if self._submitted_prompt and self is self.app.screen:
                self.show_prompt(self._submitted_prompt)
            self.controller.redraw()
