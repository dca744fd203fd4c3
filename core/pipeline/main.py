"""The main job: load and score what is new, then fit, link and match what is missing.

The stages are imported where they are needed, since a finished run needs none of them and numba is slow to import.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from topictide.core.config.model_options import ScoreOptions
from topictide.core.config.options import reject_unknown_options
from topictide.core.config.run_options import (
    PER_FILE_OPTION_NAMES,
    RUN_OPTIONS,
    ExtraOptions,
    FitOptions,
    LinkOptions,
    LoadOptions,
    SelectionOptions,
)
from topictide.core.domain.records import Run, RunOptions
from topictide.core.embeddings.hub import require_bert_extra
from topictide.core.errors import TopictideError, format_shell_command
from topictide.core.pipeline.load.inputs import check_path_encoding, detect_new_inputs, resolve_input_sources
from topictide.core.pipeline.score.model_selection import update_study_scores
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue, build_no_posts_error
from topictide.core.storage.diagnostics import read_refits
from topictide.core.storage.metadata import LastAdd, Metadata
from topictide.core.storage.runs import find_run, list_runs, update_run
from topictide.core.storage.scores import list_scorers


@dataclass(frozen=True)
class JobRequest:
    """The description of a job. It is serialised as JSON for a detached process.

    `options` holds only those that the user gave. The purpose `add` extends the corpus and the latest run.
    """

    study_directory: str
    inputs: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    thread_count: int | None = None
    purpose: Literal["run", "add", "score"] = "run"

    @property
    def is_adding(self) -> bool:
        return self.purpose == "add"

    def parse_run_options(self) -> RunOptions:
        reject_unknown_options(self.options, PER_FILE_OPTION_NAMES if self.is_adding else RUN_OPTIONS)
        return RunOptions(
            SelectionOptions.from_mapping(self.options),
            FitOptions.from_mapping(self.options),
            LinkOptions.from_mapping(self.options),
        )

    def validate(self) -> None:
        """Raise `TopictideError` for invalid options or paths, before any directory is created."""
        if self.purpose == "score":
            ScoreOptions.from_mapping_strict(self.options)
            Catalogue(Path(self.study_directory)).close()
            return
        run_options = self.parse_run_options()
        ExtraOptions.from_mapping(self.options)
        if run_options.fit_options.method_declaration.needs_extra:
            require_bert_extra(f"--method {run_options.fit_options.method}")
        if run_options.fit_options.encoder:
            require_bert_extra("--encoder")
        if run_options.selection.match or run_options.selection.exclude:
            from topictide.core.storage.filters import build_text_conditions

            build_text_conditions(run_options.selection)
        LoadOptions.from_mapping(self.options)
        check_path_encoding(Path(self.study_directory))
        if self.inputs:
            resolve_input_sources(self.inputs)
        if self.is_adding or not self.inputs:
            Catalogue(Path(self.study_directory)).close()


def execute_request(request: JobRequest, reporter: ProgressReporter) -> Run | None:
    """Run the stages that `request` needs. The caller must hold the study's lock.

    Returns the finished run, or None after scoring and after adding to a study with no run.
    """
    with closing(Catalogue(Path(request.study_directory), create=True)) as catalogue:
        use_kernels = partial(_use_kernels, request, reporter)
        if request.purpose == "score":
            update_study_scores(catalogue, ScoreOptions.from_mapping(request.options), use_kernels, reporter)
            return None
        _load_new_inputs(catalogue, request, reporter)
        if _needs_scoring(catalogue, request):
            update_study_scores(catalogue, None, use_kernels, reporter)
        if request.is_adding:
            if not list_runs(catalogue):
                return None
            latest_run = find_run(catalogue)
            _record_add(catalogue, latest_run)
            # A run of an older algorithm keeps its numbers, and its labels pass to a new run with the same options.
            extended_run = latest_run if latest_run.has_current_algorithm else None
            run = _finish_run(catalogue, request, extended_run, latest_run.options, reporter)
        else:
            run_options = _resolve_run_options(catalogue, request)
            run = _finish_run(catalogue, request, _find_matching_run(catalogue, run_options), run_options, reporter)
        _run_missing_refits(catalogue, request, run, reporter)
        return run


@contextmanager
def _use_kernels(request: JobRequest, reporter: ProgressReporter) -> Iterator[int]:
    """Start the thread pool and report JIT compilation while the block runs. Yields the thread count."""
    from topictide.core.runtime.jit import watch_compilation
    from topictide.core.runtime.threads import use_threads

    with use_threads(request.thread_count) as thread_count, watch_compilation(reporter.set_compiling):
        yield thread_count


def _load_new_inputs(catalogue: Catalogue, request: JobRequest, reporter: ProgressReporter) -> None:
    """Load the request's files that the study does not contain. Only `add` may extend a study that has posts."""
    load_options = LoadOptions.from_mapping(request.options)
    metadata = Metadata(catalogue)
    has_posts = metadata.corpus_version > 0
    if has_posts:
        load_options = _merge_load_options(metadata.load_options, load_options, request)
    if not request.inputs:
        if not has_posts:
            raise build_no_posts_error(catalogue.directory)
        return
    sources = resolve_input_sources(request.inputs)
    with detect_new_inputs(catalogue, sources.files, request.inputs, reporter) as new_inputs:
        if not new_inputs:
            return
        if has_posts and not request.is_adding:
            raise TopictideError(
                f"The study does not hold {new_inputs[0].path} as it is now. Name a new folder with --study, "
                f"or add the posts with: {format_shell_command('add', request.study_directory, *request.inputs)}"
            )
        with _use_kernels(request, reporter) as thread_count:
            from topictide.core.pipeline.load.loading import load_inputs

            skipped_files = [f"{path}: {reason}" for path, reason in sources.skipped]
            load_inputs(catalogue, new_inputs, skipped_files, load_options, thread_count, reporter)


def _merge_load_options(stored: LoadOptions, requested: LoadOptions, request: JobRequest) -> LoadOptions:
    """Return `stored` with the options that the user gave. Only `add` may change any, and only the per-file ones."""
    stored_values = stored.to_dict()
    given_values = {name: value for name, value in requested.to_dict().items() if name in request.options}
    for name, value in given_values.items():
        stored_value = stored_values.get(name)
        can_differ = request.is_adding and name in PER_FILE_OPTION_NAMES
        if value != stored_value and not can_differ:
            description = "left out" if stored_value in (None, False) else stored_value
            raise TopictideError(
                f"The study in {request.study_directory} was loaded with {RUN_OPTIONS[name].flag} {description}. "
                "To load the posts another way, name a new folder with --study."
            )
    return LoadOptions(**stored_values | given_values)


def _needs_scoring(catalogue: Catalogue, request: JobRequest) -> bool:
    if request.is_adding:
        return bool(list_scorers(catalogue))
    return not ExtraOptions.from_mapping(request.options).no_sentiment


def _record_add(catalogue: Catalogue, run: Run) -> None:
    """If the corpus has grown since `run` was fitted, record the last id, so that new topics can be identified."""
    metadata = Metadata(catalogue)
    if run.corpus_version != metadata.corpus_version:
        metadata.last_add = LastAdd(run.number, metadata.corpus_version, metadata.last_consolidated_id)


def _resolve_run_options(catalogue: Catalogue, request: JobRequest) -> RunOptions:
    run_options = request.parse_run_options()
    if not run_options.selection.where and not run_options.selection.model:
        return run_options
    from topictide.core.pipeline.fit.selection import resolve_selection_model

    return run_options._replace(selection=resolve_selection_model(catalogue, run_options.selection))


def _find_matching_run(catalogue: Catalogue, run_options: RunOptions) -> Run | None:
    """Return the run of the current corpus with the same selection and fit options. Its link options may differ."""
    corpus_version = Metadata(catalogue).corpus_version
    for run in list_runs(catalogue):
        if (
            run.corpus_version == corpus_version
            and run.selection == run_options.selection
            and run_options.fit_options in (run.fit_options, run.options.fit_options)
            and run.has_current_algorithm
        ):
            return run
    return None


def _finish_run(
    catalogue: Catalogue, request: JobRequest, run: Run | None, run_options: RunOptions, reporter: ProgressReporter
) -> Run:
    """Relink, resume or extend `run` as necessary, or fit a new run if it is None."""
    if run and run.link_options != run_options.link_options:
        from topictide.core.pipeline.fit.topic_ids import relink_run

        run = replace(run, link_options=relink_run(catalogue, run.number, run_options.link_options).link_options)
    metadata = Metadata(catalogue)
    if run and run.status == "finished" and run.corpus_version == metadata.corpus_version:
        reporter.update_progress(run=run.number)
        return update_run(catalogue, run, last_used=metadata.allocate_use_number())
    with _use_kernels(request, reporter):
        from topictide.core.pipeline.fit.planning import fit_run

        return fit_run(catalogue, run, run_options, reporter)


def _run_missing_refits(catalogue: Catalogue, request: JobRequest, run: Run, reporter: ProgressReporter) -> None:
    """Run the refits that --stability asks for and that are not stored."""
    requested_numbers = range(1, ExtraOptions.from_mapping(request.options).stability + 1)
    missing_numbers = sorted(set(requested_numbers) - read_refits(catalogue, run.number).keys())
    if missing_numbers:
        with _use_kernels(request, reporter):
            from topictide.core.pipeline.fit.stability import refit_with_other_seeds

            refit_with_other_seeds(catalogue, run, missing_numbers, reporter)
