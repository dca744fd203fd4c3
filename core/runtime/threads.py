"""Parallel execution on a thread pool.

`map_parallel`, `prefetch_items` and `SerialExecutor` choose their threads by where they are called:

- Inside `use_threads`, they share that block's pool.
- On a pool's worker thread, they run inline. The other workers already have the remaining cores, and a worker that
  waited for a task queued behind it would deadlock.
- Anywhere else, they use a temporary pool with one thread per available core. This includes threads that were not
  started by this module, which do not inherit a `use_threads` block.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self

import polars as pl
from threadpoolctl import threadpool_limits


class _Pool(NamedTuple):
    """The workers that assist the calling thread. Without an `executor`, the calling thread runs every task."""

    executor: ThreadPoolExecutor | None
    worker_count: int


_INLINE_POOL = _Pool(executor=None, worker_count=0)
_current_pool: ContextVar[_Pool | None] = ContextVar("current_pool", default=None)


def _count_available_cores() -> int:
    # Polars respects the process's CPU affinity and cgroup quota, unless POLARS_MAX_THREADS overrides them.
    return min(pl.thread_pool_size(), os.cpu_count() or 1)


def _create_pool(thread_count: int) -> _Pool:
    """`thread_count` includes the calling thread. Worker threads start on demand."""
    worker_count = thread_count - 1
    if worker_count < 1:
        return _INLINE_POOL
    executor = ThreadPoolExecutor(worker_count, initializer=_current_pool.set, initargs=(_INLINE_POOL,))
    return _Pool(executor, worker_count)


@contextmanager
def _acquire_pool() -> Iterator[_Pool]:
    """Yield the current pool or else a temporary one, whose threads exit once its submitted tasks are done."""
    pool = _current_pool.get()
    if pool is not None:
        yield pool
        return
    pool = _create_pool(_count_available_cores())
    try:
        yield pool
    finally:
        if pool.executor:
            pool.executor.shutdown(wait=False)


@contextmanager
def use_threads(threads: int | None) -> Iterator[int]:
    """Share one pool within the block, and limit BLAS to one thread. Yield the thread count, including the caller.

    `threads` is capped at the number of available cores, which is also the default.
    """
    thread_count = _count_available_cores()
    if threads:
        thread_count = min(int(threads), thread_count)
    # BLAS threads would compete with the pool for cores, and their sums depend on the thread count.
    with threadpool_limits(1, user_api="blas"), _unwrap_keyboard_interrupt():
        pool = _create_pool(thread_count)
        token = _current_pool.set(pool)
        try:
            yield thread_count
        finally:
            _current_pool.reset(token)
            if pool.executor:
                pool.executor.shutdown()


@contextmanager
def _unwrap_keyboard_interrupt() -> Iterator[None]:
    """Re-raise a KeyboardInterrupt that numba wrapped in SystemError because it arrived while a kernel ran."""
    try:
        yield
    except SystemError as error:
        root_cause: BaseException = error
        while root_cause.__cause__:
            root_cause = root_cause.__cause__
        if isinstance(root_cause, KeyboardInterrupt):
            raise root_cause from None
        raise


def map_parallel[Result](task: Callable[[int], Result], count: int) -> list[Result]:
    """Return `[task(0), ..., task(count - 1)]`, computed by the calling thread and any workers that start in time.

    Unlike OpenMP's threads, these never spin or wait for a worker that has not started, so other processes cannot
    stall them.
    """
    pending_indices = iter(range(count))
    results: dict[int, Result] = {}

    def run_pending_tasks() -> None:
        for index in pending_indices:
            results[index] = task(index)

    with _acquire_pool() as pool:
        futures = []
        if pool.executor:
            futures = [pool.executor.submit(run_pending_tasks) for _ in range(min(pool.worker_count, count - 1))]
        try:
            run_pending_tasks()
        finally:
            # After a failure, exhaust the indices so that no task starts, and wait for the running tasks so that none
            # is still writing when the caller cleans up.
            deque(pending_indices, maxlen=0)
            for future in futures:
                if not future.cancel():
                    future.result()
    return [results[index] for index in range(count)]


def prefetch_items[Result](items: Iterator[Result]) -> Generator[Result]:
    """Yield `items`, producing the next one on a worker thread while the current one is in use. Stop at None.

    Outside `use_threads`, prefetching starts only once the second item has been requested. A caller that takes just
    the first, such as a file preview, would otherwise wait for an item that it discards.
    """
    item = next(items, None)
    if item is not None and _current_pool.get() is None:
        yield item
        item = next(items, None)
    with _acquire_pool() as pool:
        while item is not None:
            future = pool.executor.submit(next, items, None) if pool.executor else None
            try:
                yield item
                # If no worker has started on the next item, it is produced here.
                item = future.result() if future and not future.cancel() else next(items, None)
            finally:
                # A caller that stops early may go on to close the file that the worker is reading.
                if future and not future.cancel():
                    wait([future])


class SerialExecutor:
    """Runs tasks on a worker thread, one at a time and in order, while the calling thread continues."""

    def __init__(self) -> None:
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()

    def submit(self, task: Callable[[], None]) -> None:
        """Wait for the previous task, then start `task`. If the previous task failed, raise its exception instead."""
        self.wait()
        with _acquire_pool() as pool:
            if pool.executor:
                self._pending = pool.executor.submit(task)
            else:
                task()

    def wait(self) -> None:
        """Wait for the pending task, and raise its exception if it failed."""
        future = self._pending
        self._pending = None
        if future:
            future.result()
