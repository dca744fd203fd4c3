"""The paper's five forecasting models, and two naive baselines.

Throughout, `lags` has shape (rows, lags), with the oldest day first, and `targets` has each row's next day.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import TimeSeriesSplit
from sklearn.svm import SVR

from topictide.core.stats.bases import Matrix, Vector

# Maps lags to the next day's values.
Predictor = Callable[[Matrix], Vector]


class TunedModel(NamedTuple):
    fit: Callable[[Matrix, Vector], Predictor]  # takes lags and targets
    description: str  # the selected hyperparameters, for display


class _SvrParameters(NamedTuple):
    cost: float
    gamma: float
    epsilon: float

    def build_estimator(self) -> Any:
        return SVR(C=self.cost, gamma=self.gamma, epsilon=self.epsilon)


# Takes the training lags and targets, and a callback that it calls periodically so that it can be cancelled.
Tuner = Callable[[Matrix, Vector, Callable[[], object]], TunedModel]

_FOLD_COUNT = 3
_TREE_COUNTS = (10, 25, 50, 100, 200)
_SVR_GRID = tuple(starmap(_SvrParameters, product((0.1, 1, 10), (0.01, 0.1, 1), (0.1, 0.5))))


def _fit_autoregression(order: int, lags: Matrix, targets: Vector) -> Predictor:
    """Fit an intercept and the last `order` lags by least squares."""
    design_matrix = np.column_stack([np.ones(len(lags)), lags[:, -order:]])
    coefficients = np.linalg.lstsq(design_matrix, targets)[0]
    return lambda new_lags: coefficients[0] + new_lags[:, -order:] @ coefficients[1:]


def _tune_autoregression(lags: Matrix, targets: Vector, check_cancelled: Callable[[], object]) -> TunedModel:
    def compute_aic(order: int) -> float:
        residuals = _fit_autoregression(order, lags, targets)(lags) - targets
        return float(len(targets) * np.log(np.mean(residuals**2) + 1e-18) + 2 * (order + 1))

    best_order = min(range(1, lags.shape[1] + 1), key=compute_aic)
    return TunedModel(partial(_fit_autoregression, best_order), f"order {best_order}")


def _fit_standardised(estimator: Any, lags: Matrix, targets: Vector) -> Predictor:
    """Fit `estimator` to data standardised by `targets`, so that one hyperparameter grid suits any series."""
    mean = targets.mean()
    scale = targets.std() or 1.0
    fitted = clone(estimator).fit((lags - mean) / scale, (targets - mean) / scale)
    return lambda new_lags: mean + scale * fitted.predict((new_lags - mean) / scale)


def _tune_svr(lags: Matrix, targets: Vector, check_cancelled: Callable[[], object]) -> TunedModel:
    def compute_validation_error(parameters: _SvrParameters) -> float:
        check_cancelled()
        estimator = parameters.build_estimator()
        fold_errors = []
        for training_rows, validation_rows in TimeSeriesSplit(_FOLD_COUNT).split(lags):
            predict = _fit_standardised(estimator, lags[training_rows], targets[training_rows])
            fold_errors.append(float(np.square(predict(lags[validation_rows]) - targets[validation_rows]).sum()))
        return sum(fold_errors)

    best = min(_SVR_GRID, key=compute_validation_error)
    description = f"C {best.cost}, gamma {best.gamma}, epsilon {best.epsilon}"
    return TunedModel(partial(_fit_standardised, best.build_estimator()), description)


def _truncate_ensemble(ensemble: Any, tree_count: int) -> Any:
    """Return a copy of a fitted `ensemble` with its first `tree_count` trees, so that one fit tests every size.

    AdaBoost's own `staged_predict` takes quadratic time.
    """
    truncated = copy(ensemble)
    truncated.estimators_ = ensemble.estimators_[:tree_count]
    return truncated


def _tune_ensemble(estimator: Any, lags: Matrix, targets: Vector, check_cancelled: Callable[[], object]) -> TunedModel:
    validation_errors = np.zeros(len(_TREE_COUNTS))
    for training_rows, validation_rows in TimeSeriesSplit(_FOLD_COUNT).split(lags):
        check_cancelled()
        ensemble = clone(estimator).set_params(n_estimators=_TREE_COUNTS[-1])
        ensemble.fit(lags[training_rows], targets[training_rows])
        for index, tree_count in enumerate(_TREE_COUNTS):
            predicted = _truncate_ensemble(ensemble, tree_count).predict(lags[validation_rows])
            validation_errors[index] += np.square(predicted - targets[validation_rows]).sum()
    best_tree_count = _TREE_COUNTS[validation_errors.argmin()]
    best_estimator = clone(estimator).set_params(n_estimators=best_tree_count)
    return TunedModel(partial(_fit_standardised, best_estimator), f"{best_tree_count} trees")


def _build_baseline_tuner(predict: Predictor) -> Tuner:
    """Wrap `predict`, which needs neither tuning nor fitting, as a tuner."""
    model = TunedModel(fit=lambda lags, targets: predict, description="")
    return lambda lags, targets, check_cancelled: model


TUNERS: dict[str, Tuner] = {
    "ar": _tune_autoregression,
    "svr": _tune_svr,
    "random-forest": partial(_tune_ensemble, RandomForestRegressor(min_samples_leaf=3, random_state=0)),
    "gradient-boosting": partial(_tune_ensemble, GradientBoostingRegressor(learning_rate=0.05, random_state=0)),
    "adaboost": partial(_tune_ensemble, AdaBoostRegressor(random_state=0)),
    "yesterday": _build_baseline_tuner(lambda lags: lags[:, -1]),
    "7-day-mean": _build_baseline_tuner(lambda lags: lags.mean(axis=1)),
}
