"""The public API for classifiers: `train`, `evaluate` and `classify`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from topictide.core.classification.agreement import Agreement
from topictide.core.classification.model_cards import resolve_model
from topictide.core.config.model_options import ModelOptions, TrainOptions
from topictide.core.config.paths import expand_user_path
from topictide.core.domain.polarity import POLARITY_SCORES, is_sentiment
from topictide.core.errors import JobCancelledError, translate_os_errors
from topictide.core.pipeline.load.dataframes import materialise_inputs
from topictide.core.pipeline.train.evaluation import classify_in_batches, evaluate_model
from topictide.core.pipeline.train.labelled_data import read_labelled_data
from topictide.core.pipeline.train.training import train_model
from topictide.core.runtime.jit import watch_compilation
from topictide.core.runtime.progress import CANCELLED_MESSAGE, Progress, ProgressReporter
from topictide.core.runtime.threads import use_threads

if TYPE_CHECKING:
    import pandas as pd

ProgressCallback = Callable[[Progress], None]


def train(
    labelled: "str | Path | pd.DataFrame",
    out: str | Path,
    *,
    study: str | Path | Sequence[str | Path] = (),
    progress: ProgressCallback | None = None,
    threads: int | None = None,
    **options: Any,
) -> Agreement:
    """Train a classifier on `labelled`, and return its agreement with the held-out rows.

    The model is written to the directory `out`, which `model=` then accepts. `study` supplies unlabelled posts for
    `pretrain` or `teacher`. `options` are those of the `train` command.
    """
    train_options = TrainOptions.from_mapping_strict(options)
    study_paths = [study] if isinstance(study, str | Path) else study
    study_directories = [expand_user_path(path) for path in study_paths]
    with _open_job_context(progress, threads) as reporter, materialise_inputs([labelled]) as paths:
        data = read_labelled_data(
            paths[0], train_options.text_column, train_options.label_column, train_options.source_column
        )
        return train_model(data, expand_user_path(out), study_directories, train_options, reporter)


def evaluate(
    labelled: "str | Path | pd.DataFrame",
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    progress: ProgressCallback | None = None,
    threads: int | None = None,
    **options: Any,
) -> Agreement:
    """Return a model's agreement with the labels in `labelled`. `options` are `model`, `classes` and `languages`."""
    model_options = ModelOptions.from_mapping_strict(options)
    with _open_job_context(progress, threads) as reporter, materialise_inputs([labelled]) as paths:
        return evaluate_model(read_labelled_data(paths[0], text_column, label_column), model_options, reporter)


def classify(texts: str | Iterable[str], *, threads: int | None = None, **options: Any) -> "pd.DataFrame":
    """Return a row per text: its `class`, its `score` for a sentiment model, and each class's probability.

    All columns are missing for an empty text, or one in an unsupported language. `options` are as for `evaluate`.
    """
    text_series = _convert_to_text_series(texts)
    model = resolve_model(ModelOptions.from_mapping_strict(options))
    with _open_job_context(None, threads) as reporter:
        probabilities, class_indices = classify_in_batches(model, text_series, reporter)
    class_indices[text_series == ""] = -1
    probabilities[class_indices < 0] = np.nan
    # The index -1 selects the final None.
    columns: dict[str, Any] = {"class": pl.Series([*model.classes, None]).gather(class_indices)}
    if is_sentiment(model.classes):
        columns["score"] = probabilities @ [POLARITY_SCORES[name] for name in model.classes]
    return pl.DataFrame(columns | dict(zip(model.classes, probabilities.T, strict=True))).to_pandas()


@contextmanager
def _open_job_context(on_progress: ProgressCallback | None, thread_count: int | None) -> Iterator[ProgressReporter]:
    """Set up threads and progress reporting, and convert OS errors and interrupts to `TopictideError`."""
    reporter = ProgressReporter(on_progress)
    try:
        with translate_os_errors(), use_threads(thread_count), watch_compilation(reporter.set_compiling):
            yield reporter
    except KeyboardInterrupt:
        raise JobCancelledError(CANCELLED_MESSAGE) from None


def _convert_to_text_series(texts: str | Iterable[Any]) -> pl.Series:
    """Strip `texts`, and replace missing values (None or NaN in a DataFrame's column) with empty strings."""
    if isinstance(texts, pl.Series):
        return texts.cast(pl.String).fill_null("").str.strip_chars()
    if isinstance(texts, str):
        texts = [texts]
    return pl.Series([text.strip() if isinstance(text, str) else "" for text in texts], dtype=pl.String)
