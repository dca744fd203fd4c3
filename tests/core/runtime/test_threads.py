import os
import signal
import threading
import time
from functools import partial

import numpy as np
import pytest

from topictide.core.runtime import threads
from topictide.core.runtime.ragged import copy_spans
from topictide.core.runtime.threads import SerialExecutor, map_parallel, prefetch_items, use_threads

TIMEOUT_SECONDS = 60


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(threads, "_count_available_cores", lambda: 3)


def collect_thread_ids():
    """Return the ids of the threads that run the tasks of map_parallel, prefetch_items and SerialExecutor."""

    def get_thread_id(_):
        time.sleep(0.005)
        return threading.get_ident()

    thread_ids = set(map_parallel(get_thread_id, 4))
    for thread_id in prefetch_items(map(get_thread_id, range(3))):
        thread_ids.add(get_thread_id(None))
        thread_ids.add(thread_id)
    with SerialExecutor() as executor:
        executor.submit(lambda: thread_ids.add(threading.get_ident()))
    return thread_ids


def test_sigint_during_a_kernel_raises_keyboard_interrupt(request):
    # A shell starts its background jobs with the signal ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    starts = np.zeros(2000, np.int64)
    items = np.zeros(5000, np.int32)
    copy_spans(starts, starts, items)
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt), use_threads(1):
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
            while True:
                copy_spans(starts, starts + len(items), items)


def test_map_parallel_leaves_no_task_running_after_a_failure():
    main_thread_id = threading.get_ident()
    started = []
    finished = []

    def run_task(index):
        if threading.get_ident() == main_thread_id:
            raise ZeroDivisionError
        started.append(index)
        time.sleep(0.02)
        finished.append(index)

    with use_threads(2):
        with pytest.raises(ZeroDivisionError):
            map_parallel(run_task, 100)
        assert started == finished
        assert len(finished) < 99


def test_serial_executor_runs_no_task_after_a_failure():
    completed = []
    with use_threads(2), pytest.raises(ZeroDivisionError), SerialExecutor() as executor:
        for task in (partial(completed.append, 1), lambda: 1 / 0, partial(completed.append, 2)):
            executor.submit(task)
    assert completed == [1]


def test_closing_prefetch_items_waits_for_the_pending_item():
    started = threading.Event()
    finished = []

    def generate_items():
        yield 1
        started.set()
        time.sleep(0.05)
        finished.append(2)
        yield 2

    with use_threads(2) as thread_count:
        items = prefetch_items(generate_items())
        assert next(items) == 1
        assert thread_count == 1 or started.wait(TIMEOUT_SECONDS)
        items.close()
        assert finished == ([2] if thread_count == 2 else [])


@pytest.mark.usefixtures("three_cores")
def test_calls_outside_use_threads_run_in_parallel_and_leave_no_threads():
    initial_threads = set(threading.enumerate())
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)
    assert sorted(map_parallel(lambda _: barrier.wait(), 3)) == [0, 1, 2]

    is_prefetched = threading.Event()

    def generate_items():
        yield from (1, 2)
        is_prefetched.set()

    for item in prefetch_items(generate_items()):
        assert item == 1 or is_prefetched.wait(TIMEOUT_SECONDS)

    thread_ids = []
    with SerialExecutor() as executor:
        executor.submit(lambda: thread_ids.append(threading.get_ident()))
    assert len(thread_ids) == 1
    assert threading.get_ident() not in thread_ids

    for thread in set(threading.enumerate()) - initial_threads:
        thread.join(TIMEOUT_SECONDS)
        assert not thread.is_alive()


@pytest.mark.usefixtures("three_cores")
def test_taking_one_item_outside_use_threads_prefetches_nothing():
    source = iter([1, 2])
    items = prefetch_items(source)
    assert next(items) == 1
    time.sleep(0.02)
    items.close()
    assert list(source) == [2]


@pytest.mark.usefixtures("three_cores")
def test_nested_calls_on_a_worker_thread_run_inline():
    results = []
    with use_threads(None), SerialExecutor() as executor:
        executor.submit(lambda: results.append((threading.get_ident(), collect_thread_ids())))
    [(worker_id, nested_thread_ids)] = results
    assert worker_id != threading.get_ident()
    assert nested_thread_ids == {worker_id}


@pytest.mark.usefixtures("three_cores")
def test_a_thread_count_of_one_uses_only_the_calling_thread():
    with use_threads(1):
        assert collect_thread_ids() == {threading.get_ident()}
