from decimal import Decimal, localcontext
from math import comb

import numpy as np
import pytest

from benchmarks.planted_curves import SHAPES, evaluate_curves, generate_series
from topictide.core.stats.daily_series import DailyScores
from topictide.core.stats.smoothing import Smoother, SmootherSelector
from topictide.core.stats.turning_points import decompose_mean_change, find_turning_points


def build_daily_scores(means, post_counts=200, first_day=0):
    """A mean of NaN is a gap."""
    means = np.asarray(means, float)
    post_counts = np.where(np.isnan(means), 0, post_counts).astype(float)
    means = np.nan_to_num(means)
    variances = np.where(post_counts > 1, 0.05, 0)
    return DailyScores(first_day, post_counts, post_counts * means, post_counts * (means**2 + variances))


def evaluate_bernstein(degree, index, time):
    # Decimal raises an error for 0 ** 0.
    rising_factor = time**index if index else Decimal(1)
    falling_factor = (1 - time) ** (degree - index) if index < degree else Decimal(1)
    return comb(degree, index) * rising_factor * falling_factor


def compute_exact_fit(daily, degree):
    """Solve the normal equations in the Bernstein basis by Gauss-Jordan elimination, with 120 digits."""
    with localcontext(prec=120):
        days = daily.observed_indices
        times = [Decimal(int(day)) / int(days[-1]) for day in days]
        basis = np.array([[evaluate_bernstein(degree, index, time) for index in range(degree + 1)] for time in times])
        weights = np.array([Decimal(count) for count in daily.scored_counts[days].tolist()])
        means = np.array([Decimal(mean) for mean in daily.mean[days].tolist()])
        system = np.column_stack([basis.T * weights @ basis, basis.T * weights @ means])
        for row in range(degree + 1):
            system[row] /= system[row, row]
            for other_row in {*range(degree + 1)} - {row}:
                system[other_row] -= system[other_row, row] * system[row]
        return (basis @ system[:, -1]).astype(float)


@pytest.mark.parametrize("degree", [0, 1, 7, 20, 35, 50])
def test_polynomial_matches_the_exact_weighted_least_squares_fit(degree):
    daily, _ = generate_series("dip", 400, 0)
    np.testing.assert_allclose(
        Smoother(daily).fit_curve(degree).level[daily.observed_indices], compute_exact_fit(daily, degree), atol=1e-10
    )


@pytest.mark.parametrize(("basis", "degree"), [("bernstein", 3), ("bernstein", 50), ("spline", 4), ("spline", 40)])
def test_derivatives_match_finite_differences(basis, degree):
    daily, _ = generate_series("wave", 731, 1)
    smoother = Smoother(daily, basis)
    days = daily.observed_indices.astype(float)
    step = 1e-3
    curve = smoother.fit_curve(degree)
    before, level, after = (smoother.evaluate_with_derivatives(days + shift, degree)[0] for shift in (-step, 0, step))
    np.testing.assert_allclose(curve.level[daily.observed_indices], level, atol=1e-9)
    np.testing.assert_allclose(curve.velocity[daily.observed_indices], (after - before) / (2 * step), atol=1e-7)
    np.testing.assert_allclose(
        curve.acceleration[daily.observed_indices], (after - 2 * level + before) / step**2, atol=1e-6
    )


def test_error_is_under_half_of_the_moving_average_and_band_coverage_is_nominal():
    series = [generate_series(shape, 731, 500 + seed) for shape in SHAPES for seed in range(8)]
    error_ratio, coverage = evaluate_curves(
        [SmootherSelector(daily).select_smoother("auto").fit_curve() for daily, _ in series], series
    )
    assert error_ratio <= 0.5
    assert 0.9 <= coverage <= 0.98


@pytest.mark.parametrize("basis", ["auto", "bernstein", "spline"])
@pytest.mark.parametrize("has_gap", [False, True])
def test_step_causes_no_ringing_and_stays_in_range(basis, has_gap):
    means = np.repeat([0.02, 0.98], 150) + np.random.default_rng(0).normal(0, 0.005, 300)
    if has_gap:
        means[200:240] = np.nan
    curve = SmootherSelector(build_daily_scores(means)).select_smoother(basis).fit_curve()
    assert not curve.has_ringing
    assert np.isnan(curve.level).tolist() == np.isnan(means).tolist()
    assert np.nanmin(curve.lower_bound) >= 0
    assert np.nanmax(curve.upper_bound) <= 1
    if basis != "bernstein":
        assert np.ptp(curve.level[:30]) < 0.03
        assert np.ptp(curve.level[-30:]) < 0.03


@pytest.mark.parametrize("basis", ["auto", "bernstein", "spline"])
@pytest.mark.parametrize("day_count", [1, 2, 3, 5, 6, 7, 12])
def test_short_constant_series_gives_a_flat_curve(day_count, basis):
    means = [0.4] * day_count
    if day_count == 12:
        means += [np.nan] * 40 + [0.4]
    daily = build_daily_scores(means)
    curve = SmootherSelector(daily).select_smoother(basis).fit_curve()
    np.testing.assert_allclose(curve.level[daily.observed_indices], 0.4, atol=1e-6)
    assert (curve.lower_bound[daily.observed_indices] < 0.4).all()
    assert not find_turning_points(daily, curve)


def test_shocks_require_enough_posts_and_extrema_must_be_significant():
    days = np.arange(200)
    means = 0.5 + 0.1 * np.sin(2 * np.pi * days / 200) + np.random.default_rng(0).normal(0, 0.015, 200)
    means[[30, 100, 101, 120]] += [-0.25, 0.2, 0.15, 0.4]
    daily = build_daily_scores(means, np.where(days == 120, 4, 200), first_day=1000)
    points = find_turning_points(daily, SmootherSelector(daily).select_smoother("auto").fit_curve())
    assert [(point.day - 1000, point.is_rising) for point in points if point.kind == "shock"] == [
        (30, False),
        (100, True),
    ]
    extrema = {point.kind: point.day - 1000 for point in points if point.kind != "shock"}
    assert extrema == {"peak": pytest.approx(50, abs=12), "trough": pytest.approx(150, abs=12)}
    assert [point.magnitude for point in points] == sorted((point.magnitude for point in points), reverse=True)


@pytest.mark.parametrize(
    ("post_counts", "means", "expected"),
    [
        ([[50, 50], [80, 20]], [[0.2, 0.8], [0.2, 0.8]], (-0.18, 0)),
        ([[50, 50], [50, 50]], [[0.2, 0.8], [0.4, 0.8]], (0, 0.1)),
        ([[100, 0], [50, 50]], [[0.6, 0], [0.6, 0.2]], (-0.2, 0)),
    ],
)
def test_mean_change_is_decomposed_between_and_within_topics(post_counts, means, expected):
    post_counts = np.array(post_counts, float)
    assert decompose_mean_change(post_counts, post_counts * means) == pytest.approx(expected)
