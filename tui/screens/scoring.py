"""The form that starts a scoring job."""

import asyncio
from collections.abc import Sequence
from typing import Any, ClassVar

from textual.binding import BindingType

from topictide.core.config.model_options import ScoreOptions
from topictide.core.config.options import Option
from topictide.core.errors import format_shell_command
from topictide.core.storage.scores import INPUT_SCORER_NAME
from topictide.tui.base.form_screen import FormScreen
from topictide.tui.base.navigation import ScoringRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.workspace import JobSpec


def _validate_model(options: ScoreOptions) -> str:
    """Raise TopictideError if the model cannot be used. Otherwise return the name under which its scores appear."""
    from topictide.core.classification.model_cards import get_model_display_name, resolve_model

    if options.model != INPUT_SCORER_NAME:
        resolve_model(options)
    return get_model_display_name(options.model)


class ScoringScreen(FormScreen):
    TITLE = "Score"
    SUBMIT_LABEL = "Start scoring"
    OPTION_GROUPS = (ScoreOptions,)
    HELP_TEXT = """
        fast is built in, and scores a million posts in seconds. bert is more accurate and about a thousand times as
        slow; it needs the bert extra and downloads an encoder once. Any classifier on the Hugging Face hub works too,
        and so does a folder made by topictide train.

        A slow model reads a random post of every day, then a second, and so on, so the curve is there within seconds
        and its band tightens. The job goes on if you quit. Stop it on the Runs screen, and the same settings resume it.
    """
    BINDINGS: ClassVar[list[BindingType]] = [bind_key("s", "submit_form", "Start scoring", "start")]

    def __init__(self, route: ScoringRoute) -> None:
        super().__init__(ScoreOptions.list_options(), {"model": "bert"} if route.workspace.scorer else {})
        self._workspace = route.workspace

    def get_choices(self, option: Option) -> Sequence[Any]:
        return ("fast", "bert") if option.name == "model" else super().get_choices(option)

    def describe_submission(self) -> str:
        arguments = ScoreOptions.from_mapping(self.values).to_arguments()
        return format_shell_command("score", self._workspace.study_directory, *arguments)

    async def submit_form(self) -> None:
        model_name = await asyncio.to_thread(_validate_model, ScoreOptions.from_mapping(self.values))
        await self._workspace.start_job(JobSpec([], self.values, "score"))
        self._workspace.model_name = model_name
        await self.controller.go_back()
