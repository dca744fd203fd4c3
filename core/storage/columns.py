"""The columns that posts can be filtered and grouped by: their stored columns, and models' predicted classes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from topictide.core.errors import TopictideError
from topictide.core.storage import texts
from topictide.core.storage.arrays import Array
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Segment
from topictide.core.storage.filters import build_equality_conditions, resolve_column_name, split_condition
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.scores import FIRST_CLASS, Scorer, find_default_scorer, find_scorer, list_scorers

SENTIMENT_CLASS_COLUMN = "sentiment_class"
_TABLE_DESCRIPTION = "the posts"


class PostColumns:
    """The stored and the predicted columns of a study's posts.

    `sentiment_class` is the class that `model` predicted, or else the default scorer. `sentiment` is an alias of it,
    unless the posts have a stored column of that name that was not loaded as their scores.
    """

    def __init__(self, catalogue: Catalogue, model: str | None = None) -> None:
        self._catalogue = catalogue
        metadata = Metadata(catalogue)
        self.stored_names: list[str] = metadata.column_names
        # Models whose classes are not sentiments, such as stances, by column name.
        self.custom_scorers = _map_custom_scorers(catalogue, self.stored_names)
        named_scorer = find_scorer(catalogue, model) if model else None
        self.scorer = named_scorer if named_scorer and named_scorer.is_sentiment else find_default_scorer(catalogue)

        score_column = (metadata.load_options.sentiment_column or "").lower()
        has_stored_sentiment = any(name.lower() == "sentiment" for name in self.stored_names)
        if has_stored_sentiment and score_column != "sentiment":
            self._sentiment_names = [SENTIMENT_CLASS_COLUMN]
        else:
            self._sentiment_names = ["sentiment", SENTIMENT_CLASS_COLUMN]
        unshadowed_names = [name for name in self.stored_names if name.lower() not in self._sentiment_names]
        self.names = [*unshadowed_names, *self._sentiment_names, *self.custom_scorers]

    def find_column_scorer(self, name: str) -> Scorer | None:
        """Return the scorer that predicts the column `name`, or None for a stored column."""
        if name in self._sentiment_names:
            # With no sentiment scorer, `find_scorer` raises the error that says how to add one.
            return self.scorer or find_scorer(self._catalogue)
        return self.custom_scorers.get(name)

    def list_referenced_columns(self, where: Sequence[str]) -> list[str]:
        """Return the distinct columns that the COLUMN=VALUE conditions in `where` refer to."""
        names = (name for name, _ in map(split_condition, where))
        return list(dict.fromkeys(resolve_column_name(name, self.names, _TABLE_DESCRIPTION) for name in names))

    def build_conditions(self, where: Sequence[str]) -> list[pl.Expr]:
        """Validate the COLUMN=VALUE conditions in `where`, and return one expression for each column."""
        for name, value in map(split_condition, where):
            scorer = self.find_column_scorer(resolve_column_name(name, self.names, _TABLE_DESCRIPTION))
            if scorer and value and value not in scorer.classes:
                raise TopictideError(f"--where {name}={value} names no class. They are {', '.join(scorer.classes)}.")
        return build_equality_conditions(where, self.names, _TABLE_DESCRIPTION)

    def read_values(self, segment: Segment, rows: Array, names: Sequence[str]) -> pl.DataFrame:
        """Return the columns `names` for `rows` of the segment. `rows` must be ascending and not empty."""
        scorers = {name: scorer for name in names if (scorer := self.find_column_scorer(name))}
        stored_names = [name for name in dict.fromkeys(names) if name not in scorers]
        columns = texts.read_rows(segment, rows, stored_names).get_columns() if stored_names else []
        for name, scorer in scorers.items():
            columns.append(decode_class_names(scorer, scorer.read_rows(segment, rows)).alias(name))
        return pl.DataFrame(columns)


def _map_custom_scorers(catalogue: Catalogue, stored_names: Sequence[str]) -> dict[str, Scorer]:
    """Return the non-sentiment scorers by column name, which gains `_class` if the model's name is taken."""
    reserved_names = {*stored_names, "sentiment"}
    scorers = {}
    for scorer in reversed(list_scorers(catalogue)):
        if not scorer.is_sentiment:
            column_name = f"{scorer.name}_class" if scorer.name in reserved_names else scorer.name
            scorers[column_name] = scorer
    return scorers


def decode_class_names(scorer: Scorer, records: Array) -> pl.Series:
    """Return the class name of each score record, or null for a pending or unscored post."""
    names_by_state = [None] * FIRST_CLASS + scorer.classes
    return pl.Series(names_by_state, dtype=pl.String).gather(np.array(records["state"]))
