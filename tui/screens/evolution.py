"""A heatmap of the evolution scores between two adjacent slices."""

from typing import TYPE_CHECKING, ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.analysis.run_view import RunView
from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.domain.records import Slice, Topic
from topictide.core.evolution.scores import ScoreMatrix
from topictide.tui.base.navigation import LineageRoute
from topictide.tui.base.screen import bind_key, clamp_index
from topictide.tui.base.study_screen import StudyScreen, ViewExport
from topictide.tui.formatting import format_count, format_day, format_slice_name, get_slice_noun
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.charts import draw_date_axis
from topictide.tui.widgets.heatmap import HeatmapGrid, draw_heatmap, draw_heatmap_legend
from topictide.tui.widgets.lines import (
    Line,
    draw_heading,
    draw_placeholder,
    fit_line,
    join_columns,
    justify_line,
    make_span,
    wrap_line,
)
from topictide.tui.widgets.topics import (
    CONSOLIDATION_MESSAGE,
    compute_timeline_width,
    draw_owner_name,
    draw_topic_name,
    draw_topic_timeline,
)
from topictide.tui.workspace import Workspace

if TYPE_CHECKING:
    from topictide.core.export.style import FigureDefinition

_THRESHOLD_STEP = 0.02
_MIN_GUTTER_WIDTH = 4  # a topic number and the cursor mark
_MAX_GUTTER_WIDTH = 34
_TIMELINES_HEIGHT = 3
_DATE_WIDTH = 7


class _SlicePair(NamedTuple):
    earlier: Slice
    later: Slice


class _Cell(NamedTuple):
    row: int  # an index into the earlier slice's topics
    column: int  # an index into the later slice's topics


class EvolutionScreen(StudyScreen):
    TITLE = "Evolution"
    HELP_TEXT = """
        Each row is a topic of the earlier slice, and each column one of the later. A cell's colour is their evolution
        score: the top words that they share, out of all the top words of the two (the Jaccard index). Ten shared
        words of 30 score 0.2. Under Rolling-ONMF a topic keeps its number, so the diagonal is bright.

        Pairs above the threshold are linked. The best link continues a chain of topics. Another link from the same
        earlier topic is a split, and another into the same later topic is a merge. Changing the threshold relinks the
        run at once, with no refit.

        Beside the matrix are the two topics, each with its mean weight over its slice's posts. Once the run has
        finished, each also has the consolidated topic that holds most of its typical posts. Consolidated topics and
        their shares do not depend on the threshold.

        In a --plain run the chains are the consolidated topics, so the threshold changes them. Labels stay with their
        topics, and come back with them if you change it back.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("right_square_bracket,pagedown", "move_slice(1)", "Go to the next slice", "slice", "[ ]"),
        bind_key("left_square_bracket,pageup", "move_slice(-1)", "Go to the previous slice"),
        bind_key("plus,equals_sign", "change_threshold(1)", "Raise the threshold, and relink", "threshold", "+ -"),
        bind_key("minus", "change_threshold(-1)", "Lower the threshold, and relink"),
        bind_key("u", "restore_threshold", "Put the threshold back to where it was"),
        bind_key("n", "move_to_link(1)", "Go to the next linked pair", "next link"),
        bind_key("N", "move_to_link(-1)", "Go to the previous linked pair"),
        bind_key("v", "open_lineage", "Follow the later topic's consolidated topic slice by slice", "lineage"),
        bind_key("enter", "open", "List the later topic's posts", "posts"),
        bind_key("up,k", "move_cursor(-1, 0)", "Move up"),
        bind_key("down,j", "move_cursor(1, 0)", "Move down"),
        bind_key("left", "move_cursor(0, -1)", "Move left"),
        bind_key("right", "move_cursor(0, 1)", "Move right"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._pair: _SlicePair | None = None
        self._cell = _Cell(0, 0)
        self._cell_key: object = None  # the selection for which `_cell` was chosen
        self._pending_threshold: float | None = None  # requested, but not yet in the view
        self._original_thresholds: dict[int, float] = {}  # by run number
        # The last layout that was drawn, for locating clicks.
        self._grid: HeatmapGrid | None = None
        self._gutter_width = 0

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_title, id="title")
        yield Canvas(self._draw_body, self._handle_click, id="matrix")

    def _list_slices_with_topics(self) -> list[Slice]:
        view = self.workspace.view
        return [time_slice for time_slice in view.slices if time_slice.topics] if view else []

    def update_state(self) -> None:
        workspace = self.workspace
        view = workspace.view
        slices = self._list_slices_with_topics()
        if not view or len(slices) < 2:
            self._pair = None
            return
        selected_day = workspace.selected_slice.day if workspace.selected_slice else 0
        later_index = max(1, sum(time_slice.day <= selected_day for time_slice in slices) - 1)
        self._pair = _SlicePair(slices[later_index - 1], slices[later_index])
        cell_key = self._get_cell_key(self._pair.later)
        if self._cell_key != cell_key:
            self._cell_key = cell_key
            later_topics = self._pair.later.topics
            if selected_indices := workspace.find_selected_indices(later_topics):
                column = max(selected_indices, key=lambda index: later_topics[index].share)
            else:
                column = min(self._cell.column, len(later_topics) - 1)
            self._cell = _Cell(int(self._compute_scores(view)[:, column].argmax()), column)
        self._cell = _Cell(min(self._cell.row, len(self._pair.earlier.topics) - 1), self._cell.column)

    def _get_cell_key(self, later: Slice) -> object:
        return later.file_name, self.workspace.topic_id, self.workspace.find_selected_indices(later.topics)

    def _compute_scores(self, view: RunView) -> ScoreMatrix:
        assert self._pair
        return view.chains.compute_scores(self._pair.earlier, self._pair.later)

    def _get_cell_topics(self) -> tuple[Topic, Topic]:
        """Return the earlier and the later topic under the cursor."""
        assert self._pair
        return self._pair.earlier.topics[self._cell.row], self._pair.later.topics[self._cell.column]

    def _get_threshold(self, view: RunView) -> float:
        return view.run.link_options.threshold if self._pending_threshold is None else self._pending_threshold

    def _draw_title(self, width: int, height: int) -> list[Line]:
        view = self.workspace.view
        if not view or not self._pair:
            return []
        palette = self.palette
        slice_names = [
            make_span(format_slice_name(view.run, self._pair.earlier.day), BOLD),
            make_span(" ↓  ", palette.muted),
            make_span(format_slice_name(view.run, self._pair.later.day), BOLD),
            make_span(" → ", palette.muted),
        ]
        threshold = self._get_threshold(view)
        counts = self._format_threshold_counts(view, self._pair.later)
        threshold_line = [
            make_span("Threshold "),
            make_span(f"{threshold:.2f}", palette.highlight),
            make_span(f": {counts}", None if self._pending_threshold is None else palette.muted),
        ]
        original_threshold = self._original_thresholds.get(view.run.number, threshold)
        if original_threshold != threshold:
            threshold_line.append(make_span(f"  u: {original_threshold:.2f}", palette.muted))
        return [justify_line(slice_names, draw_heatmap_legend(palette), width), threshold_line]

    def _format_threshold_counts(self, view: RunView, later: Slice) -> str:
        """Count what the threshold determines: the links of a measured run, or else the consolidated topics."""
        if view.run.is_measured:
            links = view.chains.links
            incoming_count = sum(link.target.day == later.day for link in links)
            slice_noun = get_slice_noun(view.run)
            return f"{format_count(incoming_count, 'link')} into this {slice_noun}, {len(links):,} in the run"
        significant_count = sum(topic.is_significant for topic in view.consolidated)
        return f"{format_count(len(view.consolidated), 'consolidated topic')}, {significant_count:,} significant"

    def get_empty_message(self) -> str:
        view = self.workspace.view
        if not view or not view.slices:
            return self.explain_missing_topics()
        if view.run.status != "finished":
            return "Evolution compares adjacent slices, and only one is fitted. Press 2 to see the run."
        return "Evolution compares adjacent slices, and this run has one. Press 2, then n, to choose shorter slices."

    def _draw_body(self, width: int, height: int) -> list[Line]:
        view = self.workspace.view
        if not view or not self._pair:
            return draw_placeholder(self.get_empty_message(), width, height, self.palette)
        scores = self._compute_scores(view)
        available_width = width - max(38, width // 4)  # the rest is for the details of the cell
        # The row names get space only after every cell has two columns.
        grid_width = min(available_width - 6, max(2 * len(self._pair.later.topics), available_width - 24))
        grid = HeatmapGrid.fit_to_size(
            scores.shape, self._cell, grid_width, height - 1, allow_half_lines=self.palette.has_colour
        )
        gutter_width = _MIN_GUTTER_WIDTH
        if grid.cell_height >= 1:
            gutter_width = max(_MIN_GUTTER_WIDTH, min(_MAX_GUTTER_WIDTH, available_width - grid.width - 2))
        self._grid = grid
        self._gutter_width = gutter_width

        row_names = self._draw_row_names(view, self._pair.earlier, grid, gutter_width)
        heatmap = draw_heatmap(scores, grid, self._cell, view.run.link_options.threshold, self.palette)
        matrix = [[make_span(" " * gutter_width), *self._draw_column_numbers(self._pair.later, grid)]]
        matrix += [[*fit_line(row_names.get(index, []), gutter_width), *line] for index, line in enumerate(heatmap)]
        matrix_width = gutter_width + grid.width + 1
        timelines = self._draw_timelines(view, width) if height - len(matrix) >= _TIMELINES_HEIGHT + 2 else []
        details_width = width - matrix_width - 2
        details = self._draw_cell_details(view, details_width, height - len(timelines))
        lines = join_columns([(matrix, matrix_width), (details, details_width)])
        return lines + [[]] * (height - len(lines) - len(timelines)) + timelines

    def _draw_row_names(self, view: RunView, earlier: Slice, grid: HeatmapGrid, width: int) -> dict[int, Line]:
        """Return the names by line index. If two rows share a line, only the cursor's row is named."""
        named_rows = grid.rows if grid.cell_height >= 1 else [self._cell.row]
        names = {}
        for row in named_rows:
            topic = earlier.topics[row]
            is_selected = row == self._cell.row
            style = self.palette.highlight if is_selected else self.palette.muted
            name = " ".join(topic.get_top_words(4))
            # In a measured run, several rows can have one owner, so its label does not identify a row.
            if not view.run.is_measured and (owner := view.get_owner(topic)):
                name = owner.label or name
            names[grid.get_line_index(row)] = [
                make_span(f"{name} ", style, width - _MIN_GUTTER_WIDTH, align_right=True),
                make_span(topic.number, style, 3, align_right=True),
                make_span("▸" if is_selected else "", style, 1),
            ]
        return names

    def _draw_column_numbers(self, later: Slice, grid: HeatmapGrid) -> Line:
        selected_column = self._cell.column
        if grid.cell_width < 3:
            indent = make_span(" " * (selected_column - grid.columns.start) * grid.cell_width)
            return [indent, make_span(f"▾{later.topics[selected_column].number}", self.palette.highlight)]
        line = []
        for column in grid.columns:
            style = self.palette.highlight if column == selected_column else self.palette.muted
            line.append(make_span(str(later.topics[column].number).center(grid.cell_width), style))
        return line

    def _draw_timelines(self, view: RunView, width: int) -> list[Line]:
        palette = self.palette
        if not view.is_consolidated:
            return [[make_span(CONSOLIDATION_MESSAGE, palette.accent)]]
        source, target = self._get_cell_topics()
        timeline_width = compute_timeline_width(view, width // 2)
        days = [time_slice.day for time_slice in view.calendar]
        axis = draw_date_axis(days, timeline_width, palette, view.calendar_index_by_day[target.day])
        title = "Consolidated topics over time" if view.run.is_measured else "Over time"
        lines = [[*draw_heading(title, width - timeline_width - 1, palette), make_span(" "), *axis]]
        for owner in dict.fromkeys(filter(None, [view.get_owner(source), view.get_owner(target)])):
            timeline = draw_topic_timeline(view, owner, timeline_width, palette)
            lines.append(justify_line(draw_topic_name(view, owner, palette), [make_span(" "), *timeline], width))
        return lines + [[]] * (_TIMELINES_HEIGHT - len(lines))

    def _draw_cell_topic(self, view: RunView, topic: Topic) -> list[Line]:
        palette = self.palette
        date = make_span(format_day(topic.day, include_year=False), palette.muted, _DATE_WIDTH)
        top_words = " ".join(topic.get_top_words(6))
        if not view.run.is_measured:
            return [[date, *draw_owner_name(view, topic, palette, top_words)]]
        prefix = make_span("in " if view.get_owner(topic) else "", palette.muted, _DATE_WIDTH, align_right=True)
        return [[date, make_span(f"{topic.share:.1%} {top_words}")], [prefix, *draw_owner_name(view, topic, palette)]]

    def _draw_cell_details(self, view: RunView, width: int, height: int) -> list[Line]:
        palette = self.palette
        source, target = self._get_cell_topics()
        link_kind = next((link.kind for link in view.links_by_topic.get(target.key, ()) if link.source is source), "")
        lines = [
            [
                make_span("Score "),
                make_span(f"{self._compute_scores(view)[self._cell]:.2f}", palette.highlight),
                make_span(f"  {link_kind or 'not linked'}", palette.success if link_kind else palette.muted),
            ]
        ]
        for topic in (source, target):
            lines += self._draw_cell_topic(view, topic)
        source_words = source.get_top_words(view.run.link_options.top_words)
        target_words = target.get_top_words(view.run.link_options.top_words)
        sections = (
            ("Shared", [word for word in target_words if word in source_words], None),
            ("Gained", [word for word in target_words if word not in source_words], palette.success),
            ("Lost", [word for word in source_words if word not in target_words], palette.error),
        )
        spacing: list[Line] = [[]] if height > 26 else []
        for index, (title, words, style) in enumerate(sections):
            max_lines = (height - len(lines)) // (len(sections) - index) - 1 - len(spacing)
            lines += [*spacing, draw_heading(title, width, palette, str(len(words)))]
            lines += wrap_line([make_span(" ".join(words), style)], width, max(1, max_lines))
        return lines

    def _select_cell(self, row: int, column: int) -> None:
        if not self._pair:
            return
        earlier, later = self._pair
        self._cell = _Cell(clamp_index(row, len(earlier.topics)), clamp_index(column, len(later.topics)))
        self.workspace.select_slice_topic(later.topics[self._cell.column])
        self._cell_key = self._get_cell_key(later)
        self.redraw()

    def _handle_click(self, column: int, row: int, is_double_click: bool) -> None:
        if self._grid and (cell := self._grid.find_cell(column - self._gutter_width, row - 1)):
            self._select_cell(*cell)

    def action_move_cursor(self, row_offset: int, column_offset: int) -> None:
        self._select_cell(self._cell.row + row_offset, self._cell.column + column_offset)

    def action_move_to_link(self, step: int) -> None:
        if self._pair and (view := self.workspace.view):
            rows, columns = (self._compute_scores(view) > view.run.link_options.threshold).nonzero()
            cells = sorted({*zip(rows.tolist(), columns.tolist(), strict=True), self._cell})
            self._select_cell(*cells[(cells.index(self._cell) + step) % len(cells)])

    def action_move_slice(self, offset: int) -> None:
        if self._pair:
            days = [time_slice.day for time_slice in self._list_slices_with_topics()]
            self.workspace.day = days[max(1, min(days.index(self._pair.later.day) + offset, len(days) - 1))]
            self.redraw()

    def action_change_threshold(self, step_count: int) -> None:
        if view := self.workspace.view:
            threshold = self._get_threshold(view)
            self._original_thresholds.setdefault(view.run.number, threshold)
            self._set_threshold(round(max(0, min(1, threshold + step_count * _THRESHOLD_STEP)), 4))

    def action_restore_threshold(self) -> None:
        view = self.workspace.view
        if view and view.run.number in self._original_thresholds:
            self._set_threshold(self._original_thresholds[view.run.number])

    def _set_threshold(self, threshold: float) -> None:
        if self._pending_threshold is None:
            self.run_worker(self.controller.report_errors(self._apply_pending_threshold()))
        self._pending_threshold = threshold
        self.redraw()

    async def _apply_pending_threshold(self) -> None:
        """Relink until the view has the latest threshold. A repeating key skips the values in between."""
        try:
            while (view := self.workspace.view) and self._get_threshold(view) != view.run.link_options.threshold:
                await self.workspace.relink_run(self._get_threshold(view))
        finally:
            self._pending_threshold = None
            self.controller.redraw()

    async def action_open_lineage(self) -> None:
        if self._pair and (view := self.workspace.view):
            _, target = self._get_cell_topics()
            self.require_owner(view, target)
            self._select_cell(*self._cell)
            await self.controller.open_route(LineageRoute(self.workspace))

    def get_view_export(self) -> ViewExport | None:
        view = self.workspace.view
        pair = self._pair
        if not view or not pair:
            return None

        def build_figure() -> FigureDefinition | None:
            from topictide.core.export.topic_figures import define_evolution_figure

            return define_evolution_figure(view, pair.earlier, pair.later)

        date = convert_day_to_date(pair.later.day)
        return ViewExport(f"evolution-{date}", lambda: self.read_table_frames("links", f"slice={date}"), build_figure)

    async def action_open(self) -> None:
        if self._pair:
            _, target = self._get_cell_topics()
            await self.open_topic_posts(target)
