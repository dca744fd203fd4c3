"""Sentiment scores or classes that the input provides in the column named by `--sentiment-column`."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.classification.predictions import Predictions
from topictide.core.config.run_options import LoadOptions
from topictide.core.domain.polarity import POLARITY_BY_SPELLING, POLARITY_SCORES
from topictide.core.errors import TopictideError
from topictide.core.ingestion.column_names import normalise_column_name

# A score in the middle fifth of its range is neutral.
_MIN_NEUTRAL_SCORE = 0.4
_MAX_NEUTRAL_SCORE = 0.6
_MISSING_VALUES = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"]


def find_score_column(options: LoadOptions, column_names: Sequence[str]) -> str | None:
    """Return the element of `column_names` that `options.sentiment_column` refers to, or None.

    An input column whose name topictide's own tables use is stored with the suffix "_column", so that is tried first.
    """
    requested_name = normalise_column_name(options.sentiment_column or "")
    if not requested_name:
        return None
    by_normalised_name = {normalise_column_name(name): name for name in column_names}
    return by_normalised_name.get(f"{requested_name}column") or by_normalised_name.get(requested_name)


def validate_score_column(
    file_name: str, posts: pl.DataFrame, file_columns: Sequence[str], options: LoadOptions
) -> None:
    """Raise `TopictideError` if the score column is missing or invalid.

    This runs during loading, since a study's load options cannot be changed afterwards.
    """
    if column := find_score_column(options, posts.columns):
        parse_input_scores(posts[column], options)
    elif not find_score_column(options, file_columns):
        raise TopictideError(
            f"{file_name} has no column {options.sentiment_column} for --sentiment-column. "
            f"Its columns are {', '.join(file_columns[:30])}."
        )


def parse_input_scores(values: pl.Series, options: LoadOptions) -> Predictions:
    """Convert numbers or polarity names to predictions for the classes negative, neutral and positive."""
    scores = _parse_scores(values, options)
    has_score = ~np.isnan(scores)
    scores = np.nan_to_num(scores).clip(0, 1)
    # The only distribution over neutral and one polar class that has this score.
    negative = (1 - 2 * scores).clip(0)
    neutral = 1 - np.abs(2 * scores - 1)
    positive = (2 * scores - 1).clip(0)
    probabilities = np.stack([negative, neutral, positive], axis=1) * has_score[:, None]
    class_indices = (scores >= _MIN_NEUTRAL_SCORE).astype(int) + (scores > _MAX_NEUTRAL_SCORE)
    return Predictions(probabilities.astype(np.float32), np.where(has_score, class_indices, -1).astype(np.int8))


def _parse_scores(values: pl.Series, options: LoadOptions) -> NDArray[np.float64]:
    """Return `values` rescaled from `options.sentiment_range` to [0, 1], with NaN for a missing value."""
    strings = values.cast(pl.String).str.strip_chars().str.to_lowercase().fill_null("")
    numbers = strings.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False).fill_nan(None)
    polarities = strings.replace_strict(POLARITY_BY_SPELLING, default=None)
    polarity_scores = polarities.replace_strict(POLARITY_SCORES, default=None)

    option_text = f"--sentiment-column {options.sentiment_column}"
    invalid_values = values.filter(~strings.is_in(_MISSING_VALUES) & numbers.is_null() & polarity_scores.is_null())
    if len(invalid_values):
        raise TopictideError(
            f"{option_text} holds '{invalid_values[0][:40]}', which is not a number, nor positive, neutral or "
            "negative. Leave the option out: any column can still be compared, with --by."
        )
    if numbers.count() and not options.sentiment_range:
        raise TopictideError(
            f"{option_text} holds numbers, from {np.nanmin(numbers):g} to {np.nanmax(numbers):g} so far. Give the most "
            "negative and the most positive that there can be, as in --sentiment-range=-1,1."
        )

    low, high = map(float, (options.sentiment_range or "0,1").split(","))
    scores = ((numbers - low) / (high - low)).fill_null(polarity_scores.cast(pl.Float64)).to_numpy()
    is_out_of_range = np.abs(scores - 0.5) > 0.5 + 1e-9
    if is_out_of_range.any():
        raise TopictideError(
            f"{option_text} holds {values.filter(is_out_of_range)[0]}, outside --sentiment-range {low:g},{high:g}."
        )
    return scores
