"""The `baseline` column of the labels table: checksums of a row as it was exported.

An import compares each cell with its checksum, to tell a cell that was edited in the sheet from one that is stale.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from topictide.core.domain.edits import Edit

FIELDS = ("label", "theme", "note", "junk")

_CHECKSUM_LENGTH = 5
# The prefix keeps a spreadsheet from reading the hexadecimal digits as a number.
_BASELINE_PATTERN = re.compile(rf"r(\d{{1,15}})-((?:[0-9a-f]{{{_CHECKSUM_LENGTH}}}){{{len(FIELDS) + 2}}})")


def compute_checksum(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:_CHECKSUM_LENGTH]


def compute_edit_checksum(edit: Edit) -> str:
    return compute_checksum((edit.kind, edit.consolidated, edit.value, edit.words))


class Baseline(NamedTuple):
    """A study stores checksums of this record's repr, so the names of the class and its fields must not change."""

    edit_number: int  # of the topic's latest edit, or 0 if it had none
    edit_checksum: str
    words_checksum: str
    cell_checksums: dict[str, str]  # by field


def format_baseline(cells: Mapping[str, str | bool], words: str, edits: Iterable[Edit]) -> str:
    """`cells` has a value for each of `FIELDS`, and `edits` are those of the row's topic."""
    latest_edit = max(edits, key=lambda edit: edit.number, default=Edit("", 0, ""))
    checksums = map(compute_checksum, (words, *(cells[field] for field in FIELDS)))
    return f"r{latest_edit.number}-{compute_edit_checksum(latest_edit)}{''.join(checksums)}"


def parse_baseline(text: str) -> Baseline | None:
    if not (match := _BASELINE_PATTERN.fullmatch(text)):
        return None
    edit_checksum, words_checksum, *cell_checksums = re.findall("." * _CHECKSUM_LENGTH, match[2])
    return Baseline(int(match[1]), edit_checksum, words_checksum, dict(zip(FIELDS, cell_checksums, strict=True)))
