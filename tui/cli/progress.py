"""Progress and messages, on standard error."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO, cast

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from topictide.core.runtime.progress import Progress
from topictide.tui.formatting import COMPILING_MESSAGE, build_progress_bars
from topictide.tui.sanitizing import make_plain_text


class _BestEffortStderr:
    """Standard error, except that a write to a closed terminal or pipe is discarded and cannot end a job."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            sys.stderr.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            sys.stderr.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


stderr_console = Console(file=cast(TextIO, _BestEffortStderr()), soft_wrap=True)


def ignore_hangup() -> None:
    """Keep this process running when its terminal closes, as it does when an SSH connection drops."""
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _render_progress_bars(progress: Progress) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    bar_width = max(10, min(50, stderr_console.width - 52))
    for bar in build_progress_bars(progress):
        grid.add_row(bar.title.ljust(8), ProgressBar(bar.total or None, bar.done, width=bar_width), bar.details)
    return Group(grid, COMPILING_MESSAGE) if progress.compiling else grid


def print_messages(*lines: str) -> None:
    for line in lines:
        stderr_console.print(make_plain_text(line))


@contextmanager
def show_progress() -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that updates live progress bars. Without a terminal, only the compiling message is printed."""
    latest_progress: Progress | None = None
    has_printed_compiling_message = False

    def report_progress(progress: Progress) -> None:
        nonlocal latest_progress, has_printed_compiling_message
        latest_progress = progress
        if not live.is_started:
            live.start()
        if progress.compiling and not has_printed_compiling_message and not stderr_console.is_terminal:
            has_printed_compiling_message = True
            print_messages(COMPILING_MESSAGE)

    live = Live(
        console=stderr_console,
        transient=True,
        refresh_per_second=8,
        redirect_stdout=False,
        redirect_stderr=False,
        get_renderable=lambda: _render_progress_bars(latest_progress or Progress()),
    )
    try:
        yield report_progress
    finally:
        live.stop()
