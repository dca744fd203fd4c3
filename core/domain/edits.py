"""One entry of the edit log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Edit:
    """A change by the user to the consolidated topic whose id is `consolidated`. A stop word has the id 0.

    The type of `value` depends on `kind`:

        label, theme, note, stop-word   str
        junk                            bool
        merge                           the id of the other consolidated topic
        split                           [the id of the later part, its first day]

    `covers` holds the numbers of the edits that the user saw and meant to replace. A concurrent edit is not among
    them, and so stays in effect.
    """

    kind: str
    consolidated: int
    value: Any
    covers: Sequence[int] = ()
    words: str = ""  # the topic's top words, which identify it after its run is deleted
    number: int = 0  # the position in the log, or 0 if the edit is not recorded yet
