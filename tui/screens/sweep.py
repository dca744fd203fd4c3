"""The sweep that chose the number of topics of each slice."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray
from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.storage.diagnostics import SweepTrial, read_sweep_trials
from topictide.tui.base.navigation import SweepRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import SLICE_BINDINGS, StudyScreen, ViewExport
from topictide.tui.formatting import format_count, format_slice_name
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_heading, draw_placeholder, join_columns, make_span
from topictide.tui.widgets.plot import Y_AXIS_WIDTH, Plot, compute_axis_limits

if TYPE_CHECKING:
    from topictide.core.export.style import FigureDefinition


class SweepScreen(StudyScreen):
    TITLE = "Number of topics"
    HELP_TEXT = """
        With automatic K, each number of topics that is tried is fitted twice, on two random halves of the slice.
        Stability is the share of the topics that come back in the other half, with four of their ten top words. A
        topic is sound if it comes back, is coherent and repeats no other. The slice gets as many topics as were ever
        sound at once, and the line marks that number. For LDA, perplexity is that of the other half.
    """
    BINDINGS: ClassVar[list[BindingType]] = [*SLICE_BINDINGS, bind_key("escape", "back", "Go back", "back")]

    def __init__(self, route: SweepRoute) -> None:
        super().__init__(route.workspace)

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_sweep, id="sweep")

    def _draw_sweep(self, width: int, height: int) -> list[Line]:
        view = self.workspace.view
        time_slice = self.workspace.selected_slice
        if not view or not time_slice:
            return draw_placeholder(self.explain_missing_topics(), width, height, self.palette)
        run_trials = self.request_versioned_result(
            "trials", view.run.number, view.revision, lambda: read_sweep_trials(view.catalogue, view.run.number)
        )
        if run_trials is None:
            return draw_placeholder("Reading…", width, height, self.palette)
        title = [
            make_span(format_slice_name(view.run, time_slice.day), BOLD),
            make_span(f" · {format_count(len(time_slice.topics), 'topic')}"),
        ]
        trials = [trial for trial in run_trials if trial.day == time_slice.day]
        if len(trials) < 2:
            message = "This slice has too few posts for a sweep."
            return [title, *draw_placeholder(message, width, height - 1, self.palette)]
        return [title, *self._draw_measures(trials, width, height - 1)]

    def _draw_measures(self, trials: list[SweepTrial], width: int, height: int) -> list[Line]:
        """Draw a 2x2 grid of plots, without any measure that the method does not have."""
        values_by_title = {
            "Sound topics": np.array([trial.sound_count for trial in trials], float),
            "Coherence, NPMI": np.array([trial.npmi for trial in trials], float),
            "Stability": np.array([trial.stability for trial in trials], float),
            "Perplexity": np.array([trial.perplexity for trial in trials], float),
        }
        topic_counts = [trial.topic_count for trial in trials]
        chosen_count = max(1, *(trial.sound_count for trial in trials))
        plot_width = width // 2 - 1
        columns = []
        for title, values in values_by_title.items():
            if not np.isnan(values).all():
                plot_lines = self._draw_plot(topic_counts, values, chosen_count, plot_width, height // 2 - 2)
                columns.append(([draw_heading(title, plot_width, self.palette), *plot_lines], plot_width))
        return [*join_columns(columns[:2]), *join_columns(columns[2:])]

    def _draw_plot(
        self, topic_counts: list[int], values: NDArray[np.float64], chosen_count: int, width: int, height: int
    ) -> list[Line]:
        series_style = self.palette.get_series_style(0)
        x_range = range(topic_counts[0], topic_counts[-1] + 1)
        plot = Plot(x_range, *compute_axis_limits(values), width, height, self.palette)
        plot.draw_series(x_range.start, np.interp(x_range, topic_counts, values), series_style)
        values_by_count = dict(zip(topic_counts, values, strict=True))
        axis_cells = [" "] * (width - Y_AXIS_WIDTH + 2)
        # A tick label is dropped if it would touch an earlier one, so the chosen count goes first.
        for count in sorted(topic_counts, key=lambda count: count != chosen_count):
            style = self.palette.highlight if count == chosen_count else series_style
            plot.draw_marker(count, values_by_count[count], "●", style)
            column = min(plot.get_column(count), width - Y_AXIS_WIDTH - 2)
            if not "".join(axis_cells[max(0, column - 1) : column + 3]).strip():
                axis_cells[column : column + 2] = f"{count:<2}"
        plot.draw_cursor(chosen_count)
        axis = make_span(" " * Y_AXIS_WIDTH + "".join(axis_cells).rstrip(), self.palette.muted)
        return [*plot.render_lines(), [axis]]

    def get_view_export(self) -> ViewExport | None:
        def build_figure() -> FigureDefinition | None:
            from topictide.core.export.topic_figures import define_sweep_figure

            return define_sweep_figure([row for frame in self.read_table_frames("sweep") for row in frame.rows()])

        return ViewExport("sweep", lambda: self.read_table_frames("sweep"), build_figure)
