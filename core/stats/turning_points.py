"""Turning points of sentiment: the curve's peaks and troughs, and shocks, which are days unlike their neighbours."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from topictide.core.stats.bases import Vector
from topictide.core.stats.daily_series import Z_95, DailyScores
from topictide.core.stats.smoothing import Curve

MIN_POSTS_PER_DAY = 20
# A shock is measured against the days within this distance, of which _MIN_NEIGHBOUR_DAYS must be observed.
_SHOCK_RADIUS_DAYS = 7
_MIN_NEIGHBOUR_DAYS = 3
_MIN_SHOCK_Z_SCORE = 3.0
# A peak or trough covers the days within this distance.
_EXTREMUM_RADIUS_DAYS = 3
# The ratio of a normal distribution's standard deviation to its median absolute deviation.
_MAD_TO_STANDARD_DEVIATION = 1.4826


@dataclass(frozen=True)
class TurningPoint:
    day: int
    kind: str  # "shock", "peak" or "trough"
    magnitude: float  # the absolute change in score
    is_rising: bool
    days: tuple[int, ...]  # the observed days that it covers
    baseline_days: tuple[int, ...]  # to compare `days` with: those around a shock, or around the previous extremum


def find_turning_points(daily: DailyScores, curve: Curve) -> list[TurningPoint]:
    """Return the shocks of `daily` and the extrema of `curve`, in descending order of magnitude."""
    points = _find_shocks(daily) + _find_extrema(daily, curve)
    return sorted(points, key=lambda point: (-point.magnitude, point.day))


def _list_observed_days_near(daily: DailyScores, day_index: int, radius: int) -> list[int]:
    nearby_indices = daily.observed_indices[np.abs(daily.observed_indices - day_index) <= radius]
    return [int(daily.first_day + index) for index in nearby_indices]


def _sum_neighbours(values: Vector) -> Vector:
    """Return, for each day, the sum of `values` over the other days within _SHOCK_RADIUS_DAYS."""
    window_sums = np.convolve(values, np.ones(2 * _SHOCK_RADIUS_DAYS + 1))[_SHOCK_RADIUS_DAYS:-_SHOCK_RADIUS_DAYS]
    return window_sums - values


def _find_outlier_days(daily: DailyScores) -> dict[int, float]:
    """Return the difference from the neighbours' mean, by day index, for the days on which it is significant."""
    post_counts = daily.scored_counts
    neighbour_post_counts = _sum_neighbours(post_counts)
    testable_indices = np.flatnonzero(
        (post_counts >= MIN_POSTS_PER_DAY)
        & (_sum_neighbours(np.sign(post_counts)) >= _MIN_NEIGHBOUR_DAYS)
        & (neighbour_post_counts >= MIN_POSTS_PER_DAY)
    )
    if not len(testable_indices):
        return {}
    neighbour_means = _sum_neighbours(daily.score_sums) / neighbour_post_counts.clip(1)
    changes = (daily.mean - neighbour_means)[testable_indices]
    sampling_variances = daily.variance * (
        1 / post_counts[testable_indices] + 1 / neighbour_post_counts[testable_indices]
    )
    # Ordinary days also differ by more than sampling noise. The median makes that estimate robust to the shocks.
    total_variance = (_MAD_TO_STANDARD_DEVIATION * np.median(np.abs(changes))) ** 2
    day_effect_variance = max(0, total_variance - np.median(sampling_variances))
    is_outlier = np.abs(changes) >= _MIN_SHOCK_Z_SCORE * np.sqrt(sampling_variances + day_effect_variance)
    return dict(zip(testable_indices[is_outlier].tolist(), changes[is_outlier].tolist(), strict=True))


def _find_shocks(daily: DailyScores) -> list[TurningPoint]:
    change_by_index = _find_outlier_days(daily)
    shocks = []
    for day_index, change in change_by_index.items():
        # A shock that lasts several days is reported once: on the day of its largest change, or the first of a tie.
        previous_ratio = change_by_index.get(day_index - 1, 0) / change
        next_ratio = change_by_index.get(day_index + 1, 0) / change
        if previous_ratio < 1 and next_ratio < 1 + 1e-9:
            day = daily.first_day + day_index
            nearby_days = _list_observed_days_near(daily, day_index, _SHOCK_RADIUS_DAYS)
            baseline_days = tuple(nearby_day for nearby_day in nearby_days if nearby_day != day)
            shocks.append(TurningPoint(day, "shock", abs(change), change > 0, (day,), baseline_days))
    return shocks


def _find_significant_extrema(level: Vector, standard_error: Vector) -> list[int]:
    """Return the indices of the ends of `level`, and of the extrema that differ significantly from adjacent ones."""
    directions = np.sign(np.diff(level).round(12))
    sloped_indices = np.flatnonzero(directions)
    reversal_indices = sloped_indices[1:][np.diff(directions[sloped_indices]) != 0]
    indices = [0, *reversal_indices.tolist(), len(level) - 1]
    while len(indices) > 2:
        z_scores = [
            abs(level[left] - level[right]) / np.hypot(standard_error[left], standard_error[right])
            for left, right in pairwise(indices)
        ]
        weakest_pair = int(np.argmin(z_scores))
        if z_scores[weakest_pair] >= Z_95:
            break
        # Remove one point of a pair at an end of the series, and otherwise both, so that peaks and troughs alternate.
        if weakest_pair == 0:
            del indices[0]
        elif weakest_pair == len(indices) - 2:
            del indices[-1]
        else:
            del indices[weakest_pair : weakest_pair + 2]
    return indices


def _find_extrema(daily: DailyScores, curve: Curve) -> list[TurningPoint]:
    observed_indices = daily.observed_indices
    level = curve.level[observed_indices]
    indices = _find_significant_extrema(level, curve.standard_error[observed_indices])
    extrema = []
    for previous, current, following in zip(indices, indices[1:], indices[2:], strict=False):
        is_peak = bool(level[current] > level[previous])
        day_index = int(observed_indices[current])
        days = _list_observed_days_near(daily, day_index, _EXTREMUM_RADIUS_DAYS)
        previous_days = _list_observed_days_near(daily, int(observed_indices[previous]), _EXTREMUM_RADIUS_DAYS)
        baseline_days = [day for day in previous_days if day not in days] or previous_days
        extrema.append(
            TurningPoint(
                day=daily.first_day + day_index,
                kind="peak" if is_peak else "trough",
                magnitude=float(min(abs(level[current] - level[previous]), abs(level[current] - level[following]))),
                is_rising=is_peak,
                days=tuple(days),
                baseline_days=tuple(baseline_days),
            )
        )
    return extrema


def decompose_mean_change(weights: NDArray[np.float64], score_sums: NDArray[np.float64]) -> tuple[float, float]:
    """Split the change in the mean score into its between-topic and within-topic parts (Kitagawa's decomposition).

    `weights`, the post counts, and `score_sums` have shape (2, topics): before and after. A topic that is absent from
    one period has no within-topic change.
    """
    shares = weights / weights.sum(axis=1, keepdims=True)
    means = score_sums / weights.clip(1e-12)
    means = np.where(weights > 0, means, means[::-1])
    between_topics = (shares[1] - shares[0]) @ means.mean(axis=0)
    within_topics = (means[1] - means[0]) @ shares.mean(axis=0)
    return float(between_topics), float(within_topics)
