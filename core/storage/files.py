"""Durable, immutable files. A file is part of a study only after the catalogue has committed its name."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from topictide.core.errors import CorruptStudyError

_NAME_PATTERN = re.compile("[0-9a-f]{16}")


def generate_file_name() -> str:
    return secrets.token_hex(8)


def resolve_stored_path(directory: Path, name: str, suffix: str) -> Path:
    """Return the path of a stored file. Only a generated `name` is accepted, so the path stays in `directory`."""
    if not _NAME_PATTERN.fullmatch(str(name)):
        raise CorruptStudyError(directory)
    return directory / f"{name}.{suffix}"


def sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def sync_directory(directory: Path) -> None:
    """Make the entries that were created or renamed in `directory` survive a power failure."""
    # Windows and some network file systems cannot open or sync a directory.
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def create_directory(directory: Path) -> None:
    """Create `directory` and its missing parents durably."""
    if not directory.is_dir():
        create_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        sync_directory(directory.parent)


def rename_durably(source: Path, target: Path) -> None:
    source.replace(target)
    sync_directory(target.parent)


@contextmanager
def create_durable_file(path: Path) -> Iterator[BinaryIO]:
    """Open a new file whose contents and directory entry are on the disk when the block ends."""
    create_directory(path.parent)
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    sync_directory(path.parent)


@contextmanager
def replace_atomically(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Readers see the old contents or the new, never a mix. With `sync`, that also holds after a power failure."""
    temporary_path = path.with_name(f"{path.name}.{generate_file_name()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            yield file
        if sync:
            sync_file(temporary_path)
            rename_durably(temporary_path, path)
        else:
            temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_text(path: Path, text: str | Iterable[str], *, sync: bool = True) -> None:
    chunks = [text] if isinstance(text, str) else text
    with replace_atomically(path, sync=sync) as file:
        file.writelines(chunk.encode() for chunk in chunks)


def remove_unreferenced_files(directory: Path, referenced_names: set[str]) -> None:
    """Delete the files of interrupted jobs and deleted runs. Files without a generated name are left untouched."""
    if directory.is_dir():
        for path in directory.iterdir():
            name = path.name.partition(".")[0]
            if name not in referenced_names and _NAME_PATTERN.fullmatch(name):
                path.unlink()
