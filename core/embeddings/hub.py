"""Access to the `bert` extra and the Hugging Face hub, with a single error message when either is unavailable."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from topictide.core.config.paths import expand_user_path
from topictide.core.errors import TopictideError

# The default encoder for each tuple of languages. Any other tuple gets MULTILINGUAL_ENCODER.
DEFAULT_ENCODERS: dict[tuple[str, ...], str] = {
    ("en",): "sentence-transformers/all-MiniLM-L12-v2",
    ("zh",): "google-bert/bert-base-chinese",
}
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_EXTRA_PACKAGES = ("onnx", "onnxruntime", "peft", "torch", "transformers")
# Weights are downloaded only as safetensors: the older format is a pickle, which can execute code.
_MODEL_FILE_PATTERNS = ["*.json", "*.txt", "*.model", "model*.safetensors", "*/model*.safetensors", "README.md"]
_MAX_CAUSE_LENGTH = 200


def require_bert_extra(purpose: str) -> None:
    """Raise `TopictideError` unless the extra is installed. `purpose` is the subject of the error message."""
    if not all(map(find_spec, _EXTRA_PACKAGES)):
        raise TopictideError(
            f"""{purpose} needs the bert extra. In topictide's folder, with Python 3.14, run: pip install ".[bert]\""""
        )
    # The libraries' progress bars and log messages would corrupt topictide's progress display.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")


def resolve_model_directory(name: str, *, include_modules: bool = False) -> Path:
    """Return `name` if it is a local directory, or else the downloaded snapshot of that model on the hub.

    `include_modules` also downloads the numbered subdirectories of a sentence encoder, such as `1_Pooling`.
    """
    local_path = expand_user_path(name)
    if local_path.is_dir():
        return local_path
    from huggingface_hub import snapshot_download

    ignored_pattern = "[!0-9]*/*" if include_modules else "*/*"
    with _translate_library_errors(
        f"{name} is not a folder, and could not be fetched from the Hugging Face hub",
        "Check the name and the network, or download the model elsewhere and give its folder.",
    ):
        return Path(snapshot_download(name, allow_patterns=_MODEL_FILE_PATTERNS, ignore_patterns=[ignored_pattern]))


@contextmanager
def translate_load_errors(model_name: str) -> Iterator[None]:
    """Convert any exception raised while `model_name` is loaded to a one-line `TopictideError`."""
    advice = "It must be a transformers model with its tokenizer, and with weights in the safetensors format."
    with _translate_library_errors(f"{model_name} could not be loaded", advice):
        yield


@contextmanager
def _translate_library_errors(summary: str, advice: str) -> Iterator[None]:
    """Keep only an exception's first sentence: the libraries raise many unrelated types, with long messages."""
    try:
        yield
    except TopictideError:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        cause = first_line.partition(". ")[0].rstrip(".")
        raise TopictideError(f"{summary} ({cause[:_MAX_CAUSE_LENGTH]}). {advice}") from error
