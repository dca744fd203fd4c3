"""The commands that start, watch and stop jobs."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from topictide.core import Study, TopictideError
from topictide.core.analysis.overview import get_run_status, read_overview
from topictide.core.errors import format_shell_command
from topictide.core.jobs.control import find_running_job, read_job_progress
from topictide.core.jobs.detached import configure_native_libraries, start_job
from topictide.core.jobs.runner import CANCELLED_EXIT_CODE, run_job
from topictide.core.pipeline.main import JobRequest
from topictide.core.pipeline.run_manifest import read_run_manifest
from topictide.core.runtime.progress import CANCELLED_MESSAGE
from topictide.core.storage.catalogue import is_study
from topictide.core.storage.runs import list_runs
from topictide.core.storage.user_data import get_default_study_directory, record_recent_study
from topictide.tui.cli.progress import ignore_hangup, print_messages, show_progress, stderr_console
from topictide.tui.cli.summary import format_intake_lines, format_scoring_lines, print_summary
from topictide.tui.formatting import COMPILING_MESSAGE, build_progress_bars, format_run_title
from topictide.tui.sanitizing import make_plain_text

_POLL_INTERVAL_SECONDS = 0.1


def start_run(
    inputs: Sequence[str],
    study_directory: Path | None,
    options: dict[str, Any],
    thread_count: int | None,
    manifest_path: Path | None,
    *,
    detach: bool,
) -> None:
    """Implement `topictide run`. A single input that is a study is taken as `study_directory`."""
    manifest = read_run_manifest(manifest_path) if manifest_path else None
    if manifest and not inputs and study_directory is None:
        inputs = manifest.locate_inputs()
    if study_directory is None and len(inputs) == 1 and is_study(Path(inputs[0])):
        study_directory = Path(inputs[0])
        inputs = ()
    if study_directory is None and not inputs:
        raise TopictideError("Name the files to load, or a study with --study.")
    study = Study(study_directory or get_default_study_directory(inputs))
    execute_job(study.build_request(inputs, options, thread_count, manifest), detach=detach)
    if manifest and not detach:
        print_messages(*manifest.describe_differences(study.catalogue))


def execute_job(request: JobRequest, *, detach: bool) -> None:
    """Run the job in this process and print its summary or, with `detach`, start it in the background."""
    ignore_hangup()
    study = Study(request.study_directory)
    if detach:
        start_job(request)
        record_recent_study(study.folder)
        status_command = format_shell_command("status", request.study_directory, "--watch")
        print_messages(f"Running in the background. Follow it with: {status_command}")
        return

    configure_native_libraries(request.thread_count)
    previous_version = read_overview(study.catalogue).version if request.is_adding else None
    with show_progress() as report_progress:
        run = run_job(request, report_progress, exit_process=_exit_as_cancelled)
    record_recent_study(study.folder)

    if request.inputs:
        overview = read_overview(study.catalogue)
        if overview.version == previous_version:
            print_messages("Nothing was added: the study holds these files already.")
        else:
            print_messages(*format_intake_lines(overview))
    if run:
        is_addition = request.is_adding and read_overview(study.catalogue).version != previous_version
        print_summary(study.view(run.number), is_addition=is_addition)
    for line in format_scoring_lines(study.catalogue, use_latest_scorer=request.purpose == "score"):
        Console(soft_wrap=True).print(make_plain_text(line))
    print_messages(f"Explore and label it with: {format_shell_command('open', request.study_directory)}")


def _exit_as_cancelled() -> None:
    # `os._exit` skips the clean-up in which the progress display restores the cursor.
    stderr_console.show_cursor()
    print_messages(CANCELLED_MESSAGE)
    os._exit(CANCELLED_EXIT_CODE)


def print_status(study_directory: Path, *, watch: bool) -> None:
    """Implement `topictide status`. With `watch`, first show the job's progress until it ends."""
    console = Console(soft_wrap=True)
    progress = read_job_progress(study_directory)
    if watch and progress:
        with show_progress() as report_progress:
            while progress and progress.state == "running":
                report_progress(progress)
                time.sleep(_POLL_INTERVAL_SECONDS)
                progress = read_job_progress(study_directory)

    if progress and progress.state == "running":
        console.print(make_plain_text(f"A job is running as process {progress.process}."))
        for bar in build_progress_bars(progress):
            console.print(make_plain_text(f"  {bar.title} {bar.details}"))
        if progress.compiling:
            console.print(f"  {COMPILING_MESSAGE}")
    elif progress and progress.state == "failed" and (watch or not is_study(study_directory)):
        raise TopictideError(progress.message)
    elif progress and progress.message:
        console.print(make_plain_text(f"The last job: {progress.state}. {progress.message}"))
    if progress and not is_study(study_directory):
        return

    study = Study(study_directory)
    runs = list_runs(study.catalogue)
    for run in runs:
        console.print(make_plain_text(f"{format_run_title(run)} · {get_run_status(run, study_directory)}"))
    for line in format_scoring_lines(study.catalogue, use_latest_scorer=True):
        console.print(make_plain_text(line))
    if not runs and not find_running_job(study_directory):
        console.print("The study has no runs.")


def cancel_running_job(study_directory: Path) -> None:
    """Implement `topictide cancel`."""
    study = Study(study_directory)
    if not study.cancel():
        stderr_console.print(make_plain_text(f"No job is running in {study.catalogue.directory}."))
    elif find_running_job(study_directory):
        stderr_console.print("Asked the job to stop, and it has not yet.")
    else:
        stderr_console.print(CANCELLED_MESSAGE)
