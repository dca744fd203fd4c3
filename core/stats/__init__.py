"""Statistics of daily scores: smoothed curves, turning points, forecasts and comparisons."""
