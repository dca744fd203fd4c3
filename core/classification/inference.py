"""Classification of texts. Each text is routed to the member model that supports its language, or left unscored."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.classification.language_detection import detect_languages, load_language_tables
from topictide.core.classification.linear import BUCKET_BITS, Float32Array, sum_feature_weights
from topictide.core.classification.model_cards import FAST_WEIGHTS_FILE_NAME, ModelCard, ResolvedModel
from topictide.core.classification.predictions import Predictions
from topictide.core.config.model_options import MODEL_LANGUAGES
from topictide.core.errors import TopictideError


class _WeightsCacheKey(NamedTuple):
    directory: Path
    digest: str  # invalidates the cache when a model is retrained in the same directory
    output_count: int


class Classifier:
    """Runs a resolved model. `on_conversion` is called before a model's one-time conversion to ONNX."""

    def __init__(
        self,
        model: ResolvedModel,
        study_language: str | None = None,
        on_conversion: Callable[[], object] = lambda: None,
    ) -> None:
        self.classes = model.classes
        self.is_fast = model.primary_card.kind == "fast"
        self._members = model.members
        self._study_language = study_language
        self._on_conversion = on_conversion
        member_indices = [self._find_member_index(language) for language in MODEL_LANGUAGES]
        # The last entry is for NO_LANGUAGE, which goes to the first member.
        self._member_by_language = np.array([*member_indices, 0], np.int64)

    def classify_texts(self, texts: pl.Series) -> Predictions:
        if self.is_fast:
            # One pass over the texts both detects their languages and sums their weights.
            weight_sums, member_indices = self._sum_fast_weights(texts)
        else:
            member_indices = self._member_by_language[detect_languages(texts, self._study_language)].astype(np.int8)
        probabilities = np.zeros((len(self.classes), len(texts)), np.float32)
        class_indices = np.full(len(texts), -1, np.int8)
        for member_index, (directory, card) in enumerate(self._members):
            rows = np.flatnonzero(member_indices == member_index)
            if not len(rows):
                continue
            if self.is_fast:
                logits = weight_sums[:, rows] * np.float32(card.scale) + np.array(card.intercepts, np.float32)[:, None]
            else:
                from topictide.core.embeddings.onnx_encoder import open_onnx_encoder

                encoder = open_onnx_encoder(directory, card, self._on_conversion)
                logits = encoder.compute_logits(texts.gather(rows)).T
            probabilities[:, rows], class_indices[rows] = self._decode_logits(card, logits)
        return Predictions(probabilities.T, class_indices)

    def _find_member_index(self, language: str) -> int:
        """Return the index of the first member that supports `language`, or -1."""
        for index, member in enumerate(self._members):
            if language in member.card.languages:
                return index
        return -1

    def _sum_fast_weights(self, texts: pl.Series) -> tuple[Float32Array, NDArray[np.int8]]:
        keys = tuple(_WeightsCacheKey(directory, card.digest, len(card.outputs)) for directory, card in self._members)
        weights = _load_fast_weights(keys)
        return sum_feature_weights(texts, weights, self._member_by_language, load_language_tables(self._study_language))

    def _decode_logits(self, card: ModelCard, logits: Float32Array) -> tuple[Float32Array, NDArray[np.intp]]:
        """Convert (outputs, posts) `logits` to (classes, posts) probabilities and (posts,) class indices."""
        softmax = np.exp(logits - logits.max(axis=0))
        softmax /= softmax.sum(axis=0)
        class_by_output = [self.classes.index(name) for name in card.outputs]
        probabilities = np.zeros((len(self.classes), softmax.shape[1]), np.float32)
        for class_index, output_probabilities in zip(class_by_output, softmax, strict=True):
            probabilities[class_index] += output_probabilities
        thresholds = np.bincount(class_by_output, card.thresholds) if card.thresholds else np.ones(len(probabilities))
        return probabilities, (probabilities / thresholds.astype(np.float32)[:, None]).argmax(axis=0)


@cache
def _load_fast_weights(members: tuple[_WeightsCacheKey, ...]) -> NDArray[np.int8]:
    """Return the weights of `members`, with shape (members, buckets, outputs)."""
    weights = np.empty((len(members), 1 << BUCKET_BITS, members[0].output_count), np.int8)
    for index, member in enumerate(members):
        path = member.directory / FAST_WEIGHTS_FILE_NAME
        try:
            weights[index] = np.load(path).reshape(weights.shape[1:])
        except (OSError, ValueError, EOFError) as error:
            raise TopictideError(f"{path} is missing or damaged. Train the model again.") from error
    return weights
