"""The decorators that compile kernels with numba, and the on-disk cache of their machine code.

Three of numba's private names are used, all in this module: `_cache`, `_load_overload` and `_nrt`. Check them when
raising the upper bound on numba's version.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast

import numba
from numba import extending
from numba.core import caching, event, runtime

from topictide.core.errors import TopictideError
from topictide.core.runtime.fingerprint import compute_kernel_fingerprint, hash_module_source


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a single-threaded kernel on its first call, and cache it on disk. It releases the GIL while it runs."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        dispatcher._cache = _KernelCache(function)
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
        raise TopictideError(
            "Compiled code cannot be cached, because no cache directory is writable. "
            "Set the environment variable NUMBA_CACHE_DIR to a writable directory."
        ) from error
    return cast(Function, dispatcher)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that is inlined into kernels. It must not allocate arrays.

    Reference counting is disabled, because counting references to its arguments would cost more than its body.
    """
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function))


def jit_callable[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function that remains plain Python for other callers."""
    return cast(Function, extending.register_jitable(function))


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache whose entries are keyed by the kernel's fingerprint as well as its signature.

    numba checks only the kernel's own file, although it compiles in functions and constants from other files.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._function = function

    @cached_property
    def _fingerprint(self) -> str:
        # Computed on the first call, because a kernel may use globals that are defined below it.
        # This module's source is included because it sets the compiler's options.
        return compute_kernel_fingerprint(self._function) + hash_module_source(__name__)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        super().save_overload((signature, self._fingerprint), compile_result)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports numba's whole compiler and SciPy, but cached code needs only the runtime.
        # Skipping that cuts a process's first kernel call from 0.34 s to 0.06 s (numba 0.68, 2 cores).
        runtime.rtsys.initialize(context)
        try:
            return self._load_overload((signature, self._fingerprint), context)
        except ImportError, AttributeError:
            # An upgrade leaves the old index behind, and it may name classes that have since moved.
            self.flush()
            return None


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Reports only the outermost compilation, since compiling a kernel also compiles the functions that it calls."""

    def __init__(self, on_change: Callable[[bool], None]) -> None:
        self._on_change = on_change
        self._depth = 0

    def on_start(self, _: object) -> None:
        self._depth += 1
        if self._depth == 1:
            self._on_change(True)

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._on_change(False)


@contextmanager
def watch_compilation(on_change: Callable[[bool], None]) -> Iterator[None]:
    """Call `on_change(True)` when numba starts compiling and `on_change(False)` when it ends, but not on cache hits."""
    with event.install_listener("numba:compile", _CompilationListener(on_change)):
        yield
