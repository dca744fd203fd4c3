"""A list of posts that grows while a search is running."""

from bisect import bisect_right

import numpy as np

from topictide.core.domain.records import Slice, Topic
from topictide.core.storage.arrays import Array


class SearchResults:
    """The assignments of the matching posts, in batches. One thread may append while another reads."""

    def __init__(self) -> None:
        self._batches: list[tuple[Slice, Array]] = []
        self._offsets = [0]  # the index of each batch's first post, followed by the total count

    def __len__(self) -> int:
        return self._offsets[-1]

    def append(self, time_slice: Slice, assignments: Array) -> None:
        if len(assignments):
            self._batches.append((time_slice, assignments))
            self._offsets.append(len(self) + len(assignments))

    def get_post_numbers(self, start: int, stop: int) -> Array:
        """Return the post numbers of the results from index `start` up to, but not including, `stop`."""
        post_numbers = [np.empty(0, np.uint32)]
        for batch_index in range(self._find_batch_index(start), self._find_batch_index(stop - 1) + 1):
            _, assignments = self._batches[batch_index]
            offset = self._offsets[batch_index]
            post_numbers.append(assignments["post"][max(0, start - offset) : stop - offset])
        return np.concatenate(post_numbers)

    def get_topic(self, index: int) -> Topic | None:
        """Return the main topic of the result at `index`, or None if that post is unassigned."""
        batch_index = self._find_batch_index(index)
        time_slice, assignments = self._batches[batch_index]
        topic_number = assignments["member"][index - self._offsets[batch_index]]
        return next((topic for topic in time_slice.member_topics if topic.number == topic_number), None)

    def _find_batch_index(self, index: int) -> int:
        return bisect_right(self._offsets, index) - 1
