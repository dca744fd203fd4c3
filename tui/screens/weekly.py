"""One slice's topics, with their words and their posts."""

from typing import TYPE_CHECKING, ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.domain.records import Topic
from topictide.core.errors import TopictideError
from topictide.tui.base.editing_screen import EditingScreen
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.screen import bind_key, clamp_index
from topictide.tui.base.study_screen import SLICE_BINDINGS, ViewExport
from topictide.tui.formatting import format_count, format_slice_name, get_slice_noun
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_bar, fit_line, justify_line, make_span
from topictide.tui.widgets.topics import CONSOLIDATION_MESSAGE, draw_owner_name, get_owner_style
from topictide.tui.widgets.virtual_list import CURSOR_WIDTH, GUTTER_WIDTH
from topictide.tui.workspace import Workspace

if TYPE_CHECKING:
    from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
    from topictide.core.analysis.run_view import RunView

_SHARE_WIDTH = 7
_STATE_WIDTH = 9
_MAX_OWNER_WIDTH = 48


def _compute_bar_width(row_width: int) -> int:
    return max(4, row_width // 16)


def _compute_owner_width(row_width: int) -> int:
    return min(_MAX_OWNER_WIDTH, row_width * 3 // 10)


class WeeklyScreen(EditingScreen, ListScreen):
    TITLE = "Weekly"
    HELP_TEXT = """
        The topics that were fitted to one slice, largest first. A topic's share is its mean weight over the slice's
        posts, and the shares of a slice add up to 100%. A topic is new if no earlier topic is linked into its chain,
        ends if no later one continues it, and is once if both; goes on means neither. A partial slice reaches past
        the first or last day of the data.

        The number after # is the consolidated topic that holds most of the topic's typical posts. It has the same id,
        colour and label on every screen, and l, t and v apply to it. Several topics may have the same one, and its
        own share is another number: press v or 5 for that. Topics are consolidated when the run finishes. The heading
        then gives the share of the slice's posts that are in no consolidated topic.

        In a --plain run, the consolidated topic is the chain itself. Unassigned posts have no word that the slice's
        topics know.

        The bars show each word's relevance: its weight in the topic, lowered if other topics use it too. Typical
        posts are those closest to the topic, without near-copies. Above them are the shares of the topic's posts that
        come from its three busiest authors, and that are near-copies of another.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *SLICE_BINDINGS,
        bind_key("enter", "open", "List all the topic's posts in this slice", "posts"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._topics: list[Topic] = []

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self._draw_detail, id="detail")

    def update_state(self) -> None:
        """Keep the cursor on the selected topic, if the slice has it."""
        time_slice = self.workspace.selected_slice
        self._topics = sorted(time_slice.topics, key=lambda topic: -topic.share) if time_slice else []
        if not (view := self.workspace.view):
            return
        header_height = 2 if view.run.is_measured else 1
        self.list_view.styles.max_height = view.max_topic_count + header_height
        self.cursor = clamp_index(self.cursor, len(self._topics))
        selected_indices = self.workspace.find_selected_indices(self._topics)
        if selected_indices and self.cursor not in selected_indices:
            self.cursor = selected_indices[0]
        if self._topics and not self.workspace.selected_topic:
            self.handle_cursor_move()

    def handle_cursor_move(self) -> None:
        self.workspace.select_slice_topic(self._topics[self.cursor])

    def get_highlighted_topic(self) -> ConsolidatedTopic | None:
        view = self.workspace.view
        return view.get_owner(self._topics[self.cursor]) if view and self._topics else None

    def require_topic(self) -> tuple[RunView, ConsolidatedTopic]:
        if self._topics:
            self.require_owner(self.require_view(), self._topics[self.cursor])
            self.handle_cursor_move()
        return super().require_topic()

    def handle_tab_exit(self) -> None:
        if self._topics:
            self.handle_cursor_move()

    def get_row_count(self) -> int:
        return len(self._topics)

    def get_empty_message(self) -> str:
        view = self.workspace.view
        time_slice = self.workspace.selected_slice
        if not view or not time_slice:
            return self.explain_missing_topics()
        if time_slice.post_count:
            reason = "No post here has a word to make a topic of."
        else:
            reason = f"This {get_slice_noun(view.run)} has no posts."
        return f"{reason} Press ← or → for another."

    def draw_header(self, width: int) -> list[Line]:
        view = self.workspace.view
        time_slice = self.workspace.selected_slice
        if not view or not time_slice:
            return []
        palette = self.palette
        index = self.workspace.slice_index
        slice_count = len(view.calendar)
        counts = format_count(time_slice.post_count, "post")
        if time_slice.measurement:
            counts += f" · {time_slice.no_topic_count / time_slice.post_count:.0%} no topic"
        elif time_slice.unassigned_count:
            counts += f" · {time_slice.unassigned_count:,} unassigned"
        line = [
            make_span("◀ ", palette.key if index > 0 else palette.rule),
            make_span(format_slice_name(view.run, time_slice.day), BOLD),
            make_span(" ▶ ", palette.key if index < slice_count - 1 else palette.rule),
            make_span(f" {counts}", palette.muted),
        ]
        if time_slice.is_partial:
            line.append(make_span(" · partial", palette.accent))
        lines = [justify_line(line, [make_span(f" {index + 1}/{slice_count}", palette.muted)], width)]
        if view.run.is_measured and self._topics:
            lines.append(self._draw_column_names(view, width - GUTTER_WIDTH))
        return lines

    def _draw_column_names(self, view: RunView, row_width: int) -> Line:
        palette = self.palette
        state_width = _STATE_WIDTH if len(view.slices) > 1 else 1
        names = [
            make_span("share ", palette.muted, CURSOR_WIDTH + _SHARE_WIDTH, align_right=True),
            make_span("", None, _compute_bar_width(row_width) + state_width),
            make_span("words", palette.muted),
        ]
        if view.is_consolidated:
            owner_name = make_span(" consolidated topic", palette.muted, _compute_owner_width(row_width))
        else:
            owner_name = make_span(f" {CONSOLIDATION_MESSAGE}", palette.accent)
        return justify_line(names, [owner_name], CURSOR_WIDTH + row_width)

    def _draw_state(self, view: RunView, topic: Topic) -> Segment:
        """Show whether the chain of `topic` starts or ends in this slice."""
        if len(view.slices) <= 1:
            return make_span(" ")
        owner = view.get_owner(topic)
        if owner and not view.run.is_measured:
            chain = owner.topics  # with the user's merges and splits
        else:
            chain = view.chains.members[view.chains.chain_index_by_topic[topic.key]]
        is_first = chain[0].day == topic.day and topic.day != view.slices[0].day
        is_last = chain[-1].day == topic.day and topic.day != view.slices[-1].day
        if is_first and is_last:
            return make_span(" once", self.palette.accent, _STATE_WIDTH)
        if is_first:
            return make_span(" new", self.palette.success, _STATE_WIDTH)
        if is_last:
            return make_span(" ends", self.palette.error, _STATE_WIDTH)
        return make_span(" goes on", self.palette.muted, _STATE_WIDTH)

    def draw_row(self, index: int, width: int) -> Line:
        view = self.require_view()
        topic = self._topics[index]
        palette = self.palette
        largest_share = self._topics[0].share or 1
        top_words = " ".join(topic.get_top_words(view.run.link_options.top_words))
        line = [
            make_span(f"{topic.share:.1%} ", None, _SHARE_WIDTH, align_right=True),
            draw_bar(topic.share / largest_share, _compute_bar_width(width), get_owner_style(view, topic, palette)),
            self._draw_state(view, topic),
        ]
        if not view.run.is_measured:
            return line + draw_owner_name(view, topic, palette, top_words)
        line.append(make_span(top_words))
        if not view.is_consolidated:
            return line
        owner_name = fit_line([make_span(" "), *draw_owner_name(view, topic, palette)], _compute_owner_width(width))
        return justify_line(line, owner_name, width)

    def _draw_detail(self, width: int, height: int) -> list[Line]:
        return self.draw_topic(self._topics[self.cursor], width, height) if self._topics else []

    def get_view_export(self) -> ViewExport | None:
        if not (time_slice := self.workspace.selected_slice):
            return None
        date = convert_day_to_date(time_slice.day)
        return ViewExport(f"topics-{date}", lambda: self.read_table_frames("topics", f"slice={date}"))

    async def action_open(self) -> None:
        if not self._topics:
            raise TopictideError("No topic is selected.")
        self.handle_cursor_move()
        await self.open_topic_posts(self._topics[self.cursor])
