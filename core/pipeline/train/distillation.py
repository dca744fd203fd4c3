"""Training targets: from labels alone, or distilled from teacher models' predictions on labelled and other posts."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.classification.language_detection import CHINESE, detect_languages
from topictide.core.classification.linear import Float32Array
from topictide.core.classification.model_cards import ModelCard, resolve_model
from topictide.core.config.model_options import MODEL_LANGUAGES, ModelOptions, TrainOptions
from topictide.core.errors import TopictideError
from topictide.core.pipeline.train.evaluation import classify_in_batches
from topictide.core.pipeline.train.labelled_data import LabelledData
from topictide.core.runtime.progress import ProgressReporter

_CHINESE_SENTENCE_PATTERN = r"[^。！？!?\n]{4,80}[。！？!?]{0,3}"
_MAX_SENTENCES_PER_POST = 3
# The weight of a row's label, relative to the teachers' mean prediction for that row.
_LABEL_WEIGHT = 1.0


class DistillationTargets(NamedTuple):
    texts: pl.Series
    targets: Float32Array  # shape (texts, classes): class probabilities times the row's weight


def build_label_targets(data: LabelledData, options: TrainOptions) -> DistillationTargets:
    """Return one-hot targets, reweighted if `options.balanced` is set."""
    targets = np.eye(len(data.classes), dtype=np.float32)[data.labels]
    if options.balanced:
        targets = _balance_within_sources(targets, data.sources)
    return DistillationTargets(data.texts, targets)


def build_distillation_targets(
    card: ModelCard,
    data: LabelledData,
    unlabelled_texts: pl.Series,
    options: TrainOptions,
    checkpoint_directory: Path,
    reporter: ProgressReporter,
) -> DistillationTargets:
    """Return the labels plus the mean prediction of the models in `options.teacher`, or the labels if it is empty.

    `card` describes the student. The teachers' predictions are saved in `checkpoint_directory`.
    """
    teachers = [resolve_model(ModelOptions(name)) for name in options.teacher]
    if not teachers:
        return build_label_targets(data, options)
    for teacher in teachers:
        if teacher.classes != card.outputs:
            raise TopictideError(
                f"The teacher's classes are {', '.join(teacher.classes)}, and the file's {', '.join(card.outputs)}. "
                "Train the teacher on the same classes."
            )
    transfer_texts = _select_transfer_texts(data.texts, unlabelled_texts, card.languages)
    texts = pl.concat([data.texts, transfer_texts])
    predictions = [classify_in_batches(teacher, texts, reporter, checkpoint_directory) for teacher in teachers]
    targets = np.mean([prediction.probabilities for prediction in predictions], axis=0)
    targets[np.arange(len(data.labels)), data.labels] += _LABEL_WEIGHT
    if options.balanced:
        # The transfer texts form one more source.
        sources = np.pad(data.sources, (0, len(transfer_texts)), constant_values=data.sources.max() + 1)
        targets = _balance_within_sources(targets, sources)
    return DistillationTargets(texts, targets)


def _balance_within_sources(targets: Float32Array, sources: NDArray[np.intp]) -> Float32Array:
    """Balance the classes in each source, so that a model cannot infer a class prior from a source's vocabulary."""
    balanced_targets = np.empty_like(targets)
    rows_by_source = np.split(np.argsort(sources, kind="stable"), np.bincount(sources).cumsum()[:-1])
    for rows in rows_by_source:
        balanced_targets[rows] = _balance_classes(targets[rows])
    # A source may lack a class, so the overall totals are balanced too.
    return _balance_classes(balanced_targets)


def _balance_classes(targets: Float32Array) -> Float32Array:
    """Scale the non-zero columns of `targets` to equal sums, preserving the overall sum."""
    class_totals = targets.sum(axis=0)
    mean_total = class_totals.sum() / np.maximum(1, np.count_nonzero(class_totals))
    return np.asarray(targets * (mean_total / class_totals.clip(1e-9)))


def _select_transfer_texts(labelled_texts: pl.Series, unlabelled_texts: pl.Series, languages: list[str]) -> pl.Series:
    """Return the texts in `languages` that the teachers classify in addition to the labelled ones.

    A Chinese post often exceeds a teacher's token limit, so it is replaced with its first sentences as separate texts.
    """
    detected_languages = detect_languages(unlabelled_texts)
    is_chinese = detected_languages == CHINESE
    is_supported = np.isin(detected_languages, [MODEL_LANGUAGES.index(language) for language in languages])
    non_chinese_texts = unlabelled_texts.filter(is_supported & ~is_chinese)
    if "zh" not in languages:
        return non_chinese_texts

    labelled_chinese_texts = labelled_texts.filter(detect_languages(labelled_texts) == CHINESE)
    chinese_texts = pl.concat([labelled_chinese_texts, unlabelled_texts.filter(is_chinese)])
    sentence_lists = chinese_texts.str.extract_all(_CHINESE_SENTENCE_PATTERN).list.head(_MAX_SENTENCES_PER_POST)
    sentences = sentence_lists.explode().drop_nulls()
    new_sentences = sentences.filter(~sentences.is_in(labelled_texts.implode())).unique(maintain_order=True)
    return pl.concat([non_chinese_texts, new_sentences])
