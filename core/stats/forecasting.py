"""Forecasts of the daily mean score from the seven preceding days. No model sees data later than its target."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.errors import InsufficientDataError
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.stats.bases import Matrix, Vector
from topictide.core.stats.daily_series import Z_95, DailyScores
from topictide.core.stats.turning_points import MIN_POSTS_PER_DAY

if TYPE_CHECKING:
    from topictide.core.stats.predictors import Predictor, TunedModel

LAG_COUNT = 7
FORECAST_HORIZON_DAYS = 14
MIN_FORECAST_DAYS = 40
BASELINE_MODELS = ("yesterday", "7-day-mean")
# The earliest observed days are for training, and the rest for testing.
_TRAINING_FRACTION = 0.6
# A day is a gap if it has fewer posts than both MIN_POSTS_PER_DAY and this fraction of the running daily mean.
_MIN_VOLUME_FRACTION = 0.1


@dataclass(frozen=True)
class _LaggedSeries:
    """A series as a regression problem. Row i of `lags` predicts `targets[i]`, the day `first_target_day + i`."""

    first_target_day: int
    lags: Matrix  # shape (rows, LAG_COUNT), oldest first; the last row predicts the first future day
    targets: Vector  # NaN for gaps and future days
    training_rows: NDArray[np.intp]
    test_rows: NDArray[np.intp]


def compute_forecasts(daily: DailyScores, reporter: ProgressReporter) -> pl.DataFrame:
    """Return each model's one-day-ahead predictions of the test days, and its forecast with 95% intervals.

    The columns are date, model, actual, predicted, low, high and settings. `actual` is null for future days, and `low`
    and `high` are null for test days.
    """
    daily = _drop_sparse_days(daily)
    if len(daily.observed_indices) < MIN_FORECAST_DAYS:
        raise InsufficientDataError(
            f"A forecast needs {MIN_FORECAST_DAYS} days with scored posts, and there are "
            f"{len(daily.observed_indices)}. Add later posts, or widen the choice."
        )
    from topictide.core.stats.predictors import TUNERS

    reporter.begin_stage("forecasting", len(TUNERS))
    series = _build_lagged_series(daily)
    frames = []
    for model_index, (name, tune) in enumerate(TUNERS.items()):
        reporter.update_progress(done=model_index, model=name)
        model = tune(series.lags[series.training_rows], series.targets[series.training_rows], reporter.update_progress)
        frames.append(_build_forecast_frame(name, model, series))
    return pl.concat(frames).with_columns(pl.col("date").cast(pl.Date)).fill_nan(None)


def _drop_sparse_days(daily: DailyScores) -> DailyScores:
    """Turn days with few posts into gaps: their means are noise, whose error would dominate that of all other days."""
    counts = daily.scored_counts
    running_mean_counts = counts.cumsum() / (counts > 0).cumsum().clip(1)
    has_enough_posts = counts >= np.minimum(MIN_POSTS_PER_DAY, _MIN_VOLUME_FRACTION * running_mean_counts)
    return replace(daily, scored_counts=np.where(has_enough_posts, counts, 0))


def _build_lagged_series(daily: DailyScores) -> _LaggedSeries:
    observed_indices = daily.observed_indices
    first_index = observed_indices[0]
    means = daily.mean[first_index:]
    # As a lag, a gap repeats the last observed day. It is never a target.
    last_observed_indices = np.maximum.accumulate(np.where(np.isnan(means), 0, np.arange(len(means))))
    lags = np.lib.stride_tricks.sliding_window_view(means[last_observed_indices], LAG_COUNT)
    targets = np.append(means[LAG_COUNT:], np.full(FORECAST_HORIZON_DAYS + 1, np.nan))
    observed_rows = np.flatnonzero(~np.isnan(targets))
    first_test_index = observed_indices[int(_TRAINING_FRACTION * len(observed_indices))] - first_index
    is_training = observed_rows + LAG_COUNT < first_test_index
    first_target_day = int(daily.first_day + first_index + LAG_COUNT)
    return _LaggedSeries(first_target_day, lags, targets, observed_rows[is_training], observed_rows[~is_training])


def _build_forecast_frame(name: str, model: TunedModel, series: _LaggedSeries) -> pl.DataFrame:
    """Back-test `model` on the test rows, then refit it on all rows and forecast the future days."""
    lags = series.lags
    targets = series.targets
    test_rows = series.test_rows
    all_rows = np.append(series.training_rows, test_rows)
    horizon_offsets = np.arange(FORECAST_HORIZON_DAYS)

    backtest_predictor = model.fit(lags[series.training_rows], targets[series.training_rows])
    backtest = _predict_recursively(backtest_predictor, lags[test_rows])
    forecast = _predict_recursively(model.fit(lags[all_rows], targets[all_rows]), lags[-1:])[0]

    backtest_errors = np.abs(backtest - targets[test_rows[:, None] + horizon_offsets])
    # An interval never narrows as the horizon grows.
    forecast_margins = np.fmax.accumulate([_compute_conformal_margin(errors) for errors in backtest_errors.T])
    margins = np.append(np.full(len(test_rows), np.nan), forecast_margins)
    predicted = np.append(backtest[:, 0], forecast)
    future_rows = len(lags) - 1 + horizon_offsets
    return pl.DataFrame(
        {
            "date": series.first_target_day + np.append(test_rows, future_rows),
            "model": name,
            "actual": np.append(targets[test_rows], np.full(FORECAST_HORIZON_DAYS, np.nan)),
            "predicted": predicted,
            "low": (predicted - margins).clip(0, 1),
            "high": (predicted + margins).clip(0, 1),
            "settings": model.description,
        }
    )


def _predict_recursively(predict: Predictor, lags: Matrix) -> Matrix:
    """Return predictions with shape (rows, FORECAST_HORIZON_DAYS). Each prediction becomes the next day's last lag."""
    predictions = []
    for _ in range(FORECAST_HORIZON_DAYS):
        next_day = predict(lags).clip(0, 1)
        predictions.append(next_day)
        lags = np.column_stack([lags[:, 1:], next_day])
    return np.column_stack(predictions)


def _compute_conformal_margin(errors: Vector) -> float:
    """Return the 95% conformal quantile of the absolute `errors`, ignoring NaN."""
    sorted_errors = np.sort(errors[~np.isnan(errors)])
    error_count = len(sorted_errors)
    if not error_count:
        return np.nan
    rank = min(error_count, int(np.ceil(0.95 * (error_count + 1))))
    return float(sorted_errors[rank - 1])


def compute_forecast_errors(forecasts: pl.DataFrame) -> pl.DataFrame:
    """Return each model's error metrics on the test days, from the result of `compute_forecasts`.

    `beats_baselines` is true for a model whose squared errors are significantly lower than those of both baselines.
    """
    test_days = forecasts.drop_nulls("actual").with_columns(error=(pl.col("predicted") - pl.col("actual")).abs())
    squared_errors = {name: rows["error"].to_numpy() ** 2 for (name,), rows in test_days.group_by("model")}
    better_models = [
        name
        for name, losses in squared_errors.items()
        if all(_is_significantly_lower(losses, squared_errors[baseline]) for baseline in BASELINE_MODELS)
    ]
    error = pl.col("error")
    return test_days.group_by("model", maintain_order=True).agg(
        mae=error.mean(),
        mse=(error**2).mean(),
        rmse=(error**2).mean().sqrt(),
        mde=error.median(),
        mape=(error / pl.col("actual")).filter(pl.col("actual") > 0).mean(),
        beats_baselines=pl.col("model").first().is_in(better_models),
        settings=pl.col("settings").first().replace("", None),
    )


def _is_significantly_lower(losses: Vector, baseline_losses: Vector) -> bool:
    """Apply the Diebold-Mariano test, with the Newey-West variance over LAG_COUNT days."""
    improvements = baseline_losses - losses
    day_count = len(improvements)
    centred = improvements - improvements.mean()
    autocovariances = np.correlate(centred, centred, "full")[day_count - 1 :][:LAG_COUNT] / day_count
    bartlett_weights = 1 - np.arange(len(autocovariances)) / LAG_COUNT
    variance = 2 * autocovariances @ bartlett_weights - autocovariances[0]
    return bool(improvements.mean() > Z_95 * np.sqrt(max(variance, 0) / day_count) + 1e-15)


def summarise_forecast_errors(errors: pl.DataFrame) -> str:
    """Compare the best model with the best baseline in words, from the result of `compute_forecast_errors`."""
    ranked = errors.sort("rmse")
    is_baseline = pl.col("model").is_in(BASELINE_MODELS)
    baseline = ranked.filter(is_baseline).row(0, named=True)
    best = ranked.filter(~is_baseline).sort(~pl.col("beats_baselines"), "rmse").row(0, named=True)
    comparison = f"RMSE {best['rmse']:.4f} against {baseline['rmse']:.4f} for {baseline['model']}"
    if best["beats_baselines"]:
        return f"{best['model']} beats both naive baselines: {comparison}."
    if best["rmse"] < baseline["rmse"]:
        return f"No model beats the naive baselines by more than chance. The best is {best['model']}: {comparison}."
    return f"No model beats the naive baselines. The nearest is {best['model']}: {comparison}."
