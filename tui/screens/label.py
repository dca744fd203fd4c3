"""Consolidated topics on a timeline, with the information and the edits needed to label them."""

import re
from collections.abc import Iterable
from typing import ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.editor import Editor
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.topic_listing import (
    TOPIC_FILTERS,
    TOPIC_SORT_KEYS,
    compute_word_drift,
    count_labelled_topics,
    list_topics,
    rank_split_candidates,
)
from topictide.core.analysis.undoable_import import SheetImportResult, import_sheet_as_step
from topictide.core.domain.calendar import convert_date_to_day, convert_day_to_date
from topictide.core.errors import TopictideError
from topictide.core.labels.edits import collect_stop_words
from topictide.tui.base.editing_screen import EditingScreen
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import Record, RecordsRoute
from topictide.tui.base.screen import bind_key, clamp_index
from topictide.tui.base.study_screen import ViewExport
from topictide.tui.formatting import format_count, format_day, get_slice_noun
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.charts import draw_date_axis
from topictide.tui.widgets.lines import Line, draw_heading, justify_line, make_span, wrap_line
from topictide.tui.widgets.prompt import Prompt
from topictide.tui.widgets.topics import (
    compute_timeline_width,
    draw_no_topic_row,
    draw_run_warnings,
    draw_score,
    draw_score_history,
    draw_topic_name,
    draw_topic_timeline,
)
from topictide.tui.widgets.virtual_list import CURSOR_WIDTH, GUTTER_WIDTH
from topictide.tui.workspace import Workspace

_MAX_DAYS_WITHOUT_YEAR = 180
_MIN_ACCEPTABLE_STABILITY = 0.5


def _get_next_name(name: str, names: Iterable[str]) -> str:
    ordered_names = list(names)
    return ordered_names[(ordered_names.index(name) + 1) % len(ordered_names)]


def _format_drift(view: RunView, topic: ConsolidatedTopic) -> str:
    if not (drift := compute_word_drift(view, topic)):
        return ""
    include_year = drift.late_day - drift.early_day > _MAX_DAYS_WITHOUT_YEAR
    first_date = format_day(drift.early_day, include_year=include_year)
    last_date = format_day(drift.late_day, include_year=include_year)
    return f"{' '.join(drift.lost_words)} ({first_date}) → {' '.join(drift.gained_words)} ({last_date})"


def _format_duration(view: RunView, topic: ConsolidatedTopic) -> str:
    slices = format_count(topic.active_slice_count, get_slice_noun(view.run))
    duration = f"{slices} from {format_day(topic.active_days[0])}"
    return f"active in {duration}" if view.run.is_measured else duration


class LabelScreen(EditingScreen, ListScreen):
    TITLE = "Label"
    HELP_TEXT = """
        Each row is a consolidated topic: one subject, measured in every slice. Its timeline shows its share of each
        slice's posts, against its own peak. The share on the right is its posts over all the run's posts, including
        those with no topic. It is faint unless the topic is significant: among the 20 largest, or at 1/K of some
        slice. A topic is active in the slices where it has at least a quarter of its peak share. Size is its number
        of posts, start its first active slice, and length its number of active slices.

        Mood is the mean sentiment score of its posts, from 0 to 1, and the line below the list gives it slice by
        slice. Drift gives the words that it lost and gained between its first and last well-populated slices. A split
        is suggested where its words change most, with their evolution score.

        Stable, after a run with stability set, is how often the topic came back with other seeds. Beside its posts
        are the shares that come from its three busiest authors and from near-copies.

        Press l, Tab for a phrase from its posts, and Enter: the label is saved and you are on the next topic that has
        none. Every edit is on disk before it is confirmed.

        Labels follow their topics to a new run. A doubtful match is only suggested, and a topic that ends up with two
        labels keeps both until you choose. The filter "to review" lists both kinds.

        In a --plain run, a consolidated topic is a chain of linked topics, and changes with the threshold. Its share
        is the mean over its slices, and is significant from 1/K.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("l", "edit_label", "Label the topic; Tab takes a suggestion", "label"),
        bind_key("t", "edit_theme", "Put the topic in a theme; Tab completes", "theme"),
        bind_key("m", "merge_topic", "Merge the topic with another; the older id stays", "merge"),
        bind_key("s", "split_topic", "Split the topic at a slice", "split"),
        bind_key("x", "toggle_junk", "Mark the topic as junk, or take the mark off", "junk"),
        bind_key("u", "undo", "Undo your last edit", "undo"),
        bind_key("enter", "open", "List all the topic's posts", "posts"),
        bind_key("o", "cycle_sort", "Sort by size, start, length, share or theme", "sort"),
        bind_key("f", "cycle_filter", "Show all, significant, unlabelled, to review, junk or just added", "filter"),
        bind_key("slash", "search_topics", "Show only topics with a word, label or theme", "narrow"),
        bind_key("n", "edit_note", "Add a note to the topic", "note"),
        bind_key("w", "add_stop_word", "Make a word a stop word for the next run", "stop word"),
        bind_key("e", "export_view", "Write the labels to a CSV or xlsx file"),
        bind_key("i", "import_sheet", "Read labels from a CSV or xlsx file"),
        bind_key("escape", "clear_filter_or_go_back", "Show all topics again, or go back"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._sort_name = "size"
        self._filter_name = "all"
        self._query = ""
        self._topics: list[ConsolidatedTopic] = []
        self._topics_key: object = None  # the arguments from which `_topics` was computed

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self._draw_detail, id="detail")

    def update_state(self) -> None:
        view = self.workspace.view
        topics_key = (view, self._sort_name, self._filter_name, self._query)
        if self._topics_key != topics_key:
            self._topics = list_topics(view, self._sort_name, self._filter_name, self._query) if view else []
            self._topics_key = topics_key
        self.cursor = clamp_index(self.cursor, len(self._topics))
        selected_topic = self.workspace.selected_topic
        if selected_topic is not self.get_highlighted_topic() and selected_topic in self._topics:
            self.cursor = self._topics.index(selected_topic)

    def handle_cursor_move(self) -> None:
        self.workspace.select_topic(self._topics[self.cursor])

    def get_highlighted_topic(self) -> ConsolidatedTopic | None:
        return self._topics[self.cursor] if self._topics else None

    def require_topic(self) -> tuple[RunView, ConsolidatedTopic]:
        if not self.require_view().is_consolidated:
            raise TopictideError(self.explain_missing_topics())
        return super().require_topic()

    def get_row_count(self) -> int:
        return len(self._topics)

    def get_empty_message(self) -> str:
        view = self.workspace.view
        if view and view.consolidated:
            return "No topic fits the filter. Press Esc to show all."
        if view and view.run.status == "finished":
            return "No post of this run has a topic. Press 2, then n, to start another run."
        return self.explain_missing_topics()

    def draw_header(self, width: int) -> list[Line]:
        view = self.workspace.view
        if not view or not view.consolidated:
            return []
        palette = self.palette
        labelled_count, topic_count = count_labelled_topics(view)
        summary = [
            make_span(f"{labelled_count:,} of {topic_count:,} labelled", BOLD),
            make_span(f" · by {self._sort_name}", palette.muted),
        ]
        if self._filter_name != "all":
            summary.append(make_span(f" · {self._filter_name}", palette.accent))
        if self._query:
            summary.append(make_span(f" · “{self._query}”", palette.accent))
        days = [time_slice.day for time_slice in view.calendar]
        axis = draw_date_axis(days, compute_timeline_width(view, (width - GUTTER_WIDTH) // 3), palette)
        optional_names = ""
        if self.workspace.scorer:
            optional_names += " mood"
        if view.refits:
            optional_names += " stable"
        column_names = make_span(f"  share{optional_names}  ", palette.muted)
        lines = [
            *draw_run_warnings(view, width, palette),
            justify_line(summary, [make_span(" "), *axis, column_names], width),
        ]
        if view.run.is_measured:
            row = draw_no_topic_row(view, width - GUTTER_WIDTH - len(optional_names), palette)
            lines.append([make_span("", None, CURSOR_WIDTH), *row])
        return lines

    def draw_row(self, index: int, width: int) -> Line:
        view = self.require_view()
        palette = self.palette
        topic = self._topics[index]
        theme_width = min(width // 6, 1 + max(map(cell_len, view.themes), default=-1))
        columns = [
            make_span(f" {topic.theme}", palette.key, theme_width),
            make_span(" "),
            *draw_topic_timeline(view, topic, compute_timeline_width(view, width // 3), palette),
            make_span(f"{topic.share:.1%}", None if topic.is_significant else palette.muted, 7, align_right=True),
        ]
        if self.workspace.scorer:
            aggregates = self.request_sentiment_aggregates()
            columns.append(draw_score(aggregates.compute_mean(topic.topics) if aggregates else None, palette, 5))
        stability = view.compute_stability(topic)
        if stability is not None:
            style = palette.error if stability < _MIN_ACCEPTABLE_STABILITY else None
            columns.append(make_span(f"{stability:.0%}", style, 7, align_right=True))
        return justify_line(draw_topic_name(view, topic, palette), columns, width)

    def _draw_detail(self, width: int, height: int) -> list[Line]:
        view = self.workspace.view
        topic = self.get_highlighted_topic()
        if not view or not topic:
            return []
        duration = _format_duration(view, topic)
        title = make_span(f"#{topic.id} {topic.name}", None, width - len(duration) - 4).text.rstrip()
        lines = [
            draw_heading(title, width, self.palette, duration),
            *self._draw_sentiment(view, topic, width),
            *self._draw_fields(view, topic, width, max_lines_per_field=2 if height > 12 else 1),
        ]
        return lines + self.draw_words_and_posts(topic.topics, topic.weighted_words, width, height - len(lines))

    def _draw_sentiment(self, view: RunView, topic: ConsolidatedTopic, width: int) -> list[Line]:
        aggregates = self.request_sentiment_aggregates()
        if not aggregates or (mean := aggregates.compute_mean(topic.topics)) is None:
            return []
        label = make_span("Sentiment: ", self.palette.muted)
        slice_means = aggregates.compute_mean_by_slice(topic.topics)
        return [[label, *draw_score_history(mean, slice_means, view.run, width - len(label.text), self.palette)]]

    def _draw_fields(self, view: RunView, topic: ConsolidatedTopic, width: int, max_lines_per_field: int) -> list[Line]:
        palette = self.palette
        fields = (
            ("Drift", _format_drift(view, topic), palette.muted),
            ("Also labelled", " · ".join(topic.get_values("label")[1:]), palette.accent),
            ("Also in theme", " · ".join(topic.get_values("theme")[1:]), palette.accent),
            ("May be", "" if topic.label else " · ".join(view.get_suggestions(topic)), palette.accent),
            ("Note", topic.note, palette.muted),
        )
        lines = []
        for name, text, style in fields:
            if text:
                lines += wrap_line([make_span(f"{name}: ", style), make_span(text)], width, max_lines_per_field)
        return lines

    def _is_field_missing(self, topic: ConsolidatedTopic, field: str) -> bool:
        """Whether `topic` has neither a value for `field` nor a junk mark, counting queued edits."""
        pending_fields = self.workspace.pending_fields
        return not any(getattr(topic, name) or pending_fields[topic.id, name] for name in (field, "junk"))

    def handle_field_saved(self, field: str) -> None:
        """Move to the next topic that lacks `field`, unless the current topic still needs a label."""
        self.update_state()
        selected_topic = self.workspace.selected_topic
        if field == "note" or (selected_topic and self._is_field_missing(selected_topic, "label")):
            return
        # If the edit removed the topic from the filtered list, the cursor is on the next topic already.
        start = self.cursor + 1 if self.get_highlighted_topic() is selected_topic else self.cursor
        for index in (*range(start, len(self._topics)), *range(min(start, len(self._topics)))):
            if self._is_field_missing(self._topics[index], field):
                self.move_cursor(index)
                return

    def action_cycle_sort(self) -> None:
        self._sort_name = _get_next_name(self._sort_name, TOPIC_SORT_KEYS)
        self.redraw()

    def action_cycle_filter(self) -> None:
        self._filter_name = _get_next_name(self._filter_name, TOPIC_FILTERS)
        self.redraw()

    def action_search_topics(self) -> None:
        def set_query(query: str) -> None:
            self._query = query

        self.show_prompt(Prompt("Show topics with:", set_query, self._query, help="A word, a label or a theme"))

    async def action_clear_filter_or_go_back(self) -> None:
        if self._query or self._filter_name != "all":
            self._query = ""
            self._filter_name = "all"
            self.redraw()
        else:
            await self.controller.go_back()

    def action_edit_note(self) -> None:
        self.prompt_for_field("note")

    async def action_toggle_junk(self) -> None:
        view, topic = self.require_topic()
        if topic.junk or self.workspace.pending_fields[topic.id, "junk"]:
            confirmation = f"#{topic.id} is no longer junk"
            await self.commit_edit(view, lambda editor: editor.set(topic.id, junk=False), confirmation)
        else:
            confirmation = f"#{topic.id} is junk"
            await self.commit_edit(
                view, lambda editor: editor.set(topic.id, junk=True), confirmation, (topic.id, "junk")
            )
            self.handle_field_saved("label")

    def action_merge_topic(self) -> None:
        view, topic = self.require_topic()

        def list_candidates() -> list[str]:
            return [f"#{candidate.id} {candidate.name}" for candidate in view.rank_by_similarity(topic)]

        def request_candidates() -> list[str] | None:
            return self.request_result("merge candidates", (view.revision, topic.id), list_candidates)

        async def merge_topics(text: str) -> None:
            id_match = re.match(r"#?(\d+)\b", text)
            other = view.by_id.get(int(id_match[1])) if id_match else None
            if not other:
                raise TopictideError("No topic has that id. Type one, or part of a topic's name and then Tab.")
            confirmation = f"Merged #{topic.id} and #{other.id} as #{min(topic.id, other.id)}"
            await self.commit_edit(view, lambda editor: editor.merge(topic.id, [other.id]), confirmation)

        label = f"Merge #{topic.id} with:"
        self.show_prompt(Prompt(label, merge_topics, get_suggestions=request_candidates, help="The other topic's id"))

    def action_split_topic(self) -> None:
        view, topic = self.require_topic()
        if topic.slice_count == 1:
            raise TopictideError(f"#{topic.id} lives in one slice, so it cannot be split.")
        suggestions = [
            f"{convert_day_to_date(candidate.day)} (score {candidate.score:.2f})"
            for candidate in rank_split_candidates(view, topic, self.workspace.day)
        ]

        async def split_topic(text: str) -> None:
            try:
                day = convert_date_to_day(text.partition(" ")[0])
            except ValueError:
                raise TopictideError("Type a day as 2020-03-01, or press Tab.") from None
            confirmation = f"Split #{topic.id} at {format_day(day)}"
            await self.commit_edit(view, lambda editor: editor.split(topic.id, day), confirmation)

        label = f"Split #{topic.id} from:"
        help_text = "The first day of the later part"
        self.show_prompt(Prompt(label, split_topic, get_suggestions=lambda: suggestions, help=help_text))

    def action_add_stop_word(self) -> None:
        view, topic = self.require_topic()
        stop_words = collect_stop_words(view.edits)
        suggestions = [word for word, _ in topic.weighted_words if word not in stop_words]

        async def add_stop_word(word: str) -> None:
            if word:
                await self.commit_edit(view, lambda editor: editor.stop_word(word), f"The next run leaves out “{word}”")

        self.show_prompt(Prompt("Stop word:", add_stop_word, get_suggestions=lambda: suggestions))

    def get_view_export(self) -> ViewExport | None:
        return ViewExport("labels", lambda: self.read_table_frames("labels")) if self.workspace.view else None

    def action_import_sheet(self) -> None:
        view = self.require_view()

        async def queue_import(path: str) -> None:
            await self.run_write(lambda: self._import_sheet(view, path))

        self.show_prompt(Prompt("Read labels from:", queue_import, "labels.csv", help="A .csv or .xlsx file"))

    async def _import_sheet(self, view: RunView, path: str) -> None:
        result = SheetImportResult(None, 0, [])

        def run_import(editor: Editor) -> int | None:
            nonlocal result
            result = import_sheet_as_step(editor, path)
            return result.step

        await self.workspace.apply_edit(view, run_import)
        summary = f"Changed {format_count(result.changed_topic_count, 'topic')}"
        self.controller.show_status(summary)
        if result.remarks:
            records = [Record("", remark, path) for remark in result.remarks]
            route = RecordsRoute(self.workspace, f"{summary}. Rows to review", records)
            self.app.call_later(self.controller.open_route, route)

    async def action_open(self) -> None:
        _, topic = self.require_topic()
        await self.open_posts(f"#{topic.id} {topic.name}", topic.topics)
