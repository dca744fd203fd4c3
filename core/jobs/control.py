"""Monitoring and cancelling a study's job from any process.

A job holds the operating system's lock on job.lock, which is released if it dies, and reports progress in job.json.
Shared storage may keep locks local to each host, so a job on another host counts as running while job.json is recent.
"""

import json
import os
import socket
import time
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from topictide.core.errors import TopictideError, format_shell_command
from topictide.core.runtime.progress import Progress
from topictide.core.storage.files import replace_text

LOCK_FILE_NAME = "job.lock"
STATE_FILE_NAME = "job.json"
CANCEL_FILE_NAME = "job.cancel"  # Holds the id of the job to cancel, so that it cannot stop a later one.
LOG_FILE_NAME = "job.log"
# A job rewrites job.json at least this often, even without progress.
HEARTBEAT_INTERVAL_SECONDS = 5
# NFS caches a file's modification time for up to a minute, and the hosts' clocks differ.
_HEARTBEAT_TIMEOUT_SECONDS = 180


def describe_process() -> str:
    return f"{os.getpid()} on {socket.gethostname()}"


def create_job_lock(study_directory: Path) -> FileLock:
    return FileLock(study_directory / LOCK_FILE_NAME, thread_local=False)


def _is_locked(study_directory: Path) -> bool:
    # Another monitoring process also holds the lock briefly, so the timeout allows a second attempt.
    try:
        with create_job_lock(study_directory).acquire(timeout=0.001, poll_interval=0.002):
            return False
    except Timeout:
        return True
    except OSError:
        return False


def _read_state_file(study_directory: Path) -> Progress | None:
    try:
        return Progress(**json.loads((study_directory / STATE_FILE_NAME).read_text(encoding="utf-8")))
    except OSError, ValueError, TypeError:
        return None


def find_remote_job(study_directory: Path) -> Progress | None:
    """Return the job that is running on another host, according to its heartbeat."""
    progress = _read_state_file(study_directory)
    if not progress or progress.state != "running":
        return None
    host = str(progress.process).partition(" on ")[2]
    if host in ("", socket.gethostname()):
        return None
    try:
        age_seconds = time.time() - (study_directory / STATE_FILE_NAME).stat().st_mtime
    except OSError:
        return None
    return progress if abs(age_seconds) < _HEARTBEAT_TIMEOUT_SECONDS else None


def _is_busy(study_directory: Path) -> bool:
    return find_remote_job(study_directory) is not None or _is_locked(study_directory)


def read_job_progress(study_directory: Path) -> Progress | None:
    """Return the progress of the current or last job. The state of one whose process died is `interrupted`."""
    progress = _read_state_file(study_directory)
    if progress and progress.state == "running" and not _is_busy(study_directory):
        # The job may have finished normally between the read and the lock check.
        progress = _read_state_file(study_directory)
        if progress and progress.state == "running":
            return replace(progress, state="interrupted", message="The job died. The same command resumes it.")
    return progress


def find_running_job(study_directory: Path) -> Progress | None:
    progress = read_job_progress(study_directory)
    return progress if progress and progress.state == "running" else None


def build_busy_error(study_directory: Path) -> TopictideError:
    progress = _read_state_file(study_directory)
    holder = f"process {progress.process}" if progress and progress.state == "running" else "another process"
    if find_remote_job(study_directory):
        holder += f", which counts as running until it has been silent for {_HEARTBEAT_TIMEOUT_SECONDS} seconds"
    command = format_shell_command("cancel", study_directory)
    return TopictideError(f"{study_directory} is in use by {holder}. Wait for it, or stop it with: {command}")


def cancel_job(study_directory: Path, timeout_seconds: float = 0) -> bool:
    """Request cancellation, and wait up to `timeout_seconds` for the job to stop. Return False if none is running."""
    if not (progress := find_running_job(study_directory)):
        return False
    replace_text(study_directory / CANCEL_FILE_NAME, progress.job, sync=False)
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline and _is_busy(study_directory):
        time.sleep(0.02)
    return True
