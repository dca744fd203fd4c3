"""Running a job in this process, under the study's lock, so that other processes can monitor and cancel it."""

import json
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import Timeout

from topictide.core.domain.records import Run
from topictide.core.errors import JobCancelledError, TopictideError, translate_os_errors
from topictide.core.jobs.control import (
    CANCEL_FILE_NAME,
    HEARTBEAT_INTERVAL_SECONDS,
    STATE_FILE_NAME,
    build_busy_error,
    create_job_lock,
    describe_process,
    find_remote_job,
)
from topictide.core.pipeline.main import JobRequest, execute_request
from topictide.core.runtime.progress import CANCELLED_MESSAGE, Progress, ProgressReporter
from topictide.core.storage.catalogue import CATALOGUE_FILE_NAME, Catalogue, check_study_entries, is_study
from topictide.core.storage.files import create_directory, generate_file_name, replace_text
from topictide.core.storage.metadata import Metadata

CANCELLED_EXIT_CODE = 130

# How often the monitor thread publishes new progress and checks for a cancellation request.
_POLL_INTERVAL_SECONDS = 0.1
# How long a cancelled job has to stop by itself before `exit_process` is called.
_CANCEL_GRACE_SECONDS = 0.4


def create_study_directory(study_directory: Path) -> bool:
    """Create the directory if it is missing, and return whether it was. One that holds unrelated files is rejected."""
    if study_directory.is_file() or _has_unrelated_files(study_directory):
        raise TopictideError(
            f"{study_directory} is not a study, and not an empty folder. Name a new folder with --study."
        )
    is_new = not study_directory.exists()
    create_directory(study_directory)
    check_study_entries(study_directory)
    return is_new


def _has_unrelated_files(directory: Path) -> bool:
    if not directory.exists() or is_study(directory):
        return False
    return any(not path.name.startswith(("job.", ".")) for path in directory.iterdir())


@contextmanager
def lock_study(study_directory: Path) -> Iterator[None]:
    """Hold the study's job lock. Raise `TopictideError` if a job is running, on this host or another."""
    try:
        lock = create_job_lock(study_directory).acquire(timeout=0.5, poll_interval=0.01)
    except Timeout:
        raise build_busy_error(study_directory) from None
    with lock:
        if find_remote_job(study_directory):
            raise build_busy_error(study_directory)
        yield


def run_job(
    request: JobRequest,
    listener: Callable[[Progress], None] | None = None,
    *,
    job_id: str = "",
    exit_process: Callable[[], object] | None = None,
) -> Run | None:
    """Execute `request`, and return what `execute_request` does. `listener` receives each progress update.

    `exit_process` is called if the job does not respond to a cancellation in time, as while kernels compile. It is
    safe to terminate a job at any point.
    """
    study_directory = Path(request.study_directory)
    with translate_os_errors():
        request.validate()
        is_new = create_study_directory(study_directory)
        with lock_study(study_directory):
            reporter = ProgressReporter(listener)
            reporter.set_progress(job=job_id or generate_file_name(), process=describe_process())
            try:
                with _publish_progress(study_directory, reporter, exit_process), translate_os_errors():
                    return execute_request(request, reporter)
            finally:
                _remove_empty_study(study_directory, remove_directory=is_new)


def _remove_empty_study(study_directory: Path, *, remove_directory: bool) -> None:
    """Delete the study if its first load failed. `remove_directory` also deletes the directory itself."""
    with suppress(TopictideError, OSError):
        with closing(Catalogue(study_directory)) as catalogue:
            has_posts = Metadata(catalogue).corpus_version > 0
        if not has_posts:
            shutil.rmtree(study_directory if remove_directory else catalogue.corpus_directory, ignore_errors=True)
            (study_directory / CATALOGUE_FILE_NAME).unlink(missing_ok=True)


@contextmanager
def _publish_progress(
    study_directory: Path, reporter: ProgressReporter, exit_process: Callable[[], object] | None
) -> Iterator[None]:
    """Write the block's progress and final state to job.json, and poll job.cancel, on a background thread."""
    stop_event = threading.Event()

    def write_state_file() -> None:
        if find_remote_job(study_directory):
            # This process was suspended past the heartbeat's timeout, and another host has taken the study.
            reporter.cancel_event.set()
            if exit_process:
                exit_process()
            return
        # A full disk is reported by the job itself.
        with suppress(OSError):
            replace_text(study_directory / STATE_FILE_NAME, json.dumps(asdict(reporter.progress)), sync=False)

    def monitor_job() -> None:
        published_progress = reporter.progress
        published_at = time.monotonic()
        exit_deadline = None
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            is_heartbeat_due = time.monotonic() - published_at > HEARTBEAT_INTERVAL_SECONDS
            if reporter.progress is not published_progress or is_heartbeat_due:
                published_progress = reporter.progress
                published_at = time.monotonic()
                write_state_file()
            with suppress(OSError):
                if (
                    not exit_deadline
                    and (study_directory / CANCEL_FILE_NAME).read_text(encoding="utf-8") == published_progress.job
                ):
                    reporter.cancel_event.set()
                    exit_deadline = time.monotonic() + _CANCEL_GRACE_SECONDS
            if exit_process and exit_deadline and time.monotonic() > exit_deadline:
                reporter.set_progress(state="cancelled", message=CANCELLED_MESSAGE)
                write_state_file()
                exit_process()

    monitor_thread = threading.Thread(target=monitor_job, daemon=True)
    monitor_thread.start()
    try:
        write_state_file()
        yield
        reporter.set_progress(state="finished")
    except JobCancelledError, KeyboardInterrupt:
        reporter.set_progress(state="cancelled", message=CANCELLED_MESSAGE)
        raise JobCancelledError(CANCELLED_MESSAGE) from None
    except Exception as error:
        reporter.set_progress(state="failed", message=str(error) if isinstance(error, TopictideError) else repr(error))
        raise
    finally:
        stop_event.set()
        monitor_thread.join()
        write_state_file()
        (study_directory / CANCEL_FILE_NAME).unlink(missing_ok=True)
