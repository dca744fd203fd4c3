"""A job's progress, as reported to the commands, the app and the Python API."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from topictide.core.errors import JobCancelledError

CANCELLED_MESSAGE = "Cancelled. What was finished is kept, and the same command resumes from there."


@dataclass(frozen=True)
class Progress:
    """A snapshot of a job. The field names are stored in job.json."""

    job: str = ""
    process: str = ""
    state: str = "running"  # then finished, cancelled, failed or interrupted
    stage: str = "starting"  # then checking, loading, deduplicating, scoring, choosing, encoding, fitting, matching
    message: str = ""
    compiling: bool = False
    model: str = ""  # the model that is scoring
    run: int | None = None
    done: int = 0  # bytes, posts or, while fitting, slices
    total: int = 0
    batches_done: int = 0
    batches_total: int = 0
    posts_per_second: float = 0
    seconds_left: float | None = None
    slice: str = ""
    preview_of: str = ""  # the slice that the losses and topics belong to
    losses: list[float] = field(default_factory=list)
    topics: list[tuple[str, bool]] = field(default_factory=list)  # the words so far, and whether the topic is new


class ProgressReporter:
    """Receives a job's updates and passes each new `Progress` to `listener`. Set `cancel_event` to cancel the job."""

    def __init__(self, listener: Callable[[Progress], object] | None = None) -> None:
        self.progress = Progress()
        self.cancel_event = threading.Event()
        self._listener = listener
        self._lock = threading.Lock()
        self._compilation_start_time = 0.0
        self._compilation_seconds = 0.0

    def update_progress(self, **changes: Any) -> None:
        """Change fields of `progress`, or raise JobCancelledError if `cancel_event` is set."""
        if self.cancel_event.is_set():
            raise JobCancelledError(CANCELLED_MESSAGE)
        self.set_progress(**changes)

    def set_progress(self, **changes: Any) -> None:
        """Change fields of `progress` without checking for cancellation."""
        with self._lock:
            self.progress = replace(self.progress, **changes)
        if self._listener:
            self._listener(self.progress)

    def begin_stage(self, stage: str, total: int = 0) -> None:
        self.update_progress(stage=stage, done=0, total=total, model="", seconds_left=None, posts_per_second=0)

    def set_compiling(self, is_compiling: bool) -> None:
        if is_compiling:
            self._compilation_start_time = time.monotonic()
        else:
            self._compilation_seconds += time.monotonic() - self._compilation_start_time
        self.set_progress(compiling=is_compiling)

    def read_clock(self) -> float:
        """Return monotonic seconds that exclude compilation, so that it does not distort rates and estimates."""
        now = self._compilation_start_time if self.progress.compiling else time.monotonic()
        return now - self._compilation_seconds
