"""Each model's predictions for the posts: one file for each model and segment.

These are the only files that are modified in place, since a slow model fills them in a random order. Writing a record
is idempotent, and a record that was never written is all zeros.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictide.core.domain.polarity import POLARITY_SCORES, is_sentiment
from topictide.core.errors import InsufficientDataError, format_shell_command
from topictide.core.storage import arrays
from topictide.core.storage.arrays import Array
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus, Segment
from topictide.core.storage.files import (
    generate_file_name,
    remove_unreferenced_files,
    rename_durably,
    resolve_stored_path,
    sync_file,
)
from topictide.core.storage.metadata import Metadata

# The values of a record's `state` field.
PENDING = 0  # The model has not processed the post yet.
UNSCORED = 1  # The model has no prediction, as for an unsupported language.
FIRST_CLASS = 2  # A scored post's state is this plus its class index.
# Probabilities are stored as integer multiples of 1 / PROBABILITY_SCALE, which keeps four decimals exact.
PROBABILITY_SCALE = 60_000
# The name of the scorer whose scores were loaded from a column of the input files.
INPUT_SCORER_NAME = "own"
_COLUMNS = "scorer, key, name, classes, files, corpus, reach, scored, unscored, used"


@dataclass(frozen=True)
class Scorer:
    """The stored predictions of one model."""

    directory: Path
    number: int
    key: str  # Identifies the model's contents, whereas `name` can be reused.
    name: str
    classes: list[str]
    file_name: str  # The common stem of its files.
    corpus_version: int  # The last version of the corpus that it scored completely.
    covered_post_count: int  # Every segment that starts before this post number has a file.
    scored_count: int
    unscored_count: int
    last_used: int  # From `Metadata.allocate_use_number`.

    @property
    def is_sentiment(self) -> bool:
        return is_sentiment(self.classes)

    @property
    def record_dtype(self) -> np.dtype[Any]:
        return np.dtype([("chances", "<u2", (len(self.classes),)), ("state", "u1")])

    def get_path(self, segment: Segment) -> Path:
        return resolve_stored_path(self.directory, self.file_name, f"{int(segment.first_post)}.npy")

    def read_records(self, segment: Segment, start: int = 0, stop: int | None = None) -> Array:
        """Return the records of the segment's rows `start:stop`. They are pending if the segment has no file yet."""
        if segment.first_post >= self.covered_post_count and not self.get_path(segment).exists():
            stop = segment.post_count if stop is None else stop
            return np.zeros(stop - start, self.record_dtype)
        return arrays.read_array(self.get_path(segment), start, stop)

    def read_rows(self, segment: Segment, rows: Array) -> Array:
        """Return the records of `rows` of the segment, in that order. `rows` must not be empty."""
        first_row = int(rows.min())
        return self.read_records(segment, first_row, int(rows.max()) + 1).take(rows - first_row)

    def fetch_records(self, corpus: Corpus, post_numbers: Array) -> Array:
        """Return the records of `post_numbers`, in that order."""
        records = np.empty(len(post_numbers), self.record_dtype)
        for segment, indices, rows in corpus.locate_posts(post_numbers):
            records[indices] = self.read_rows(segment, rows)
        return records

    def write_records(self, segment: Segment, rows: Array, probabilities: Array, class_indices: Array) -> None:
        """Store the predictions for `rows` of the segment.

        `probabilities` has shape (row_count, class_count), with values from 0 to 1. `class_indices` has shape
        (row_count,), and -1 marks a post as unscored.
        """
        records = np.zeros(len(rows), self.record_dtype)
        records["chances"] = np.rint(probabilities * PROBABILITY_SCALE)
        records["state"] = class_indices + FIRST_CLASS
        path = self.get_path(segment)
        if path.exists():
            stored_records = np.load(path, "r+")
            stored_records["chances"][rows] = records["chances"]
            # The state is written last, so that a record that a crash interrupts is still pending.
            stored_records["state"][rows] = records["state"]
            return
        all_records = np.zeros(segment.post_count, self.record_dtype)
        opaque_dtype = f"V{all_records.itemsize}"
        all_records.view(opaque_dtype)[rows] = records.view(opaque_dtype)
        temporary_path = path.with_name(f"{generate_file_name()}.tmp")
        arrays.save_array(temporary_path, all_records)
        rename_durably(temporary_path, path)

    def sync_files(self, segments: Sequence[Segment]) -> None:
        for path in filter(Path.exists, map(self.get_path, segments)):
            sync_file(path)

    def compute_scores(self, records: Array) -> NDArray[np.float64]:
        """Return P(positive) + P(neutral) / 2 for each record: from 0 to 1, or NaN for a post with no prediction."""
        scores = np.zeros(len(records))
        if self.is_sentiment:
            for class_index, name in enumerate(self.classes):
                scores += POLARITY_SCORES[name] / PROBABILITY_SCALE * records["chances"][:, class_index]
        return np.where(records["state"] >= FIRST_CLASS, scores, np.nan)


def list_scorers(catalogue: Catalogue) -> list[Scorer]:
    """Return all scorers, the most recently used first."""
    rows = catalogue.query(f"SELECT {_COLUMNS} FROM scorers ORDER BY used DESC")
    return [
        Scorer(catalogue.scores_directory, number, key, name, json.loads(classes), *remaining_fields)
        for number, key, name, classes, *remaining_fields in rows
    ]


def find_default_scorer(catalogue: Catalogue) -> Scorer | None:
    """Return the most recently used sentiment scorer, preferring one that has scored every post."""
    corpus_version = Metadata(catalogue).corpus_version
    scorers = [scorer for scorer in list_scorers(catalogue) if scorer.is_sentiment]
    for scorer in scorers:
        if scorer.corpus_version == corpus_version:
            return scorer
    return scorers[0] if scorers else None


def find_scorer(catalogue: Catalogue, name: str | None = None) -> Scorer:
    """Return the default scorer, or the one with this `name`, which may also be the path of the model's directory."""
    if name is None and (scorer := find_default_scorer(catalogue)):
        return scorer
    scorers_by_name = {scorer.name: scorer for scorer in list_scorers(catalogue)}
    if name is not None and (scorer := scorers_by_name.get(name) or scorers_by_name.get(Path(name).name)):
        return scorer
    model_arguments = ("--model", name) if name else ()
    command = format_shell_command("score", catalogue.directory, *model_arguments)
    alternatives = f" Its models are {', '.join(scorers_by_name)}." if scorers_by_name and name else ""
    raise InsufficientDataError(
        f"The study has no {name or 'sentiment'} scores.{alternatives} Score its posts with: {command}"
    )


def get_or_create_scorer(catalogue: Catalogue, key: str, name: str, classes: list[str]) -> Scorer:
    """Return the scorer with this `key`. If one is created, an older scorer called `name` is renamed."""
    with catalogue.transaction():
        if not catalogue.value("SELECT 1 FROM scorers WHERE key = ?", key):
            catalogue.query("UPDATE scorers SET name = name || '-' || scorer WHERE name = ?", name)
            use_number = Metadata(catalogue).allocate_use_number()
            row = (None, key, name, json.dumps(classes), generate_file_name(), 0, 0, 0, 0, use_number)
            catalogue.insert(f"scorers ({_COLUMNS})", [row])
        return next(scorer for scorer in list_scorers(catalogue) if scorer.key == key)


def update_scorer(catalogue: Catalogue, scorer: Scorer, **changes: int) -> None:
    """`changes` are fields of `Scorer`."""
    # The first field, the directory, is not stored.
    columns = dict(zip((field.name for field in fields(Scorer)[1:]), _COLUMNS.split(", "), strict=True))
    assignments = ", ".join(f"{columns[name]} = ?" for name in changes)
    catalogue.query(f"UPDATE scorers SET {assignments} WHERE scorer = ?", *changes.values(), scorer.number)


def remove_unused_scores(catalogue: Catalogue) -> None:
    """Delete the scorers that have processed no post, and the files that no scorer refers to."""
    catalogue.query("DELETE FROM scorers WHERE scored + unscored = 0")
    remove_unreferenced_files(catalogue.scores_directory, {scorer.file_name for scorer in list_scorers(catalogue)})
