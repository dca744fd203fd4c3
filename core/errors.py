"""Exceptions whose messages are shown to users, and helpers for writing those messages."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class TopictideError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


class JobCancelledError(TopictideError):
    """The user cancelled the job. Its completed work is kept."""


class InsufficientDataError(TopictideError):
    """The study has too few scores or days for the requested result. Other tables are still available."""


class CorruptStudyError(TopictideError):
    """A file of the study is missing or unreadable."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged. Restore it from a copy, or load the posts into a new study.")


def is_valid_utf8(text: str) -> bool:
    """Return False if `text` has surrogates, which stand for non-UTF-8 bytes and which the libraries here reject."""
    return not any("\ud800" <= character <= "\udfff" for character in text)


def format_shell_command(*arguments: object) -> str:
    """Return a topictide command line for a message, quoted so that it can be pasted into a shell."""
    return shlex.join(["topictide", *map(str, arguments)])


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Raise an OSError as a TopictideError, since the user can fix a full disk or a read-only directory."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        path_suffix = f": {error.filename}" if error.filename else ""
        raise TopictideError(f"{error.strerror or error}{path_suffix}. Nothing already saved was harmed.") from error
