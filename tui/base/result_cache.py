"""Results that are computed on worker threads, for drawing code that must not block."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, cast

from topictide.core.errors import TopictideError

_MAX_RESULT_COUNT = 200
_MAX_QUEUE_LENGTH = 20


class ResultCache:
    """Results by slot and key. A slot names one kind of result, and has at most one worker at a time."""

    def __init__(
        self,
        start_worker: Callable[[Coroutine[Any, Any, None]], object],
        on_result: Callable[[], None],
        on_error: Callable[[TopictideError], None],
    ) -> None:
        self._start_worker = start_worker
        self._on_result = on_result
        self._on_error = on_error
        self._results: dict[tuple[str, Any], Any] = {}
        self._requests: dict[str, dict[Hashable, Callable[[], Any]]] = {}
        self._active_slots: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._active_slots)

    def request[Result](
        self, slot: str, key: Hashable, compute: Callable[[], Result], *, queued: bool = False
    ) -> Result | None:
        """Return the result of `compute` for `key`, or None until a thread has produced it, or if it failed.

        Only the latest request in `slot` is computed or, with `queued`, the latest few, newest first.
        """
        if (slot, key) not in self._results:
            requests = self._requests.setdefault(slot, {})
            requests.pop(key, None)
            requests[key] = compute
            if len(requests) > (_MAX_QUEUE_LENGTH if queued else 1):
                del requests[next(iter(requests))]
            if slot not in self._active_slots:
                self._active_slots.add(slot)
                self._start_worker(self._process_requests(slot))
        return cast(Result | None, self._results.get((slot, key)))

    def request_versioned[Result](
        self, slot: str, key: Hashable, version: Hashable, compute: Callable[[], Result]
    ) -> Result | None:
        """Like `request`, but return the previous version until `version` is ready, and keep one result in `slot`."""
        self.request(slot, (key, version), compute)
        latest_result = None
        latest_key = None
        for result_slot, versioned_key in list(self._results):
            if result_slot == slot and versioned_key[0] == key:
                latest_key = versioned_key
                latest_result = self._results[slot, versioned_key]
        for result_slot, versioned_key in list(self._results):
            if result_slot == slot and versioned_key != latest_key:
                del self._results[slot, versioned_key]
        return cast(Result | None, latest_result)

    async def _process_requests(self, slot: str) -> None:
        try:
            while self._requests[slot]:
                key, compute = self._requests[slot].popitem()
                if (slot, key) in self._results:
                    continue
                try:
                    self._results[slot, key] = await asyncio.to_thread(compute)
                except TopictideError as error:
                    self._results[slot, key] = None
                    self._on_error(error)
                if len(self._results) > _MAX_RESULT_COUNT:
                    del self._results[next(iter(self._results))]
                self._on_result()
        finally:
            self._active_slots.remove(slot)
