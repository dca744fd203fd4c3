"""A summary of a study's corpus and runs. This module imports no numerical library, so it loads quickly."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from topictide.core.config.run_options import LoadOptions
from topictide.core.domain.records import Run
from topictide.core.jobs.control import read_job_progress
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.inputs import read_dropped_records, read_inputs
from topictide.core.storage.metadata import Metadata

# The keys of the intake counts, in display order.
INTAKE_REASONS = ("read", "private", "malformed", "undated", "empty", "duplicate", "kept")


class InputFile(NamedTuple):
    path: Path
    byte_count: int
    modified: int  # in nanoseconds since the epoch
    record_count: int
    layout: dict[str, Any]


class DroppedRow(NamedTuple):
    reason: str
    file: str
    line: int
    detail: str | None


@dataclass(frozen=True)
class StudyOverview:
    version: int  # of the corpus
    load_options: LoadOptions
    files: list[InputFile]
    skipped: list[str]  # the files that were not loaded
    intake: dict[str, int]  # record counts, by INTAKE_REASONS
    post_counts_by_day: dict[int, int]
    top_words: list[tuple[str, int]]
    top_hashtags: list[tuple[str, int]]


def read_overview(catalogue: Catalogue) -> StudyOverview:
    metadata = Metadata(catalogue)
    with catalogue.transaction(writing=False):
        intake_counts = metadata.intake_counts
        reasons = [reason for reason in INTAKE_REASONS if reason != "private" or reason in intake_counts]
        return StudyOverview(
            version=metadata.corpus_version,
            load_options=metadata.load_options,
            files=[
                InputFile(file.path, file.byte_count, file.modified_ns, file.intake_counts.get("read", 0), file.layout)
                for file in read_inputs(catalogue)
            ],
            skipped=metadata.skipped_files,
            intake={reason: intake_counts.get(reason, 0) for reason in reasons},
            post_counts_by_day=metadata.post_counts_by_day,
            top_words=metadata.top_words,
            top_hashtags=metadata.top_hashtags,
        )


def shorten_paths(paths: Collection[Path]) -> dict[Path, str]:
    """Map each path to its shortest suffix of whole components that no other path has."""
    names: dict[Path, str] = {}
    for part_count in range(1, max((len(path.parts) for path in paths), default=0) + 1):
        suffixes = {path: "/".join(path.parts[-part_count:]) for path in paths}
        suffix_counts = Counter(suffixes.values())
        names = {path: suffix for path, suffix in suffixes.items() if suffix_counts[suffix] == 1} | names
    return names


def read_dropped_examples(catalogue: Catalogue) -> list[DroppedRow]:
    """Return the stored examples of dropped records, ordered by reason, file and line."""
    paths = {file.number: str(file.path) for file in read_inputs(catalogue)}
    examples = (
        DroppedRow(record.reason, paths[record.input_number], record.line, record.detail)
        for record in read_dropped_records(catalogue)
    )
    return sorted(examples, key=lambda example: INTAKE_REASONS.index(example.reason))


def get_run_status(run: Run, study_directory: Path) -> str:
    """Return `run.status` or, if the last job left the run unfinished, that job's state.

    The state is running, cancelled, failed or interrupted.
    """
    if run.status == "finished":
        return run.status
    progress = read_job_progress(study_directory)
    if progress and progress.run == run.number and progress.state != "finished":
        return progress.state
    return run.status
