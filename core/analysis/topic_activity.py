"""When a consolidated topic peaks, and in which slices it is active."""

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.run_view import RunView


def _rank_days_by_share(view: RunView, topic: ConsolidatedTopic) -> list[int]:
    """Return the first days of its slices, in descending order of share. Undersized slices count only if all are."""
    days = [day for day in topic.volumes if day in view.full_slice_topic_counts] or list(topic.volumes)
    return sorted(days, key=lambda day: -topic.volumes[day].share)


def find_peak_day(view: RunView, topic: ConsolidatedTopic) -> int:
    """Return the first day of the slice in which `topic` has its highest share."""
    return _rank_days_by_share(view, topic)[0]


def list_active_days(view: RunView, topic: ConsolidatedTopic) -> list[int]:
    """Return the first days of the slices that `topic.active_slice_count` counts, in chronological order."""
    if not view.run.is_measured:
        return list(topic.volumes)
    return sorted(_rank_days_by_share(view, topic)[: topic.active_slice_count])
