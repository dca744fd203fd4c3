"""Exporting a study as tables, figures and a report."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topictide.core.export import sentiment_figures, topic_figures

__all__ = ["sentiment_figures", "topic_figures"]


def __getattr__(name: str) -> object:
    # The figure modules are imported on first use: matplotlib is slow to import, and most sessions export nothing.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
