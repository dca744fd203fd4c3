"""One consolidated topic, slice by slice, with the topics that split from it or merged into it."""

from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import BindingType

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.topic_lineage import LineageEntry, trace_lineage
from topictide.tui.base.editing_screen import EditingScreen
from topictide.tui.base.list_screen import ListScreen
from topictide.tui.base.navigation import LineageRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.formatting import format_day
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_bar, make_span
from topictide.tui.widgets.topics import draw_owner_name, draw_topic_name

_BRANCH_WORD_COUNT = 12


def _format_internal_links(entry: LineageEntry) -> str:
    """Describe how a slice topic is linked from the earlier slice topics of the same owner."""
    if not entry.internal_links:
        return ""
    source_numbers = "+".join(str(link.source.number) for link in entry.internal_links)
    if len(entry.internal_links) > 1:
        return f"merges {source_numbers}"
    kind = entry.internal_links[0].kind
    return f"{kind} {source_numbers}" if kind in ("continues", "merges") else f"{kind} from {source_numbers}"


class LineageScreen(EditingScreen, ListScreen):
    TITLE = "Lineage"
    HELP_TEXT = """
        One consolidated topic, slice by slice. A row with a date gives its posts in that slice, their share of all
        the slice's posts, and their top words, with those marked that its slice before lacks. ● is a slice in which
        it is active, with at least a quarter of its peak share, and ○ is any other. Merged topics have a row for each
        part.

        Below a date are the topics fitted to that slice whose typical posts are mostly in this consolidated topic.
        Each has its number, the topics of the slice before that it is linked from, the evolution score of that link,
        and its own words. Press s to hide or show them.

        Branches are topics of other consolidated topics, or of none, that are linked to these above the threshold:
        ones that they continue, split from or merge into, and the reverse. Enter on a branch follows its consolidated
        topic.

        In a --plain run, each row with a date is one topic of the chain, with its mean weight over the slice's posts
        and its evolution score against the slice before.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("enter", "open", "List this slice's posts, or follow the branch", "posts or branch"),
        bind_key("s", "toggle_slice_topics", "Hide or show the slices' own topics and their links", "slice topics"),
        bind_key("escape", "back", "Go back", "back"),
        bind_key("v", "back", "Close the lineage"),
    ]

    def __init__(self, route: LineageRoute) -> None:
        super().__init__(route.workspace)
        self._entries: list[LineageEntry] = []
        self._entries_key: object = None  # the arguments from which `_entries` was computed
        self._are_slice_topics_shown = True

    def compose_panels(self) -> ComposeResult:
        yield self.list_view
        yield Canvas(self._draw_detail, id="detail")

    def _draw_detail(self, width: int, height: int) -> list[Line]:
        return self.draw_topic(self._entries[self.cursor].topic, width, height) if self._entries else []

    def get_highlighted_topic(self) -> ConsolidatedTopic | None:
        return self.workspace.selected_topic

    def update_state(self) -> None:
        view = self.workspace.view
        topic = self.workspace.selected_topic
        entries_key = (topic, view.chains if view else None, self._are_slice_topics_shown)
        if self._entries_key == entries_key:
            return
        self._entries_key = entries_key
        self._entries = list(trace_lineage(view, topic)) if view and topic else []
        if view and view.run.is_measured and not self._are_slice_topics_shown:
            self._entries = [entry for entry in self._entries if entry.topic.is_measured]
        selected_indices = (
            index
            for index, entry in enumerate(self._entries)
            if not entry.relation and entry.topic.day == self.workspace.day
        )
        self.cursor = next(selected_indices, 0)
        self.list_view.styles.max_height = len(self._entries) + 3

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        view = self.workspace.view
        if action == "toggle_slice_topics" and not (view and view.run.is_measured):
            return False
        return super().check_action(action, parameters)

    def handle_cursor_move(self) -> None:
        entry = self._entries[self.cursor]
        if entry.topic.is_measured:
            self.workspace.day = entry.topic.day
        elif not entry.relation:
            self.workspace.select_slice_topic(entry.topic)

    def get_row_count(self) -> int:
        return len(self._entries)

    def draw_header(self, width: int) -> list[Line]:
        view = self.workspace.view
        topic = self.workspace.selected_topic
        if not view or not topic:
            return []
        if view.run.is_measured:
            column_names = f"{'slice':>13}{'share':>9}{'posts':>16}  words"
        else:
            column_names = f"{'slice':>13}{'share':>16}{'score':>13}  words"
        return [draw_topic_name(view, topic, self.palette), [make_span(column_names, self.palette.muted)]]

    def draw_row(self, index: int, width: int) -> Line:
        view = self.require_view()
        topic = self.workspace.selected_topic
        assert topic
        entry = self._entries[index]
        if entry.relation:
            return self._draw_branch(view, topic, entry)
        if entry.topic.is_measured:
            return self._draw_measured_topic(view, topic, entry)
        if view.run.is_measured:
            return self._draw_slice_topic(topic, entry)
        return self._draw_chain_member(view, topic, entry)

    def _draw_link_score(self, entry: LineageEntry) -> Segment:
        return make_span("" if entry.score is None else f"{entry.score:.2f}", self.palette.muted, 6, align_right=True)

    def _draw_changed_words(self, view: RunView, entry: LineageEntry) -> Line:
        """Draw the entry's top words, and highlight those that its predecessor lacks."""
        word_count = view.run.link_options.top_words
        previous_words = (entry.predecessor or entry.topic).get_top_words(word_count)
        return [
            make_span(f" {word}", None if word in previous_words else self.palette.highlight)
            for word in entry.topic.get_top_words(word_count)
        ]

    def _draw_measured_topic(self, view: RunView, topic: ConsolidatedTopic, entry: LineageEntry) -> Line:
        member = entry.topic
        topic_style = self.palette.get_topic_style(topic.id)
        peak_share = max(topic.volumes[day].share for day in topic.active_days)
        return [
            make_span(format_day(member.day), None, 11, align_right=True),
            make_span(" ● " if member.day in topic.active_days else " ○ ", topic_style),
            make_span(f"{member.share:.1%} ", None, 7, align_right=True),
            draw_bar(min(1, member.share / peak_share), 6, topic_style),
            make_span(f"{member.post_count:,}", None, 9, align_right=True),
            make_span(" "),
            *self._draw_changed_words(view, entry),
        ]

    def _draw_slice_topic(self, topic: ConsolidatedTopic, entry: LineageEntry) -> Line:
        palette = self.palette
        return [
            make_span(f"topic {entry.topic.number}", palette.muted, 11, align_right=True),
            make_span(" │ ", palette.get_topic_style(topic.id)),
            make_span(_format_internal_links(entry), palette.muted, 16),
            self._draw_link_score(entry),
            make_span("  " + " ".join(entry.topic.get_top_words(_BRANCH_WORD_COUNT)), palette.muted),
        ]

    def _draw_branch(self, view: RunView, topic: ConsolidatedTopic, entry: LineageEntry) -> Line:
        arrow = "◀" if entry.is_incoming_branch else "▶"
        top_words = " ".join(entry.topic.get_top_words(_BRANCH_WORD_COUNT))
        return [
            make_span(" " * 12),
            make_span(f"├─{arrow} ", self.palette.get_topic_style(topic.id)),
            make_span(entry.relation, self.palette.accent, 14 if view.run.is_measured else 18),
            self._draw_link_score(entry),
            make_span("  "),
            *draw_owner_name(view, entry.topic, self.palette, top_words),
        ]

    def _draw_chain_member(self, view: RunView, topic: ConsolidatedTopic, entry: LineageEntry) -> Line:
        palette = self.palette
        member = entry.topic
        is_first = member is topic.topics[0] and member.day != view.slices[0].day
        is_last = member is topic.topics[-1] and member.day != view.slices[-1].day
        if is_first:
            state = make_span("once" if is_last else "born", palette.success, 7)
        else:
            state = make_span("ends" if is_last else "", palette.error, 7)
        peak_share = max(volume.share for volume in topic.volumes.values()) or 1
        topic_style = palette.get_topic_style(topic.id)
        return [
            make_span(format_day(member.day), None, 11, align_right=True),
            make_span(" ● ", topic_style),
            state,
            make_span(f"{member.share:.1%} ", None, 7, align_right=True),
            draw_bar(member.share / peak_share, 6, topic_style),
            self._draw_link_score(entry),
            make_span(" "),
            *self._draw_changed_words(view, entry),
        ]

    def action_toggle_slice_topics(self) -> None:
        self._are_slice_topics_shown = not self._are_slice_topics_shown
        self.redraw()

    async def action_open(self) -> None:
        if not self._entries:
            return
        entry = self._entries[self.cursor]
        if entry.relation and self.require_view().get_owner(entry.topic):
            self.workspace.select_slice_topic(entry.topic)
            self.redraw()
        else:
            await self.open_topic_posts(entry.topic)
