"""How a screen reaches the app and other screens without importing them.

A route holds the arguments of one screen that is not a tab. `tui/routes.py` maps each route type to its screen.
"""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from topictide.core.domain.records import Topic
from topictide.tui.base.write_queue import WriteQueue
from topictide.tui.workspace import JobSpec, Workspace

if TYPE_CHECKING:
    from topictide.core.analysis.run_view import RunView
    from topictide.core.analysis.subsets import PostFilter


class StartRoute(NamedTuple):
    recent_studies: Sequence[Path]


class HelpRoute(NamedTuple):
    title: str
    help_text: str
    keys: Sequence[tuple[str, str]]  # each key's name and description


class FilesRoute(NamedTuple):
    on_select: Callable[[list[str]], Awaitable[None]]


class LoadRoute(NamedTuple):
    paths: list[str]


class AddPostsRoute(NamedTuple):
    workspace: Workspace
    paths: list[str]


class NewRunRoute(NamedTuple):
    values: dict[str, Any]  # initial values, by option name
    on_submit: Callable[[dict[str, Any]], Awaitable[None]]


class PostsRoute(NamedTuple):
    """The posts of `topics` (None for all) that pass `subset` and, if `days` is given, fall on those days."""

    workspace: Workspace
    view: RunView
    title: str
    topics: Sequence[Topic] | None
    subset: PostFilter | None = None
    days: Sequence[int] = ()
    highlighted_words: Sequence[str] = ()  # by default, the topics' top words


class SearchRoute(NamedTuple):
    workspace: Workspace
    view: RunView
    query: str


class Record(NamedTuple):
    name: str
    text: str
    source: str


class RecordsRoute(NamedTuple):
    workspace: Workspace
    title: str
    records: Sequence[Record]


class CompareRoute(NamedTuple):
    workspace: Workspace
    run_numbers: tuple[int, int]


class CheckRoute(NamedTuple):
    workspace: Workspace


class ExportRoute(NamedTuple):
    workspace: Workspace


class GroupsRoute(NamedTuple):
    workspace: Workspace


class LineageRoute(NamedTuple):
    workspace: Workspace


class ScoringRoute(NamedTuple):
    workspace: Workspace


class SweepRoute(NamedTuple):
    workspace: Workspace


type Route = tuple[object, ...]
"""An instance of one of the *Route classes."""


class AppController(Protocol):
    """The part of the app that screens may use."""

    tab_names: Sequence[str]
    active_tab: str
    write_queue: WriteQueue

    async def open_route(self, route: Route) -> None:
        """Push the screen that is registered for the type of `route`."""

    async def show_tab(self, name: str) -> None:
        """Close any pushed screens, and switch to the tab `name`."""

    async def go_back(self) -> None:
        """Close the top screen, or return to the previous tab."""

    async def open_paths(self, paths: list[str]) -> None:
        """Open a study, or preview input files."""

    async def open_demo(self, language: str) -> None:
        """Open the study of the sample in `language`, and start its run."""

    async def open_study(self, study_directory: Path, job: JobSpec | None = None) -> None:
        """Open a study on its Runs tab, and start `job` unless another job is running."""

    async def close_study(self) -> None:
        """Close the study, if one is open, and show the start screen."""

    async def refresh_workspace(self) -> None:
        """Read the study's changes now, without waiting for the next poll, and redraw."""

    async def report_errors[Result](self, operation: Awaitable[Result]) -> Result | None:
        """Await `operation`. If it raises TopictideError or OSError, show the message and return None."""

    def show_error(self, error: Exception) -> None:
        """Show the message of `error` until the next key."""

    def show_status(self, text: str) -> None:
        """Show `text` on the bottom line of whichever screen is current."""

    def redraw(self) -> None:
        """Redraw whichever screen is current."""
