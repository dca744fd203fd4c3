"""Function bases for smoothing. Both are orthonormal under the days' weights, so a fit is one matrix product.

Each takes ascending `days` and positive `weights`, both with shape (days,). Its `values` has shape (functions, days).
"""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]

_MAX_KNOT_INTERVALS = 150
_MIN_DAYS_PER_INTERVAL = 3
# Column j has the coefficients, in ascending powers, of the j-th cubic B-spline that is non-zero in a unit interval.
_CUBIC_COEFFICIENTS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]).T / 6


class PolynomialBasis:
    """Polynomials up to `degree`, which span the same space as the Bernstein basis.

    The Bernstein basis is too ill-conditioned to solve in: its condition number is 4e14 at degree 50. Arnoldi's
    recurrence stays orthonormal with gaps and uneven weights too, which Legendre polynomials do not.
    """

    def __init__(self, days: Vector, weights: Vector, degree: int) -> None:
        self._midpoint = (days[0] + days[-1]) / 2
        self._half_range = max(days[-1] - days[0], 1) / 2
        self._constant_value = 1 / np.sqrt(weights.sum())
        # Row k has the projections of `times * function k` on the functions 0 to k + 1.
        self._recurrence = np.zeros((degree, degree + 1))
        times = self._scale_days(days)
        weighted_values = np.empty((degree + 1, len(days)))
        weighted_values[0] = np.sqrt(weights) * self._constant_value
        for order, coefficients in enumerate(self._recurrence):
            residual = times * weighted_values[order]
            # A second Gram-Schmidt pass removes the rounding error of the first.
            for _ in range(2):
                projections = weighted_values[: order + 1] @ residual
                residual -= projections @ weighted_values[: order + 1]
                coefficients[: order + 1] += projections
            coefficients[order + 1] = np.linalg.norm(residual)
            weighted_values[order + 1] = residual / coefficients[order + 1]
        self.values: Matrix = weighted_values / np.sqrt(weights)

    def evaluate_with_derivatives(self, days: Vector) -> NDArray[np.float64]:
        """Return the values and their first and second derivatives per day, with shape (3, functions, days)."""
        times = self._scale_days(days)
        functions = np.zeros((len(self._recurrence) + 1, 3, len(days)))
        functions[0, 0] = self._constant_value
        for order, coefficients in enumerate(self._recurrence):
            residual = times * functions[order] - np.tensordot(coefficients[: order + 1], functions[: order + 1], 1)
            # The product rule's extra terms in the derivatives of `times * function`.
            residual[1:] += functions[order, :2] * [[1 / self._half_range], [2 / self._half_range]]
            functions[order + 1] = residual / coefficients[order + 1]
        return functions.swapaxes(0, 1)

    def compute_shrinkage(self, degree: float) -> Vector:
        """Return the multiplier of each function's coefficient in a fit: 1 up to `degree`, and 0 above it."""
        return (np.arange(len(self.values)) <= degree).astype(float)

    def _scale_days(self, days: Vector) -> Vector:
        """Map the fitted range of days to [-1, 1]."""
        return np.asarray((days - self._midpoint) / self._half_range)


class SplineBasis:
    """Cubic B-splines with a second-difference penalty, in the Demmler-Reinsch basis, ordered by roughness."""

    def __init__(self, days: Vector, weights: Vector) -> None:
        day_range = days[-1] - days[0]
        self._first_day = days[0]
        self._interval_count = int(np.clip(day_range // _MIN_DAYS_PER_INTERVAL, 1, _MAX_KNOT_INTERVALS))
        self._knot_spacing = max(day_range, 1) / self._interval_count
        b_splines = self._evaluate_b_splines(days)[0]
        gram_matrix = b_splines * (weights / weights.mean()) @ b_splines.T
        second_differences = np.diff(np.eye(len(b_splines)), 2)
        # The sum has full rank even if a gap leaves a B-spline with no observed day.
        whitening = np.linalg.inv(np.linalg.cholesky(gram_matrix + second_differences @ second_differences.T))
        eigenvalues, eigenvectors = np.linalg.eigh(whitening @ gram_matrix @ whitening.T)
        kept_indices = np.flatnonzero(eigenvalues > 1e-7)[::-1]
        self._roughness = (1 / eigenvalues[kept_indices] - 1).clip(0)
        norms = np.sqrt(eigenvalues[kept_indices] * weights.mean())
        # Shape (functions, B-splines).
        self._transform = eigenvectors[:, kept_indices].T @ whitening / norms[:, None]
        self.values: Matrix = self._transform @ b_splines
        # A lookup table from degrees of freedom to penalty.
        self._penalties = np.logspace(9, -4, 200)
        self._degrees_of_freedom = (1 / (1 + np.outer(self._penalties, self._roughness))).sum(axis=1)

    def evaluate_with_derivatives(self, days: Vector) -> NDArray[np.float64]:
        """Return the values and their first and second derivatives per day, with shape (3, functions, days)."""
        return np.asarray(self._transform @ self._evaluate_b_splines(days))

    def compute_shrinkage(self, degree: float) -> Vector:
        """Return the multiplier of each function's coefficient, in (0, 1].

        The penalty gives the fit `degree + 1` degrees of freedom, as a polynomial of that degree has.
        """
        penalty = np.exp(np.interp(degree + 1, self._degrees_of_freedom, np.log(self._penalties)))
        return np.asarray(1 / (1 + penalty * self._roughness))

    def _evaluate_b_splines(self, days: Vector) -> NDArray[np.float64]:
        """Return the B-splines and their first two derivatives, with shape (3, B-splines, days)."""
        positions = (days - self._first_day) / self._knot_spacing
        interval_indices = positions.astype(int).clip(0, self._interval_count - 1)
        b_splines = np.zeros((3, self._interval_count + 3, len(days)))
        for derivative_order in range(3):
            coefficients = np.polynomial.polynomial.polyder(
                _CUBIC_COEFFICIENTS, derivative_order, 1 / self._knot_spacing
            )
            values = np.polynomial.polynomial.polyval(positions - interval_indices, coefficients)
            b_splines[derivative_order, interval_indices + np.arange(4)[:, None], np.arange(len(days))] = values
        return b_splines
