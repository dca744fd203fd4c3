"""A classifier's agreement with reference labels, and the decision thresholds that maximise it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

# The multipliers that are tried on a threshold. The middle one is 1.
_THRESHOLD_FACTORS = np.exp(np.linspace(-4, 4, 161))
_SEARCH_PASS_COUNT = 3
# F1 is smoothed over this many factors on each side.
_SMOOTHING_RADIUS = 14


@dataclass(frozen=True)
class Agreement:
    """A confusion matrix and its metrics. Per-class metrics have shape (classes,).

    `confusion_matrix[label, prediction]` counts rows, and has shape (classes, classes + 1). Its last column counts the
    unscored rows, which are treated as errors. `is_training_data` is true if the model was trained on the same texts.
    """

    classes: list[str]
    confusion_matrix: NDArray[Any]
    is_training_data: bool = False

    @classmethod
    def from_labels(cls, labels: Sequence[str], predictions: Sequence[str | None]) -> Agreement:
        """Build the matrix from class names. A prediction of None is an unscored row."""
        classes = sorted({*labels, *filter(None, predictions)})
        index_by_class = {name: index for index, name in enumerate([*classes, None])}
        label_indices = [index_by_class[name] for name in labels]
        prediction_indices = [index_by_class[name] for name in predictions]
        confusion_matrix = np.zeros((len(classes), len(classes) + 1), np.int64)
        np.add.at(confusion_matrix, (label_indices, prediction_indices), 1)
        return cls(classes, confusion_matrix)

    @property
    def row_counts(self) -> NDArray[Any]:
        """The number of rows with each label."""
        return np.asarray(self.confusion_matrix.sum(axis=1))

    @property
    def recall(self) -> NDArray[np.float64]:
        return np.asarray(self.confusion_matrix.diagonal() / self.row_counts.clip(1e-12))

    @property
    def precision(self) -> NDArray[np.float64]:
        prediction_counts = self.confusion_matrix.sum(axis=0)[:-1]
        return np.asarray(self.confusion_matrix.diagonal() / prediction_counts.clip(1e-12))

    @property
    def f1(self) -> NDArray[np.float64]:
        return np.asarray(2 * self.recall * self.precision / (self.recall + self.precision).clip(1e-12))

    @property
    def macro_recall(self) -> float:
        """The mean recall of the classes that occur among the labels."""
        return float(self.recall[self.row_counts > 0].mean())

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the classes that occur among the labels."""
        return float(self.f1[self.row_counts > 0].mean())

    @property
    def accuracy(self) -> float:
        return float(self.confusion_matrix.trace() / self.row_counts.sum())

    def table(self) -> pl.DataFrame:
        """Return a row per label, with the confusion matrix in `as_*` columns, and a last row of macro-averages."""
        metric_columns = {
            "label": self.classes,
            "rows": self.row_counts,
            "recall": self.recall,
            "precision": self.precision,
            "f1": self.f1,
        }
        prediction_names = [f"as_{name}" for name in self.classes] + ["unscored"]
        confusion_columns = dict(zip(prediction_names, self.confusion_matrix.T, strict=True))
        class_rows = pl.DataFrame(metric_columns | confusion_columns).filter(pl.col("rows") > 0)
        macro_row = class_rows.select(pl.col(pl.Float64).mean(), pl.col(pl.Int64).sum(), label=pl.lit("macro"))
        return pl.concat([class_rows, macro_row[class_rows.columns]])


def optimise_thresholds(
    probabilities: NDArray[Any], labels: NDArray[np.intp], row_weights: NDArray[Any]
) -> list[float]:
    """Return a threshold per class, summing to 1, that maximises the weighted macro-F1, by coordinate search.

    `probabilities` has shape (rows, classes). `labels`, which are class indices, and `row_weights` have shape (rows,).
    The predicted class is the argmax of `probabilities / thresholds`.
    """
    class_count = probabilities.shape[1]
    column_count = class_count + 1

    def compute_macro_f1(thresholds: NDArray[Any]) -> float:
        cell_indices = labels * column_count + (probabilities / thresholds).argmax(axis=1)
        confusion_matrix = np.bincount(cell_indices, row_weights, class_count * column_count).reshape(class_count, -1)
        return Agreement([], confusion_matrix).macro_f1

    best_thresholds = np.ones(class_count)
    for _ in range(_SEARCH_PASS_COUNT):
        for class_index in range(class_count):
            is_varied = np.arange(class_count) == class_index
            candidates = [best_thresholds * np.where(is_varied, factor, 1) for factor in _THRESHOLD_FACTORS]
            f1_scores = [compute_macro_f1(candidate) for candidate in candidates]
            # On a few hundred rows F1 is noisy and its maximum overfits, so neighbouring candidates are averaged.
            smoothed_scores = np.convolve(f1_scores, np.hanning(2 * _SMOOTHING_RADIUS + 1), "valid").round(9)
            tied_indices = np.flatnonzero(smoothed_scores == smoothed_scores.max()) + _SMOOTHING_RADIUS
            # A tie goes to the smallest change.
            best_thresholds = candidates[tied_indices[np.abs(tied_indices - len(candidates) // 2).argmin()]]
    return [round(float(threshold), 4) for threshold in best_thresholds / best_thresholds.sum()]
