"""Resolution of a sentence encoder's name, and its sentence-transformers configuration. Neither needs torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topictide.core.config.paths import expand_user_path
from topictide.core.embeddings.hub import require_bert_extra, resolve_model_directory, translate_load_errors
from topictide.core.embeddings.model_spec import compute_file_digest
from topictide.core.embeddings.pooling import POOLING_FUNCTIONS, DenseLayer
from topictide.core.embeddings.subword_tokenizer import MAX_SUBWORD_TOKENS
from topictide.core.errors import TopictideError

# The owner on the hub of a name without a slash.
_DEFAULT_OWNER = "sentence-transformers"
_ADVICE = "Give a sentence encoder's hub name, such as all-MiniLM-L6-v2, or its directory."
# The files that determine the vectors: configurations, vocabularies and weights.
_DIGEST_FILE_PATTERNS = ("*.json", "vocab.txt", "merges.txt", "*.model", "model*.safetensors")
# Older pooling configurations have one flag per mode. The modes' vectors are concatenated in this order.
_POOLING_MODE_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class SentenceEncoderSpec:
    """A transformer, followed by pooling and any number of dense layers."""

    name: str
    digest: str  # of the configurations, tokenizer and weights, and independent of `name`
    transformer_directory: Path
    max_tokens: int
    is_lowercased: bool
    pooling_modes: list[str]  # keys of `POOLING_FUNCTIONS`
    dense_layers: list[DenseLayer]


def resolve_sentence_encoder(name: str) -> SentenceEncoderSpec:
    """Resolve a directory, a hub name, or the name of a sentence-transformers model without its owner.

    A transformers model without `modules.json` gets mean pooling.
    """
    local_path = expand_user_path(name)
    if not local_path.is_dir():
        is_path_syntax = name.startswith((".", "/", "~")) or name.count("/") > 1
        if is_path_syntax or local_path.exists():
            raise TopictideError(f"There is no directory {name}. {_ADVICE}")
        if "/" not in name:
            name = f"{_DEFAULT_OWNER}/{name}"
    require_bert_extra(f"--encoder {name}")
    model_directory = resolve_model_directory(name, include_modules=True)
    with translate_load_errors(name):
        return _read_spec(name, model_directory)


def _read_spec(name: str, model_directory: Path) -> SentenceEncoderSpec:
    module_directories = _list_module_directories(name, model_directory)
    transformer_directory = module_directories[0]
    if not (transformer_directory / "config.json").is_file():
        raise TopictideError(f"{name} is not a transformers model: it has no config.json. {_ADVICE}")
    if not any(transformer_directory.glob("model*.safetensors")):
        raise TopictideError(f"{name} has no model.safetensors. Weights in a pickle are not loaded.")
    config_path = transformer_directory / "sentence_bert_config.json"
    config = _read_json(config_path) if config_path.is_file() else {}
    pooling_modes = _read_pooling_modes(name, module_directories[1]) if len(module_directories) > 1 else ["mean"]
    digest_paths = [
        path
        for directory in module_directories
        for pattern in _DIGEST_FILE_PATTERNS
        for path in sorted(directory.glob(pattern))
    ]
    return SentenceEncoderSpec(
        name=name,
        digest=compute_file_digest(*digest_paths),
        transformer_directory=transformer_directory,
        max_tokens=min(MAX_SUBWORD_TOKENS, config.get("max_seq_length") or MAX_SUBWORD_TOKENS),
        is_lowercased=bool(config.get("do_lower_case")),
        pooling_modes=pooling_modes,
        dense_layers=[_read_dense_layer(name, directory) for directory in module_directories[2:]],
    )


def _list_module_directories(name: str, model_directory: Path) -> list[Path]:
    """Return the directory of the transformer, then those of the pooling and the dense layers, if any."""
    modules_path = model_directory / "modules.json"
    if not modules_path.is_file():
        return [model_directory]
    modules = _read_json(modules_path)
    module_types = [module["type"].rpartition(".")[2] for module in modules]
    # Stored vectors are always normalised, so a final Normalize has no effect.
    module_count = len(modules) - 1 if module_types[-1:] == ["Normalize"] else len(modules)
    if module_types[:module_count] != ["Transformer", "Pooling", *["Dense"] * (module_count - 2)]:
        raise TopictideError(
            f"{name} has the modules {', '.join(module_types)}. "
            "Choose an encoder with Transformer and Pooling, optionally followed by Dense and Normalize."
        )
    return [model_directory / module["path"] for module in modules[:module_count]]


def _read_pooling_modes(name: str, module_directory: Path) -> list[str]:
    config = _read_json(module_directory / "config.json")
    flagged_modes = [mode for flag, mode in _POOLING_MODE_BY_FLAG.items() if config.get(flag)]
    declared_modes = config.get("pooling_mode") or flagged_modes or "mean"
    modes = [declared_modes] if isinstance(declared_modes, str) else list(declared_modes)
    for mode in modes:
        if mode not in POOLING_FUNCTIONS:
            raise TopictideError(f"{name} has the pooling mode {mode}. Supported: {', '.join(POOLING_FUNCTIONS)}.")
    return modes


def _read_dense_layer(name: str, module_directory: Path) -> DenseLayer:
    from safetensors.numpy import load_file

    config = _read_json(module_directory / "config.json")
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ("Tanh", "Identity"):
        raise TopictideError(f"{name} has a Dense module with the activation {activation}. Supported: Tanh, Identity.")
    if config.get("use_residual"):
        raise TopictideError(f"{name} has a Dense module with use_residual, which is not supported. {_ADVICE}")
    tensors = load_file(module_directory / "model.safetensors")
    weights = tensors["linear.weight"].astype(np.float32)
    bias = tensors.get("linear.bias", np.zeros(len(weights))).astype(np.float32)
    return DenseLayer(weights, bias, has_tanh=activation == "Tanh")


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
