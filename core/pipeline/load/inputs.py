"""Resolving the user's paths to input files, and detecting by checksum which of them are new to the study."""

import hashlib
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from topictide.core.config.paths import expand_user_path
from topictide.core.errors import TopictideError, is_valid_utf8
from topictide.core.ingestion.sources import SourceFiles, find_sources
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue, is_part_of_study
from topictide.core.storage.inputs import read_inputs

# Large, since the hashing thread waits for the GIL after each block.
_CHECKSUM_BLOCK_BYTES = 1 << 24


class InputFile(NamedTuple):
    path: Path
    checksum: Future[str]
    byte_count: int
    modified_ns: int
    is_explicit: bool  # The user named the file itself, and not a directory that contains it.


def resolve_input_sources(inputs: Sequence[str]) -> SourceFiles:
    """Return the files in `inputs`, without any study's own files, since a study may be in its input directory."""
    sources = find_sources(inputs)
    files = [path for path in sources.files if not is_part_of_study(path)]
    if not files:
        raise TopictideError(f"{', '.join(inputs)} holds a study's own files, and no files of posts. Name those.")
    for path in files:
        check_path_encoding(path)
    return SourceFiles(files, [(path, reason) for path, reason in sources.skipped if not is_part_of_study(path)])


def check_path_encoding(path: Path) -> None:
    if not is_valid_utf8(str(path.resolve())):
        raise TopictideError(f"The name {path.resolve()} is not valid UTF-8. Rename it.")


@contextmanager
def detect_new_inputs(
    catalogue: Catalogue, files: Sequence[Path], arguments: Sequence[str], reporter: ProgressReporter
) -> Iterator[list[InputFile]]:
    """Yield those of `files` whose contents the study has not loaded. `arguments` are the paths that the user gave.

    A file with a unique size is certainly new, so its checksum is computed in the background while it is loaded.
    Leaving the block cancels the unfinished checksums.
    """
    explicit_paths = set(map(expand_user_path, arguments))
    stored_inputs = read_inputs(catalogue)
    known_checksums = {file.checksum for file in stored_inputs}
    known_signatures = {(file.path, file.byte_count, file.modified_ns) for file in stored_inputs}
    stats = {path: path.stat() for path in files}
    size_counts = Counter(file.byte_count for file in stored_inputs)
    size_counts.update(stat.st_size for stat in stats.values())
    reporter.begin_stage("checking", sum(stat.st_size for stat in stats.values() if size_counts[stat.st_size] > 1))
    executor = ThreadPoolExecutor(1)
    cancel_event = threading.Event()

    def compute_checksum(path: Path, *, report_progress: bool) -> str:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while not cancel_event.is_set() and (block := file.read(_CHECKSUM_BLOCK_BYTES)):
                digest.update(block)
                if report_progress:
                    reporter.update_progress(done=reporter.progress.done + len(block))
        return digest.hexdigest()

    try:
        new_inputs = []
        for path, stat in stats.items():
            if (path.resolve(), stat.st_size, stat.st_mtime_ns) in known_signatures:
                continue
            may_be_duplicate = size_counts[stat.st_size] > 1
            checksum = executor.submit(compute_checksum, path, report_progress=may_be_duplicate)
            if may_be_duplicate:
                if checksum.result() in known_checksums:
                    continue
                known_checksums.add(checksum.result())
            new_inputs.append(InputFile(path, checksum, stat.st_size, stat.st_mtime_ns, path in explicit_paths))
        yield new_inputs
    finally:
        cancel_event.set()
        executor.shutdown(cancel_futures=True)
