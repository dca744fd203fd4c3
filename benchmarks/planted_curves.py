"""Daily scores drawn around known smooth curves, with noise, gaps and uneven volume."""

import numpy as np

from topictide.core.stats.daily_series import DailyScores

# Each maps times `t` from 0 to 1 to deviations from the neutral score.
SHAPES = {
    "wave": lambda t, rng: 0.08 * np.sin(2 * np.pi * (rng.uniform(1, 3) * t + rng.random())),
    "rise": lambda t, rng: 0.15 / (1 + np.exp(-12 * (t - rng.uniform(0.3, 0.7)))) - 0.07,
    "dip": lambda t, rng: -0.12 * np.exp(-(((t - rng.uniform(0.2, 0.8)) / 0.15) ** 2)),
    "drift": lambda t, rng: np.polynomial.legendre.legval(2 * t - 1, rng.normal(0, 0.03, 6)),
}


def generate_series(shape, day_count, seed, daily_noise=0.02):
    """Return daily scores and their true curve, with shape (day_count,).

    Posts have a standard deviation of 0.25 about their day's mean, and days one of `daily_noise` about the curve.
    """
    rng = np.random.default_rng(seed)
    true_curve = 0.5 + SHAPES[shape](np.linspace(0, 1, day_count), rng)
    post_counts = np.ceil(rng.lognormal(4, 0.8, day_count) * np.where(np.arange(day_count) % 7 < 2, 0.4, 1))
    post_counts[1:-1][rng.random(day_count - 2) < 0.05] = 0
    gap_start = rng.integers(day_count // 5, 3 * day_count // 4)
    post_counts[gap_start : gap_start + day_count // 20] = 0
    means = true_curve + rng.normal(0, daily_noise, day_count)
    means += rng.normal(0, 0.25, day_count) / np.sqrt(post_counts.clip(1))
    squared_deviations = 0.25**2 * rng.chisquare((post_counts - 1).clip(1e-9))
    return DailyScores(0, post_counts, post_counts * means, post_counts * means**2 + squared_deviations), true_curve


def compute_moving_average(daily):
    """Return the centred seven-day mean, weighted by post counts, which is the baseline's most accurate form."""
    window = np.ones(7)
    return np.convolve(daily.score_sums, window, "same") / np.convolve(daily.scored_counts, window, "same").clip(1)


def evaluate_curves(curves, series):
    """Return the ratio of the curves' RMSE to the moving average's, and the fraction of days that the bands cover.

    `series` has the result of `generate_series` for each of `curves`.
    """
    curve_errors = []
    baseline_errors = []
    coverage_flags = []
    for curve, (daily, true_curve) in zip(curves, series, strict=True):
        observed = daily.observed_indices
        curve_errors.append((curve.level - true_curve)[observed])
        baseline_errors.append((compute_moving_average(daily) - true_curve)[observed])
        coverage_flags.append(((curve.lower_bound <= true_curve) & (true_curve <= curve.upper_bound))[observed])
    error_ratio = np.linalg.norm(np.concatenate(curve_errors)) / np.linalg.norm(np.concatenate(baseline_errors))
    return error_ratio, np.concatenate(coverage_flags).mean()
