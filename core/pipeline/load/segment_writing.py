"""Writing posts as segments. Worker threads tokenise and write them while the next posts are read."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.runtime.hashing import HashIndexer, hash_strings
from topictide.core.runtime.ragged import Int32Array
from topictide.core.storage import arrays, texts
from topictide.core.storage.corpus import DAY_OFFSETS_DTYPE, INDEX_DTYPE, Corpus, Segment, compute_day_offsets
from topictide.core.storage.files import generate_file_name
from topictide.core.text.fragments import FragmentCache
from topictide.core.text.tokens import Tokens, tokenise_texts

# A segment ends when it reaches either limit. Larger segments load no faster, and take more memory.
POSTS_PER_SEGMENT = 50_000
_TEXT_BYTES_PER_SEGMENT = 24 << 20
# Each worker holds a segment in memory.
_MAX_WORKER_COUNT = 8
# Spellings files are always read whole, so they need no small row groups.
_SPELLINGS_ROW_GROUP_SIZE = 1 << 20


def write_segments(
    corpus: Corpus, post_batches: Iterator[pl.DataFrame], options: LoadOptions, thread_count: int
) -> list[Segment]:
    """Write the posts as segments that follow those of `corpus`. The caller commits them to the catalogue."""
    fragment_cache = FragmentCache()
    first_post = sum(segment.post_count for segment in corpus.segments)
    worker_count = min(thread_count, _MAX_WORKER_COUNT)
    # One segment may be queued, so that no core idles while another is being synced. With one thread, reading and
    # writing alternate instead.
    max_pending_count = worker_count + 1 if worker_count > 1 else 1
    segments: list[Segment] = []
    pending: deque[Future[tuple[Segment, Tokens]]] = deque()

    def finish_oldest_segment() -> None:
        # Words are numbered here, in segment order, so that their numbers do not depend on thread scheduling.
        segment, tokens = pending.popleft().result()
        word_numbers, new_word_indices = word_indexer.result().assign_indices(tokens.word_hashes)
        _write_words(segment, tokens, word_numbers, new_word_indices)
        segments.append(segment)

    with ThreadPoolExecutor(worker_count) as executor:
        word_indexer = executor.submit(_build_word_indexer, corpus)
        for frame in _group_into_segments(post_batches):
            segment = Segment(
                corpus.directory, first_post, generate_file_name(), len(frame), np.empty(0, DAY_OFFSETS_DTYPE)
            )
            pending.append(executor.submit(_write_posts, segment, frame, options, fragment_cache))
            first_post += len(frame)
            if len(pending) == max_pending_count:
                finish_oldest_segment()
        while pending:
            finish_oldest_segment()
    return segments


def _build_word_indexer(corpus: Corpus) -> HashIndexer:
    """Return an indexer that maps the hashes of the corpus's existing words to their word numbers."""
    words = texts.read_word_table(corpus)
    indexer = HashIndexer(len(words))
    for chunk in words.get_chunks():
        indexer.assign_indices(hash_strings(chunk))
    return indexer


def _write_words(segment: Segment, tokens: Tokens, word_numbers: Int32Array, new_word_indices: Int32Array) -> None:
    """Write the segment's tokens with study-wide word numbers, and the spellings of its new words.

    `word_numbers` has the study-wide number of each of `tokens.words`. `new_word_indices` indexes `tokens.words`.
    """
    # A token is twice its word's number, plus 1 for a hashtag.
    global_token_ids = np.add.outer(2 * word_numbers, np.arange(2, dtype=np.int32)).ravel()
    arrays.save_array(segment.get_path("words.npy"), global_token_ids.take(tokens.token_ids))
    new_words = tokens.words.gather(new_word_indices).to_frame("word")
    texts.write_parquet(segment.get_path("spellings.parquet"), new_words, _SPELLINGS_ROW_GROUP_SIZE)


def _group_into_segments(post_batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Concatenate consecutive batches until they reach the size of a segment."""
    buffered_batches: list[pl.DataFrame] = []
    post_count = 0
    byte_count = 0
    for batch in post_batches:
        buffered_batches.append(batch)
        post_count += len(batch)
        byte_count += int(batch["text"].str.len_bytes().sum())
        if post_count >= POSTS_PER_SEGMENT or byte_count >= _TEXT_BYTES_PER_SEGMENT:
            yield pl.concat(buffered_batches, how="diagonal")
            buffered_batches = []
            post_count = 0
            byte_count = 0
    if post_count:
        yield pl.concat(buffered_batches, how="diagonal")


def _write_posts(
    segment: Segment, frame: pl.DataFrame, options: LoadOptions, fragment_cache: FragmentCache
) -> tuple[Segment, Tokens]:
    """Sort `frame` by time, and write its posts and index. Return `segment` with its day offsets, and the tokens."""
    days = frame["time"].dt.convert_time_zone(options.timezone).dt.date().cast(pl.Int32).to_numpy()
    timestamps = frame["time"].dt.epoch("us").to_numpy()
    order = np.lexsort((timestamps, days))
    is_sorted = (order[1:] > order[:-1]).all()
    if not is_sorted:
        frame = frame[order]
    arrow_texts = texts.write_parquet(segment.get_path("posts.parquet"), frame.drop("key"))["text"].chunk(0)
    tokens = tokenise_texts(frame["text"], options.language, arrow_texts, fragment_cache)
    index = np.empty(len(frame), INDEX_DTYPE)
    index["time"] = timestamps[order]
    index["day"] = days[order]
    index["words"] = np.diff(tokens.offsets)
    index["text"] = hash_strings(arrow_texts)
    # A missing key is stored as 0.
    index["key"] = hash_strings(frame["key"]) * frame["key"].is_not_null().to_numpy()
    arrays.save_array(segment.get_path("index.npy"), index)
    return replace(segment, day_offsets=compute_day_offsets(index)), tokens
