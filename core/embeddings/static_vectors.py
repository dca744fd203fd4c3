"""Context-free word vectors: the mean of the rows of a word's subword tokens in an encoder's embedding table."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.embeddings.hub import (
    DEFAULT_ENCODERS,
    require_bert_extra,
    resolve_model_directory,
    translate_load_errors,
)
from topictide.core.text.han import HAN_RANGE


def compute_static_word_vectors(words: pl.Series) -> NDArray[np.float32]:
    """Return vectors with shape (words, hidden size).

    They come from the Chinese encoder if more than half of `words` are Chinese, and otherwise from the English one.
    """
    chinese_word_count = words.str.contains(f"[{HAN_RANGE}]").sum()
    tokenizer, embedding_table = _load_embedding_table("zh" if 2 * chinese_word_count > len(words) else "en")
    encodings = tokenizer.encode_batch_fast(words.str.strip_prefix("#").to_list(), add_special_tokens=False)
    return np.array([embedding_table[encoding.ids or [0]].mean(axis=0) for encoding in encodings], np.float32)


@cache
def _load_embedding_table(language: str) -> tuple[Any, NDArray[np.float32]]:
    """Return the tokenizer of the default encoder for `language`, and its (vocabulary, hidden size) embeddings."""
    require_bert_extra("--method bert-lda")
    from safetensors import safe_open
    from tokenizers import Tokenizer

    encoder_name = DEFAULT_ENCODERS[(language,)]
    model_directory = resolve_model_directory(encoder_name)
    with translate_load_errors(encoder_name), safe_open(model_directory / "model.safetensors", "numpy") as weights:
        tokenizer = Tokenizer.from_file(str(model_directory / "tokenizer.json"))
        tokenizer.no_padding()
        tensor_names = weights.keys()
        return tokenizer, weights.get_tensor(next(name for name in tensor_names if "word_embeddings" in name))
