"""The table of posts, which is streamed because it may not fit in memory."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import polars as pl

from topictide.core.analysis.subsets import PostBatch, read_post_batches
from topictide.core.storage import texts
from topictide.core.storage.arrays import Array
from topictide.core.storage.assignments import ASSIGNMENT_DTYPE
from topictide.core.storage.columns import SENTIMENT_CLASS_COLUMN, decode_class_names
from topictide.core.storage.inputs import read_inputs
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.scores import FIRST_CLASS, PROBABILITY_SCALE
from topictide.core.tables.query import Frames, TableDefinition, TableQuery

_POST_BATCH_SIZE = 1 << 16
_SCORE_DECIMAL_COUNT = 4
_LEADING_COLUMNS = (
    "id",
    "time",
    "text",
    "slice",
    "topic",
    "consolidated",
    "confidence",
    "sentiment",
    SENTIMENT_CLASS_COLUMN,
)


class _PostFrameBuilder:
    """Joins the stored columns of posts with their topics and scores."""

    def __init__(self, query: TableQuery) -> None:
        self._corpus = query.view.corpus
        self._columns = query.columns
        self._omits_content = query.omits_post_content
        self._timezone = Metadata(query.catalogue).load_options.timezone
        self._file_names = {file.number: file.path.name for file in read_inputs(query.catalogue)}
        if self._omits_content:
            self._stored_names = ["id", "time", "file", "line"]
            self._leading_names = [name for name in _LEADING_COLUMNS if name != "text"]
        else:
            self._stored_names = [name for name in self._columns.stored_names if name not in ("file", "line")]
            self._leading_names = list(_LEADING_COLUMNS)

    def build_frame(self, slice_day: int, assignments: Array, id_by_topic_number: dict[int, int]) -> pl.DataFrame:
        """Return one row for each of `assignments`, which belong to the slice that starts on `slice_day`."""
        post_numbers = assignments["post"]
        topic_numbers = pl.Series(np.array(assignments["topic"], np.int64)).replace(-1, None)
        member_numbers = pl.Series(np.array(assignments["member"], np.int64))
        derived_columns: dict[str, pl.Expr | pl.Series] = {
            "slice": pl.lit(slice_day, pl.Int32).cast(pl.Date),
            "topic": topic_numbers,
            "consolidated": member_numbers.replace_strict(id_by_topic_number, default=None, return_dtype=pl.Int64),
            "confidence": pl.Series(assignments["confidence"].astype(float).round(2), nan_to_null=True),
            **self._read_score_columns(post_numbers),
        }
        for name, scorer in self._columns.custom_scorers.items():
            derived_columns[name] = decode_class_names(scorer, scorer.fetch_records(self._corpus, post_numbers))
        posts = texts.fetch_posts(self._corpus, post_numbers, self._stored_names)
        posts = posts.rename(lambda name: f"{name}_column" if name in derived_columns else name)
        posts = posts.with_columns(pl.col("time").dt.convert_time_zone(self._timezone), **derived_columns)
        if self._omits_content:
            posts = posts.with_columns(pl.col("file").replace_strict(self._file_names, return_dtype=pl.String))
        return posts[self._leading_names + [name for name in posts.columns if name not in self._leading_names]]

    def _read_score_columns(self, post_numbers: Array) -> dict[str, pl.Expr | pl.Series]:
        """Return the class, the score and each class's probability. All are null for a post that is not scored."""
        scorer = self._columns.scorer
        if not scorer:
            return {"sentiment": pl.lit(None, pl.Float64), SENTIMENT_CLASS_COLUMN: pl.lit(None, pl.String)}
        records = scorer.fetch_records(self._corpus, post_numbers)
        is_scored = records["state"] >= FIRST_CLASS

        def build_column(values: Array) -> pl.Series:
            return pl.Series(np.where(is_scored, values.round(_SCORE_DECIMAL_COUNT), np.nan), nan_to_null=True)

        columns: dict[str, pl.Expr | pl.Series] = {
            SENTIMENT_CLASS_COLUMN: decode_class_names(scorer, records),
            "sentiment": build_column(scorer.compute_scores(records)),
        }
        for index, class_name in enumerate(scorer.classes):
            columns[f"p_{class_name}"] = build_column(records["chances"][:, index] / PROBABILITY_SCALE)
        return columns


def _coalesce_assignments(batches: Iterable[PostBatch]) -> Iterator[Array]:
    """Concatenate the assignments of `batches` into arrays of at least _POST_BATCH_SIZE posts, except the last."""
    buffer = []
    for batch in batches:
        buffer.append(batch.assignments)
        if sum(map(len, buffer)) >= _POST_BATCH_SIZE:
            yield np.concatenate(buffer)
            buffer = []
    if buffer:
        yield np.concatenate(buffer)


def _read_posts(query: TableQuery) -> Frames:
    view = query.view
    query.remark_if_unconsolidated("the consolidated column")
    builder = _PostFrameBuilder(query)
    # An empty frame provides the schema even if no post is selected.
    yield builder.build_frame(0, np.empty(0, ASSIGNMENT_DTYPE), {})
    for time_slice, batches in groupby(read_post_batches(view, query.subset, query.topics), lambda batch: batch.slice):
        id_by_topic_number = {
            topic.number: owner.id for topic in time_slice.member_topics if (owner := view.get_owner(topic))
        }
        for assignments in _coalesce_assignments(batches):
            yield builder.build_frame(time_slice.day, assignments, id_by_topic_number).sort("time", maintain_order=True)


TABLES = {"posts": TableDefinition(_read_posts, ("topics", "posts", "model", "search"))}
