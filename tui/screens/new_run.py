"""The form for the options of a new run."""

from typing import ClassVar

from textual.binding import BindingType

from topictide.core.config.options import Option
from topictide.core.config.run_options import ExtraOptions, FitOptions, LinkOptions, SelectionOptions
from topictide.core.errors import format_shell_command
from topictide.tui.base.form_screen import FormScreen
from topictide.tui.base.navigation import NewRunRoute
from topictide.tui.base.screen import bind_key

_SHOWN_GROUPS = (FitOptions, SelectionOptions, LinkOptions, ExtraOptions)
_LEADING_OPTION_NAMES = ("method", "topics", "slice", "since", "until")


def _get_option_rank(option: Option) -> int:
    if option.name in _LEADING_OPTION_NAMES:
        return _LEADING_OPTION_NAMES.index(option.name)
    return len(_LEADING_OPTION_NAMES)


class NewRunScreen(FormScreen):
    TITLE = "New run"
    SUBMIT_LABEL = "Start the run"
    HELP_TEXT = """
        A run is one fit of a method with its settings. Rolling-ONMF starts each slice from the topics of the one
        before, and gives few, long topics. Sliding-ONMF fits each window afresh, and gives more and shorter ones.
        LDA fits each slice alone, and BERT-LDA refines its words with an encoder's word vectors.

        After the last slice, the run's subjects become its consolidated topics, and every post is assigned to one or to
        none. With plain, the consolidated topics are the chains of linked topics, as in the paper.

        Settings that differ from their defaults stand out. The same settings resume or reopen the run that has
        them, and a change of the linking settings alone needs no refit. The run goes on if you quit or lose the
        connection.
    """
    BINDINGS: ClassVar[list[BindingType]] = [bind_key("s", "submit_form", "Start the run", "start")]

    def __init__(self, route: NewRunRoute) -> None:
        options = [option for group in _SHOWN_GROUPS for option in group.list_options()]
        super().__init__(sorted(options, key=_get_option_rank), route.values)
        self._on_submit = route.on_submit

    def describe_submission(self) -> str:
        arguments = (argument for group in _SHOWN_GROUPS for argument in group.from_mapping(self.values).to_arguments())
        return format_shell_command("run", *arguments)

    async def submit_form(self) -> None:
        await self._on_submit(self.values)
