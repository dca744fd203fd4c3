"""The screen registry. Screens open one another by tab name or by route, and never import one another.

To add a tab, import its screen and add `Tab("Name", NameScreen)` to `TABS`. A `LazyTab` or a route has a loader that
imports its screen on first use, which keeps NumPy, polars and numba off the path to the first frame.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from topictide.tui.base import navigation
from topictide.tui.base.screen import BaseScreen
from topictide.tui.workspace import Workspace

type ScreenFactory[Argument] = Callable[[Argument], BaseScreen]
type ScreenLoader[Argument] = Callable[[], ScreenFactory[Argument]]

_ROUTE_LOADERS: dict[type, ScreenLoader[Any]] = {}


class Tab(NamedTuple):
    """A tab whose screen is imported with this module, so it must not import NumPy, polars or numba at module level."""

    name: str
    screen_type: ScreenFactory[Workspace]

    def load_screen_type(self) -> ScreenFactory[Workspace]:
        return self.screen_type


class LazyTab(NamedTuple):
    """A tab whose screen is imported by `load_screen_type`, after the first frame."""

    name: str
    load_screen_type: ScreenLoader[Workspace]


def _register_route[Route](route_type: type[Route]) -> Callable[[ScreenLoader[Route]], None]:
    """Register the screen that is constructed from an instance of `route_type`."""

    def add_loader(loader: ScreenLoader[Route]) -> None:
        _ROUTE_LOADERS[route_type] = loader

    return add_loader


def get_tab_names() -> Sequence[str]:
    return tuple(tab.name for tab in TABS)


def create_tab_screen(name: str, workspace: Workspace) -> BaseScreen:
    tabs_by_name = {tab.name: tab for tab in TABS}
    screen_type = tabs_by_name[name].load_screen_type()
    return screen_type(workspace)


def create_screen(route: navigation.Route) -> BaseScreen:
    screen_type = _ROUTE_LOADERS[type(route)]()
    return screen_type(route)


def list_screen_loaders() -> list[Callable[[], object]]:
    """Return every loader, tabs first. Calling one imports its screen."""
    return [*(tab.load_screen_type for tab in TABS), *_ROUTE_LOADERS.values()]


def _load_corpus_screen() -> ScreenFactory[Workspace]:
    from topictide.tui.screens.corpus import CorpusScreen

    return CorpusScreen


def _load_runs_screen() -> ScreenFactory[Workspace]:
    from topictide.tui.screens.runs import RunsScreen

    return RunsScreen


def _load_weekly_screen() -> ScreenFactory[Workspace]:
    from topictide.tui.screens.weekly import WeeklyScreen

    return WeeklyScreen


def _load_evolution_screen() -> ScreenFactory[Workspace]:
    from topictide.tui.screens.evolution import EvolutionScreen

    return EvolutionScreen


def _load_label_screen() -> ScreenFactory[Workspace]:
    from topictide.tui.screens.label import LabelScreen

    return LabelScreen


def _load_trends_screen() -> ScreenFactory[Workspace]:
    from topictide.tui.screens.trends import TrendsScreen

    return TrendsScreen


def _load_sentiment_screen() -> ScreenFactory[Workspace]:
    from topictide.tui.screens.sentiment import SentimentScreen

    return SentimentScreen


def _load_forecast_screen() -> ScreenFactory[Workspace]:
    from topictide.tui.screens.forecast import ForecastScreen

    return ForecastScreen


# The keys 1 to 9 select the tabs in this order.
TABS: list[Tab | LazyTab] = [
    LazyTab("Corpus", _load_corpus_screen),
    LazyTab("Runs", _load_runs_screen),
    LazyTab("Weekly", _load_weekly_screen),
    LazyTab("Evolution", _load_evolution_screen),
    LazyTab("Label", _load_label_screen),
    LazyTab("Trends", _load_trends_screen),
    LazyTab("Sentiment", _load_sentiment_screen),
    LazyTab("Forecast", _load_forecast_screen),
]


@_register_route(navigation.StartRoute)
def _load_start_screen() -> ScreenFactory[navigation.StartRoute]:
    from topictide.tui.screens.start import StartScreen

    return StartScreen


@_register_route(navigation.HelpRoute)
def _load_help_screen() -> ScreenFactory[navigation.HelpRoute]:
    from topictide.tui.screens.help import HelpScreen

    return HelpScreen


@_register_route(navigation.PostsRoute)
def _load_posts_screen() -> ScreenFactory[navigation.PostsRoute]:
    from topictide.tui.screens.posts import PostsScreen

    return PostsScreen


@_register_route(navigation.SearchRoute)
def _load_search_screen() -> ScreenFactory[navigation.SearchRoute]:
    from topictide.tui.screens.search import SearchScreen

    return SearchScreen


@_register_route(navigation.LineageRoute)
def _load_lineage_screen() -> ScreenFactory[navigation.LineageRoute]:
    from topictide.tui.screens.lineage import LineageScreen

    return LineageScreen


@_register_route(navigation.RecordsRoute)
def _load_records_screen() -> ScreenFactory[navigation.RecordsRoute]:
    from topictide.tui.screens.records import RecordsScreen

    return RecordsScreen


@_register_route(navigation.NewRunRoute)
def _load_new_run_screen() -> ScreenFactory[navigation.NewRunRoute]:
    from topictide.tui.screens.new_run import NewRunScreen

    return NewRunScreen


@_register_route(navigation.CompareRoute)
def _load_compare_screen() -> ScreenFactory[navigation.CompareRoute]:
    from topictide.tui.screens.compare import CompareScreen

    return CompareScreen


@_register_route(navigation.GroupsRoute)
def _load_groups_screen() -> ScreenFactory[navigation.GroupsRoute]:
    from topictide.tui.screens.groups import GroupsScreen

    return GroupsScreen


@_register_route(navigation.CheckRoute)
def _load_check_screen() -> ScreenFactory[navigation.CheckRoute]:
    from topictide.tui.screens.check import CheckScreen

    return CheckScreen


@_register_route(navigation.SweepRoute)
def _load_sweep_screen() -> ScreenFactory[navigation.SweepRoute]:
    from topictide.tui.screens.sweep import SweepScreen

    return SweepScreen


@_register_route(navigation.ScoringRoute)
def _load_scoring_screen() -> ScreenFactory[navigation.ScoringRoute]:
    from topictide.tui.screens.scoring import ScoringScreen

    return ScoringScreen


@_register_route(navigation.ExportRoute)
def _load_export_screen() -> ScreenFactory[navigation.ExportRoute]:
    from topictide.tui.screens.export import ExportScreen

    return ExportScreen


@_register_route(navigation.FilesRoute)
def _load_files_screen() -> ScreenFactory[navigation.FilesRoute]:
    from topictide.tui.screens.files import FilesScreen

    return FilesScreen


@_register_route(navigation.LoadRoute)
def _load_load_screen() -> ScreenFactory[navigation.LoadRoute]:
    from topictide.tui.screens.load import LoadScreen

    return LoadScreen


@_register_route(navigation.AddPostsRoute)
def _load_add_posts_screen() -> ScreenFactory[navigation.AddPostsRoute]:
    from topictide.tui.screens.load import AddPostsScreen

    return AddPostsScreen
