"""A hash of everything that is compiled into a kernel, for use in its cache key.

Starting from the kernel, every global that the code refers to is followed, through any number of modules:

- A function of this package contributes its bytecode and its module's source, and its own globals are followed.
- A constant contributes its value, because numba freezes globals at compile time. It therefore does not matter which
  modules the value was imported or derived from, and other edits to those modules do not cause a recompilation.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE_PREFIX = "topictide."


def compute_kernel_fingerprint(function: Callable[..., Any]) -> str:
    """Return a hexadecimal digest of `function` and its dependencies that is the same in every process."""
    descriptions = _describe_value(function, names=(), visited=set())
    return hashlib.sha256("\n".join(descriptions).encode()).hexdigest()


@cache
def hash_module_source(module_name: str) -> str:
    """Return a hexadecimal digest of the source file of an imported module."""
    return hashlib.sha256(Path(inspect.getfile(sys.modules[module_name])).read_bytes()).hexdigest()


def _describe_value(value: Any, names: tuple[str, ...], visited: set[object]) -> Iterator[str]:
    """Yield strings that identify `value`.

    `names` are the global and attribute names in the code that refers to `value`. They select a module's attributes.
    `visited` holds what has been described already, which ends recursion.
    """
    if isinstance(value, ModuleType):
        yield from _describe_module(value, names, visited)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, tuple):
        yield f"{type(value).__name__} {getattr(value, '_fields', len(value))}"
        for item in value:
            yield from _describe_value(item, names, visited)
    elif isinstance(value, frozenset):
        # The order of iteration differs between processes.
        yield str(sorted(map(repr, value)))
    elif hasattr(value, "__qualname__"):
        # numba's dispatchers and intrinsics wrap the function that defines them.
        yield from _describe_definition(inspect.unwrap(value), visited)
    else:
        yield f"{type(value).__name__} {value}"


def _describe_module(module: ModuleType, names: tuple[str, ...], visited: set[object]) -> Iterator[str]:
    yield module.__name__
    if not f"{module.__name__}.".startswith(_PACKAGE_PREFIX) or (module, names) in visited:
        return
    visited.add((module, names))
    for name in names:
        if hasattr(module, name):
            yield from _describe_value(getattr(module, name), names, visited)


def _describe_definition(definition: Any, visited: set[object]) -> Iterator[str]:
    """Describe a function or a class. One from another package is identified by its name alone."""
    yield definition.__qualname__
    module_name = getattr(definition, "__module__", None) or ""
    if not module_name.startswith(_PACKAGE_PREFIX) or definition in visited:
        return
    visited.add(definition)
    yield hash_module_source(module_name)
    if isinstance(definition, FunctionType):
        yield from _describe_code(definition.__code__, definition.__globals__, visited)
        closure_values = tuple(cell.cell_contents for cell in definition.__closure__ or ())
        yield from _describe_value((definition.__defaults__, closure_values), definition.__code__.co_names, visited)


def _describe_code(code: CodeType, namespace: dict[str, Any], visited: set[object]) -> Iterator[str]:
    # The bytecode is included as well as the source, because a file can be edited after it was imported.
    yield code.co_code.hex()
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, namespace, visited)
        else:
            yield from _describe_value(constant, (), visited)
    for name in code.co_names:
        yield name
        if name in namespace:
            yield from _describe_value(namespace[name], code.co_names, visited)
