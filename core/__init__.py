"""The analysis core: no terminal code and no printing."""

from importlib import import_module
from typing import TYPE_CHECKING

from topictide.core.errors import TopictideError

if TYPE_CHECKING:
    from topictide.core.classifiers import classify, evaluate, train
    from topictide.core.estimator import OnlineNMF
    from topictide.core.study import Study

__all__ = ["OnlineNMF", "Study", "TopictideError", "classify", "evaluate", "train"]

_MODULES_BY_EXPORT = {
    "OnlineNMF": "estimator",
    "Study": "study",
    "classify": "classifiers",
    "evaluate": "classifiers",
    "train": "classifiers",
}


def __getattr__(name: str) -> object:
    # Importing any module of the core runs this file, so the public API and its slow imports are loaded on first use.
    if name not in _MODULES_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_EXPORT[name]}"), name)
