"""The cache of sentence vectors: one file for each encoder and segment. Any file can be deleted between jobs.

A file has one flag byte per post, which is 1 once the post is encoded, and then `dimension` int8 components per post.
It is created sparse, at its full size, and filled in place.
"""

import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from topictide.core.errors import TopictideError
from topictide.core.storage.arrays import Array
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Segment
from topictide.core.storage.files import create_directory, resolve_stored_path

_INT8_MAX = 127


class VectorCache:
    """The vectors of the encoder that `key` identifies. Writing requires the study's lock."""

    def __init__(self, catalogue: Catalogue, key: str, dimension: int) -> None:
        self.dimension = dimension
        self._directory = catalogue.vectors_directory
        self._key = key

    def read_encoded_mask(self, segment: Segment) -> NDArray[np.bool_]:
        """Return whether each post of `segment` has a vector. None has if the file is missing or truncated."""
        if not self._has_complete_file(segment):
            return np.zeros(segment.post_count, np.bool_)
        return np.asarray(np.fromfile(self._get_path(segment), np.uint8, segment.post_count) == 1)

    def read_vectors(self, segment: Segment, rows: Array) -> NDArray[np.float32]:
        """Return the unit vectors of `rows` of the segment, with shape (len(rows), dimension)."""
        path = self._get_path(segment)
        if not self.read_encoded_mask(segment)[rows].all():
            raise TopictideError(f"{path} lacks the vectors of some posts. Run the command again to encode them.")
        # The mapping lasts only for this call, so the pages that it reads do not accumulate in the process.
        stored_vectors = np.memmap(path, np.int8, "r", segment.post_count, (segment.post_count, self.dimension))
        vectors = np.asarray(stored_vectors[rows], np.float32)
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=1)[:, None]
        return vectors

    def write_vectors(self, segment: Segment, rows: Array, vectors: NDArray[np.float32]) -> None:
        """Store the directions of (len(rows), dimension) `vectors`. `rows` must be ascending and not empty."""
        # Each vector uses the whole int8 range. Its scale is not stored, since reading normalises it.
        max_magnitudes = np.abs(vectors).max(axis=1, keepdims=True).clip(min=1e-12)
        components = np.rint(vectors / max_magnitudes * _INT8_MAX).astype(np.int8)
        create_directory(self._directory)
        with self._get_path(segment).open("r+b" if self._has_complete_file(segment) else "wb") as file:
            file.truncate(self._compute_file_size(segment))
            _write_rows(file, segment.post_count, rows, components)
            # The components are on the disk before their flags, so no crash leaves a flag without its vector.
            file.flush()
            os.fsync(file.fileno())
            _write_rows(file, 0, rows, np.ones((len(rows), 1), np.int8))

    def _get_path(self, segment: Segment) -> Path:
        return resolve_stored_path(self._directory, segment.file_name, f"{self._key}.int8")

    def _compute_file_size(self, segment: Segment) -> int:
        return segment.post_count * (1 + self.dimension)

    def _has_complete_file(self, segment: Segment) -> bool:
        try:
            return self._get_path(segment).stat().st_size == self._compute_file_size(segment)
        except FileNotFoundError:
            return False


def _write_rows(file: BinaryIO, offset: int, rows: Array, values: NDArray[np.int8]) -> None:
    """Write `values` to `rows` of the matrix that starts at byte `offset`, with one call per range of rows.

    A memory map is not used, because a write to a sparse file's map on a full disk kills the process with SIGBUS.
    """
    range_starts = np.flatnonzero(np.diff(rows, prepend=rows[0]) != 1)
    for first_row, range_values in zip(rows[range_starts].tolist(), np.split(values, range_starts[1:]), strict=True):
        file.seek(offset + first_row * values.shape[1])
        file.write(range_values.tobytes())
