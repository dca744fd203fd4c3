"""Reading of any supported file as batches of post records."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.column_roles import ColumnRoles, assign_roles, check_roles
from topictide.core.ingestion.containers import list_members, translate_read_errors
from topictide.core.ingestion.dates import AmbiguousDateOrderError
from topictide.core.ingestion.formats import BatchLimits, FilePart, read_parts
from topictide.core.ingestion.platforms import FieldNames
from topictide.core.ingestion.post_builder import RECORD_SCHEMA, ROW_EXCERPT_SEPARATOR, PostBuilder
from topictide.core.ingestion.raw_batch import RawBatch
from topictide.core.ingestion.sources import NoPostsError
from topictide.core.runtime.threads import prefetch_items

_LOAD_LIMITS = BatchLimits(block_bytes=4 << 20, row_count=60_000)
_PREVIEW_LIMITS = BatchLimits(block_bytes=1 << 20, row_count=200)
_MAX_PREVIEW_LOOKAHEAD = 100  # Batches that a preview searches for a date with an unambiguous day order.

_ReopenPart = Callable[[], Iterator[RawBatch]]


@dataclass(frozen=True)
class FileLayout:
    """The detected format and column roles of a file. `notes` accumulate, so the last batch has them all."""

    format: str
    encoding: str | None = None
    columns: list[str] = field(default_factory=list)
    text_column: str | None = None
    time_column: str | None = None
    id_column: str | None = None
    author_column: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class RecordBatch:
    records: pl.DataFrame  # RECORD_SCHEMA, then the file's extra columns as strings.
    layout: FileLayout
    bytes_read: int  # Of the file on disk, so far.


@dataclass
class FilePreview:
    layout: FileLayout
    records: pl.DataFrame
    error_message: str | None


def read_records(path: Path, options: LoadOptions) -> Iterator[RecordBatch]:
    """Yield a row for every record of `path`, valid or faulty.

    Raise NoPostsError, before the first batch, if the file has no posts.
    """
    return _FileReader(path, options, _LOAD_LIMITS, max_lookahead=None).iter_batches()


def preview_file(path: Path, options: LoadOptions, row_count: int = 20) -> FilePreview:
    """Return the first `row_count` records, or an error message with as much of the layout as was detected."""
    limits = replace(_PREVIEW_LIMITS, row_count=max(row_count, _PREVIEW_LIMITS.row_count))
    reader = _FileReader(path, options, limits, _MAX_PREVIEW_LOOKAHEAD)
    try:
        with closing(reader.iter_batches()) as batches:
            first_batch = next(batches)
    except TopictideError as error:
        return FilePreview(reader.layout, RECORD_SCHEMA.to_frame(), str(error))
    return FilePreview(first_batch.layout, first_batch.records.head(row_count), None)


class _FileReader:
    """One pass over a file. `max_lookahead` limits the batches searched for the day order; None is unlimited."""

    def __init__(self, path: Path, options: LoadOptions, limits: BatchLimits, max_lookahead: int | None) -> None:
        self._path = path
        self._options = options
        self._limits = limits
        self._max_lookahead = max_lookahead
        self._notes: list[str] = []
        self.layout = FileLayout("unknown")  # Updated at each step, so that it is available after an error.

    def iter_batches(self) -> Generator[RecordBatch]:
        """Yield the batches of every part that has posts. Other parts are skipped with a note."""
        errors: list[NoPostsError] = []
        last_batch = None
        with translate_read_errors(self._path.name):
            for member in list_members(self._path, self._notes):
                parts = read_parts(self._path, member, self._options, self._limits, self._notes)
                for part_index, part in enumerate(parts):
                    try:
                        for batch in self._read_part(part, partial(self._reopen_part, member, part_index)):
                            last_batch = batch
                            yield batch
                    except NoPostsError as error:
                        errors.append(error)
                        first_sentence, _, _ = str(error).partition(". ")
                        self._notes.append(f"Skipped: {first_sentence}")
            if last_batch is None:
                if errors:
                    raise errors[0]
                raise NoPostsError(f"{self._path.name} is empty. Give a file with posts in it.")
            # An empty batch delivers the notes that were added after the last one.
            notes = self._get_unique_notes()
            if notes != last_batch.layout.notes:
                layout = replace(last_batch.layout, notes=notes)
                yield RecordBatch(RECORD_SCHEMA.to_frame(), layout, self._path.stat().st_size)

    def _read_part(self, part: FilePart, reopen_part: _ReopenPart) -> Iterator[RecordBatch]:
        builder = None
        with closing(prefetch_items(iter(part.batches))) as batches:
            for batch, bytes_read in batches:
                is_first_batch = builder is None
                builder = builder or self._create_post_builder(part.name, batch)
                records = self._build_records(builder, batch, reopen_part)
                if is_first_batch:
                    _check_dates(part.name, self.layout, records)
                self.layout = replace(self.layout, encoding=batch.encoding, notes=self._get_unique_notes())
                yield RecordBatch(records, self.layout, bytes_read)
        if builder is None:
            raise NoPostsError(f"{part.name} has no rows of posts. Give a file with posts in it.")

    def _create_post_builder(self, part_name: str, first_batch: RawBatch) -> PostBuilder:
        self.layout = FileLayout(first_batch.format, first_batch.encoding, first_batch.columns)
        roles = assign_roles(part_name, first_batch, self._options, self._notes)
        self.layout = _build_layout(first_batch, roles)
        check_roles(part_name, first_batch, roles)
        return PostBuilder(part_name, roles, self._options, self._notes)

    def _build_records(self, builder: PostBuilder, batch: RawBatch, reopen_part: _ReopenPart) -> pl.DataFrame:
        try:
            return builder.build_records(batch.rows)
        except AmbiguousDateOrderError:
            # A second pass, unlike buffering, uses constant memory however many posts precede the 13th of a month.
            for lookahead_batch in islice(reopen_part(), self._max_lookahead):
                if builder.date_parser.infer_day_order(builder.extract_raw_times(lookahead_batch.rows)):
                    break
            else:
                raise
        return builder.build_records(batch.rows)

    def _reopen_part(self, member: str | None, part_index: int) -> Iterator[RawBatch]:
        parts = read_parts(self._path, member, self._options, self._limits, notes=[])
        for part in islice(parts, part_index, part_index + 1):
            yield from (batch for batch, _ in part.batches)

    def _get_unique_notes(self) -> list[str]:
        return list(dict.fromkeys(self._notes))


def _build_layout(batch: RawBatch, roles: ColumnRoles) -> FileLayout:
    def find_column(fields: FieldNames) -> str | None:
        return next((name for name in fields if name in batch.columns), None)

    mapping = roles.mapping
    return FileLayout(
        format=mapping.name,
        encoding=batch.encoding,
        columns=batch.columns,
        text_column=find_column(mapping.text + mapping.title),
        # The last time field is the post's own; earlier ones are set only for reposts.
        time_column=find_column(mapping.time[::-1]),
        id_column=find_column(mapping.id),
        author_column=find_column(mapping.author),
    )


def _check_dates(part_name: str, layout: FileLayout, records: pl.DataFrame) -> None:
    """Raise if `records` has undated records and no dated one, which suggests a wrong column or format."""
    if records["time"].count():
        return
    undated = records.filter(fault="undated")
    if len(undated):
        raw_time, _, _ = undated["detail"][0].partition(ROW_EXCERPT_SEPARATOR)
        raise TopictideError(
            f"{part_name} has no dates that can be read in its column {layout.time_column}: "
            f"line {undated['line'][0]:,} has '{raw_time}'. "
            "Choose another with --time-column, or describe them with --date-format."
        )
