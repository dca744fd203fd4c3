"""The study's metadata: typed access to the JSON values of the `facts` table."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from topictide.core.config.run_options import LoadOptions
from topictide.core.storage.catalogue import Catalogue


class LastLoad(NamedTuple):
    previous_version: int
    corpus_version: int
    first_changed_post: int  # The posts before this number kept their duplicate status.


class LastAdd(NamedTuple):
    run_number: int
    corpus_version: int
    last_previous_id: int  # The consolidated topics that the add created have higher ids.


class SheetImportRecord(NamedTuple):
    step: int
    cell_checksums: dict[str, str]


class _Field[Value]:
    """One row of `facts`. `default` is the JSON value that a missing row stands for."""

    def __init__(
        self,
        key: str,
        default: Any,
        decode: Callable[[Any], Value],
        encode: Callable[[Value], Any] = lambda value: value,
    ) -> None:
        self._key = key
        self._default = default
        self._decode = decode
        self._encode = encode

    def __get__(self, metadata: Metadata, owner: type) -> Value:
        return self._decode(metadata._read(self._key, self._default))

    def __set__(self, metadata: Metadata, value: Value) -> None:
        metadata._write(self._key, self._encode(value))


def _decode_pairs(pairs: list[list[Any]]) -> list[tuple[str, int]]:
    return [(word, count) for word, count in pairs]


class Metadata:
    """Each attribute is read from, or written to, the catalogue when it is accessed."""

    # The number of loads that were committed. It is 0 for a study without posts.
    corpus_version = _Field[int]("corpus_version", 0, int)
    load_options = _Field[LoadOptions]("loading", {}, lambda values: LoadOptions(**values), LoadOptions.to_dict)
    kept_mask_name = _Field[str]("kept_mask", "", str)
    column_names = _Field[list[str]]("columns", [], list)
    intake_counts = _Field[dict[str, int]]("intake", {}, dict)
    skipped_files = _Field[list[str]]("skipped", [], list)
    post_counts_by_day = _Field[dict[int, int]]("days", [], dict, lambda counts: sorted(counts.items()))
    top_words = _Field[list[tuple[str, int]]]("top_words", [], _decode_pairs)
    top_hashtags = _Field[list[tuple[str, int]]]("top_hashtags", [], _decode_pairs)
    last_load = _Field[LastLoad]("last_load", (0, 0, 0), LastLoad._make)
    last_add = _Field[LastAdd]("last_add", (0, 0, 0), LastAdd._make)
    last_consolidated_id = _Field[int]("consolidated_ids", 0, int)
    last_edit_step = _Field[int]("edit_steps", 0, int)

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def allocate_consolidated_ids(self, count: int = 1) -> range:
        """Return ids that no run of the study has used."""
        return self._allocate("consolidated_ids", count)

    def allocate_edit_step(self) -> int:
        return self._allocate("edit_steps", 1).start

    def allocate_use_number(self) -> int:
        """Return the next value of the counter that orders runs and models by their last use."""
        return self._allocate("uses", 1).start

    def read_library_versions(self, run_number: int) -> dict[str, str] | None:
        versions: dict[str, str] | None = self._read(f"versions of run {run_number}", None)
        return versions

    def save_library_versions(self, run_number: int, versions: dict[str, str]) -> None:
        self._write(f"versions of run {run_number}", versions)

    def read_sheet_imports(self, path_digest: str) -> list[SheetImportRecord]:
        return [SheetImportRecord(*record) for record in self._read(f"imports of {path_digest}", [])]

    def save_sheet_imports(self, path_digest: str, records: list[SheetImportRecord]) -> None:
        self._write(f"imports of {path_digest}", records)

    def _allocate(self, key: str, count: int) -> range:
        with self._catalogue.transaction():
            last_value = int(self._read(key, 0))
            self._write(key, last_value + count)
        return range(last_value + 1, last_value + 1 + count)

    def _read(self, key: str, default: Any) -> Any:
        text = self._catalogue.value("SELECT value FROM facts WHERE name = ?", key)
        return default if text is None else json.loads(text)

    def _write(self, key: str, value: Any) -> None:
        self._catalogue.insert("facts (name, value)", [(key, json.dumps(value))])
