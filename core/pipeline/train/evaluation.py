"""Classification of texts outside a study, and evaluation of a model against labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.classification.agreement import Agreement
from topictide.core.classification.inference import Classifier
from topictide.core.classification.model_cards import ResolvedModel, resolve_model
from topictide.core.classification.predictions import Predictions
from topictide.core.config.model_options import ModelOptions
from topictide.core.domain.polarity import is_sentiment
from topictide.core.errors import TopictideError
from topictide.core.pipeline.train.labelled_data import LabelledData
from topictide.core.runtime.hashing import hash_strings
from topictide.core.runtime.progress import ProgressReporter

_FAST_BATCH_SIZE = 50_000
_ENCODER_BATCH_SIZE = 1000


def classify_in_batches(
    model: ResolvedModel, texts: pl.Series, reporter: ProgressReporter, checkpoint_directory: Path | None = None
) -> Predictions:
    """Classify `texts` and report progress. Batches are saved in `checkpoint_directory`, and reused from there."""
    classifier = Classifier(model, on_conversion=lambda: reporter.update_progress(stage="converting"))
    batch_size = _FAST_BATCH_SIZE if classifier.is_fast else _ENCODER_BATCH_SIZE
    reporter.begin_stage("scoring", len(texts))
    start_time = reporter.read_clock()
    classified_count = 0
    batches = []
    # Empty `texts` still give one batch, so that the result has the right shape.
    for start in range(0, max(1, len(texts)), batch_size):
        checkpoint_path = checkpoint_directory / f"{model.key}-{start}.npz" if checkpoint_directory else None
        if checkpoint_path and checkpoint_path.exists():
            batches.append(_load_predictions(checkpoint_path))
            continue
        predictions = classifier.classify_texts(texts[start : start + batch_size])
        batches.append(predictions)
        if checkpoint_path:
            _save_predictions(checkpoint_path, predictions)
        classified_count += len(predictions.class_indices)
        done = start + len(predictions.class_indices)
        rate = max(classified_count, 1) / max(reporter.read_clock() - start_time, 1e-3)
        seconds_left = (len(texts) - done) / rate
        reporter.update_progress(stage="scoring", done=done, posts_per_second=rate, seconds_left=seconds_left)
    return Predictions(
        np.concatenate([batch.probabilities for batch in batches]),
        np.concatenate([batch.class_indices for batch in batches]),
    )


def _save_predictions(path: Path, predictions: Predictions) -> None:
    temporary_path = path.with_name("draft.npz")
    np.savez(temporary_path, chances=predictions.probabilities, classes=predictions.class_indices)
    temporary_path.replace(path)


def _load_predictions(path: Path) -> Predictions:
    with np.load(path) as arrays:
        return Predictions(arrays["chances"], arrays["classes"])


def evaluate_model(data: LabelledData, options: ModelOptions, reporter: ProgressReporter) -> Agreement:
    """Return the agreement of the model that `options` names with the labels of `data`."""
    model = resolve_model(options)
    if not set(data.classes) <= set(model.classes) and not is_sentiment([*data.classes, *model.classes]):
        raise TopictideError(
            f"The file's classes are {', '.join(data.classes)}, and those of {model.name} are "
            f"{', '.join(model.primary_card.outputs)}. Choose another --model, or rename its classes with --classes."
        )
    predictions = classify_in_batches(model, data.texts, reporter)
    agreement = compute_agreement(data, model.classes, predictions.class_indices)
    text_digest = compute_text_digest(data.texts)
    is_training_data = any(member.card.training.get("texts") == text_digest for member in model.members)
    return replace(agreement, is_training_data=is_training_data)


def compute_text_digest(texts: pl.Series) -> str:
    """Return a digest of `texts` that does not depend on their order."""
    return f"{hash_strings(texts).sum():016x}"


def compute_agreement(data: LabelledData, model_classes: list[str], class_indices: NDArray[Any]) -> Agreement:
    """Compare the labels of `data` with `class_indices`, which index `model_classes`, or are -1 for unscored rows."""
    labels = [data.classes[label] for label in data.labels]
    predictions = [model_classes[index] if index >= 0 else None for index in class_indices]
    return Agreement.from_labels(labels, predictions)
