"""Expansion of input paths, directories and glob patterns to a list of files."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from topictide.core.config.paths import expand_user_path
from topictide.core.errors import TopictideError

MAX_LISTED_FILES = 5  # How many skipped files a message names.

_COMPRESSION_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst|zstd)$")
_DATA_NAME = re.compile(
    r"\.(csv|tsv|tab|psv|json|jsonl|ndjson|parquet|pq|xlsx|xlsm|xls|ods|zip)$|^tweets?(-part\d+)?\.js$"
)
# Dumps often have no extension or a numeric one, and spreadsheets save tables as .txt.
_AMBIGUOUS_NAME = re.compile(r"^[^.]*$|\.(txt|dat|[\d_-]+)$")
_AUXILIARY_NAME = re.compile(r"(read_?me|licen[cs]e|copying|changelog|citation|notes?|makefile|\w+sums?)(\.\w+)?$")
# Parquet, zip, gzip, bzip2, xz and zstd.
_CONTAINER_MAGICS = (b"PAR1", b"PK", b"\x1f\x8b", b"BZh", b"\xfd7z", b"\x28\xb5")
# The start of a JSON object, or a line with a separator and a digit.
_TABULAR_TEXT = re.compile(rb'\{\s*"|[,;|\t].*\d|\d.*[,;|\t]')


class NoPostsError(TopictideError):
    """A file does not contain posts. A caller with several files may skip it."""


@dataclass(frozen=True)
class SourceFiles:
    files: list[Path]
    skipped: list[tuple[Path, str]]  # (path, reason)


def find_sources(paths: Sequence[str | Path]) -> SourceFiles:
    """Expand the directories and glob patterns in `paths`. A file that is named explicitly is never skipped."""
    files_by_resolved_path: dict[Path, Path] = {}
    skip_reasons: dict[Path, str] = {}
    for path in map(expand_user_path, paths):
        if path.is_file():
            files_by_resolved_path.setdefault(path.resolve(), path)
            continue
        for file in _iter_matching_files(path):
            if reason := get_name_skip_reason(file) or _get_content_skip_reason(file):
                skip_reasons[file] = reason
            else:
                files_by_resolved_path.setdefault(file.resolve(), file)
    if not files_by_resolved_path:
        raise _make_no_files_error(paths, list(skip_reasons))
    skipped = [(file, reason) for file, reason in skip_reasons.items() if file.resolve() not in files_by_resolved_path]
    return SourceFiles(list(files_by_resolved_path.values()), skipped)


def get_name_skip_reason(path: PurePath) -> str | None:
    """Return why the file name of `path` rules out posts, or None if it does not."""
    name = _COMPRESSION_SUFFIX.sub("", path.name.lower())
    if name.startswith((".", "~$")) or name in ("_success", "_metadata", "_common_metadata"):
        return "a hidden or temporary file"
    if _DATA_NAME.search(name) or (_AMBIGUOUS_NAME.search(name) and not _AUXILIARY_NAME.match(name)):
        return None
    return "not a file of posts"


def _get_content_skip_reason(file: Path) -> str | None:
    """Return why the contents of `file` rule out posts, or None. Only a file with an ambiguous name is opened."""
    if not file.is_file():
        return "not an ordinary file"
    if file.stat().st_size == 0:
        return "an empty file"
    name = file.name.lower()
    if _COMPRESSION_SUFFIX.search(name) or _DATA_NAME.search(name) or not os.access(file, os.R_OK):
        return None
    with file.open("rb") as stream:
        head = stream.read(4096)
    if head.startswith(_CONTAINER_MAGICS) or _TABULAR_TEXT.search(head):
        return None
    return "not a table of posts"


def _iter_matching_files(path: Path) -> Iterator[Path]:
    """Yield the files under the directory `path`, or under the matches of the glob pattern `path`."""
    if path.exists() and not path.is_dir():
        raise TopictideError(f"{path} is a pipe or a device. Save its contents to a file and give that.")
    matches = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not matches:
        raise TopictideError(f"{path} does not exist. Check the path.")
    for match in map(Path, matches):
        if not match.is_dir():
            yield match
        for directory, subdirectories, file_names in os.walk(match):
            subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "__")))
            yield from (Path(directory, name) for name in sorted(file_names))


def _make_no_files_error(paths: Sequence[str | Path], skipped_files: list[Path]) -> TopictideError:
    location = ", ".join(map(str, paths)) or "the input"
    message = f"No files of posts in {location}."
    if skipped_files:
        message += f" Skipped: {', '.join(file.name for file in skipped_files[:MAX_LISTED_FILES])}."
    return TopictideError(f"{message} Give CSV, JSON, Parquet or Excel files.")
