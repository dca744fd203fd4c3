"""Serial execution of the app's writes to a study."""

import asyncio
from collections.abc import Awaitable, Callable


class WriteQueue:
    """Runs writes one at a time, in the order submitted.

    Each is a plain asyncio task rather than a Textual worker, because closing a screen cancels its workers.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = asyncio.Lock()  # first in, first out

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    def submit(self, write: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Queue `write`. The caller is responsible for reporting the returned task's exception."""
        task = asyncio.create_task(self._run_write(write))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _run_write(self, write: Callable[[], Awaitable[None]]) -> None:
        async with self._lock:
            await write()

    async def join(self) -> bool:
        """Wait for the writes that are queued now, and return whether all of them succeeded."""
        if not self._tasks:
            return True
        finished_tasks, _ = await asyncio.wait(self._tasks)
        return all(task.exception() is None for task in finished_tasks)
