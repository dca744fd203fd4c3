"""Comparison of two runs: their quality measures, as in the first paper's table 1, and their unmatched topics."""

import math
import warnings
from collections import Counter
from typing import NamedTuple

import polars as pl

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.quality import collect_observations, summarise_observations
from topictide.core.analysis.run_view import RunView
from topictide.core.evolution.chains import get_top_tokens
from topictide.core.evolution.scores import compute_evolution_scores

MEASURE_TITLES = {
    "npmi": "Coherence, NPMI",
    "umass": "Coherence, UMass",
    "diversity": "Diversity",
    "topics": "Topics before consolidation",
    "consolidated": "Consolidated topics",
    "significant": "Significant consolidated topics",
    "evolution_score": "Mean evolution score",
    "duration": "Mean duration of the significant, in slices",
}


class MeasureComparison(NamedTuple):
    """One measure in both runs. `t` and `p` are from Welch's two-sided test, and None for a count or if undefined."""

    name: str
    first: float | None
    second: float | None
    t: float | None
    p: float | None


def compare_measures(first: RunView, second: RunView) -> list[MeasureComparison]:
    """Return one comparison for each key of MEASURE_TITLES."""
    first_observations = collect_observations(first)
    second_observations = collect_observations(second)
    return [_compare_measure(name, first_observations[name], second_observations[name]) for name in MEASURE_TITLES]


def _compare_measure(name: str, first: list[float] | int, second: list[float] | int) -> MeasureComparison:
    from scipy.stats import ttest_ind

    statistic = p_value = None
    if isinstance(first, list) and isinstance(second, list):
        with warnings.catch_warnings(action="ignore"):
            result = ttest_ind(first, second, equal_var=False)
        statistic = _get_finite_value(result.statistic)
        p_value = _get_finite_value(result.pvalue)
    return MeasureComparison(name, summarise_observations(first), summarise_observations(second), statistic, p_value)


def _get_finite_value(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def build_comparison_frame(first: RunView, second: RunView) -> pl.DataFrame:
    schema = {"measure": pl.String, "first": pl.Float64, "second": pl.Float64, "t": pl.Float64, "p": pl.Float64}
    return pl.DataFrame([tuple(measure) for measure in compare_measures(first, second)], schema, orient="row")


def find_unmatched_topics(view: RunView, other: RunView) -> list[ConsolidatedTopic]:
    """Return the consolidated topics of `view` that `other` lacks, largest first.

    A member matches if it would link to a member of `other` on the same days. A chain is matched by any one member.
    A subject has members in most slices, so the matches must hold half of its posts, or else its overall top words
    must match those of a subject of `other`. Junk is excluded, and so is a topic on whose days `other` has no topics.
    """
    if not view.is_consolidated or not other.is_consolidated:
        return []
    word_count = view.run.link_options.top_words
    comparable_counts: Counter[ConsolidatedTopic] = Counter()
    matched_counts: Counter[ConsolidatedTopic] = Counter()
    for time_slice in view.slices:
        other_members = [
            topic
            for other_slice in other.slices
            if other_slice.day <= time_slice.last_day and time_slice.day <= other_slice.last_day
            for topic in other_slice.member_topics
        ]
        if not other_members:
            continue
        scores = compute_evolution_scores(
            get_top_tokens(time_slice.member_topics, word_count), get_top_tokens(other_members, word_count)
        )
        for topic, best_score in zip(time_slice.member_topics, scores.max(axis=1), strict=True):
            if owner := view.get_owner(topic):
                comparable_counts[owner] += topic.post_count
                if best_score > view.run.link_options.threshold:
                    matched_counts[owner] += topic.post_count

    def is_matched(topic: ConsolidatedTopic) -> bool:
        if not view.run.is_measured:
            return topic in matched_counts
        if 2 * matched_counts[topic] >= comparable_counts[topic]:
            return True
        return other.run.is_measured and any(
            _compute_word_overlap(topic, candidate) > view.run.link_options.threshold
            for candidate in other.consolidated
        )

    unmatched_topics = (topic for topic in comparable_counts if not topic.junk and not is_matched(topic))
    return sorted(unmatched_topics, key=lambda topic: (-topic.post_count, topic.id))


def _compute_word_overlap(first: ConsolidatedTopic, second: ConsolidatedTopic) -> float:
    """Return the Jaccard index of the two topics' overall top words."""
    first_words, second_words = ({word for word, _ in topic.weighted_words} for topic in (first, second))
    return len(first_words & second_words) / max(1, len(first_words | second_words))
