"""Rolling-ONMF: each slice's topics are initialised from the previous slice's, and anchored to them."""

from typing import override

from topictide.core.domain.calendar import is_undersized_slice
from topictide.core.topics.methods.base import SliceFitTask
from topictide.core.topics.methods.onmf import ONMF_DESCRIPTION, OnmfMethod
from topictide.core.topics.slice_model import SliceTopicModel


class RollingOnmf(OnmfMethod):
    @property
    @override
    def is_anchored(self) -> bool:
        return self.options.tuning.has_anchors and self.options.continuity > 0

    @override
    def select_initial_model(self, task: SliceFitTask) -> SliceTopicModel | None:
        previous = task.previous_slice
        if previous is None:
            return None
        # A run may begin with a slice of very few posts, whose topics are too unreliable to continue.
        if is_undersized_slice(previous.model.topic_count, previous.frequencies.post_count, task.topic_count):
            return None
        return previous.model

    @override
    def describe_fit(self) -> str:
        description = f"Rolling {ONMF_DESCRIPTION}"
        if self.options.tuning.has_anchors:
            description += f", with each topic anchored to its predecessor (ρ = {self.options.continuity:g})"
        return description
