"""NumPy files, written and read in chunks so that memory use does not depend on their size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from topictide.core.errors import CorruptStudyError
from topictide.core.storage.files import create_durable_file

Array = NDArray[Any]


def save_array(path: Path, array: Array) -> None:
    """Write a one-dimensional array to a new file, durably."""
    with open_array_writer(path, array.dtype, len(array)) as append:
        append(array)


@contextmanager
def open_array_writer(path: Path, dtype: np.dtype[Any], length: int) -> Iterator[Callable[[Array], object]]:
    """Yield a function that appends a chunk to a new file. The chunks must total `length` elements."""
    with create_durable_file(path) as file:
        npy.write_array_header_1_0(
            file, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": (length,)}
        )
        yield lambda chunk: file.write(np.ascontiguousarray(chunk, dtype).data)


def read_array(path: Path, start: int = 0, stop: int | None = None) -> Array:
    """Return the elements `start:stop`. A missing or truncated file raises `CorruptStudyError`."""
    try:
        dtype, length, offset = _read_header(path)
        element_count = min(length, length if stop is None else stop) - start
        array = np.fromfile(path, dtype, element_count, offset=offset + start * dtype.itemsize)
    except (FileNotFoundError, ValueError) as error:
        raise CorruptStudyError(path) from error
    if len(array) < element_count:
        raise CorruptStudyError(path)
    return array


@lru_cache(maxsize=4096)
def _read_header(path: Path) -> tuple[np.dtype[Any], int, int]:
    """Return the dtype, the length and the data's byte offset. Headers never change, so they can be cached."""
    with path.open("rb") as file:
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        return dtype, shape[0], file.tell()
