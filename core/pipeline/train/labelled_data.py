"""Labelled texts, read from a file in any input format, or from the posts that were checked in a study."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.config.paths import expand_user_path
from topictide.core.config.run_options import LoadOptions
from topictide.core.domain.polarity import POLARITY_BY_SPELLING
from topictide.core.errors import TopictideError
from topictide.core.ingestion.column_names import TEXT_NAMES, normalise_column_name
from topictide.core.ingestion.containers import list_members, translate_read_errors
from topictide.core.ingestion.formats import BatchLimits, read_parts
from topictide.core.ingestion.markup import clean_text, nullify_blanks
from topictide.core.ingestion.raw_batch import MALFORMED_COLUMN, RawBatch
from topictide.core.ingestion.sources import find_sources
from topictide.core.runtime.hashing import hash_strings, mix_integers
from topictide.core.storage.catalogue import Catalogue, is_study
from topictide.core.storage.checks import list_check_schemes, read_checks
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.texts import fetch_posts

# The normalised names of a label column, in order of preference.
_LABEL_NAMES = ("label", "class", "sentimentclass", "sentiment", "stance", "category", "polarity", "target", "标签")
_MAX_CLASS_COUNT = 20
_BATCH_LIMITS = BatchLimits(block_bytes=4 << 20, row_count=60_000)


@dataclass(frozen=True)
class LabelledData:
    texts: pl.Series
    labels: NDArray[np.intp]  # for each text, an index into `classes`
    sources: NDArray[np.intp]  # for each text, the number of its value of --source-column, from 0
    classes: list[str]
    skipped_row_count: int = 0  # the input rows that had no text or no label

    def filter_rows(self, mask: NDArray[np.bool_]) -> LabelledData:
        return replace(self, texts=self.texts.filter(mask), labels=self.labels[mask], sources=self.sources[mask])

    def split_held_out(self, fraction: float, seed: int) -> tuple[LabelledData, LabelledData]:
        """Return the training rows, and `fraction` of each class as held-out rows. Equal texts stay together."""
        random_keys = mix_integers(hash_strings(self.texts), seed)
        held_out_keys = []
        for class_index, class_name in enumerate(self.classes):
            distinct_keys = np.unique(random_keys[self.labels == class_index])
            if len(distinct_keys) < 2:
                raise TopictideError(
                    f"Only one text has the class '{class_name}'. Label more, or correct its spelling."
                )
            held_out_count = max(1, round(fraction * len(distinct_keys)))
            held_out_keys.append(distinct_keys[:held_out_count])
        is_held_out = np.isin(random_keys, np.concatenate(held_out_keys))
        return self.filter_rows(~is_held_out), self.filter_rows(is_held_out)


def read_labelled_data(
    path: str | Path, text_column: str | None = None, label_column: str | None = None, source_column: str | None = None
) -> LabelledData:
    """Read the labelled file, or the study's checked posts, at `path`. A None text or label column is detected."""
    expanded_path = expand_user_path(path)
    if is_study(expanded_path):
        if source_column:
            raise TopictideError("--source-column is for a labelled file. A study's checked posts are one source.")
        frames = [_read_checked_posts(expanded_path)]
    else:
        frames = list(_read_file_batches(path, text_column, label_column, source_column))
    all_rows = pl.concat(frames) if frames else pl.DataFrame()
    rows = all_rows.drop_nulls()
    if rows.is_empty():
        raise TopictideError(f"{path} has no row with both a text and a class.")
    classes = sorted(rows["label"].unique())
    if len(classes) > _MAX_CLASS_COUNT:
        raise TopictideError(
            f"{path} has {len(classes):,} different classes, and the most is {_MAX_CLASS_COUNT}. "
            "Name the column of classes with --label-column."
        )
    labels = rows["label"].cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.intp)
    sources = rows["source"].rank("dense").to_numpy().astype(np.intp) - 1 if source_column else np.zeros_like(labels)
    return LabelledData(rows["text"], labels, sources, classes, skipped_row_count=len(all_rows) - len(rows))


def _read_checked_posts(study_directory: Path) -> pl.DataFrame:
    """Return the `text` and `label` of the posts that were checked under the latest scheme."""
    with closing(Catalogue(study_directory)) as catalogue:
        schemes = list_check_schemes(catalogue)
        if not schemes:
            raise TopictideError(f"No post of {study_directory} has been checked. In the app, press 7 and then c.")
        label_by_post = read_checks(catalogue, schemes[0])
        posts = fetch_posts(Corpus(catalogue), np.array(list(label_by_post)), ["text"])
    return posts.with_columns(label=pl.Series(list(label_by_post.values())).replace("", None))


def _read_file_batches(
    path: str | Path, text_column: str | None, label_column: str | None, source_column: str | None
) -> Iterator[pl.DataFrame]:
    # The readers look for a header with a text column and a time column, so the label column is passed as the latter.
    load_options = LoadOptions(text_column=text_column, time_column=label_column or "label")
    for file_path in find_sources([path]).files:
        with translate_read_errors(file_path.name):
            for member in list_members(file_path, []):
                for part in read_parts(file_path, member, load_options, _BATCH_LIMITS, []):
                    for batch, _ in part.batches:
                        yield _parse_batch(part.name, batch, text_column, label_column, source_column)


def _parse_batch(
    file_name: str, batch: RawBatch, text_column: str | None, label_column: str | None, source_column: str | None
) -> pl.DataFrame:
    """Return the columns `text` and `label`, and `source` if `source_column` is given."""
    texts = clean_text(_select_column(file_name, batch, "text", text_column, TEXT_NAMES))
    labels = nullify_blanks(_select_column(file_name, batch, "label", label_column, _LABEL_NAMES), [""])
    if MALFORMED_COLUMN in batch.rows:
        labels = labels.scatter(batch.rows[MALFORMED_COLUMN].is_not_null().arg_true(), None)
    # A spreadsheet turns the label 1 into 1.0.
    labels = labels.str.to_lowercase().str.replace(r"^(-?\d+)\.0$", "$1")
    rows = pl.DataFrame({"text": texts, "label": labels.replace(POLARITY_BY_SPELLING)})
    if not source_column:
        return rows
    sources = _select_column(file_name, batch, "source", source_column, ())
    return rows.with_columns(source=sources.fill_null("").str.strip_chars().str.to_lowercase())


def _select_column(
    file_name: str, batch: RawBatch, role: str, requested_name: str | None, default_names: tuple[str, ...]
) -> pl.Series:
    """Return the column `requested_name` as strings or, if that is None, the first of `default_names` that exists."""
    by_normalised_name = {normalise_column_name(name): name for name in batch.rows.columns if name in batch.columns}
    candidates = (normalise_column_name(requested_name),) if requested_name else default_names
    for candidate in candidates:
        if candidate in by_normalised_name:
            return batch.rows[by_normalised_name[candidate]].cast(pl.String)
    raise TopictideError(
        f"{file_name} has no {requested_name or role} column. Its columns are {', '.join(batch.columns)}. "
        f"Choose one with --{role}-column."
    )
