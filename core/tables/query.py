"""The types that a table is defined with: its query, its definition and its frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.subsets import PostFilter
from topictide.core.config.model_options import ScoreViewOptions
from topictide.core.domain.records import Run, Topic
from topictide.core.errors import TopictideError
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.columns import PostColumns
from topictide.core.storage.runs import find_run, list_runs

Frames = Iterator[pl.DataFrame]


@dataclass(frozen=True)
class TableQuery:
    """The study and the options that a table is read with."""

    catalogue: Catalogue
    run: int | None = None  # None selects the latest run, or all runs in a table with a row for each
    consolidated: Sequence[int] | None = None
    theme: str | None = None
    where: tuple[str, ...] = ()  # COLUMN=VALUE conditions
    reading: ScoreViewOptions = field(default_factory=ScoreViewOptions)
    reporter: ProgressReporter = field(default_factory=ProgressReporter)
    remarks: list[str] = field(default_factory=list)  # A table appends its notes for the user here.
    known_view: RunView | None = None  # Pass one view to read several tables from the same snapshot.
    omits_post_content: bool = False  # Of a post's stored columns, keep only its file, line, id and time.

    @cached_property
    def view(self) -> RunView:
        return self.known_view or RunView(self.catalogue, self.run)

    @cached_property
    def columns(self) -> PostColumns:
        return PostColumns(self.catalogue, self.reading.model)

    @property
    def subset(self) -> PostFilter:
        return PostFilter(self.where, self.reading.search or "", self.reading.model)

    @property
    def runs(self) -> list[Run]:
        return list_runs(self.catalogue) if self.run is None else [find_run(self.catalogue, self.run)]

    @property
    def has_topic_filter(self) -> bool:
        return self.consolidated is not None or self.theme is not None

    @cached_property
    def selected_topics(self) -> dict[int, ConsolidatedTopic]:
        """The consolidated topics that pass the `consolidated` and `theme` filters, by id."""
        view = self.view
        if self.has_topic_filter and not view.is_consolidated:
            raise TopictideError(
                f"Run {view.run.number} is not finished, so it has no consolidated topics to select yet. "
                "Let it finish, or choose another with --run."
            )
        topics = view.consolidated if self.consolidated is None else [view.find_topic(id) for id in self.consolidated]
        if self.theme is not None:
            theme = self.theme.casefold()
            if theme not in map(str.casefold, view.themes):
                hint = f"Its themes are {', '.join(view.themes)}" if view.themes else "It has no themes yet"
                raise TopictideError(f"Run {view.run.number} has no theme '{self.theme}'. {hint}.")
            topics = [topic for topic in topics if topic.theme.casefold() == theme and not topic.junk]
        return {topic.id: topic for topic in topics}

    @property
    def topics(self) -> list[Topic] | None:
        """The members of `selected_topics`, or None without a topic filter."""
        if not self.has_topic_filter:
            return None
        return [topic for owner in self.selected_topics.values() for topic in owner.topics]

    def remark_if_unconsolidated(self, empty_part: str = "this table") -> None:
        """Append a remark if `empty_part` of the result has no values because the run is not consolidated yet."""
        if not self.view.is_consolidated:
            self.remarks.append(
                f"Run {self.view.run.number} is not finished, so it has no consolidated topics yet: "
                f"{empty_part} is empty until it finishes."
            )


@dataclass(frozen=True)
class TableDefinition:
    """`read` yields one or more frames with the same schema. The registry applies --where to their columns.

    `accepted_options` lists the filters that `read` implements. The registry rejects any other.

        topics                              --consolidated and --theme: use `query.selected_topics` or `query.topics`
        posts                               --where on a column of the posts: use `query.subset`
        model, search, by, period, ...      the fields of `query.reading`
    """

    read: Callable[[TableQuery], Frames]
    accepted_options: tuple[str, ...] = ()
    is_per_run: bool = True  # whether it describes one run, so that `show` warns if that run is unfinished
    is_always_grouped: bool = False  # whether it has its own `group` column even without --by


def build_frame(schema: Mapping[str, Any], rows: Iterable[Sequence[Any]]) -> pl.DataFrame:
    """Build a frame from tuples, in the order of `schema`, which maps column names to polars types.

    A day number converts to pl.Date, and an empty string to null.
    """
    return pl.DataFrame(list(rows), schema, orient="row").with_columns(pl.col(pl.String).replace("", None))
