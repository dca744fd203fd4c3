"""The tables of a study's classification models and of the user's blind checks."""

import numpy as np
import polars as pl

from topictide.core.storage import texts
from topictide.core.storage.checks import list_check_schemes, read_checks
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.scores import find_default_scorer, list_scorers
from topictide.core.tables.query import Frames, TableDefinition, TableQuery, build_frame


def _read_models(query: TableQuery) -> Frames:
    schema = {
        "model": pl.String,
        "classes": pl.String,
        "scored": pl.Int64,
        "unscored": pl.Int64,
        "pending": pl.Int64,
        "default": pl.Boolean,
    }
    post_count = Metadata(query.catalogue).intake_counts["kept"]
    default_scorer = find_default_scorer(query.catalogue)
    rows = (
        (
            scorer.name,
            " ".join(scorer.classes),
            scorer.scored_count,
            scorer.unscored_count,
            max(0, post_count - scorer.scored_count - scorer.unscored_count),
            scorer == default_scorer,
        )
        for scorer in list_scorers(query.catalogue)
    )
    yield build_frame(schema, rows)


def _read_checks(query: TableQuery) -> Frames:
    corpus = Corpus(query.catalogue)
    # Without checks, one empty frame still provides the schema.
    for scheme in list_check_schemes(query.catalogue) or [""]:
        label_by_post = {number: label for number, label in read_checks(query.catalogue, scheme).items() if label}
        posts = texts.fetch_posts(corpus, np.array(list(label_by_post), int), ["id", "text"])
        yield posts.with_columns(label=pl.Series(list(label_by_post.values()), dtype=pl.String), scheme=pl.lit(scheme))


TABLES = {
    "models": TableDefinition(_read_models, is_per_run=False),
    "checks": TableDefinition(_read_checks, is_per_run=False),
}
