"""Expansion of the paths that users type."""

import os
from pathlib import Path

from topictide.core.errors import TopictideError


def expand_user_path(path: str | Path) -> Path:
    """Expand a leading ~. `Path.expanduser` raises on other names that start with ~, such as Excel's ~$posts.xlsx."""
    if path == "":
        # An unset shell variable would otherwise mean the current directory and all its contents.
        raise TopictideError("A path is empty. Name a file or a folder; the current folder is a dot.")
    return Path(os.path.expanduser(path))  # noqa: PTH111
