"""Blind classification of random posts, one key a post, and the models' agreement with it."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from topictide.core.analysis.blind_checks import compute_agreements, get_check_scheme, sample_posts_to_check
from topictide.core.classification.agreement import Agreement
from topictide.core.domain.polarity import POLARITY_SCORES
from topictide.core.errors import TopictideError, format_shell_command
from topictide.core.stats.contrasts import compute_wilson_interval
from topictide.core.storage.checks import SENTIMENT_SCHEME, read_checks, save_check
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.scores import Scorer
from topictide.core.storage.texts import fetch_posts
from topictide.tui.base.navigation import CheckRoute
from topictide.tui.base.screen import BaseScreen, bind_key
from topictide.tui.formatting import format_count
from topictide.tui.palette import BOLD
from topictide.tui.widgets.canvas import Canvas
from topictide.tui.widgets.lines import Line, draw_heading, draw_placeholder, make_span, pack_items, wrap_line

_MAX_TEXT_WIDTH = 90
_MAX_CLASS_COUNT = 9  # one for each digit key
_LABEL_WIDTH = 14
_CELL_WIDTH = 11


class _CheckSample(NamedTuple):
    corpus: Corpus
    post_numbers: list[int]
    checks: dict[int, str]  # the user's class by post number, oldest first; "" if skipped

    def list_unchecked_posts(self) -> list[int]:
        return [post_number for post_number in self.post_numbers if post_number not in self.checks]


class CheckScreen(BaseScreen):
    TITLE = "Check the model"
    HELP_TEXT = """
        The posts are a random sample of the study, and no model's verdict is shown, so your classes are a fair test.
        Each is saved as you press its key. About 100 posts give a model's accuracy to within ten points.

        Recall is the share of the posts that you put in a class which the model put there too, and macro-recall is
        its mean over the classes. In the matrix, each row is your class and each column the model's.

        Your classes are the table `checks`. Give the study's folder to topictide train to learn from them, or to
        topictide evaluate to try another model on them.
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            bind_key(str(number), f"classify_post({number})", f"Give the post class {number}")
            for number in range(1, 10)
        ),
        bind_key("space", "classify_post(0)", "Skip a post that you cannot judge", "skip", "Space"),
        bind_key("u,backspace", "undo_check", "Take back the last class", "undo"),
        bind_key("enter,r", "toggle_results", "Show or hide how well the models agree", "results"),
        bind_key("m", "next_scheme", "Check a model with other classes, such as stances"),
        bind_key("escape", "back", "Go back", "back"),
    ]

    def __init__(self, route: CheckRoute) -> None:
        super().__init__()
        self._workspace = route.workspace
        candidates = (*self._workspace.scorers, self._workspace.scorer)
        scorers_by_scheme = {get_check_scheme(scorer): scorer for scorer in candidates if scorer}
        # One for each scheme. The first is the one being checked.
        self._scorers = sorted(scorers_by_scheme.values(), key=lambda scorer: not scorer.is_sentiment)
        self._is_showing_results = False
        self._sample: _CheckSample | None = None
        self._sample_version = 0
        self._saved_write_count = 0

    @property
    def _scheme(self) -> str:
        return get_check_scheme(self._scorers[0])

    @property
    def _class_names(self) -> list[str]:
        scorer = self._scorers[0]
        return list(POLARITY_SCORES if scorer.is_sentiment else scorer.classes[:_MAX_CLASS_COUNT])

    def iter_bindings(self) -> Iterator[Binding]:
        for binding in super().iter_bindings():
            if not binding.key.isdigit() or int(binding.key) <= len(self._class_names):
                yield binding

    def compose_panels(self) -> ComposeResult:
        yield Canvas(self._draw_body, id="check")

    def update_state(self) -> None:
        if self._sample is None:
            read_sample = partial(self._read_sample, self._scorers[0])
            self._sample = self.request_result("sample", self._sample_version, read_sample)

    def _read_sample(self, scorer: Scorer) -> _CheckSample:
        catalogue = self._workspace.catalogue
        corpus = Corpus(catalogue)
        post_numbers = sample_posts_to_check(corpus, scorer).tolist()
        return _CheckSample(corpus, post_numbers, read_checks(catalogue, get_check_scheme(scorer)))

    def _reload_sample(self) -> None:
        self._sample = None
        self._sample_version += 1
        self.redraw()

    def _request_text(self, corpus: Corpus, post_number: int) -> str | None:
        def read_text() -> str:
            return str(fetch_posts(corpus, np.array([post_number]), ["text"]).item())

        return self.request_result("text", post_number, read_text, queued=True)

    def _draw_body(self, width: int, height: int) -> list[Line]:
        if not (sample := self._sample):
            return draw_placeholder("Drawing posts…", width, height, self.palette)
        unchecked_posts = sample.list_unchecked_posts()
        if self._is_showing_results or not unchecked_posts:
            return self._draw_results(sample, width, height)
        if len(unchecked_posts) > 1:
            self._request_text(sample.corpus, unchecked_posts[1])  # prefetch
        text = self._request_text(sample.corpus, unchecked_posts[0]) or ""
        return self._draw_post(sample, text, min(width, _MAX_TEXT_WIDTH), height)

    def _draw_post(self, sample: _CheckSample, text: str, width: int, height: int) -> list[Line]:
        checked_count = sum(bool(class_name) for class_name in sample.checks.values())
        question = "How does its author feel?" if self._scheme == SENTIMENT_SCHEME else f"Which {self._scheme}?"
        class_keys = (
            [make_span(f"{number} ", self.palette.key), make_span(f"{name} ")]
            for number, name in enumerate(self._class_names, 1)
        )
        return [
            draw_heading(question, width, self.palette, f"{checked_count:,} checked"),
            [],
            *pack_items(class_keys, width, 2),
            [],
            *wrap_line([make_span(text[: width * height])], width, max(1, height - 6)),
        ]

    def _draw_results(self, sample: _CheckSample, width: int, height: int) -> list[Line]:
        compute = partial(compute_agreements, self._workspace.catalogue, sample.corpus, self._scheme)
        agreements = self.request_result("agreements", (self._scheme, self._saved_write_count), compute)
        if agreements is None:
            return []
        if not agreements:
            return draw_placeholder("Press Enter, and classify some posts first.", width, height, self.palette)
        lines = []
        for model_name, agreement in agreements.items():
            lines += [*self._draw_agreement(model_name, agreement, width), []]
        command = format_shell_command("train", self._workspace.study_directory, "--out", "MODEL")
        advice = make_span(f"Train a model on your classes with: {command}", self.palette.muted)
        return lines + wrap_line([advice], width)

    def _draw_agreement(self, model_name: str, agreement: Agreement, width: int) -> list[Line]:
        muted = self.palette.muted
        post_count = agreement.row_counts.sum()
        low, high = compute_wilson_interval(agreement.confusion_matrix.trace(), post_count)
        lines = [
            draw_heading(model_name, width, self.palette, format_count(int(post_count), "post")),
            [
                make_span(f"Agrees on {agreement.accuracy:.0%}", BOLD),
                make_span(f" ({low:.0%} to {high:.0%})", muted),
                make_span(f"   macro-recall {agreement.macro_recall:.0%}   macro-F1 {agreement.macro_f1:.0%}"),
            ],
            [
                make_span("you ↓ model →", muted, _LABEL_WIDTH),
                *(make_span(name, muted, _CELL_WIDTH, align_right=True) for name in agreement.classes),
            ],
        ]
        for row, (name, counts) in enumerate(zip(agreement.classes, agreement.confusion_matrix, strict=True)):
            line = [make_span(name, None, _LABEL_WIDTH)]
            for column, count in enumerate(counts[:-1]):
                line.append(make_span(count, BOLD if column == row else None, _CELL_WIDTH, align_right=True))
            if counts.sum():
                line.append(make_span(f"   recall {agreement.recall[row]:.0%}", muted))
            lines.append(line)
        return lines

    async def _save_check(self, post_number: int, class_name: str | None) -> None:
        """Write a change that the sample already has. A `class_name` of None deletes the check."""
        scheme = self._scheme

        async def write_check() -> None:
            try:
                await asyncio.to_thread(save_check, self._workspace.write_catalogue, scheme, post_number, class_name)
            except TopictideError:
                self._reload_sample()
                raise
            self._saved_write_count += 1
            self.controller.show_status("")

        await self.run_write(write_check)

    async def action_classify_post(self, class_number: int) -> None:
        """`class_number` counts from 1, and 0 skips the post."""
        if not self._sample or self._is_showing_results or class_number > len(self._class_names):
            return
        if unchecked_posts := self._sample.list_unchecked_posts():
            class_name = self._class_names[class_number - 1] if class_number else ""
            self._sample.checks[unchecked_posts[0]] = class_name
            await self._save_check(unchecked_posts[0], class_name)

    async def action_undo_check(self) -> None:
        if self._sample and self._sample.checks:
            post_number, _ = self._sample.checks.popitem()
            self._is_showing_results = False
            await self._save_check(post_number, None)

    def action_toggle_results(self) -> None:
        self._is_showing_results = not self._is_showing_results
        self.redraw()

    def action_next_scheme(self) -> None:
        self._scorers.append(self._scorers.pop(0))
        self._reload_sample()
