"""`Study`, the entry point of the Python API."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from topictide.core.config.arguments import convert_to_builtin, parse_id, parse_ids
from topictide.core.config.model_options import ExportOptions, ScoreViewOptions
from topictide.core.config.paths import expand_user_path
from topictide.core.config.run_options import RUN_OPTIONS, escape_stop_words
from topictide.core.errors import TopictideError, translate_os_errors
from topictide.core.jobs.control import cancel_job, read_job_progress
from topictide.core.jobs.runner import lock_study, run_job
from topictide.core.labels.edits import collect_stop_words
from topictide.core.labels.replay import TopicAttributes
from topictide.core.pipeline.load.dataframes import materialise_inputs
from topictide.core.pipeline.main import JobRequest
from topictide.core.pipeline.run_manifest import RunManifest, read_run_manifest
from topictide.core.runtime.progress import Progress, ProgressReporter
from topictide.core.storage import edits
from topictide.core.storage.anchors import find_exclusive_ids
from topictide.core.storage.catalogue import Catalogue, is_study
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.runs import delete_run, find_run, remove_unused_files

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from topictide.core.analysis.editor import Editor
    from topictide.core.analysis.run_view import RunView

    type Input = str | Path | pd.DataFrame | pl.DataFrame

ProgressListener = Callable[[Progress], None]

_RUN_ARGUMENT_DESCRIPTION = "run's number"


def _parse_run_number(run: object) -> int | None:
    return None if run is None else parse_id(run, _RUN_ARGUMENT_DESCRIPTION)


class Study:
    """A directory that holds one corpus, its runs and its labels. The first `run` creates it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = expand_user_path(folder).absolute()
        self._catalogue: Catalogue | None = None

    @property
    def catalogue(self) -> Catalogue:
        """The catalogue that is in the directory now, even if the study was deleted and created again."""
        if self._catalogue is None or self._catalogue.is_replaced():
            self.close()
            self._catalogue = Catalogue(self.folder)
        return self._catalogue

    def close(self) -> None:
        if self._catalogue is not None:
            self._catalogue.close()
            self._catalogue = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def build_request(
        self,
        inputs: Sequence[str | Path],
        options: dict[str, Any],
        thread_count: int | None = None,
        manifest: RunManifest | None = None,
    ) -> JobRequest:
        """Return the request for `run`.

        `options` override those of `manifest`. With no manifest, the stop words in the edit log are added to them.
        """
        options = convert_to_builtin(options)
        if manifest:
            if not inputs and not is_study(self.folder):
                inputs = manifest.locate_inputs()
            options = manifest.options | options
        elif is_study(self.folder):
            with closing(Catalogue(self.folder, create=True)) as catalogue:
                edited_words = collect_stop_words(edits.read_edits(catalogue))
            if edited_words:
                given_words = options.get("stop_words") or []
                if isinstance(given_words, str | Path):
                    given_words = [given_words]
                options = {**options, "stop_words": [*given_words, *escape_stop_words(edited_words)]}
        return JobRequest(str(self.folder), [str(path) for path in inputs], options, thread_count)

    def run(
        self,
        *inputs: "Input",
        settings: str | Path | None = None,
        progress: ProgressListener | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> int:
        """Load files or DataFrames, score, fit and link, and return the run's number.

        Options are those of `topictide run`. `settings` is an export's settings.json, which they override.
        """
        with translate_os_errors(), materialise_inputs(inputs) as files:
            manifest = read_run_manifest(expand_user_path(settings)) if settings else None
            run = run_job(self.build_request(files, options, threads, manifest), progress)
        assert run is not None
        return run.number

    def add(
        self, *inputs: "Input", progress: ProgressListener | None = None, threads: int | None = None, **options: Any
    ) -> list[int]:
        """Add posts, and refit the latest run from the first slice that they change. Options say how to read them.

        Returns the ids of the consolidated topics that are new, the largest first.
        """
        previous_version = Metadata(self.catalogue).corpus_version
        with materialise_inputs(inputs) as files:
            run = run_job(JobRequest(str(self.folder), files, options, threads, "add"), progress)
        if run is None or run.corpus_version == previous_version:
            return []
        return [topic.id for topic in self.view(run.number).newly_added_topics]

    def score(self, *, progress: ProgressListener | None = None, threads: int | None = None, **options: Any) -> None:
        """Score the posts that the model has not scored yet. Options are those of `topictide score`."""
        run_job(JobRequest(str(self.folder), [], options, threads, "score"), progress)

    def status(self) -> Progress | None:
        """Return the progress of the current or last job, which may be another process's."""
        return read_job_progress(self.folder)

    def cancel(self, wait: float = 5) -> bool:
        """Cancel the running job, and wait up to `wait` seconds for it to stop. Return False if there is none."""
        with translate_os_errors():
            return cancel_job(self.folder, wait)

    def delete(self, run: int, *, force: bool = False) -> None:
        """Delete a run. Its labels stay in the `labels` table, and later runs get them only as suggestions.

        `force` is required if the run has labelled topics that no other run has.
        """
        catalogue = self.catalogue
        run = parse_id(run, _RUN_ARGUMENT_DESCRIPTION)
        with translate_os_errors(), lock_study(self.folder):
            find_run(catalogue, run)  # Raises if there is no such run.
            labelled_ids = TopicAttributes(edits.read_edits(catalogue)).find_annotated_ids()
            if not force and (exclusive_count := len(labelled_ids & find_exclusive_ids(catalogue, run))):
                raise TopictideError(
                    f"Only run {run} holds {exclusive_count} of your labelled topics. To delete it anyway, add --force."
                )
            delete_run(catalogue, run)
            remove_unused_files(catalogue)

    def view(self, run: int | None = None) -> "RunView":
        """Return the read model of a run: by default, the latest."""
        from topictide.core.analysis.run_view import RunView

        return RunView(self.catalogue, _parse_run_number(run))

    def compare(self, first: int, second: int) -> "pd.DataFrame":
        """Return two runs' quality measures, with Welch's test. `found_only_by` gives the topics that differ."""
        from topictide.core.analysis.run_comparison import build_comparison_frame

        return build_comparison_frame(self.view(first), self.view(second)).to_pandas()

    def found_only_by(self, run: int, other: int) -> list[int]:
        """Return the ids of the consolidated topics of `run` that have no match in `other`, the largest first."""
        from topictide.core.analysis.run_comparison import find_unmatched_topics

        return [topic.id for topic in find_unmatched_topics(self.view(run), self.view(other))]

    def edit(self, run: int | None = None) -> "Editor":
        """Edit labels, themes, merges and splits: `study.edit().set(3, label="Testing", theme="Health")`."""
        from topictide.core.analysis.editor import Editor

        return Editor(self.view(run))

    def export(
        self, out: str | Path, *, run: int | None = None, progress: ProgressListener | None = None, **options: Any
    ) -> list[str]:
        """Write tables, figures, a report and the settings to the directory `out`. Return remarks on omissions."""
        from topictide.core.export.bundle import export_run
        from topictide.core.tables.query import TableQuery

        query = TableQuery(self.catalogue, _parse_run_number(run), reporter=ProgressReporter(progress))
        with translate_os_errors():
            return export_run(query, expand_user_path(out), ExportOptions.from_mapping_strict(options))

    def export_labels(self, path: str | Path, run: int | None = None) -> None:
        """Write the `labels` table to a new CSV or xlsx file, which `edit().import_sheet` reads back."""
        from topictide.core.tables.writing import write_spreadsheet

        write_spreadsheet(Path(path), self.frames("labels", run=run))

    def undo(self) -> str:
        """Undo the last edit step, and return its description."""
        return edits.undo_step(self.catalogue)

    def redo(self) -> str:
        """Redo the last undone edit step, and return its description."""
        return edits.redo_step(self.catalogue)

    def frames(
        self,
        name: str,
        *,
        run: int | None = None,
        consolidated: int | Iterable[int] | None = None,
        theme: str | None = None,
        where: str | Sequence[str] | Mapping[str, Any] = (),
        remarks: list[str] | None = None,
        progress: ProgressListener | None = None,
        **score_options: Any,
    ) -> Iterator["pl.DataFrame"]:
        """Return the table `name` in batches, so that `posts` need not fit in memory.

        `run` defaults to the latest. `consolidated`, `theme` and `where` filter the rows, and `score_options` are those
        of `topictide show`, such as `period`. Caveats about the result are appended to `remarks`.
        """
        from topictide.core.tables.query import TableQuery
        from topictide.core.tables.registry import read_table

        # An empty Series or array is a selection of no topics. An empty list or tuple is no selection.
        is_unset = consolidated is None or (isinstance(consolidated, list | tuple) and not consolidated)
        ids = None if is_unset else parse_ids(consolidated)
        query = TableQuery(
            self.catalogue,
            _parse_run_number(run),
            ids,
            theme,
            RUN_OPTIONS["where"].validate_value(where),
            ScoreViewOptions.from_mapping_strict(score_options),
        )
        return read_table(
            name, replace(query, reporter=ProgressReporter(progress), remarks=[] if remarks is None else remarks)
        )

    def table(self, name: str, **options: Any) -> "pd.DataFrame":
        """Return the table `name` as one DataFrame, with remarks in its `attrs`. `options` are those of `frames`."""
        import polars as pl

        remarks: list[str] = []
        table = pl.concat(self.frames(name, remarks=remarks, **options)).to_pandas()
        table.attrs["remarks"] = remarks
        return table
