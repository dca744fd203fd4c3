"""Model metadata that can be read without loading the model: its classes, languages and a digest of its weights."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from topictide.core.config.model_options import ModelOptions
from topictide.core.config.paths import expand_user_path
from topictide.core.domain.polarity import parse_polarity
from topictide.core.embeddings.hub import require_bert_extra, resolve_model_directory, translate_load_errors
from topictide.core.embeddings.model_spec import compute_file_digest
from topictide.core.errors import TopictideError

CARD_FILE_NAME = "topictide.json"
FAST_WEIGHTS_FILE_NAME = "weights.npy"
ADAPTER_WEIGHTS_FILE_NAME = "adapter_model.safetensors"
BUILT_IN_MODELS_DIRECTORY = Path(__file__).with_name("models")
BUILT_IN_MODEL_NAMES = ("fast", "bert")
_BUILT_IN_LANGUAGES = ("en", "zh")


class UnnamedClassesError(TopictideError):
    """A transformers classifier's `labels` are not recognised polarities, and `--classes` was not given."""

    def __init__(self, model_name: str, labels: list[str]) -> None:
        example = "negative,neutral,positive" if len(labels) > 2 else "negative,positive"
        super().__init__(
            f"The labels of {model_name} are {', '.join(labels)}, which do not say which is which. "
            f"Name all {len(labels)} in that order, as in --classes {example}."
        )
        self.labels = labels


@dataclass(frozen=True)
class ModelCard:
    """The contents of `topictide.json`. The predicted class has the largest ratio of probability to threshold."""

    kind: str  # "fast", "bert" for an adapter, or "whole" for any other transformers classifier
    outputs: list[str]  # the class name of each logit; several logits may share a class
    languages: list[str]
    digest: str  # of the weight files
    thresholds: list[float] = field(default_factory=list)  # one per output; empty if all are equal
    encoder: str = ""  # the hub name or directory of an adapter's base encoder
    scale: float = 1  # the multiplier of a fast model's int8 weights
    intercepts: list[float] = field(default_factory=list)  # a fast model's, one per output
    training: dict[str, Any] = field(default_factory=dict)  # training options, row counts and held-out metrics

    def write_json(self, model_directory: Path) -> None:
        text = json.dumps(asdict(self), indent=1, ensure_ascii=False) + "\n"
        (model_directory / CARD_FILE_NAME).write_text(text, encoding="utf-8")


class MemberModel(NamedTuple):
    directory: Path
    card: ModelCard


@dataclass(frozen=True)
class ResolvedModel:
    """The model that `--model` names. Its `members` are a single model, or one model per language."""

    name: str
    members: list[MemberModel]

    @property
    def primary_card(self) -> ModelCard:
        """The first member's card. All members have the same kind and outputs."""
        return self.members[0].card

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.primary_card.outputs))

    @property
    def key(self) -> str:
        """The identity under which a study stores scores. Scores with different keys are never mixed."""
        key_fields = [(card.digest, card.outputs, card.languages, card.thresholds) for _, card in self.members]
        return hashlib.sha256(json.dumps(key_fields).encode()).hexdigest()[:16]


def resolve_model(options: ModelOptions) -> ResolvedModel:
    """Resolve `options.model`: a built-in name, a trained or transformers model's directory, or a hub name."""
    members = _find_members(options)
    if members[0].card.kind != "fast":
        require_bert_extra(f"--model {options.model}")
    members = [MemberModel(directory, _apply_overrides(card, options)) for directory, card in members]
    return ResolvedModel(get_model_display_name(options.model), members)


def get_model_display_name(model: str) -> str:
    """Return the name for the `--model` value `model`. A directory's base name gets a prefix if it is reserved."""
    if model in BUILT_IN_MODEL_NAMES or not expand_user_path(model).is_dir():
        return model
    base_name = expand_user_path(model).resolve().name
    return f"own-{base_name}" if base_name in BUILT_IN_MODEL_NAMES else base_name


def _find_members(options: ModelOptions) -> list[MemberModel]:
    name = options.model
    local_path = expand_user_path(name)
    if name in BUILT_IN_MODEL_NAMES:
        directories = [BUILT_IN_MODELS_DIRECTORY / f"{name}-{language}" for language in _BUILT_IN_LANGUAGES]
        return [MemberModel(directory, _read_card(directory)) for directory in directories]
    if (local_path / CARD_FILE_NAME).is_file():
        return [MemberModel(local_path, _read_card(local_path))]

    if local_path.exists():
        if not (local_path / "config.json").is_file():
            raise TopictideError(f"{name} is not a model's folder: it holds neither {CARD_FILE_NAME} nor config.json.")
        require_bert_extra(f"--model {name}")
    else:
        is_path_syntax = name.startswith((".", "/", "~")) or name.count("/") > 1
        if is_path_syntax:
            raise TopictideError(f"There is no folder {name}. Give fast, bert, a hub name or a model's folder.")
        require_bert_extra(f"There is no folder {name}, and a model on the hub")
    directory = resolve_model_directory(name)
    return [MemberModel(directory, _build_transformers_card(directory, options))]


def _read_card(model_directory: Path) -> ModelCard:
    path = model_directory / CARD_FILE_NAME
    try:
        return ModelCard(**json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise TopictideError(f"{path} is damaged, or from a newer topictide. Train it again.") from error


def _apply_overrides(card: ModelCard, options: ModelOptions) -> ModelCard:
    """Apply `options.classes` and `options.languages`, and give polarities their canonical spelling."""
    names = [name.strip().lower() for name in options.classes.split(",")] if options.classes else card.outputs
    if len(names) != len(card.outputs) or not all(names):
        raise TopictideError(f"--classes needs {len(card.outputs)} names, one for each of {', '.join(card.outputs)}.")
    outputs = [parse_polarity(name) or name for name in names]
    return replace(card, outputs=outputs, languages=list(options.languages) or card.languages)


def _build_transformers_card(model_directory: Path, options: ModelOptions) -> ModelCard:
    """Build a card from the `config.json` of a transformers classifier that topictide did not train."""
    config_path = model_directory / "config.json"
    with translate_load_errors(options.model):
        config = json.loads(config_path.read_text(encoding="utf-8"))
        label_by_index = {int(index): str(label) for index, label in config.get("id2label", {}).items()}
        languages = _read_declared_languages(model_directory)
    if not any(name.endswith("ForSequenceClassification") for name in config.get("architectures", ())):
        raise TopictideError(f"{options.model} is not a classifier. To make one of it, give it to train as --encoder.")
    labels = [label_by_index[index] for index in sorted(label_by_index)] or ["LABEL_0", "LABEL_1"]
    if len(labels) < 2:
        raise TopictideError(f"{options.model} gives one number and no classes. Choose a model with two or more.")
    if not options.classes and not all(map(parse_polarity, labels)):
        raise UnnamedClassesError(options.model, labels)
    weight_paths = sorted(model_directory.glob("model*.safetensors"))
    if not weight_paths:
        raise TopictideError(f"{options.model} has no model.safetensors. Weights in a pickle are not loaded.")
    return ModelCard("whole", labels, languages, compute_file_digest(config_path, *weight_paths))


def _read_declared_languages(model_directory: Path) -> list[str]:
    """Return the languages in the metadata of the model's README. The default is English."""
    from huggingface_hub import metadata_load

    readme_path = model_directory / "README.md"
    metadata = metadata_load(readme_path) if readme_path.is_file() else None
    declared = (metadata or {}).get("language") or "en"
    if isinstance(declared, str):
        declared = [declared]
    codes = {str(code).lower() for code in declared}
    if "multilingual" in codes:
        return ["en", "other", "zh"]
    primary_subtags = {code.partition("-")[0] for code in codes}
    return sorted({subtag if subtag in ("en", "zh") else "other" for subtag in primary_subtags})
