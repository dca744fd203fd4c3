"""Sentence vectors for `--encoder`. Only posts without a cached vector are encoded, so a cancelled job resumes."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.embeddings.sentence_encoder_spec import resolve_sentence_encoder
from topictide.core.errors import TopictideError
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.arrays import Array
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus, PostMask, Segment
from topictide.core.storage.texts import read_rows
from topictide.core.storage.vectors import VectorCache

# The batch size adapts to this duration, which bounds the work that a kill loses and the latency of a cancellation.
_TARGET_BATCH_SECONDS = 1.0
_MIN_BATCH_SIZE = 16
_MAX_BATCH_SIZE = 8192


class PostVectors:
    """Read access to the vectors of the encoded posts. It keeps none in memory, and is thread-safe."""

    def __init__(self, corpus: Corpus, cache: VectorCache) -> None:
        self.dimension: int = cache.dimension
        self._corpus = corpus
        self._cache = cache

    def read_vectors(self, post_numbers: Array) -> NDArray[np.float32]:
        """Return unit vectors with shape (len(post_numbers), dimension). The posts must have been encoded."""
        vectors = np.empty((len(post_numbers), self.dimension), np.float32)
        for segment, indices, rows in self._corpus.locate_posts(post_numbers):
            vectors[indices] = self._cache.read_vectors(segment, rows)
        return vectors


def encode_posts(
    catalogue: Catalogue, corpus: Corpus, selection_mask: PostMask, encoder_name: str, reporter: ProgressReporter
) -> PostVectors:
    """Encode the posts of `selection_mask` that have no cached vector. The caller must hold the study's lock.

    `encoder_name` is a directory, a hub name, or the name of a sentence-transformers model without its owner.
    """
    reporter.begin_stage("encoding")
    spec = resolve_sentence_encoder(encoder_name)
    # This import needs the bert extra, which resolving the name has checked.
    from topictide.core.embeddings.onnx_encoder import get_vector_cache_key, open_sentence_encoder

    encoder = open_sentence_encoder(spec, lambda: reporter.begin_stage("converting"))
    cache = VectorCache(catalogue, get_vector_cache_key(spec), encoder.dimension)

    def compute_finite_vectors(texts: pl.Series) -> NDArray[np.float32]:
        vectors = encoder.compute_vectors(texts)
        if not np.isfinite(vectors).all():
            raise TopictideError(f"{spec.name} returned NaN or infinite vectors. Choose another encoder.")
        return vectors

    _encode_pending_posts(corpus, selection_mask, cache, compute_finite_vectors, reporter)
    return PostVectors(corpus, cache)


def _encode_pending_posts(
    corpus: Corpus,
    selection_mask: PostMask,
    cache: VectorCache,
    compute_vectors: Callable[[pl.Series], NDArray[np.float32]],
    reporter: ProgressReporter,
) -> None:
    """The progress counts all selected posts, and the rate only those that this call encodes."""

    def find_pending_rows(segment: Segment) -> Array:
        return np.flatnonzero(selection_mask.unpack_segment(segment) & ~cache.read_encoded_mask(segment))

    selected_count = sum(int(np.count_nonzero(selection_mask.unpack_segment(segment))) for segment in corpus.segments)
    pending_count = sum(len(find_pending_rows(segment)) for segment in corpus.segments)
    cached_count = selected_count - pending_count
    reporter.begin_stage("encoding", selected_count)
    reporter.update_progress(done=cached_count)
    start_time = reporter.read_clock()
    encoded_count = 0
    batch_size = _MIN_BATCH_SIZE
    for segment in corpus.segments:
        pending_rows = find_pending_rows(segment)
        while len(pending_rows):
            batch_start_time = reporter.read_clock()
            rows, pending_rows = pending_rows[:batch_size], pending_rows[batch_size:]
            cache.write_vectors(segment, rows, compute_vectors(read_rows(segment, rows, ["text"]).to_series()))
            encoded_count += len(rows)
            now = reporter.read_clock()
            rate = encoded_count / max(now - start_time, 1e-3)
            seconds_left = (pending_count - encoded_count) / rate
            reporter.update_progress(
                done=cached_count + encoded_count, posts_per_second=rate, seconds_left=seconds_left
            )
            target_size = int(len(rows) * _TARGET_BATCH_SECONDS / max(now - batch_start_time, 1e-3))
            batch_size = max(_MIN_BATCH_SIZE, min(target_size, 2 * batch_size, _MAX_BATCH_SIZE))
