"""Reasons not to trust a run, which the commands, the app, the report and the Python API all show."""

from statistics import median

from topictide.core.analysis.run_view import RunView

_MIN_RUN_POST_COUNT = 1000
_MIN_SLICE_POST_COUNT = 200
_MAX_UNASSIGNED_SHARE = 0.5


def list_run_warnings(view: RunView) -> list[str]:
    """Return a sentence for each sign that the run has too little data."""
    run = view.run
    if run.status != "finished":
        return []
    warnings = []
    if run.post_count < _MIN_RUN_POST_COUNT:
        warnings.append(f"The run has only {run.post_count:,} posts, too few to trust its topics or their shares.")
    elif median(time_slice.post_count for time_slice in view.slices) < _MIN_SLICE_POST_COUNT:
        warnings.append(
            f"Most {run.fit_options.slice}s have under {_MIN_SLICE_POST_COUNT} posts, too few to trust their topics. "
            "Try a longer --slice."
        )
    if view.unassigned_share > _MAX_UNASSIGNED_SHARE:
        warnings.append(f"{view.unassigned_share:.0%} of the posts fit no topic, so the topics describe a minority.")
    return warnings
