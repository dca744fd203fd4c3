import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor, RandomForestRegressor

from topictide.core import TopictideError
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.stats.daily_series import DailyScores
from topictide.core.stats.forecasting import compute_forecast_errors, compute_forecasts, summarise_forecast_errors
from topictide.core.stats.predictors import _truncate_ensemble


def forecast_means(means):
    post_counts = np.where(np.isnan(means), 0.0, 1.0)
    score_sums = np.nan_to_num(means)
    return compute_forecasts(DailyScores(0, post_counts, score_sums, score_sums**2), ProgressReporter())


@pytest.fixture(scope="module")
def weekly_means():
    """A weekly cycle that neither baseline can predict, with a gap in both the training and the test days."""
    means = 0.5 + 0.1 * (np.arange(120) % 7 == 0) + np.random.default_rng(0).normal(0, 0.01, 120)
    means[[20, 89]] = np.nan
    return means


@pytest.fixture(scope="module")
def weekly_forecasts(weekly_means):
    return forecast_means(weekly_means)


def test_predictions_do_not_depend_on_later_days(weekly_means, weekly_forecasts):
    changed_means = np.where(np.arange(120) >= 90, np.random.default_rng(1).random(120), weekly_means)
    original = weekly_forecasts["model", "date", "predicted"]
    changed = forecast_means(changed_means)["model", "date", "predicted"]
    is_early = pl.col("date").cast(pl.Int32) <= 90
    assert original.filter(is_early).equals(changed.filter(is_early))
    assert original.filter(is_early)["model"].n_unique() == 7
    assert not original.filter(~is_early)["predicted"].equals(changed.filter(~is_early)["predicted"])


def test_last_two_fifths_are_test_days_and_the_horizon_is_fourteen_days(weekly_means, weekly_forecasts):
    rows = weekly_forecasts.filter(model="yesterday").with_columns(pl.col("date").cast(pl.Int32))
    assert rows["date"].to_list() == [day for day in range(71, 134) if day != 89]
    assert rows.filter(date=90)["predicted"].item() == weekly_means[88]
    future = weekly_forecasts.filter(pl.col("actual").is_null())
    assert len(future) == 7 * 14
    assert ((future["low"] < future["predicted"]) & (future["predicted"] < future["high"])).all()


def test_error_metrics_match_their_definitions(weekly_forecasts):
    rows = weekly_forecasts.filter(model="svr").drop_nulls("actual")
    errors = np.abs(rows["predicted"] - rows["actual"]).to_numpy()
    expected = (
        errors.mean(),
        np.mean(errors**2),
        np.sqrt(np.mean(errors**2)),
        np.median(errors),
        np.mean(errors / rows["actual"].to_numpy()),
    )
    assert compute_forecast_errors(weekly_forecasts).filter(model="svr").row(0)[1:6] == pytest.approx(expected)


def test_summary_distinguishes_a_predictable_series_from_a_random_walk(weekly_forecasts):
    assert "beats both naive baselines" in summarise_forecast_errors(compute_forecast_errors(weekly_forecasts))
    random_walk = 0.5 + np.random.default_rng(0).normal(0, 0.01, 120).cumsum()
    assert summarise_forecast_errors(compute_forecast_errors(forecast_means(random_walk))).startswith("No model beats")


def test_short_series_error_states_the_minimum_day_count():
    with pytest.raises(TopictideError, match="needs 40 days with scored posts, and there are 39"):
        forecast_means(np.full(39, 0.5))


def test_sparse_day_is_excluded_from_the_errors():
    post_counts = np.where(np.arange(60) == 50, 1.0, 300)
    means = np.where(post_counts == 1, 0.95, 0.5)
    daily = DailyScores(0, post_counts, post_counts * means, post_counts * means**2)
    table = compute_forecasts(daily, ProgressReporter())
    assert compute_forecast_errors(table)["rmse"].max() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("ensemble_class", [RandomForestRegressor, GradientBoostingRegressor, AdaBoostRegressor])
def test_truncated_ensemble_matches_a_smaller_fit(ensemble_class):
    lags = np.random.default_rng(0).random((80, 7))
    targets = lags[:, 0] * lags[:, 1]
    large_ensemble = ensemble_class(n_estimators=20, random_state=0).fit(lags, targets)
    small_ensemble = ensemble_class(n_estimators=5, random_state=0).fit(lags, targets)
    assert _truncate_ensemble(large_ensemble, 5).predict(lags) == pytest.approx(small_ensemble.predict(lags))
