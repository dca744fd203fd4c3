"""The files of a fitted slice: its dictionary, every post's main topic, and every post's subject."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from topictide.core.domain.records import Slice, Topic
from topictide.core.storage import arrays
from topictide.core.storage.arrays import Array
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.files import resolve_stored_path
from topictide.core.storage.runs import get_slice_path

# A row of posts.npy. `topic` is the number of the post's slice topic, or -1 for a post with no known word.
SLICE_ASSIGNMENT_DTYPE = np.dtype([("post", "<u4"), ("topic", "<i2"), ("typicality", "<f2")])
# A row of subjects.npy, for the same post. `member` is the number of the topic through which the post belongs to a
# consolidated topic, or -1. `confidence` is from 0 to 1, and NaN where there is none.
SUBJECT_ASSIGNMENT_DTYPE = np.dtype([("member", "<i2"), ("member_typicality", "<f2"), ("confidence", "<f2")])
# Both together. In a slice that is not measured, `member` is `topic`.
ASSIGNMENT_DTYPE = np.dtype(SLICE_ASSIGNMENT_DTYPE.descr + SUBJECT_ASSIGNMENT_DTYPE.descr)

_READ_BATCH_SIZE = 1 << 20
# The number of contiguous ranges that `sample_assignments` reads.
_SAMPLE_RANGE_COUNT = 7


def get_subjects_path(catalogue: Catalogue, file_name: str) -> Path:
    return resolve_stored_path(catalogue.runs_directory, file_name, "subjects.npy")


def get_number_field(topic: Topic) -> str:
    """Return the field of `ASSIGNMENT_DTYPE` that holds `topic.number` for the topic's posts.

    The number -1 selects the posts that have no consolidated topic.
    """
    return "member" if topic.is_measured or topic.number < 0 else "topic"


def read_assignment_range(catalogue: Catalogue, time_slice: Slice, start: int, stop: int) -> Array:
    """Return the `ASSIGNMENT_DTYPE` records of the slice's posts from index `start` to `stop`."""
    slice_rows = arrays.read_array(get_slice_path(catalogue, time_slice, "posts.npy"), start, stop)
    assignments = np.empty(len(slice_rows), ASSIGNMENT_DTYPE)
    assignments[["post", "topic", "typicality"]] = slice_rows
    if time_slice.measurement:
        path = get_subjects_path(catalogue, time_slice.measurement.file_name)
        assignments[["member", "member_typicality", "confidence"]] = arrays.read_array(path, start, stop)
    else:
        assignments["member"] = slice_rows["topic"]
        assignments["member_typicality"] = slice_rows["typicality"]
        assignments["confidence"] = np.nan
    return assignments


def read_assignments(catalogue: Catalogue, time_slice: Slice, batch_size: int = _READ_BATCH_SIZE) -> Iterator[Array]:
    """Yield batches of `ASSIGNMENT_DTYPE` records, in order of post number."""
    for start in range(0, time_slice.post_count, batch_size):
        yield read_assignment_range(catalogue, time_slice, start, start + batch_size)


def sample_assignments(catalogue: Catalogue, time_slice: Slice, max_count: int) -> Array:
    """Return all assignments or, if there are more than `max_count`, evenly spaced ranges of up to that total."""
    if time_slice.post_count <= max_count:
        return read_assignment_range(catalogue, time_slice, 0, max_count)
    range_size = max_count // _SAMPLE_RANGE_COUNT
    starts = (time_slice.post_count * index // _SAMPLE_RANGE_COUNT for index in range(_SAMPLE_RANGE_COUNT))
    return np.concatenate([read_assignment_range(catalogue, time_slice, start, start + range_size) for start in starts])


def save_dictionary(catalogue: Catalogue, time_slice: Slice, words: Array, dictionary: Array) -> None:
    """Store `words`, the word numbers, with `dictionary`, of shape (word_count, topic_count)."""
    rows = np.empty(len(words), [("word", "<i4"), ("weights", "<f4", dictionary.shape[1:])])
    rows["word"] = words
    rows["weights"] = dictionary
    arrays.save_array(get_slice_path(catalogue, time_slice, "dictionary.npy"), rows)


def read_dictionary(catalogue: Catalogue, time_slice: Slice) -> tuple[Array, Array]:
    """Return the word numbers, shape (word_count,), and the weights, shape (word_count, topic_count)."""
    rows = arrays.read_array(get_slice_path(catalogue, time_slice, "dictionary.npy"))
    return rows["word"].copy(), rows["weights"].copy()
