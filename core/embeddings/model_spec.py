"""The metadata that is needed to load a transformers classifier."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol


class ModelSpec(Protocol):
    """Implemented by `classification.model_cards.ModelCard`, which this package must not import."""

    @property
    def kind(self) -> str:
        """The model type: "bert" for an adapter, or "whole" for a complete transformers classifier."""

    @property
    def outputs(self) -> Sequence[str]:
        """The class name of each logit."""

    @property
    def digest(self) -> str:
        """A digest of the weights, which is the cache key of the converted model."""

    @property
    def encoder(self) -> str:
        """The hub name or directory of an adapter's base encoder. It is empty for a complete classifier."""


def compute_file_digest(*paths: Path) -> str:
    """Return 16 hexadecimal digits that identify the contents of `paths`, in order."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
