"""Sliding-ONMF: each slice is fitted from random initial topics, on the posts of a window that ends with it."""

from typing import override

from topictide.core.topics.methods.onmf import ONMF_DESCRIPTION, OnmfMethod


class SlidingOnmf(OnmfMethod):
    @property
    @override
    def window_size(self) -> int:
        return self.options.window

    @override
    def describe_fit(self) -> str:
        return f"Sliding {ONMF_DESCRIPTION}, over windows of {self.window_size} slices"
