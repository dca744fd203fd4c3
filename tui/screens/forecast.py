"""Each model's errors, its predictions against the actual daily scores, and its forecast."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.analysis.sentiment_series import SentimentSeries
from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.errors import JobCancelledError, TopictideError
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.stats.forecasting import (
    BASELINE_MODELS,
    FORECAST_HORIZON_DAYS,
    LAG_COUNT,
    MIN_FORECAST_DAYS,
    compute_forecast_errors,
    summarise_forecast_errors,
)
from topictide.core.tables.sentiment_tables import compute_cached_forecast
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.score_screen import ScoreScreen
from topictide.tui.base.screen import bind_key, clamp_index
from topictide.tui.base.study_screen import ViewExport
from topictide.tui.formatting import format_day
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.charts import draw_date_axis
from topictide.tui.widgets.job import draw_progress_bars
from topictide.tui.widgets.lines import Line, draw_placeholder, justify_line, make_span, wrap_line
from topictide.tui.widgets.plot import Y_AXIS_WIDTH, Plot, compute_axis_limits
from topictide.tui.workspace import Workspace

if TYPE_CHECKING:
    from topictide.core.export.style import FigureDefinition

_ERROR_TITLES = {"mae": "MAE", "mse": "MSE", "rmse": "RMSE", "mde": "MdE", "mape": "MAPE"}
_MIN_VISIBLE_DAYS = 2 * FORECAST_HORIZON_DAYS


class _Forecast(NamedTuple):
    series_name: str
    days: range  # the test days, then the forecast horizon
    error_rows: list[dict[str, Any]]  # one for each model, by ascending RMSE
    values_by_model: dict[str, NDArray[np.float64]]  # rows actual, predicted, low and high; shape (4, len(days))
    summary: str
    frame: pl.DataFrame


def _compute_forecast(series: SentimentSeries, reporter: ProgressReporter) -> _Forecast | TopictideError | None:
    """Return None if cancelled. An error is returned, not raised, because the screen shows it in place of the chart."""
    try:
        frame = compute_cached_forecast(series.aggregates.view.catalogue, series.daily, reporter)
        errors = compute_forecast_errors(frame)
    except JobCancelledError:
        return None
    except TopictideError as error:
        return error
    day_numbers = frame["date"].cast(pl.Int32)
    days = range(day_numbers[0], day_numbers[-1] + 1)
    values_by_model = {}
    for (model,), rows in frame.group_by("model"):
        values = np.full((4, len(days)), np.nan)
        day_indices = rows["date"].cast(pl.Int32).to_numpy() - days.start
        values[:, day_indices] = rows["actual", "predicted", "low", "high"].to_numpy().T
        values_by_model[model] = values
    error_rows = errors.sort("rmse").to_dicts()
    return _Forecast(series.name, days, error_rows, values_by_model, summarise_forecast_errors(errors), frame)


def _format_error(name: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.1%}" if name == "mape" else f"{value:.4f}"


class ForecastScreen(ScoreScreen, ListScreen):
    TITLE = "Forecast"
    HELP_TEXT = f"""
        Each model predicts a day's mean score from the {LAG_COUNT} days before it. It is tuned and fitted on the first
        60% of the days, and tested one day ahead on the rest. Yesterday's value and the 7-day mean are naive baselines:
        a model is worth having only if it beats both by more than chance, and ✓ marks one that does.

        MAE is the mean absolute error, MSE the mean squared error and RMSE its root, MdE the median absolute error
        and MAPE the mean error as a share of the actual value.

        For the {FORECAST_HORIZON_DAYS} days ahead the model is fitted again on all the days, and fed its own
        predictions. The shading holds 95% of the errors that it made as many days ahead in the test. A forecast needs
        {MIN_FORECAST_DAYS} days with scores.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("right", "move_day(1)", "Go to the next day", "day", "←→"),
        bind_key("left", "move_day(-1)", "Go to the previous day"),
        bind_key("plus,equals_sign", "change_zoom(1)", "Show fewer of the test days", "zoom", "+ -"),
        bind_key("minus", "change_zoom(-1)", "Show more of the test days"),
        bind_key("enter", "open", "List the day's posts", "posts"),
        bind_key("r", "recompute_forecast", "Forecast again, with the scores that have come in since"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._outcome: _Forecast | TopictideError | None = None
        self._reporter = ProgressReporter()
        self._forecast_key: object = None
        self._recompute_count = 0
        self._zoom_level = 1  # each level halves the visible days
        self._days_before_end = FORECAST_HORIZON_DAYS - 1  # the cursor's position

    @property
    def _forecast(self) -> _Forecast | None:
        return self._outcome if isinstance(self._outcome, _Forecast) else None

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_title, id="title")
        yield self.list_view
        yield Canvas(self._draw_chart, id="chart")

    def _request_focused_series(self) -> SentimentSeries | None:
        all_series = self.request_series()
        return all_series[self.workspace.series_index % len(all_series)] if all_series else None

    def _is_computing(self) -> bool:
        return self._outcome is None and bool(self.request_series())

    def update_state(self) -> None:
        if not (series := self._request_focused_series()):
            self._outcome = None
            return
        scorer = series.aggregates.scorer
        # While a job is running, the scores are left out of the key, so that each batch does not restart the forecast.
        scores = None if self.workspace.is_job_running else series.daily.mean.tobytes()
        run_number = series.aggregates.view.run.number
        key = (series.name, run_number, scorer.key if scorer else None, scores, self._recompute_count)
        if key != self._forecast_key:
            self._forecast_key = key
            self._reporter.cancel_event.set()
            self._reporter = ProgressReporter(lambda _: self.call_later(self.redraw))
        compute = partial(_compute_forecast, series, self._reporter)
        self._outcome = self.request_result("forecast", (key, self._reporter), compute)
        self.list_view.display = self._forecast is not None

    def on_unmount(self) -> None:
        self._reporter.cancel_event.set()

    def get_row_count(self) -> int:
        return len(self._forecast.error_rows) if self._forecast else 0

    def _draw_title(self, width: int, height: int) -> list[Line]:
        forecast = self._forecast
        scorer = self.workspace.scorer
        if not forecast or not scorer:
            return []
        beats_baselines = any(row["beats_baselines"] for row in forecast.error_rows)
        summary = make_span(forecast.summary, self.palette.success if beats_baselines else self.palette.accent)
        annotation = make_span(f"{scorer.name} · tested from {format_day(forecast.days.start)}", self.palette.muted)
        title = justify_line([make_span(forecast.series_name, BOLD)], [annotation], width)
        return [title, *wrap_line([summary], width, height - 1)]

    def draw_header(self, width: int) -> list[Line]:
        titles = (make_span(title, self.palette.muted, 8, align_right=True) for title in _ERROR_TITLES.values())
        return [[make_span("  model", self.palette.muted, 22), *titles]]

    def draw_row(self, index: int, width: int) -> Line:
        row = self._require_forecast().error_rows[index]
        description = "naive baseline" if row["model"] in BASELINE_MODELS else row["settings"]
        return [
            make_span(row["model"], None, 18),
            make_span("✓" if row["beats_baselines"] else "", self.palette.success, 2),
            *(make_span(_format_error(name, row[name]), None, 8, align_right=True) for name in _ERROR_TITLES),
            make_span(f"  {description}", self.palette.muted),
        ]

    def _count_zoomed_days(self, forecast: _Forecast) -> int:
        return max(_MIN_VISIBLE_DAYS, len(forecast.days) // 2**self._zoom_level)

    def _get_visible_days(self, forecast: _Forecast) -> range:
        return forecast.days[-max(self._count_zoomed_days(forecast), self._days_before_end + 1) :]

    def _draw_chart(self, width: int, height: int) -> list[Line]:
        palette = self.palette
        if not (forecast := self._forecast):
            if self._is_computing():
                return [[], *draw_progress_bars(self._reporter.progress, None, width, palette)]
            return draw_placeholder(str(self._outcome or self.explain_missing_scores()), width, height, palette)
        if width <= Y_AXIS_WIDTH + 4 or height < 4:
            return []
        days = self._get_visible_days(forecast)
        cursor_day = forecast.days[-1] - self._days_before_end
        cursor_index = cursor_day - days.start
        values = forecast.values_by_model[forecast.error_rows[self.cursor]["model"]][:, -len(days) :]
        actual, predicted, low, high = values
        is_future = np.arange(len(days)) >= len(days) - FORECAST_HORIZON_DAYS
        test_style = palette.get_series_style(0)
        future_style = palette.get_series_style(1)

        plot = Plot(days, *compute_axis_limits(values), width, height - 2, palette)
        plot.draw_horizontal_line(0.5)
        plot.draw_band(days.start, low, high, palette.band)
        plot.draw_series(days.start, actual, palette.muted)
        plot.draw_series(days.start, np.where(is_future, np.nan, predicted), test_style)
        plot.draw_series(days.start, np.where(is_future, predicted, np.nan), future_style)
        plot.draw_cursor(cursor_day)

        legend = [
            make_span("━ actual ", palette.muted),
            make_span("━ predicted ", test_style),
            make_span("━ ahead", future_style),
        ]
        readout = self._draw_readout(cursor_day, values[:, cursor_index], is_future=is_future[cursor_index])
        axis = [make_span(" " * Y_AXIS_WIDTH), *draw_date_axis(days, width - Y_AXIS_WIDTH, palette, cursor_index)]
        return [justify_line(readout, legend if width > 85 else [], width), *plot.render_lines(), axis]

    def _draw_readout(self, day: int, values: NDArray[np.float64], *, is_future: bool) -> Line:
        palette = self.palette
        actual, predicted, low, high = values
        line = [make_span(f"{convert_day_to_date(day):%a} {format_day(day)}", palette.highlight, 16)]
        if not np.isnan(actual):
            line.append(make_span(f"actual {actual:.3f}  ", palette.muted))
        if not np.isnan(predicted):
            line.append(make_span(f"predicted {predicted:.3f}", palette.get_series_style(1 if is_future else 0)))
        if not np.isnan(low):
            line.append(make_span(f"  95%: {low:.2f} to {high:.2f}", palette.muted))
        return line

    def action_move_day(self, offset: int) -> None:
        if self._forecast:
            self._days_before_end = clamp_index(self._days_before_end - offset, len(self._forecast.days))
            self.redraw()

    def action_change_zoom(self, step: int) -> None:
        forecast = self._forecast
        if forecast and (step < 0 or len(self._get_visible_days(forecast)) > _MIN_VISIBLE_DAYS):
            self._zoom_level = max(0, self._zoom_level + step)
            self._days_before_end = min(self._days_before_end, self._count_zoomed_days(forecast) - 1)
            self.redraw()

    def _require_forecast(self) -> _Forecast:
        if self._forecast:
            return self._forecast
        raise TopictideError("The forecast is not ready yet." if self._is_computing() else "There is no forecast here.")

    def action_recompute_forecast(self) -> None:
        self._recompute_count += 1
        self.redraw()

    def get_view_export(self) -> ViewExport | None:
        forecast = self._require_forecast()
        model = forecast.error_rows[self.cursor]["model"]

        def build_figure() -> FigureDefinition | None:
            from topictide.core.export.sentiment_figures import define_forecast_figure

            return define_forecast_figure(forecast.frame, model)

        return ViewExport("forecast", lambda: [forecast.frame], build_figure)

    async def action_open(self) -> None:
        series = self._request_focused_series()
        forecast = self._require_forecast()
        if not series or self._days_before_end < FORECAST_HORIZON_DAYS:
            raise TopictideError("Only a past day has posts. Press ← to go to one.")
        day = forecast.days[-1] - self._days_before_end
        aggregates = series.aggregates
        await self.open_posts(f"{series.name} · {format_day(day)}", aggregates.topics, aggregates.subset, [day])
