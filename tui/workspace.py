"""The state that all screens share: a snapshot of the open study, its job, and the user's selection."""

import asyncio
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from topictide.core.domain.calendar import TopicKey
from topictide.core.domain.records import Run, Slice, Topic
from topictide.core.errors import TopictideError
from topictide.core.runtime.progress import Progress
from topictide.core.storage.catalogue import Catalogue, is_study
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.runs import list_runs

if TYPE_CHECKING:
    from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
    from topictide.core.analysis.editor import Editor
    from topictide.core.analysis.overview import StudyOverview
    from topictide.core.analysis.run_view import RunView
    from topictide.core.storage.scores import Scorer

DEFAULT_GROUP_COLUMN = "sentiment_class"


class JobSpec(NamedTuple):
    """A job to start. Only the purpose "run" adds the stop words that were chosen while labelling."""

    inputs: list[str]
    options: dict[str, Any]
    purpose: Literal["run", "resume", "add", "score"] = "run"


class _StudySnapshot(NamedTuple):
    """What was read from the catalogue. `version` changes with the catalogue and with the selected run."""

    version: object
    overview: StudyOverview | None
    runs: list[Run]
    scorers: list[Scorer]
    default_scorer: Scorer | None
    view: RunView | None


class Workspace:
    """Attributes and properties do no I/O, so drawing code may read them. The async methods do theirs on a thread."""

    def __init__(self, study_directory: Path, directory_name: str) -> None:
        """`directory_name` is the last component of the resolved `study_directory`."""
        self.study_directory = study_directory
        self._directory_name = directory_name

        # Replaced by `refresh`.
        self.is_ready = False
        self.progress: Progress | None = None
        self.run_statuses: dict[int, str] = {}  # by run number
        self._snapshot = _StudySnapshot(None, None, [], [], None, None)

        # The user's selection.
        self.run_number: int | None = None  # None selects the latest run
        self.day: int | None = None
        self.topic_id: int | None = None
        self._slice_topic_key: TopicKey | None = None  # distinguishes slice topics that share an owner or have none
        self.model_name: str | None = None  # None selects the default scorer
        self.series_expressions = [""]  # the subsets whose curves are drawn; "" is all posts
        self.series_index = 0  # the focused curve
        self.group_column = DEFAULT_GROUP_COLUMN

        self.last_job: JobSpec | None = None
        self.undo_steps: list[int] = []
        self.redo_steps: list[int] = []
        self.pending_fields: Counter[tuple[int, str]] = Counter()  # queued edits, by topic id and field name
        self._catalogue: Catalogue | None = None
        self._write_catalogue: Catalogue | None = None
        self._editor: tuple[RunView, Editor] | None = None
        self._refresh_lock = asyncio.Lock()

    @property
    def overview(self) -> StudyOverview | None:
        return self._snapshot.overview

    @property
    def runs(self) -> list[Run]:
        return self._snapshot.runs

    @property
    def view(self) -> RunView | None:
        return self._snapshot.view

    @property
    def scorers(self) -> list[Scorer]:
        return self._snapshot.scorers

    @property
    def default_scorer(self) -> Scorer | None:
        return self._snapshot.default_scorer

    @property
    def scorer(self) -> Scorer | None:
        """The selected sentiment scorer."""
        matches = (scorer for scorer in self.scorers if scorer.name == self.model_name and scorer.is_sentiment)
        return next(matches, self.default_scorer)

    @property
    def name(self) -> str:
        files = self.overview.files if self.overview else []
        is_in_data_directory = self.study_directory.parent.name == "studies"
        return files[0].path.name if is_in_data_directory and len(files) == 1 else self._directory_name

    @property
    def is_job_running(self) -> bool:
        return self.progress is not None and self.progress.state == "running"

    @property
    def catalogue(self) -> Catalogue:
        """The connection for reads. Use it only on a worker thread."""
        assert self._catalogue
        return self._catalogue

    @property
    def write_catalogue(self) -> Catalogue:
        """The connection for writes, separate so that a write that waits for a lock does not block reads."""
        assert self._write_catalogue
        return self._write_catalogue

    async def refresh(self) -> bool:
        """Read the job's progress and any changes to the study. Return whether anything changed."""
        async with self._refresh_lock:
            progress, snapshot, run_statuses = await asyncio.to_thread(self._read_state)
            has_changed = not self.is_ready or progress != self.progress or snapshot is not self._snapshot
            self.is_ready = True
            self.progress = progress
            self.run_statuses = run_statuses
            self._snapshot = snapshot
            return has_changed

    def _read_state(self) -> tuple[Progress | None, _StudySnapshot, dict[int, str]]:
        from topictide.core.analysis.overview import get_run_status
        from topictide.core.jobs.control import read_job_progress

        progress = read_job_progress(self.study_directory)
        if self._catalogue is None:
            self._open_catalogues(progress)
        elif self._catalogue.is_replaced():
            raise TopictideError(
                f"The study in {self.study_directory} was deleted or replaced. Press 0, and open it again."
            )
        snapshot = self._read_snapshot(self._catalogue) if self._catalogue else self._snapshot
        if progress == self.progress and snapshot is self._snapshot:
            return progress, snapshot, self.run_statuses
        return progress, snapshot, {run.number: get_run_status(run, self.study_directory) for run in snapshot.runs}

    def _open_catalogues(self, progress: Progress | None) -> None:
        """Connect only once the first load has been committed, because a failed first load deletes the catalogue."""
        if not is_study(self.study_directory):
            return
        try:
            catalogue = Catalogue(self.study_directory)
        except TopictideError:
            if progress and progress.state == "running":
                return
            raise
        if Metadata(catalogue).corpus_version:
            self._write_catalogue = Catalogue(self.study_directory)
            self._catalogue = catalogue
        else:
            catalogue.close()

    def _read_snapshot(self, catalogue: Catalogue) -> _StudySnapshot:
        """Return the current snapshot itself if neither the catalogue nor the selected run has changed."""
        from topictide.core.analysis.overview import read_overview
        from topictide.core.analysis.run_view import RunView
        from topictide.core.storage.scores import find_default_scorer, list_scorers

        run_number = self.run_number
        with catalogue.transaction(writing=False):
            corpus_version = Metadata(catalogue).corpus_version
            version = (corpus_version, catalogue.get_revision(), run_number)
            if version == self._snapshot.version:
                return self._snapshot
            overview = self.overview
            if not overview or overview.version != corpus_version:
                overview = read_overview(catalogue)
            runs = list_runs(catalogue)
            scorers = list_scorers(catalogue)
            default_scorer = find_default_scorer(catalogue)
        view = None
        if runs:
            run_exists = any(run.number == run_number for run in runs)
            view = RunView(catalogue, run_number if run_exists else None, self.view)
            # These cached properties query the catalogue, and drawing code reads them.
            _ = view.refits, view.newly_added_topics
            # These are slow to compute, so they are cached here and not in drawing code.
            _ = view.chains, view.unassigned_share
        return _StudySnapshot(version, overview, runs, scorers, default_scorer, view)

    async def start_job(self, job: JobSpec) -> None:
        self.last_job = job
        await asyncio.to_thread(self._spawn_job, job)
        self.run_number = None
        await self.refresh()

    def _spawn_job(self, job: JobSpec) -> None:
        from topictide.core import Study
        from topictide.core.jobs.detached import start_job
        from topictide.core.pipeline.main import JobRequest

        if job.purpose == "run":
            start_job(Study(self.study_directory).build_request(job.inputs, job.options))
        else:
            purpose = "run" if job.purpose == "resume" else job.purpose
            start_job(JobRequest(str(self.study_directory), job.inputs, job.options, purpose=purpose))

    async def relink_run(self, threshold: float) -> None:
        """Link the selected run's topics again, with the evolution score `threshold`."""

        def relink_view(view: RunView) -> None:
            from topictide.core.pipeline.fit.topic_ids import relink_run

            link_options = replace(view.run.link_options, threshold=threshold)
            relink_run(self.write_catalogue, view.run.number, link_options, view.chains)

        if self.view:
            await asyncio.to_thread(relink_view, self.view)
            await self.refresh()

    async def apply_edit(self, view: RunView, edit: Callable[[Editor], int | None]) -> None:
        """Run `edit`, which returns its undo step or None if it changed nothing. Call this through the write queue.

        `view` is what the user saw, so that an edit made elsewhere in the meantime is not overwritten unseen.
        """
        if step := await asyncio.to_thread(lambda: edit(self._get_editor(view))):
            self.undo_steps.append(step)
            self.redo_steps.clear()
        await self.refresh()

    def _get_editor(self, view: RunView) -> Editor:
        """Edits that were typed against the same `view` share an editor, so that each builds on the earlier ones."""
        from topictide.core.analysis.editor import Editor

        if self._editor is None or self._editor[0] is not view:
            writable_view = copy(view)
            writable_view.catalogue = self.write_catalogue
            self._editor = (view, Editor(writable_view))
        return self._editor[1]

    @property
    def calendar(self) -> list[Slice]:
        return self.view.calendar if self.view else []

    @property
    def slice_index(self) -> int:
        """The selected slice's index in `calendar`."""
        if self.day is None:
            return self.view.first_full_slice_index if self.view else 0
        return max(0, bisect_right(self.calendar, self.day, key=lambda time_slice: time_slice.day) - 1)

    @property
    def selected_slice(self) -> Slice | None:
        return self.calendar[self.slice_index] if self.calendar else None

    def select_slice(self, index: int) -> None:
        if self.calendar:
            self.day = self.calendar[max(0, min(index, len(self.calendar) - 1))].day

    @property
    def selected_topic(self) -> ConsolidatedTopic | None:
        return self.view.by_id.get(self.topic_id) if self.view and self.topic_id else None

    def select_topic(self, topic: ConsolidatedTopic) -> None:
        """Select `topic`, and the nearest slice in which it owns a slice topic or, if there is none, is active."""
        slice_topics = self.view.get_slice_topics(topic) if self.view else ()
        days = [slice_topic.day for slice_topic in slice_topics] or topic.active_days
        selected_day = self.selected_slice.day if self.selected_slice else 0
        self.topic_id = topic.id
        self.day = min(days, key=lambda day: abs(day - selected_day))

    def select_slice_topic(self, topic: Topic) -> None:
        """Select `topic`, its slice, and its owner if it has one."""
        assert self.view
        owner = self.view.get_owner(topic)
        self.topic_id = owner.id if owner else None
        self._slice_topic_key = topic.key
        self.day = topic.day

    def find_selected_indices(self, topics: Sequence[Topic]) -> list[int]:
        """Return the indices of the `topics` of one slice that match the selection.

        These are the slice topics of the selected consolidated topic. In a measured run, one that is in the chain of
        the selected slice topic is the only match, also if no consolidated topic is selected.
        """
        assert self.view
        view = self.view
        owner = self.selected_topic
        indices = [index for index, topic in enumerate(topics) if not owner or view.get_owner(topic) is owner]
        chain_indices = view.chains.chain_index_by_topic
        if view.run.is_measured and self._slice_topic_key in chain_indices:
            for index in indices:
                if chain_indices[topics[index].key] == chain_indices[self._slice_topic_key]:
                    return [index]
        return indices if owner else []
