"""The study's directory and its SQLite catalogue. Every change to a study takes effect in one transaction here."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from topictide.core.errors import CorruptStudyError, TopictideError, format_shell_command
from topictide.core.storage.memory_cache import MemoryCache
from topictide.core.storage.migrations import FORMAT_VERSION, list_migration_statements

CATALOGUE_FILE_NAME = "study.sqlite"

_SUBDIRECTORY_NAMES = ("corpus", "runs", "scores", "vectors", "cache")
# How long a statement waits for another process's lock on the database.
_BUSY_TIMEOUT_SECONDS = 30
# A rollback journal that ends with these bytes names a super-journal, which SQLite deletes after the rollback.
_SUPER_JOURNAL_TRAILER = bytes.fromhex("d9d505f920a163d7")


def get_table_name(name: str, *, snapshot: bool) -> str:
    return f"snapshot_{name}" if snapshot else name


def is_study(directory: Path) -> bool:
    return (directory / CATALOGUE_FILE_NAME).is_file()


def is_part_of_study(path: Path) -> bool:
    """Whether `path` is one of a study's own files."""
    if path.parent.name in _SUBDIRECTORY_NAMES:
        return is_study(path.parent.parent)
    return path.name.startswith((CATALOGUE_FILE_NAME, "job.")) and is_study(path.parent)


def build_no_posts_error(directory: Path) -> TopictideError:
    return TopictideError(
        f"{directory} holds no posts yet. Load some with: {format_shell_command('run', 'FILE', '--study', directory)}"
    )


def check_study_entries(directory: Path) -> None:
    """Reject a study that could make a read, write or delete reach a file outside `directory`."""
    for entry in _list_entries(directory):
        if entry.name in _SUBDIRECTORY_NAMES or entry.name.startswith((CATALOGUE_FILE_NAME, "job.")):
            _check_entry(entry)
            for child in _list_entries(Path(entry.path)):
                _check_entry(child)
    journal_path = directory / f"{CATALOGUE_FILE_NAME}-journal"
    with suppress(OSError), journal_path.open("rb") as journal:
        journal.seek(-len(_SUPER_JOURNAL_TRAILER), os.SEEK_END)
        if journal.read() == _SUPER_JOURNAL_TRAILER:
            raise TopictideError(f"{journal_path} was not written by topictide, and names another file. Delete it.")


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(directory))
    except FileNotFoundError, NotADirectoryError:
        return []


def _check_entry(entry: os.DirEntry[str]) -> None:
    if not (entry.is_file(follow_symlinks=False) or entry.is_dir(follow_symlinks=False)):
        raise TopictideError(
            f"{entry.path} is a symbolic link or a special file, which a study may not contain. "
            "Delete it or, if the link is your own, replace it with its target."
        )


def _open_connection(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False)


class Catalogue:
    """One SQLite connection, shared between threads under a lock. `create` allows a study that does not exist yet."""

    def __init__(self, directory: Path, *, create: bool = False) -> None:
        if not create and not is_study(directory):
            raise TopictideError(f"{directory} is not a study. Make one with: topictide run FILE --study DIR")
        check_study_entries(directory)
        self.directory = directory
        self.corpus_directory = directory / "corpus"
        self.runs_directory = directory / "runs"
        self.scores_directory = directory / "scores"
        self.vectors_directory = directory / "vectors"
        self.cache_directory = directory / "cache"
        self.memory_cache = MemoryCache()
        self._lock = threading.RLock()
        # SQLite's default journal works on network disks and in read-only directories, where WAL does not.
        with self._translate_errors():
            self._connection = _open_connection(directory / CATALOGUE_FILE_NAME)
        self._file_status = (directory / CATALOGUE_FILE_NAME).stat()
        try:
            # A commit is the deletion of the journal, and only EXTRA syncs the directory after it.
            self.query("PRAGMA synchronous = EXTRA")
            self.query("PRAGMA fullfsync = ON")  # macOS's fsync does not flush the drive's cache.
            self._check_format(create=create)
        except TopictideError:
            self.close()
            raise

    def _check_format(self, *, create: bool) -> None:
        version = self.value("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise TopictideError(f"{self.directory} was made by a newer topictide. Upgrade to open it.")
        # Posts are written only after the tables are, so an empty catalogue next to them is corrupt.
        if not version and self.corpus_directory.exists():
            raise CorruptStudyError(self.directory / CATALOGUE_FILE_NAME)
        if not version and not create:
            raise build_no_posts_error(self.directory)
        if version == FORMAT_VERSION:
            return
        try:
            self._migrate_schema()
        except TopictideError as error:
            if not version or "readonly" not in str(error):
                raise
            # An older study in a read-only directory is migrated in memory. The copy rejects writes too.
            file_connection = self._connection
            self._connection = _open_connection(":memory:")
            with closing(file_connection), self._translate_errors():
                file_connection.backup(self._connection)
            self._migrate_schema()
            self.query("PRAGMA query_only = ON")

    def _migrate_schema(self) -> None:
        with self.transaction():
            # Read the version again, since another process may have migrated the study meanwhile.
            for statement in list_migration_statements(self.value("PRAGMA user_version")):
                self.query(statement)
            self.query(f"PRAGMA user_version = {FORMAT_VERSION}")

    def is_replaced(self) -> bool:
        """Whether the file that this connection has open was deleted, or replaced by another study's."""
        try:
            return not os.path.samestat(self._file_status, (self.directory / CATALOGUE_FILE_NAME).stat())
        except OSError:
            return True

    def close(self) -> None:
        with self._lock:
            self._connection.close()
        self.memory_cache.clear()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise TopictideError(f"The study in {self.directory} cannot be used: {error}.") from error
        except sqlite3.DatabaseError as error:
            # Subclasses, such as IntegrityError, are programming errors and not corruption.
            if type(error) is sqlite3.DatabaseError:
                raise CorruptStudyError(self.directory / CATALOGUE_FILE_NAME) from error
            raise

    def query(self, sql: str, *values: Any) -> list[Any]:
        """Execute one statement with `values` as its parameters, and return all rows."""
        with self._lock, self._translate_errors():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first column of the first row, or None if there are no rows."""
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """Insert or replace rows. `table` names its columns too, as in `facts (name, value)`."""
        if rows := list(rows):
            with self._lock, self._translate_errors():
                self._connection.executemany(f"REPLACE INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)

    @contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[None]:
        """Run the block atomically. `writing` takes the write lock at once. A nested call joins the outer one."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.query("BEGIN IMMEDIATE" if writing else "BEGIN")
            try:
                yield
                self.query("COMMIT")
            finally:
                self._connection.rollback()

    def get_revision(self) -> tuple[int, int]:
        """Return a value that changes whenever this or any other process writes to the catalogue."""
        with self._lock:
            return self.value("PRAGMA data_version"), self._connection.total_changes
