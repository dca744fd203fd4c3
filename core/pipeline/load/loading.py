"""Loading files into the study atomically: one transaction commits all of them, or none."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.pipeline.load.duplicates import compute_kept_mask
from topictide.core.pipeline.load.inputs import InputFile
from topictide.core.pipeline.load.intake import MAX_DROPPED_EXAMPLES, IntakeReader
from topictide.core.pipeline.load.segment_writing import write_segments
from topictide.core.pipeline.load.word_counts import TopWords, update_word_counts
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage import arrays, texts
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus, PostMask, Segment, save_segments
from topictide.core.storage.files import generate_file_name, remove_unreferenced_files
from topictide.core.storage.inputs import DroppedRecord, replace_dropped_records, save_inputs
from topictide.core.storage.metadata import LastLoad, Metadata
from topictide.core.text.stop_words import get_language_index

# Post numbers are stored as uint32.
_MAX_POST_COUNT = 2**32 - 1
_MAX_EXAMPLE_CHARACTERS = 200


class _CorpusUpdate(NamedTuple):
    """The next version of the corpus. Its files are written, but the catalogue does not refer to them yet."""

    new_segments: list[Segment]
    changed_segments: list[Segment]  # The new segments or, if an old post became a duplicate, all of them.
    mask_name: str
    post_counts_by_day: dict[int, int]
    new_column_names: list[str]
    top_words: TopWords
    duplicate_examples: list[DroppedRecord]


def load_inputs(
    catalogue: Catalogue,
    inputs: Sequence[InputFile],
    skipped_files: list[str],
    options: LoadOptions,
    thread_count: int,
    reporter: ProgressReporter,
) -> None:
    """Append the posts of `inputs` to the corpus. `skipped_files` describes the files that were already ruled out."""
    if options.language:
        get_language_index(options.language)  # Rejects an unsupported language before any file is read.
    corpus = Corpus(catalogue)
    intake = IntakeReader(catalogue, inputs, options)
    try:
        new_segments = write_segments(corpus, intake.read_posts(reporter), options, thread_count)
        if not new_segments:
            raise intake.build_no_valid_posts_error()
        if new_segments[-1].end_post > _MAX_POST_COUNT:
            raise TopictideError(f"A study holds at most {_MAX_POST_COUNT:,} posts. Split the files between studies.")
        update = _extend_corpus(catalogue, corpus, new_segments, options, reporter)
        _commit_update(catalogue, update, intake, skipped_files, options)
    finally:
        # This deletes the previous mask and word counts after a commit, and the new files after a failure.
        remove_unreferenced_files(corpus.directory, Corpus(catalogue).list_file_names())


def _extend_corpus(
    catalogue: Catalogue, corpus: Corpus, new_segments: list[Segment], options: LoadOptions, reporter: ProgressReporter
) -> _CorpusUpdate:
    """Append `new_segments` to `corpus` in memory, and write the new mask and word counts."""
    old_segment_count = len(corpus.segments)
    corpus.segments = corpus.segments + new_segments
    if options.keep_duplicates:
        kept_mask = PostMask.create_full(new_segments[-1].end_post)
    else:
        kept_mask = compute_kept_mask(corpus, old_segment_count, reporter)
    mask_name = generate_file_name()
    arrays.save_array(corpus.directory / f"{mask_name}.kept.npy", kept_mask.bits)

    # The old posts' statistics stay valid unless a new, earlier post has made one of them a duplicate.
    if old_segment_count and kept_mask.has_same_prefix(corpus.kept_mask, new_segments[0].first_post):
        changed_segments = new_segments
        unchanged_counts = Metadata(catalogue).post_counts_by_day
    else:
        changed_segments = corpus.segments
        unchanged_counts = {}
    return _CorpusUpdate(
        new_segments=new_segments,
        changed_segments=changed_segments,
        mask_name=mask_name,
        post_counts_by_day=_count_posts_by_day(changed_segments, kept_mask, unchanged_counts),
        new_column_names=texts.read_column_names(new_segments),
        top_words=update_word_counts(corpus, kept_mask, mask_name, changed_segments[0].first_post, reporter),
        duplicate_examples=_collect_duplicate_examples(corpus, kept_mask),
    )


def _commit_update(
    catalogue: Catalogue, update: _CorpusUpdate, intake: IntakeReader, skipped_files: list[str], options: LoadOptions
) -> None:
    kept_count = sum(update.post_counts_by_day.values())
    duplicate_count = update.new_segments[-1].end_post - kept_count
    metadata = Metadata(catalogue)
    with catalogue.transaction():
        save_inputs(catalogue, intake.loaded_inputs)
        save_segments(catalogue, update.new_segments)
        replace_dropped_records(catalogue, intake.dropped_records + update.duplicate_examples)
        previous_version = metadata.corpus_version
        version = previous_version + 1
        if not previous_version:
            metadata.load_options = options
        metadata.corpus_version = version
        metadata.last_load = LastLoad(previous_version, version, update.changed_segments[0].first_post)
        metadata.kept_mask_name = update.mask_name
        metadata.intake_counts = {**intake.record_counts, "duplicate": duplicate_count, "kept": kept_count}
        metadata.skipped_files += skipped_files + intake.describe_skipped_files()
        metadata.post_counts_by_day = update.post_counts_by_day
        metadata.column_names = list(dict.fromkeys(metadata.column_names + update.new_column_names))
        metadata.top_words = update.top_words.words
        metadata.top_hashtags = update.top_words.hashtags


def _count_posts_by_day(
    segments: Sequence[Segment], kept_mask: PostMask, initial_counts: dict[int, int]
) -> dict[int, int]:
    """Return `initial_counts` plus the kept posts of `segments`, without the days that have none."""
    counts = Counter(initial_counts)
    for segment in segments:
        counts.update(segment.count_by_day(kept_mask.unpack_segment(segment)))
    return {day: count for day, count in counts.items() if count}


def _collect_duplicate_examples(corpus: Corpus, kept_mask: PostMask) -> list[DroppedRecord]:
    """Return the first duplicates, in order of post number."""
    # Only the first bytes with a cleared bit are unpacked.
    byte_indices = np.flatnonzero(kept_mask.bits != 255)[:MAX_DROPPED_EXAMPLES]
    candidates = byte_indices[:, None] * 8 + np.arange(8)
    post_numbers = candidates[~kept_mask.test_bits(candidates)][:MAX_DROPPED_EXAMPLES]
    examples = texts.fetch_posts(corpus, post_numbers, ["file", "line", "text"])
    return [
        DroppedRecord("duplicate", input_number, line, text[:_MAX_EXAMPLE_CHARACTERS])
        for input_number, line, text in examples.rows()
    ]
