"""The user's data directory: the default location of studies, and state that persists between sessions."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from topictide.core.config.paths import expand_user_path
from topictide.core.storage.catalogue import is_study
from topictide.core.storage.files import replace_text

_MAX_RECENT_STUDIES = 30


def get_data_directory() -> Path:
    return user_data_path("topictide", appauthor=False)


def get_default_study_directory(inputs: Sequence[str | Path], variant: Sequence[str] = ()) -> Path:
    """Return a path derived from `inputs`. `variant` distinguishes different load options for the same files."""
    paths = sorted(expand_user_path(path).resolve() for path in inputs)
    name = re.sub(r"[^\w-]+", "-", paths[0].name.partition(".")[0]).strip("-")[:40] or "study"
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, [*map(str, paths), *variant]))).hexdigest()[:8]
    return get_data_directory() / "studies" / f"{name}-{digest}"


def read_user_state(name: str, default: Any) -> Any:
    """Return the stored JSON value, or `default` if it is missing, unreadable or of another type."""
    try:
        value = json.loads((get_data_directory() / f"{name}.json").read_text(encoding="utf-8"))
    except OSError, ValueError:
        return default
    return value if isinstance(value, type(default)) else default


def write_user_state(name: str, value: Any) -> None:
    """Store `value` as JSON. The state is optional, so an unwritable home directory is ignored."""
    with suppress(OSError):
        get_data_directory().mkdir(parents=True, exist_ok=True)
        replace_text(get_data_directory() / f"{name}.json", json.dumps(value))


def list_recent_studies() -> list[Path]:
    return [Path(directory) for directory in read_user_state("recent", []) if is_study(Path(directory))]


def record_recent_study(directory: Path) -> None:
    directories = dict.fromkeys(map(str, [directory.resolve(), *list_recent_studies()]))
    write_user_state("recent", list(directories)[:_MAX_RECENT_STUDIES])
