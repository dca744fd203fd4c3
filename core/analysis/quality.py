"""The quality measures of a run, as the first paper defines them."""

from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from topictide.core.analysis.run_view import RunView
from topictide.core.evolution.chains import get_top_tokens
from topictide.core.evolution.scores import compute_diversity


class RunQuality(NamedTuple):
    """The field names are the columns of the `quality` table. A mean is None if it has no observations."""

    npmi: float | None
    umass: float | None
    diversity: float | None
    evolution_score: float | None  # the mean of each topic's best score against the previous slice
    topics: int
    consolidated: int
    significant: int
    duration: float | None  # the mean of the significant consolidated topics' active slice counts


def _drop_missing(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def collect_observations(view: RunView) -> dict[str, list[float] | int]:
    """Map each field of RunQuality to its count, or to the observations that it is the mean of."""
    topics = [topic for time_slice in view.slices for topic in time_slice.topics]
    significant_topics = [topic for topic in view.consolidated if topic.is_significant]
    word_count = view.run.link_options.top_words
    diversities = (compute_diversity(get_top_tokens(time_slice.topics, word_count)) for time_slice in view.slices)
    score_matrices = (view.chains.compute_scores(before, after) for before, after in pairwise(view.slices))
    return {
        "npmi": _drop_missing(topic.npmi for topic in topics),
        "umass": _drop_missing(topic.umass for topic in topics),
        "diversity": _drop_missing(diversities),
        "evolution_score": [score for matrix in score_matrices if matrix.size for score in matrix.max(axis=0).tolist()],
        "topics": len(topics),
        "consolidated": len(view.consolidated),
        "significant": len(significant_topics),
        "duration": [topic.active_slice_count for topic in significant_topics],
    }


def summarise_observations(observations: list[float] | int) -> float | None:
    """Return a count unchanged, and otherwise the mean, or None if the list is empty."""
    if isinstance(observations, int):
        return observations
    return fmean(observations) if observations else None


def compute_run_quality(view: RunView) -> RunQuality:
    measures: dict[str, Any] = {
        name: summarise_observations(observations) for name, observations in collect_observations(view).items()
    }
    return RunQuality(**measures)
