"""The base of screens that plot one model's scores for the selected subsets of posts."""

import asyncio
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType

from topictide.core.errors import TopictideError
from topictide.tui.base.navigation import ScoringRoute
from topictide.tui.base.screen import bind_key
from topictide.tui.base.study_screen import StudyScreen
from topictide.tui.widgets.prompt import Prompt

if TYPE_CHECKING:
    from topictide.core.analysis.sentiment_series import SentimentSeries


class ScoreScreen(StudyScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("f", "filter_series", "Show one topic, theme, group or search word", "narrow"),
        bind_key("m", "next_model", "Show another model's scores", "model"),
        bind_key("s", "open_scoring_form", "Score the posts with a model, such as bert", "score"),
    ]

    def request_series(self) -> list[SentimentSeries] | None:
        """Return the selected series, or None until they are computed. During scoring they may be slightly stale."""
        view = self.workspace.view
        scorer = self.workspace.scorer
        expressions = tuple(self.workspace.series_expressions)
        if not view or not view.slices or not scorer:
            return None

        def compute_series() -> list[SentimentSeries]:
            from topictide.core.analysis.sentiment_series import SentimentSeries
            from topictide.core.analysis.subset_expressions import evaluate_subset_expression

            aggregates_by_name = {}
            for expression in expressions:
                aggregates_by_name.update(evaluate_subset_expression(view, scorer, expression))
            all_series = [
                SentimentSeries(name, aggregates)
                for name, aggregates in aggregates_by_name.items()
                if len(aggregates.daily.observed_indices)
            ]
            for series in all_series:
                # Fill the cached properties on this thread.
                _ = series.turning_points, series.class_counts, series.post_counts
            return all_series

        key = (view.run.number, scorer.key, expressions)
        return self.request_versioned_result("series", key, view.revision, compute_series)

    def get_empty_message(self) -> str:
        return self.explain_missing_scores()

    def explain_missing_scores(self) -> str:
        workspace = self.workspace
        if not workspace.view or not workspace.view.slices:
            return self.explain_missing_topics()
        if not (scorer := workspace.scorer):
            if workspace.is_job_running:
                return "The first scores are on their way."
            return "No post is scored yet. Press s."
        if self.request_series() is None:
            return "Adding up the scores…"
        if not scorer.scored_count and not workspace.is_job_running:
            return f"The model {scorer.name} does not know the language of these posts. Press s to use another."
        return "None of these posts is scored. Press f to choose others."

    def prompt_for_series(self, label: str, kept_expressions: list[str]) -> None:
        """Prompt for a subset expression, whose series are then shown together with those of `kept_expressions`."""
        view = self.workspace.view
        scorer = self.workspace.scorer
        topic_id = self.workspace.topic_id
        if not view or not scorer:
            raise TopictideError(self.get_empty_message())

        def compute_suggestions() -> list[str]:
            from topictide.core.analysis.subset_expressions import suggest_subset_expressions

            return suggest_subset_expressions(view, topic_id)

        def request_suggestions() -> list[str] | None:
            return self.request_result("expressions", (view.revision, topic_id), compute_suggestions)

        async def select_expression(expression: str) -> None:
            from topictide.core.analysis.subset_expressions import validate_subset_expression

            await asyncio.to_thread(validate_subset_expression, view, scorer, expression)
            self.workspace.series_expressions = list(dict.fromkeys([expression, *kept_expressions]))
            self.workspace.series_index = 0

        help_text = "#ID, theme NAME, COLUMN=VALUE, by COLUMN, or words; join them with &"
        self.show_prompt(Prompt(label, select_expression, get_suggestions=request_suggestions, help=help_text))

    def action_filter_series(self) -> None:
        self.prompt_for_series("Show:", [])

    def action_next_model(self) -> None:
        current_scorer = self.workspace.scorer
        names = sorted(scorer.name for scorer in self.workspace.scorers if scorer.is_sentiment)
        if not current_scorer or len(names) < 2:
            raise TopictideError("No other model has scored these posts. Press s to score them with one.")
        self.workspace.model_name = names[(names.index(current_scorer.name) + 1) % len(names)]
        self.redraw()

    async def action_open_scoring_form(self) -> None:
        await self.controller.open_route(ScoringRoute(self.workspace))
