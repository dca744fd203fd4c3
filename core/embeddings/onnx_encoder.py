"""Inference with ONNX Runtime. Once a model is converted and cached, neither torch nor the network is needed."""

import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import batched, groupby
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
from numpy.typing import NDArray
from platformdirs import user_cache_path
from tokenizers import Tokenizer

from topictide.core.embeddings.hub import translate_load_errors
from topictide.core.embeddings.model_spec import ModelSpec
from topictide.core.embeddings.pooling import apply_dense_layer, pool_token_embeddings
from topictide.core.embeddings.sentence_encoder_spec import SentenceEncoderSpec
from topictide.core.embeddings.subword_tokenizer import pad_token_ids, preprocess_texts
from topictide.core.runtime.threads import map_parallel

# Part of the cache key. Increment it when the conversion changes, to invalidate cached graphs.
_CONVERSION_VERSION = 2
# Increment it when preprocessing or pooling changes, to invalidate the sentence vectors that studies have cached.
_VECTOR_VERSION = 1
# Small enough that a batch's activations stay in the CPU cache.
_MAX_BATCH_TOKENS = 384


class _OnnxModel:
    """A converted graph and its tokenizer."""

    def __init__(self, onnx_directory: Path) -> None:
        options = onnxruntime.SessionOptions()
        # One batch per core is faster than splitting each matrix product between cores.
        options.intra_op_num_threads = 1
        with translate_load_errors(f"The converted model in {onnx_directory}"):
            self._session = onnxruntime.InferenceSession(
                onnx_directory / "model.onnx",
                options,
                ["CPUExecutionProvider"],
                # The fused operator is six times as slow as the two that it replaces.
                disabled_optimizers=["SkipLayerNormFusion"],
            )
            self._tokenizer = Tokenizer.from_file(str(onnx_directory / "tokenizer.json"))
            self._padding_id = json.loads((onnx_directory / "padding.json").read_text(encoding="utf-8"))

    def _tokenize_texts(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids or [self._padding_id] for encoding in self._tokenizer.encode_batch_fast(texts)]

    def _run_graph(self, token_ids: list[list[int]]) -> NDArray[np.float32]:
        return np.asarray(self._session.run(None, pad_token_ids(token_ids, self._padding_id))[0])


class OnnxEncoder(_OnnxModel):
    """A converted classifier. `for_adapter` selects the preprocessing that adapters are trained with."""

    def __init__(self, onnx_directory: Path, for_adapter: bool) -> None:
        super().__init__(onnx_directory)
        self._for_adapter = for_adapter

    def compute_logits(self, texts: pl.Series) -> NDArray[np.float32]:
        """Return the logits, with shape (texts, outputs)."""
        token_ids = self._tokenize_texts(preprocess_texts(texts, for_adapter=self._for_adapter))
        # Texts of similar length share a batch, which minimises padding.
        rows_longest_first = sorted(range(len(token_ids)), key=lambda row: -len(token_ids[row]))
        batches = []
        start = 0
        while start < len(rows_longest_first):
            padded_length = len(token_ids[rows_longest_first[start]])
            batch_size = max(1, _MAX_BATCH_TOKENS // padded_length)
            batches.append(rows_longest_first[start : start + batch_size])
            start += batch_size

        def run_batch(batch_index: int) -> NDArray[np.float32]:
            return self._run_graph([token_ids[row] for row in batches[batch_index]])

        return np.concatenate(map_parallel(run_batch, len(batches)))[np.argsort(rows_longest_first)]


class OnnxSentenceEncoder(_OnnxModel):
    """A converted sentence encoder, whose vectors have `dimension` components."""

    def __init__(self, onnx_directory: Path, spec: SentenceEncoderSpec) -> None:
        super().__init__(onnx_directory)
        self._spec = spec
        with translate_load_errors(spec.name):
            self.dimension: int = self._encode_batch(self._tokenize_texts(["a post"])).shape[1]

    def compute_vectors(self, texts: pl.Series) -> NDArray[np.float32]:
        """Return unnormalised vectors, with shape (texts, dimension). A row depends only on its own text."""
        cleaned_texts = preprocess_texts(texts, for_adapter=False)
        if self._spec.is_lowercased:
            cleaned_texts = [text.lower() for text in cleaned_texts]
        token_ids = self._tokenize_texts(cleaned_texts)
        # A batch holds texts of exactly one length, so no padding reaches the graph and pooling needs no mask.
        lengths = list(map(len, token_ids))
        rows_longest_first = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
        batches = [
            list(batch)
            for length, rows in groupby(rows_longest_first, lengths.__getitem__)
            for batch in batched(rows, max(1, _MAX_BATCH_TOKENS // length), strict=False)
        ]
        vectors = np.empty((len(texts), self.dimension), np.float32)

        def run_batch(batch_index: int) -> None:
            rows = batches[batch_index]
            vectors[rows] = self._encode_batch([token_ids[row] for row in rows])

        map_parallel(run_batch, len(batches))
        return vectors

    def _encode_batch(self, token_ids: list[list[int]]) -> NDArray[np.float32]:
        vectors = pool_token_embeddings(self._run_graph(token_ids), self._spec.pooling_modes)
        for layer in self._spec.dense_layers:
            vectors = apply_dense_layer(vectors, layer)
        return vectors


def open_onnx_encoder(model_directory: Path, spec: ModelSpec, on_conversion: Callable[[], object]) -> OnnxEncoder:
    """Return the model's encoder. If it is not in the user's cache, call `on_conversion` and then convert it."""
    onnx_directory = _get_onnx_directory(spec.digest)
    if not onnx_directory.is_dir():
        on_conversion()
        from topictide.core.embeddings.onnx_conversion import convert_classifier

        _convert_atomically(partial(convert_classifier, model_directory, spec), onnx_directory)
    return _load_cached_encoder(onnx_directory, spec.kind == "bert")


def open_sentence_encoder(spec: SentenceEncoderSpec, on_conversion: Callable[[], object]) -> OnnxSentenceEncoder:
    """Return the model's encoder. If it is not in the user's cache, call `on_conversion` and then convert it."""
    onnx_directory = _get_onnx_directory(f"sentence-{spec.digest}")
    if not onnx_directory.is_dir():
        on_conversion()
        from topictide.core.embeddings.onnx_conversion import convert_sentence_encoder

        _convert_atomically(partial(convert_sentence_encoder, spec), onnx_directory)
    return OnnxSentenceEncoder(onnx_directory, spec)


def get_vector_cache_key(spec: SentenceEncoderSpec) -> str:
    """Return the key under which a study stores the encoder's vectors. Vectors with different keys are never mixed."""
    return f"{spec.digest}-{_CONVERSION_VERSION}-{_VECTOR_VERSION}"


def _get_onnx_directory(model_key: str) -> Path:
    return user_cache_path("topictide") / f"{model_key}-{_CONVERSION_VERSION}"


def _convert_atomically(convert: Callable[[Path], None], onnx_directory: Path) -> None:
    """Call `convert` with a temporary output directory, and rename that to `onnx_directory`."""
    onnx_directory.parent.mkdir(parents=True, exist_ok=True)
    temporary_directory = Path(tempfile.mkdtemp(".tmp", dir=onnx_directory.parent))
    try:
        convert(temporary_directory)
        # The rename fails if another process has converted the same model meanwhile.
        with suppress(OSError):
            temporary_directory.rename(onnx_directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


@lru_cache(maxsize=2)
def _load_cached_encoder(onnx_directory: Path, for_adapter: bool) -> OnnxEncoder:
    return OnnxEncoder(onnx_directory, for_adapter)
