"""Whether input files have changed since they were loaded into a study."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from topictide.core.analysis.overview import read_overview
from topictide.core.storage.catalogue import Catalogue


def has_loaded_files(study_directory: Path, paths: Iterable[Path]) -> bool:
    """Return whether the study has loaded every file in `paths`, at its current size and modification time."""
    with closing(Catalogue(study_directory)) as catalogue:
        loaded_versions = {(file.path, file.byte_count, file.modified) for file in read_overview(catalogue).files}
    for path in paths:
        status = path.stat()
        if (path.resolve(), status.st_size, status.st_mtime_ns) not in loaded_versions:
            return False
    return True
