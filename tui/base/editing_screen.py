"""The base of screens that show a consolidated topic's words and posts, and let the user label it."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType

from topictide.core.domain.records import Topic
from topictide.core.errors import TopictideError
from topictide.core.evolution.volumes import get_weighted_words
from topictide.core.labels.phrases import compile_word_pattern
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.edits import redo_step, undo_step
from topictide.tui.base.navigation import LineageRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import StudyScreen
from topictide.tui.widgets.lines import Line, draw_heading, join_columns, make_span
from topictide.tui.widgets.prompt import Prompt
from topictide.tui.widgets.topics import HIGHLIGHTED_WORD_COUNT, draw_posts, draw_word_bars, get_owner_style
from topictide.tui.workspace import Workspace

if TYPE_CHECKING:
    from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
    from topictide.core.analysis.editor import Editor
    from topictide.core.analysis.posts import Post
    from topictide.core.analysis.run_view import RunView
    from topictide.core.analysis.topic_sources import TopicSources


class EditingScreen(StudyScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("l", "edit_label", "Label the topic; Tab takes a suggestion", "label"),
        bind_key("t", "edit_theme", "Put the topic in a theme; Tab completes", "theme"),
        bind_key("u", "undo", "Undo your last edit", "undo"),
        bind_key("U,ctrl+r", "redo", "Redo the edit that you undid"),
        bind_key("v", "open_lineage", "Follow the topic slice by slice, with its splits and merges", "lineage"),
        bind_key("r", "show_random_posts", "Show random posts, and others each time", "random"),
        bind_key("R", "show_typical_posts", "Show the most typical posts"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._sample_seed: int | None = None  # None selects the typical posts

    def get_highlighted_topic(self) -> ConsolidatedTopic | None:
        """Return the consolidated topic under the cursor."""
        raise NotImplementedError

    def require_view(self) -> RunView:
        if not self.workspace.view:
            raise TopictideError(self.explain_missing_topics())
        return self.workspace.view

    def require_topic(self) -> tuple[RunView, ConsolidatedTopic]:
        """Make the highlighted topic the workspace's selection, and return it with its view."""
        if not (topic := self.get_highlighted_topic()):
            raise TopictideError("No topic is selected.")
        self.workspace.topic_id = topic.id
        return self.require_view(), topic

    def draw_topic(self, topic: Topic, width: int, height: int) -> list[Line]:
        words = get_weighted_words(topic, self.require_view().run.link_options.top_words)
        annotation = "" if topic.npmi is None else f"NPMI {topic.npmi:.2f}"
        return self.draw_words_and_posts([topic], words, width, height, annotation)

    def draw_words_and_posts(
        self, topics: Sequence[Topic], words: list[tuple[str, float]], width: int, height: int, annotation: str = ""
    ) -> list[Line]:
        """Draw bars for the weighted `words`, beside sample posts of `topics`."""
        view = self.require_view()
        is_wide_and_short = width > 130 and height < 25
        words_width = max(24, width * 2 // 5 if is_wide_and_short else width // 4)
        posts_width = width - words_width - 2
        word_lines = [
            draw_heading("Words", words_width, self.palette, annotation),
            *draw_word_bars(words, get_owner_style(view, topics[0], self.palette), words_width, height - 1),
        ]
        highlighted_words = [word for word, _ in words[:HIGHLIGHTED_WORD_COUNT]]
        post_lines = self._draw_sample_posts(view, topics, highlighted_words, posts_width, height)
        return join_columns([(word_lines, words_width), (post_lines, posts_width)])

    def _draw_sample_posts(
        self, view: RunView, topics: Sequence[Topic], highlighted_words: list[str], width: int, height: int
    ) -> list[Line]:
        seed = self._sample_seed
        sample_size = max(3, height * 2 // 3)

        def read_sample() -> list[Post]:
            from topictide.core.analysis.posts import sample_posts

            return sample_posts(view, topics, sample_size, seed)

        def compute_sources() -> TopicSources | None:
            from topictide.core.analysis.topic_sources import compute_topic_sources

            return compute_topic_sources(view, topics)

        key = (view.run.number, view.run.corpus_version, tuple(topic.key for topic in topics))
        posts = self.request_result("posts", (key, seed, sample_size), read_sample)
        post_count = sum(topic.post_count for topic in topics)
        annotation = f"of {post_count:,}"
        if posts and (sources := self.request_result("sources", key, compute_sources)):
            if sources.top_author_share is not None and width > 56:
                annotation += f" · top authors {sources.top_author_share:.0%}"
            annotation += f" · copies {sources.near_duplicate_share:.0%}"
        lines = [draw_heading("Typical posts" if seed is None else "Random posts", width, self.palette, annotation)]
        if posts:
            lines += draw_posts(posts, compile_word_pattern(highlighted_words), width, height - 1, self.palette)
        elif not post_count:
            lines.append([make_span("No post has this as its main topic.", self.palette.muted)])
        return lines

    def action_show_random_posts(self) -> None:
        self._sample_seed = (self._sample_seed or 0) + 1
        self.redraw()

    def action_show_typical_posts(self) -> None:
        self._sample_seed = None
        self.redraw()

    async def commit_edit(
        self,
        view: RunView,
        edit: Callable[[Editor], int | None],
        confirmation: str,
        filled_field: tuple[int, str] | None = None,
    ) -> None:
        """Queue `edit` (see `Workspace.apply_edit`), and show `confirmation` once it is on disk.

        `filled_field` is the topic id and field name to which `edit` gives a value. It is counted in
        `Workspace.pending_fields` until the workspace's view has that value.
        """
        pending_fields = self.workspace.pending_fields

        async def write_edit() -> None:
            try:
                await self.workspace.apply_edit(view, edit)
            finally:
                if filled_field:
                    pending_fields[filled_field] -= 1
            self.controller.show_status(confirmation)

        if filled_field:
            pending_fields[filled_field] += 1
        await self.run_write(write_edit)

    def prompt_for_field(self, field: str, get_suggestions: Callable[[], Sequence[str] | None] = tuple) -> None:
        """Prompt for the highlighted topic's `field`: "label", "theme" or "note"."""
        view, topic = self.require_topic()
        had_queued_writes = self.controller.write_queue.is_busy

        async def save_field(text: str) -> None:
            def set_field(editor: Editor) -> int:
                return editor.set(topic.id, **{field: text})

            # A queued write may change the values that `topic` has.
            is_unchanged = topic.get_values(field) == ([text] if text else []) and not had_queued_writes
            if text:
                if not is_unchanged:
                    confirmation = f"Saved the {field} of #{topic.id}: {text}"
                    await self.commit_edit(view, set_field, confirmation, (topic.id, field))
                self.handle_field_saved(field)
            elif not is_unchanged:
                await self.commit_edit(view, set_field, f"Cleared the {field} of #{topic.id}")

        label = f"{field.capitalize()} for #{topic.id}:"
        self.show_prompt(Prompt(label, save_field, getattr(topic, field), get_suggestions))

    def handle_field_saved(self, field: str) -> None:
        """Called after a non-empty value for `field` has been saved or queued."""

    def request_label_suggestions(self, view: RunView, topic: ConsolidatedTopic) -> list[str] | None:
        def compute_suggestions() -> list[str]:
            from topictide.core.analysis.label_suggestions import suggest_labels

            return suggest_labels(view, topic)

        return self.request_result("labels", (view.run.number, view.revision, topic.id), compute_suggestions)

    def action_edit_label(self) -> None:
        view, topic = self.require_topic()
        self.prompt_for_field("label", partial(self.request_label_suggestions, view, topic))

    def action_edit_theme(self) -> None:
        view, topic = self.require_topic()
        other_themes = topic.get_values("theme")[1:]
        recent_themes = [edit.value for edit in reversed(view.edits) if edit.kind == "theme" and edit.value]
        themes = list(dict.fromkeys([*other_themes, *view.get_suggestions(topic, "theme"), *recent_themes]))
        self.prompt_for_field("theme", lambda: themes)

    async def action_undo(self) -> None:
        workspace = self.workspace
        await self.run_write(
            partial(
                self._undo_or_redo_step,
                undo_step,
                workspace.undo_steps,
                workspace.redo_steps,
                "Undid",
                "Nothing to undo.",
            )
        )

    async def action_redo(self) -> None:
        workspace = self.workspace
        await self.run_write(
            partial(
                self._undo_or_redo_step,
                redo_step,
                workspace.redo_steps,
                workspace.undo_steps,
                "Redid",
                "Nothing to redo.",
            )
        )

    async def _undo_or_redo_step(
        self,
        apply_step: Callable[[Catalogue, int], str],
        source_steps: list[int],
        target_steps: list[int],
        verb: str,
        empty_message: str,
    ) -> None:
        """Undo or redo the last of `source_steps`. These are this app's own, so another's edits are never undone."""
        if not source_steps:
            self.controller.show_status(empty_message)
            return
        description = await asyncio.to_thread(apply_step, self.workspace.write_catalogue, source_steps[-1])
        target_steps.append(source_steps.pop())
        await self.workspace.refresh()
        self.controller.show_status(f"{verb} the {description}")

    async def action_open_lineage(self) -> None:
        self.require_topic()
        await self.controller.open_route(LineageRoute(self.workspace))
