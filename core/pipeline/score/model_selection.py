"""The entry point of scoring: selects the model, and runs it if the study has posts that it has not scored."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from topictide.core.classification.model_cards import ResolvedModel, resolve_model
from topictide.core.config.model_options import ScoreOptions
from topictide.core.domain.polarity import POLARITY_SCORES
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.scores import (
    INPUT_SCORER_NAME,
    Scorer,
    get_or_create_scorer,
    remove_unused_scores,
    update_scorer,
)


def update_study_scores(
    catalogue: Catalogue,
    requested_options: ScoreOptions | None,
    open_kernel_context: Callable[[], AbstractContextManager[int]],
    reporter: ProgressReporter,
) -> None:
    """Score the pending posts. `open_kernel_context` is entered only if the model's scores are out of date.

    With no `requested_options`, use the input's scores if the study has a sentiment column, or else the fast model.
    """
    metadata = Metadata(catalogue)
    has_input_scores = bool(metadata.load_options.sentiment_column)
    options = requested_options or ScoreOptions(INPUT_SCORER_NAME if has_input_scores else "fast")
    uses_input_scores = has_input_scores and options.model == INPUT_SCORER_NAME
    model = None if uses_input_scores else resolve_model(options)
    try:
        scorer = _get_or_create_model_scorer(catalogue, model)
        if requested_options:
            update_scorer(catalogue, scorer, last_used=metadata.allocate_use_number())
        if scorer.corpus_version != metadata.corpus_version:
            with open_kernel_context():
                from topictide.core.pipeline.score.scoring import score_posts

                score_posts(catalogue, scorer, model, options, reporter)
    finally:
        remove_unused_scores(catalogue)


def _get_or_create_model_scorer(catalogue: Catalogue, model: ResolvedModel | None) -> Scorer:
    """A `model` of None stands for the input's scores."""
    if model is None:
        return get_or_create_scorer(catalogue, INPUT_SCORER_NAME, INPUT_SCORER_NAME, list(POLARITY_SCORES))
    return get_or_create_scorer(catalogue, model.key, model.name, model.classes)
