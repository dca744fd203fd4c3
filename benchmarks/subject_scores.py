"""Measures of how well topics match reference subjects. A topic id is missing where a post is unassigned."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

# A category is a subject if it reaches either of these.
_MIN_SUBJECT_POST_COUNT = 100
_MIN_SUBJECT_SHARE = 0.005
_MIN_CORRELATION_PERIOD_COUNT = 4


class BestTopic(NamedTuple):
    f1: float
    is_member: pd.Series  # one boolean per post


class Scores(NamedTuple):
    f1: float  # the mean over subjects
    correlation: float  # the median over subjects; NaN if there are too few periods
    topic_count: float
    coverage: float  # the fraction of posts that have a topic


def select_by_category(categories: pd.Series) -> dict[str, pd.Series]:
    """Return a boolean mask of the posts for each category that is large enough."""
    return {
        str(category): categories == category
        for category, post_count in categories.value_counts().items()
        if post_count >= _MIN_SUBJECT_POST_COUNT or post_count >= _MIN_SUBJECT_SHARE * len(categories)
    }


def select_by_pattern(texts: pd.Series, patterns: Mapping[str, str]) -> dict[str, pd.Series]:
    """Return a boolean mask of the posts for each subject's regular expression, in any letter case."""
    return {subject: texts.str.contains(pattern, case=False) for subject, pattern in patterns.items()}


def convert_to_periods(times: pd.Series, frequency: str) -> pd.Series:
    """Return each time's period in UTC. `frequency` is a pandas period alias."""
    return pd.to_datetime(times, utc=True).dt.tz_localize(None).dt.to_period(frequency)


def find_best_topic(is_subject: pd.Series, topic_ids: pd.Series) -> BestTopic:
    """Return the single topic with the highest F1 for the posts of `is_subject`. A tie goes to the lowest id."""
    counts = is_subject.groupby(topic_ids).agg(["sum", "size"])
    if counts.empty:
        return BestTopic(0.0, pd.Series(False, topic_ids.index))
    f1_by_topic = 2 * counts["sum"] / (counts["size"] + is_subject.sum())
    return BestTopic(float(f1_by_topic.max()), topic_ids.isin([f1_by_topic.idxmax()]))


def score_topics(subjects: Mapping[str, pd.Series], topic_ids: pd.Series, periods: pd.Series) -> Scores:
    """Pair each subject with its best topic, and compare their posts and their shares by period."""
    f1_scores = []
    correlations = []
    for is_subject in subjects.values():
        topic = find_best_topic(is_subject, topic_ids)
        f1_scores.append(topic.f1)
        shares = pd.DataFrame({"subject": is_subject, "topic": topic.is_member}).groupby(periods).mean()
        # The correlation with a constant series is undefined.
        if len(shares) >= _MIN_CORRELATION_PERIOD_COUNT and shares.nunique().min() > 1:
            correlations.append(shares["subject"].corr(shares["topic"]))
    correlation = float(np.median(correlations)) if correlations else np.nan
    return Scores(float(np.mean(f1_scores)), correlation, topic_ids.nunique(), float(topic_ids.notna().mean()))
