"""Validation of post ids, and the keys that duplicate detection compares."""

import hashlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

_PLACEHOLDER = r"(?i)^(|0|-+|-1|\?|nan|<?na>?|#?n/a|null|none|nil|\\n|unknown|undefined|missing|#\w+[!?])$"
_SCIENTIFIC_NOTATION = r"^[0-9]([.,][0-9]+)?[eE]\+?[0-9]+$"
_UNUSABLE_ID = f"{_PLACEHOLDER}|{_SCIENTIFIC_NOTATION}"
_ROW_NUMBER = r"^[A-Za-z_ -]{0,12}[0-9]{1,9}$"
_SPREADSHEET_PRECISION = 15  # Significant digits.
_SAMPLE_SIZE = 5000  # Rows from which the properties of an id column are inferred.


def clean_ids(ids: pl.Series) -> pl.Series:
    """Strip the quoting that protects an id from spreadsheets, and the ".0" that pandas appends."""
    if ids.cast(pl.UInt64, strict=False).count() == ids.count():
        return ids
    ids = ids.str.strip_chars(" \t\r\n\ufeff'\"=").str.strip_suffix(".0")
    return ids.scatter((ids == "").arg_true(), None)


def has_post_level_ids(posts: pl.DataFrame) -> bool:
    """Return False if the `id` column identifies users or threads, so that one id has many texts and times."""
    posts = posts.head(_SAMPLE_SIZE).drop_nulls(["id", "text", "time"])
    if posts["id"].n_unique() + 3 >= len(posts):
        return True
    posts = posts.filter(~pl.col("id").str.contains(_UNUSABLE_ID))
    collision_count = min(posts.n_unique(["id", column]) for column in ("text", "time")) - posts["id"].n_unique()
    return collision_count <= max(3, len(posts) // 50)


def compute_file_scope(posts: pl.DataFrame) -> str:
    """Return a key prefix that identifies a file by its first texts."""
    return hashlib.blake2b(repr(posts["text"].head(10).to_list()).encode(), digest_size=6).hexdigest() + ":"


def compute_duplicate_keys(ids: pl.Series, texts: pl.Series, scope: str) -> pl.Series:
    """Return each post's key, or null if its id is unusable. Posts with equal keys are duplicates.

    `scope` is prepended to ids that may be row numbers, so that they do not match across files.
    """
    keys = ids.clone()
    numeric_ids = ids.cast(pl.UInt64, strict=False).fill_null(0).to_numpy()
    # Large integers are valid ids, so only the others are matched against patterns.
    unverified_indices = np.flatnonzero(numeric_ids < 10**9)
    if ids.count() and len(unverified_indices):
        post_id = pl.first()
        scoped_id = pl.when(post_id.str.contains(_ROW_NUMBER)).then(scope + post_id).otherwise(post_id)
        key = pl.when(~post_id.str.contains(_UNUSABLE_ID)).then(scoped_id)
        keys.scatter(unverified_indices, ids[unverified_indices].to_frame().select(key).to_series())
    # Different posts can share a rounded id, so its key includes the text.
    rounded_indices = np.flatnonzero(_mark_rounded_ids(numeric_ids))
    if len(rounded_indices):
        keys.scatter(rounded_indices, ids[rounded_indices] + ":" + texts[rounded_indices])
    return keys


def _mark_rounded_ids(ids: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return whether each id may have lost digits in a spreadsheet or in a conversion to float64."""
    is_long: NDArray[np.bool_] = ids >= 10**_SPREADSHEET_PRECISION
    sample = ids[is_long][:_SAMPLE_SIZE] % 2**63
    is_float_value = (sample.astype(np.float64).astype(np.uint64) == sample) & (sample > 2**53)
    if len(sample) and (np.mean(sample % 10 == 0) > 0.5 or is_float_value.all()):
        return is_long
    # Rounded ids among exact ones, as in concatenated files, have zeros from their 16th digit on.
    rounding_units = np.where(ids >= 10**18, np.uint64(10_000), np.uint64(1000))
    return np.where(ids >= 10**17, ids % rounding_units == 0, False)
