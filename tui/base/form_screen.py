"""The base of forms, which are generated from option declarations."""

from collections.abc import Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.config.options import Option, Options
from topictide.core.config.run_options import RUN_OPTION_GROUPS
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.screen import bind_key
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, make_span, wrap_line
from topictide.tui.widgets.prompt import Prompt

_NAME_WIDTH = 16
_VALUE_WIDTH = 26


class FormScreen(ListScreen):
    """Row 0 submits the form, and each other row edits one option.

    The rows are a VirtualList because Textual's OptionList repaints all its rows whenever the cursor moves.
    """

    SUBMIT_LABEL: ClassVar[str]
    OPTION_GROUPS: ClassVar[Sequence[type[Options]]] = tuple(RUN_OPTION_GROUPS.values())  # validate each change
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter", "open", "Change the setting or, on the first row, go on", "change"),
        bind_key("right,space", "cycle_choice(1)", "Take the setting's next choice", "choose", "←→"),
        bind_key("left", "cycle_choice(-1)", "Take the setting's previous choice"),
        bind_key("delete,backspace", "reset_option", "Put the setting back to its default", "default"),
        bind_key("escape", "back", "Go back", "back"),
    ]

    def __init__(self, options: Sequence[Option], values: dict[str, Any]) -> None:
        """`values` holds the initial values by option name. A missing option has its default."""
        super().__init__()
        self.options = options
        self.values = values

    @property
    def selected_option(self) -> Option | None:
        return self.options[self.cursor - 1] if self.cursor else None

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self.draw_description, id="description")

    def get_row_count(self) -> int:
        return len(self.options) + 1

    def describe_submission(self) -> str:
        """Return the text that is shown while the cursor is on the submit row."""
        raise NotImplementedError

    async def submit_form(self) -> None:
        raise NotImplementedError

    def get_choices(self, option: Option) -> Sequence[Any]:
        return (False, True) if option.default is False else option.choices

    def get_inferred_value(self, option: Option) -> str:
        """Return the text that is shown for `option` while it has no value."""
        return ""

    def _get_value(self, option: Option) -> Any:
        return self.values.get(option.name, option.default)

    def _format_value(self, option: Option) -> str:
        value = self._get_value(option)
        if value is None:
            return ""
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, tuple | list):
            return ", ".join(value)
        return str(value)

    def draw_row(self, index: int, width: int) -> Line:
        palette = self.palette
        if index == 0:
            return [make_span(f" {self.SUBMIT_LABEL} ", palette.active_tab)]
        option = self.options[index - 1]
        text = self._format_value(option)
        style = None if text else palette.muted
        if self._get_value(option) != option.default:
            style = palette.highlight
        return [
            make_span(option.flag.removeprefix("--"), BOLD, _NAME_WIDTH),
            make_span(text or self.get_inferred_value(option) or "–", style, _VALUE_WIDTH),
            make_span(f" {option.help}", palette.muted),
        ]

    def draw_description(self, width: int, height: int) -> list[Line]:
        option = self.selected_option
        text = f"{option.flag} {option.metavar}  {option.help}" if option else self.describe_submission()
        return [[make_span("─" * width, self.palette.rule)], *wrap_line([make_span(text)], width, height - 1)]

    def set_option(self, option: Option, value: Any) -> None:
        """An empty `value` restores the default. An invalid one raises TopictideError and changes nothing."""
        values = dict(self.values)
        values.pop(option.name, None)
        if value not in ("", None, [], False):
            values[option.name] = value
        for group in self.OPTION_GROUPS:
            group.from_mapping(values)
        self.values = values
        self.redraw()

    def _prompt_for_value(self, option: Option) -> None:
        def set_text(text: str) -> None:
            if option.is_repeatable:
                self.set_option(option, [part.strip() for part in text.split(",") if part.strip()])
            else:
                self.set_option(option, text)

        initial_text = self._format_value(option)
        self.show_prompt(
            Prompt(f"{option.flag}:", set_text, initial_text, lambda: self.get_choices(option), option.help)
        )

    async def action_open(self) -> None:
        option = self.selected_option
        if not option:
            await self.submit_form()
        elif option.default is False or option.choices:
            self.action_cycle_choice(1)
        else:
            self._prompt_for_value(option)

    async def action_submit_form(self) -> None:
        await self.submit_form()

    def action_cycle_choice(self, step: int) -> None:
        option = self.selected_option
        if not option or not (choices := self.get_choices(option)):
            return
        value = self._get_value(option)
        index = (choices.index(value) + step) % len(choices) if value in choices else 0
        self.set_option(option, choices[index])

    def action_reset_option(self) -> None:
        if self.selected_option:
            self.set_option(self.selected_option, None)
