"""Reading the input files, and counting the records that are kept and dropped."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.reader import RecordBatch, read_records
from topictide.core.ingestion.sources import NoPostsError
from topictide.core.pipeline.load.inputs import InputFile
from topictide.core.pipeline.score.input_scores import validate_score_column
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.inputs import DroppedRecord, StoredInput, read_dropped_records, read_inputs
from topictide.core.storage.metadata import Metadata

# The number of dropped records that are stored as examples, for each reason.
MAX_DROPPED_EXAMPLES = 50
_ADVICE_BY_DROP_REASON = {
    "private": "To load posts that are not public, add --include-private.",
    "malformed": "Check that the file is whole, or name its encoding with --encoding.",
    "undated": "Name the time column with --time-column, or its spelling with --date-format.",
    "empty": "Name the text column with --text-column.",
}


class IntakeReader:
    """Reads the posts of `inputs`. Its public attributes are complete once `read_posts` is exhausted."""

    def __init__(self, catalogue: Catalogue, inputs: Sequence[InputFile], options: LoadOptions) -> None:
        self._inputs = inputs
        self._options = options
        self._first_input_number = len(read_inputs(catalogue)) + 1
        self._no_posts_errors: list[NoPostsError] = []
        self.loaded_inputs: list[StoredInput] = []
        # These two include earlier loads. Examples of duplicates are collected again after every load.
        self.record_counts: Counter[str] = Counter(Metadata(catalogue).intake_counts)
        self.dropped_records = [record for record in read_dropped_records(catalogue) if record.reason != "duplicate"]

    def read_posts(self, reporter: ProgressReporter) -> Iterator[pl.DataFrame]:
        """Yield batches of valid posts, with the input's number in the column `file`."""
        reporter.begin_stage("loading", sum(file.byte_count for file in self._inputs))
        start_time = reporter.read_clock()
        finished_byte_count = 0
        post_count = 0
        for input_number, file in enumerate(self._inputs, self._first_input_number):
            file_counts: Counter[str] = Counter()
            layout = {}
            for batch in self._read_batches(file):
                layout = asdict(batch.layout)
                posts = self._drop_invalid_records(batch.records, input_number, file_counts)
                if self._options.sentiment_column and len(posts):
                    validate_score_column(file.path.name, posts, batch.layout.columns, self._options)
                yield posts.drop("fault", "detail").with_columns(file=pl.lit(input_number, pl.Int32))
                post_count += len(posts)
                _report_progress(reporter, start_time, finished_byte_count + batch.bytes_read, post_count)
            self._finish_file(file, input_number, layout, file_counts)
            finished_byte_count += file.byte_count

    def describe_skipped_files(self) -> list[str]:
        """Return, for each file that was skipped because it has no posts, the first sentence of its error."""
        return [str(error).partition(". ")[0] + "." for error in self._no_posts_errors]

    def build_no_valid_posts_error(self) -> TopictideError:
        """Return the error for a load that yielded no post, with advice for the most frequent reason."""
        subject = self._inputs[0].path.name if len(self._inputs) == 1 else f"The {len(self._inputs)} files"
        counts: Counter[str] = Counter()
        for file in self.loaded_inputs:
            counts.update(file.intake_counts)
        if not counts["read"]:
            return self._no_posts_errors[0] if self._no_posts_errors else TopictideError(f"{subject} held no posts.")
        reason = max(_ADVICE_BY_DROP_REASON, key=counts.__getitem__)
        return TopictideError(
            f"{subject} held no usable post: {counts[reason]:,} of {counts['read']:,} are {reason}. "
            f"{_ADVICE_BY_DROP_REASON[reason]}"
        )

    def _read_batches(self, file: InputFile) -> Iterator[RecordBatch]:
        try:
            yield from read_records(file.path, self._options)
        except NoPostsError as error:
            if file.is_explicit:
                raise
            # An input directory may contain an empty daily dump or a metadata file.
            self._no_posts_errors.append(error)

    def _drop_invalid_records(
        self, records: pl.DataFrame, input_number: int, file_counts: Counter[str]
    ) -> pl.DataFrame:
        """Return the records with no fault. Count all records in `file_counts`, and keep examples of the dropped."""
        file_counts["read"] += len(records)
        if records["fault"].null_count() == len(records):
            return records
        invalid_records = records.filter(pl.col("fault").is_not_null())
        for (reason,), group in invalid_records.partition_by("fault", as_dict=True).items():
            file_counts[reason] += len(group)
            example_count = sum(record.reason == reason for record in self.dropped_records)
            examples = group["line", "detail"].head(MAX_DROPPED_EXAMPLES - example_count)
            self.dropped_records += [
                DroppedRecord(reason, input_number, line, detail) for line, detail in examples.rows()
            ]
        return records.filter(pl.col("fault").is_null())

    def _finish_file(
        self, file: InputFile, input_number: int, layout: dict[str, Any], file_counts: Counter[str]
    ) -> None:
        if file.path.stat().st_mtime_ns != file.modified_ns:
            raise TopictideError(f"{file.path} changed while it was being read. Load it again once it is complete.")
        self.record_counts += file_counts
        stored_input = StoredInput(
            number=input_number,
            path=file.path.resolve(),
            checksum=file.checksum.result(),
            byte_count=file.byte_count,
            modified_ns=file.modified_ns,
            layout=layout,
            intake_counts=file_counts,
        )
        self.loaded_inputs.append(stored_input)


def _report_progress(reporter: ProgressReporter, start_time: float, byte_count: int, post_count: int) -> None:
    elapsed_seconds = reporter.read_clock() - start_time
    reporter.update_progress(
        done=byte_count,
        posts_per_second=post_count / max(elapsed_seconds, 1e-3),
        seconds_left=elapsed_seconds * (reporter.progress.total - byte_count) / max(byte_count, 1),
    )
