"""Running a job in its own process, which outlives the terminal that started it."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from topictide.core.errors import TopictideError, translate_os_errors
from topictide.core.jobs.control import LOG_FILE_NAME, build_busy_error, find_running_job, read_job_progress
from topictide.core.jobs.runner import CANCELLED_EXIT_CODE, create_study_directory, run_job
from topictide.core.pipeline.main import JobRequest
from topictide.core.storage.files import generate_file_name


def configure_native_libraries(thread_count: int | None) -> None:
    """Set the environment of polars and OpenMP. Call it before importing them, since they read it only on import."""
    # By default polars returns freed memory to the OS within a second, so the next segment would incur page faults.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    if thread_count:
        os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(thread_count)


def start_job(request: JobRequest) -> None:
    """Start a detached process for `request`, and return once it holds the study's lock."""
    study_directory = Path(request.study_directory)
    job_id = generate_file_name()
    with translate_os_errors():
        request.validate()
        create_study_directory(study_directory)
        if find_running_job(study_directory):
            raise build_busy_error(study_directory)
        # The old log may be a hard link, so it is replaced and never truncated.
        (study_directory / LOG_FILE_NAME).unlink(missing_ok=True)
        with (study_directory / LOG_FILE_NAME).open("xb") as log:
            # -P keeps the user's own files, such as a random.py, off the import path.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, job_id],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
    request_json = json.dumps(asdict(request), default=str).encode()
    # `communicate` also reaps the process, which sets its `returncode`.
    threading.Thread(target=process.communicate, args=(request_json,), daemon=True).start()
    _wait_until_started(study_directory, job_id, process)


def _wait_until_started(study_directory: Path, job_id: str, process: subprocess.Popen[bytes]) -> None:
    while True:
        # Checked before the progress is read, so that a job that finishes in between does not look like a failure.
        has_exited = process.returncode is not None
        progress = read_job_progress(study_directory)
        if progress and progress.job == job_id:
            return
        if has_exited:
            if find_running_job(study_directory):
                raise build_busy_error(study_directory)
            raise TopictideError(f"The job did not start. See {study_directory / LOG_FILE_NAME}.")
        time.sleep(0.01)


def _run_detached_job(job_id: str) -> None:
    """The entry point of the detached process, which reads its request from standard input."""
    request = JobRequest(**json.load(sys.stdin))
    configure_native_libraries(request.thread_count)
    # Monitoring processes read the error message from job.json.
    with suppress(TopictideError):
        run_job(request, job_id=job_id, exit_process=lambda: os._exit(CANCELLED_EXIT_CODE))


if __name__ == "__main__":
    _run_detached_job(sys.argv[1])
