"""The one-line text prompt, with suggestions that Tab cycles through."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Input

from topictide.tui.sanitizing import sanitize_line


@dataclass(frozen=True)
class Prompt:
    """A request for one line of text.

    If `on_submit` raises TopictideError, the prompt stays open so that the text can be corrected.
    `get_suggestions` returns None while the suggestions are still being computed.
    """

    label: str
    on_submit: Callable[[str], Awaitable[None] | None]
    value: str = ""
    get_suggestions: Callable[[], Sequence[str] | None] = tuple
    help: str = ""


class PromptInput(Input, inherit_bindings=False):
    # Priority bindings run in the order typed, even when a slow connection delivers all the keys at once.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "screen.submit_prompt", priority=True),
        Binding("tab", "screen.cycle_suggestion(1)", priority=True),
        Binding("shift+tab", "screen.cycle_suggestion(-1)", priority=True),
        Binding("escape,ctrl+c", "screen.cancel_prompt", priority=True),
        *(
            replace(binding, priority=True)
            for binding in Input.BINDINGS
            if isinstance(binding, Binding) and binding.key != "enter"
        ),
    ]

    def __init__(self) -> None:
        super().__init__(compact=True, select_on_focus=False)
        self.cursor_blink = False
        self._typed_text = ""  # what the user had typed before Tab replaced it
        self._inserted_text = ""  # the initial value, or the last suggestion inserted

    def reset_value(self, value: str) -> None:
        self._inserted_text = sanitize_line(value)
        self._typed_text = ""
        self.value = self._inserted_text
        self.select_all()

    def validate_value(self, value: str) -> str:
        return sanitize_line(value)

    def filter_suggestions(self, suggestions: Sequence[str]) -> list[str]:
        """Return the `suggestions` that contain the typed text, with prefix matches first."""
        query = (self._typed_text if self.value == self._inserted_text else self.value).casefold()
        matches = (sanitize_line(suggestion) for suggestion in suggestions if query in suggestion.casefold())
        return sorted(matches, key=lambda match: not match.casefold().startswith(query))

    def cycle_suggestion(self, suggestions: Sequence[str], step: int) -> None:
        """Replace the value with the next (`step` 1) or previous (`step` -1) matching suggestion."""
        matches = self.filter_suggestions(suggestions)
        if not matches:
            return
        is_edited = self.value != self._inserted_text
        if is_edited:
            self._typed_text = self.value
        is_cycling = not is_edited and self.value in matches
        index = matches.index(self.value) + step if is_cycling else min(step, 0)
        self._inserted_text = matches[index % len(matches)]
        self.value = self._inserted_text
        self.action_end()
