"""The files that were loaded, and examples of the records that were dropped from them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from topictide.core.storage.catalogue import Catalogue


class StoredInput(NamedTuple):
    number: int  # from 1, in the order of loading
    path: Path
    checksum: str  # SHA-256, in hexadecimal
    byte_count: int
    modified_ns: int
    layout: dict[str, Any]
    intake_counts: dict[str, int]


class DroppedRecord(NamedTuple):
    reason: str
    input_number: int
    line: int
    detail: str | None


def read_inputs(catalogue: Catalogue) -> list[StoredInput]:
    rows = catalogue.query("SELECT input, path, checksum, bytes, modified, layout, counts FROM inputs ORDER BY input")
    return [
        StoredInput(number, Path(path), checksum, byte_count, modified_ns, json.loads(layout), json.loads(counts))
        for number, path, checksum, byte_count, modified_ns, layout, counts in rows
    ]


def save_inputs(catalogue: Catalogue, inputs: Iterable[StoredInput]) -> None:
    rows = (
        (number, str(path), checksum, byte_count, modified_ns, json.dumps(layout), json.dumps(counts))
        for number, path, checksum, byte_count, modified_ns, layout, counts in inputs
    )
    catalogue.insert("inputs (input, path, checksum, bytes, modified, layout, counts)", rows)


def read_dropped_records(catalogue: Catalogue) -> list[DroppedRecord]:
    rows = catalogue.query("SELECT reason, input, line, detail FROM dropped ORDER BY input, line")
    return [DroppedRecord(*row) for row in rows]


def replace_dropped_records(catalogue: Catalogue, records: Iterable[DroppedRecord]) -> None:
    with catalogue.transaction():
        catalogue.query("DELETE FROM dropped")
        catalogue.insert("dropped (reason, input, line, detail)", records)
