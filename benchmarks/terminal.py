"""Running a program in a pseudo-terminal, and timing its output."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from typing import NamedTuple, Self

import pyte

from benchmarks.processes import compile_sources

# Chunks of output that arrive closer together than this belong to one frame.
_MAX_SECONDS_BETWEEN_CHUNKS = 0.003


class KeyResponse(NamedTuple):
    first_frame_seconds: float  # from the key press to the end of the first frame
    last_frame_seconds: float  # to the end of the last frame, which includes data read from disk
    byte_count: int


class Terminal:
    def __init__(self, *arguments: str, size: tuple[int, int]) -> None:
        """Start `python ARGUMENTS` in a terminal whose `size` is (width, height)."""
        compile_sources()
        width, height = size
        self._controller, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", height, width, 0, 0))
        environment = {**os.environ, "TERM": "xterm-256color", "COLUMNS": str(width), "LINES": str(height)}
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self._start_time = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=child,
            stdout=child,
            stderr=child,
            env=environment,
            start_new_session=True,
        )
        os.close(child)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        os.close(self._controller)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read_output(self, timeout: float) -> bytes:
        readable, _, _ = select.select([self._controller], [], [], timeout)
        return os.read(self._controller, 1 << 20) if readable else b""

    def send_keys(self, keys: str) -> None:
        os.write(self._controller, keys.encode())

    def wait_for_text(self, text: str) -> float:
        """Read until `text` is output, and return the seconds since the process started."""
        output = b""
        while text.encode() not in output:
            if not (chunk := self._read_output(60)):
                raise SystemExit(f"The screen never showed '{text}'.")
            output += chunk
        seconds = time.perf_counter() - self._start_time
        self._stream.feed(output)
        return seconds

    @property
    def screen(self) -> str:
        return "\n".join(self._screen.display)

    def _capture_cells(self) -> list[object]:
        return [list(map(line.__getitem__, range(self._screen.columns))) for line in self._screen.buffer.values()]

    def press_keys(self, keys: str, idle_timeout: float = 0.15) -> KeyResponse | None:
        """Send `keys` and read until there is no output for `idle_timeout` seconds. Return None if there was none.

        A frame is timed only if it changes the screen and has the line of tabs.
        """
        previous_cells = self._capture_cells()
        start_time = time.perf_counter()
        self.send_keys(keys)
        frame_times: list[float] = []
        frame_outputs: list[bytes] = []
        while chunk := self._read_output(idle_timeout if frame_times else max(idle_timeout, 0.4)):
            elapsed = time.perf_counter() - start_time
            if frame_times and elapsed - frame_times[-1] < _MAX_SECONDS_BETWEEN_CHUNKS:
                frame_times[-1] = elapsed
                frame_outputs[-1] += chunk
            else:
                frame_times.append(elapsed)
                frame_outputs.append(chunk)
        if not frame_times:
            return None

        change_times = []
        for elapsed, output in zip(frame_times, frame_outputs, strict=True):
            self._stream.feed(output)
            cells = self._capture_cells()
            if cells != previous_cells and self._screen.display[0].strip():
                change_times.append(elapsed)
                previous_cells = cells
        times = change_times or frame_times
        return KeyResponse(times[0], times[-1], sum(map(len, frame_outputs)))
