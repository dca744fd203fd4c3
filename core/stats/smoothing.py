"""The sentiment curve: a fit to the daily means, weighted by post count, with its degree chosen by cross-validation.

Ringing is the spurious oscillation of a high-degree polynomial near the ends of a series, or beside a gap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from topictide.core.config.model_options import MAX_POLYNOMIAL_DEGREE, MAX_SPLINE_DEGREE
from topictide.core.stats.bases import PolynomialBasis, SplineBasis, Vector
from topictide.core.stats.daily_series import Z_95, DailyScores

_MIN_DAYS_PER_DEGREE = 3
_MIN_SPLINE_DAYS = 2 * _MIN_DAYS_PER_DEGREE
# Plain generalised cross-validation (GCV) sometimes overfits, so degrees of freedom are inflated (Kim and Gu, 2004).
_GCV_INFLATION = 1.2
_MAX_AUTOCORRELATION = 0.8

# Ringing is measured at the edges: this fraction of the days at each end, and on each side of a long gap.
_EDGE_FRACTION = 0.1
# Observed days that are further apart than this are separated by a long gap.
_LONG_GAP_DAYS = 7
# The limits on a polynomial's total variation in an edge, and on its largest step, relative to the reference spline's.
_MAX_VARIATION_RATIO = 1.25
_MAX_STEP_RATIO = 2.0
# The tolerated excess variation in an edge, in standard deviations of a weekly mean.
_MAX_EXCESS_VARIATION = 1.5


@dataclass(frozen=True)
class Curve:
    """A fitted curve. Arrays have shape (days,), with NaN in gaps."""

    is_spline: bool
    degree: int
    has_ringing: bool
    level: Vector  # the fitted score, in [0, 1]
    standard_error: Vector  # of `level`
    velocity: Vector  # per day
    acceleration: Vector  # per day squared

    @property
    def name(self) -> str:
        if self.is_spline:
            return f"penalised spline as free as degree {self.degree}"
        if self.degree == 0:
            return "flat line (a polynomial of degree 0)"
        return f"Bernstein polynomial of degree {self.degree}"

    @property
    def lower_bound(self) -> Vector:
        """The lower bound of the 95% confidence band."""
        return np.asarray((self.level - Z_95 * self.standard_error).clip(0, 1))

    @property
    def upper_bound(self) -> Vector:
        """The upper bound of the 95% confidence band."""
        return np.asarray((self.level + Z_95 * self.standard_error).clip(0, 1))


class _DegreeFits:
    """The fits of every degree from 0 to `max_degree` in one basis."""

    def __init__(self, basis: PolynomialBasis | SplineBasis, means: Vector, weights: Vector, max_degree: int) -> None:
        self.basis = basis
        self.coefficients = basis.values @ (weights * means)  # shape (functions,)
        # Shape (degrees, functions).
        self.shrinkage = np.array([basis.compute_shrinkage(degree) for degree in range(max_degree + 1)])
        self.levels = self.shrinkage * self.coefficients @ basis.values  # shape (degrees, observed days)
        residual_fraction = (1 - _GCV_INFLATION * self.shrinkage.sum(axis=1) / len(means)).clip(1e-9)
        # Adding 1e-18 gives the lowest score to the lowest degree among several exact fits.
        self.gcv_scores = (np.square(self.levels - means) @ weights + 1e-18) / residual_fraction**2

    def find_gcv_degree(self) -> int:
        """Return the degree with the lowest GCV score among those that the days support, ignoring ringing."""
        day_count = self.levels.shape[1]
        return int(self.gcv_scores[: day_count // _MIN_DAYS_PER_DEGREE + 1].argmin())


class Smoother:
    """Fits curves to `daily`, which needs at least one observed day. All degrees are fitted at once, on first use.

    `basis` is "bernstein" or "spline". A series that is too short for a spline gets a polynomial.
    """

    def __init__(self, daily: DailyScores, basis: str = "bernstein") -> None:
        self._daily = daily
        self._days = daily.observed_indices.astype(float)
        self._means = daily.mean[daily.observed_indices]
        self._weights = daily.scored_counts[daily.observed_indices]
        self._is_spline = basis == "spline" and len(self._days) >= _MIN_SPLINE_DAYS
        self.max_degree = min(MAX_SPLINE_DEGREE if self._is_spline else MAX_POLYNOMIAL_DEGREE, len(self._days) - 1)

    @cached_property
    def candidate_degrees(self) -> list[int]:
        """The degrees that the number of days supports, and that do not ring."""
        min_degree = 1 if self._is_spline else 0
        max_degree = min(self.max_degree, max(1, len(self._days) // _MIN_DAYS_PER_DEGREE))
        return [degree for degree in range(min_degree, max_degree + 1) if not self._ringing_by_degree[degree]]

    @property
    def best_degree(self) -> int:
        return min(self.candidate_degrees, key=lambda degree: self._fits.gcv_scores[degree])

    def has_ringing(self, degree: int | None) -> bool:
        """Return whether the fit of `degree` rings. None stands for the degree that GCV alone would choose."""
        if degree is None:
            return self._ringing_by_degree[self._fits.find_gcv_degree()]
        return degree > MAX_POLYNOMIAL_DEGREE or self._ringing_by_degree[min(degree, self.max_degree)]

    def evaluate_with_derivatives(self, days: Vector, degree: int) -> Vector:
        """Return the unclipped fit and its first two derivatives at fractional `days`, with shape (3, days)."""
        fits = self._fits
        basis_values = fits.basis.evaluate_with_derivatives(days - self._daily.first_day)
        return np.asarray(fits.shrinkage[degree] * fits.coefficients @ basis_values)

    def fit_curve(self, degree: int | None = None) -> Curve:
        """Return the curve of `degree`, limited to `max_degree`. The default is `best_degree`."""
        degree = self.best_degree if degree is None else min(degree, self.max_degree)
        fits = self._fits
        level = fits.levels[degree]
        # Where the level is clipped to [0, 1], its derivatives are 0.
        is_in_range = np.abs(level - 0.5) <= 0.5
        velocity, acceleration = fits.shrinkage[degree] * fits.coefficients @ self._basis_derivatives * is_in_range
        return Curve(
            is_spline=self._is_spline,
            degree=degree,
            has_ringing=self._ringing_by_degree[degree],
            level=self._expand_to_all_days(level.clip(0, 1)),
            standard_error=self._expand_to_all_days(self._compute_standard_error(degree)),
            velocity=self._expand_to_all_days(velocity),
            acceleration=self._expand_to_all_days(acceleration),
        )

    @cached_property
    def _spline_fits(self) -> _DegreeFits:
        max_degree = min(MAX_SPLINE_DEGREE, len(self._days) - 1)
        return _DegreeFits(SplineBasis(self._days, self._weights), self._means, self._weights, max_degree)

    @cached_property
    def _fits(self) -> _DegreeFits:
        if self._is_spline:
            return self._spline_fits
        basis = PolynomialBasis(self._days, self._weights, self.max_degree)
        return _DegreeFits(basis, self._means, self._weights, self.max_degree)

    @cached_property
    def _basis_derivatives(self) -> Vector:
        """The first and second derivatives, with shape (2, functions, observed days)."""
        return self._fits.basis.evaluate_with_derivatives(self._days)[1:]

    @cached_property
    def _ringing_by_degree(self) -> list[bool]:
        degrees = range(self.max_degree + 1)
        if self._is_spline:
            return [False for _ in degrees]
        if len(self._days) < _MIN_SPLINE_DAYS:
            return [degree > 1 for degree in degrees]
        exceeds_spline = self._compare_with_splines()
        return [degree > 1 and exceeds_spline[degree] for degree in degrees]

    def _compare_with_splines(self) -> list[bool]:
        """Return, for each degree, whether the polynomial varies more in an edge, or more steeply, than a spline.

        The reference spline has the same degrees of freedom, or those that GCV chooses for it if they are more.
        """
        splines = self._spline_fits
        reference_levels = splines.levels[np.maximum(np.arange(self.max_degree + 1), splines.find_gcv_degree())]
        # Absolute changes between observed days, with shape (degrees, observed days - 1).
        polynomial_steps = np.abs(np.diff(self._fits.levels))
        spline_steps = np.abs(np.diff(reference_levels))
        gap_indices = np.flatnonzero(np.diff(self._days) > _LONG_GAP_DAYS)
        polynomial_steps[:, gap_indices] = 0
        spline_steps[:, gap_indices] = 0

        day_count = len(self._days)
        edge_length = max(3, round(_EDGE_FRACTION * day_count))
        edges = [slice(start, start + edge_length) for start in (0, *gap_indices + 1)]
        edges += [slice(max(0, stop - edge_length), stop) for stop in (*gap_indices, day_count - 1)]
        excess_steps = polynomial_steps - _MAX_VARIATION_RATIO * spline_steps
        excess_variation = np.max([excess_steps[:, edge].sum(axis=1) for edge in edges], axis=0)
        step_limits = _MAX_STEP_RATIO * spline_steps.max(axis=1, keepdims=True)
        excess_steepness = (polynomial_steps - step_limits).clip(0).sum(axis=1)

        # An oscillation within the noise of a weekly mean is not visible.
        residual_variance = np.square(self._means - reference_levels[0]) @ self._weights / self._weights.sum()
        weekly_noise = np.sqrt(residual_variance / 7)
        exceeds_variation = excess_variation > _MAX_EXCESS_VARIATION * weekly_noise + 1e-9
        exceeds_steepness = excess_steepness > weekly_noise + 1e-9
        return [bool(exceeds) for exceeds in exceeds_variation | exceeds_steepness]

    def _compute_standard_error(self, degree: int) -> Vector:
        """Return the standard error of the level on each observed day, including an estimate of its bias."""
        fits = self._fits
        weights = self._weights
        post_variance = self._daily.variance
        residuals = self._means - fits.levels[degree]

        # A day's mean has the sampling noise of its posts, and a day effect that more posts do not average out.
        degrees_of_freedom = max(len(weights) - fits.shrinkage[degree].sum(), 1)
        day_effect_variance = max(0, residuals**2 @ weights / degrees_of_freedom - post_variance) / weights.mean()
        mean_variances = post_variance / weights + day_effect_variance

        # Autocorrelated day effects carry less information than independent ones.
        standardised = residuals / np.sqrt(mean_variances)
        is_consecutive = np.diff(self._days) == 1
        lagged_product = standardised[1:] * standardised[:-1] @ is_consecutive
        autocorrelation = np.clip(lagged_product / max(standardised @ standardised, 1e-12), 0, _MAX_AUTOCORRELATION)

        # The degree was selected on the same data, so the band allows for a slightly higher one.
        degree_margin = 1 + degree // 4 if self._is_spline else 1
        higher_degree = min(max(self.candidate_degrees[-1], degree), degree + degree_margin)
        is_active = fits.shrinkage[higher_degree] > 1e-4
        values = fits.basis.values[is_active]
        shrunk_values = fits.shrinkage[higher_degree][is_active, None] * values
        coefficient_covariance = values * (weights**2 * mean_variances) @ values.T
        independent_variance = (coefficient_covariance @ shrunk_values * shrunk_values).sum(axis=0)
        level_variance = independent_variance * (1 + autocorrelation) / (1 - autocorrelation)
        bias = fits.levels[higher_degree] - fits.levels[degree]
        return np.asarray(np.sqrt(level_variance + np.square(bias)))

    def _expand_to_all_days(self, observed_values: Vector) -> Vector:
        values = np.full(len(self._daily.scored_counts), np.nan)
        values[self._daily.observed_indices] = observed_values
        return values


class SmootherSelector:
    """The polynomial and the spline smoother of one series. Each is fitted when it is first used."""

    def __init__(self, daily: DailyScores) -> None:
        self._polynomial = Smoother(daily, "bernstein")
        self._spline = Smoother(daily, "spline")

    def select_smoother(self, basis: str, degree: int | None = None) -> Smoother:
        """`basis` is "bernstein", "spline", or "auto" for the paper's polynomial unless it rings at `degree`."""
        if basis == "bernstein" or (basis == "auto" and not self._polynomial.has_ringing(degree)):
            return self._polynomial
        return self._spline
