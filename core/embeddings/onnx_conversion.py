"""Conversion of a transformers classifier or sentence encoder to an int8 ONNX graph and a standalone tokenizer."""

import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from topictide.core.embeddings.hub import resolve_model_directory, translate_load_errors
from topictide.core.embeddings.model_spec import ModelSpec
from topictide.core.embeddings.sentence_encoder_spec import SentenceEncoderSpec
from topictide.core.embeddings.subword_tokenizer import MAX_SUBWORD_TOKENS
from topictide.core.errors import TopictideError

_INPUT_NAMES = ["input_ids", "attention_mask"]

# The names of the constant tensors that quantisation adds to the graph.
_UNIT_SCALE = "one"
_ZERO_POINT = "middle"
_INT8_MAX = "steps"
_LAST_AXIS = "last"
_EPSILON = "tiny"


class _SingleOutputModule(torch.nn.Module):  # type: ignore[misc]
    """Wraps `model` so that the exported graph's only output is the field `output_name` of its result."""

    def __init__(self, model: Any, output_name: str) -> None:
        super().__init__()
        self.model = model
        self.output_name = output_name

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return getattr(self.model(input_ids=input_ids, attention_mask=attention_mask), self.output_name)


def load_torch_model(model_directory: Path, spec: ModelSpec) -> tuple[Any, Any]:
    """Return the float32 model, with any adapter merged into its weights, and its tokenizer."""
    base_directory = model_directory
    head_options: dict[str, Any] = {}
    if spec.encoder:
        base_directory = resolve_model_directory(spec.encoder)
        head_options = {"num_labels": len(spec.outputs), "ignore_mismatched_sizes": True}
    with translate_load_errors(spec.encoder or str(model_directory)):
        tokenizer = transformers.AutoTokenizer.from_pretrained(base_directory)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            base_directory, use_safetensors=True, dtype=torch.float32, **head_options
        )
        if spec.encoder:
            from peft import PeftModel

            model = PeftModel.from_pretrained(model, model_directory).merge_and_unload()
    return model.eval(), tokenizer


def convert_classifier(model_directory: Path, spec: ModelSpec, output_directory: Path) -> None:
    """Write a graph whose output is the logits, with shape (texts, outputs)."""
    model, tokenizer = load_torch_model(model_directory, spec)
    module = _SingleOutputModule(model, "logits")
    _write_converted_model(
        module, tokenizer, spec.encoder or str(model_directory), MAX_SUBWORD_TOKENS, output_directory
    )


def convert_sentence_encoder(spec: SentenceEncoderSpec, output_directory: Path) -> None:
    """Write a graph whose output is the token embeddings, with shape (texts, tokens, hidden size)."""
    with translate_load_errors(spec.name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(spec.transformer_directory, trust_remote_code=False)
        model, loading_info = transformers.AutoModel.from_pretrained(
            spec.transformer_directory,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
        )
    # transformers initialises missing weights randomly. The pooler's do not affect the token embeddings.
    if missing_names := sorted(name for name in loading_info["missing_keys"] if not name.startswith("pooler.")):
        raise TopictideError(f"{spec.name} has no weights for {missing_names[0]}. Choose another encoder.")
    # Without its files, the tokenizer has only special tokens, and maps every word to the unknown token.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise TopictideError(f"{spec.name} has no tokenizer files. Save the tokenizer in the model's directory.")
    module = _SingleOutputModule(model.eval(), "last_hidden_state")
    max_tokens = min(spec.max_tokens, tokenizer.model_max_length)
    _write_converted_model(module, tokenizer, spec.name, max_tokens, output_directory)


def _write_converted_model(
    module: _SingleOutputModule, tokenizer: Any, model_name: str, max_tokens: int, output_directory: Path
) -> None:
    """Write `model.onnx`, `weights`, `tokenizer.json` and `padding.json` to `output_directory`."""
    module.model.set_attn_implementation("eager")
    with (
        translate_load_errors(model_name),
        warnings.catch_warnings(action="ignore"),
        TemporaryDirectory(dir=output_directory) as temporary_directory,
    ):
        onnx_model = _export_float_model(module, tokenizer, Path(temporary_directory, "model.onnx"))
        _quantise_model(onnx_model)
        onnx.save(onnx_model, output_directory / "model.onnx", save_as_external_data=True, location="weights")
        max_positions = getattr(module.model.config, "max_position_embeddings", MAX_SUBWORD_TOKENS + 2) - 2
        tokenizer.backend_tokenizer.no_padding()
        tokenizer.backend_tokenizer.enable_truncation(min(max_tokens, max_positions))
        tokenizer.backend_tokenizer.save(str(output_directory / "tokenizer.json"))
    (output_directory / "padding.json").write_text(json.dumps(tokenizer.pad_token_id), encoding="utf-8")


def _export_float_model(module: _SingleOutputModule, tokenizer: Any, path: Path) -> onnx.ModelProto:
    """Export `module` to `path` at full precision, and return the loaded ONNX model."""
    example_batch = tokenizer(["a post of a few words", "a post"], padding=True, return_tensors="pt")
    torch.onnx.export(
        module.eval(),
        tuple(example_batch[name] for name in _INPUT_NAMES),
        # An ONNX file holds at most 2 GiB. torch writes larger weights to external files only if the path is a str.
        str(path),
        input_names=_INPUT_NAMES,
        dynamic_axes={name: {0: "posts", 1: "tokens"} for name in _INPUT_NAMES},
        opset_version=18,
        # The dynamo exporter takes ten times as long for the same graph.
        dynamo=False,
    )
    return onnx.load(str(path))


def _quantise_model(model: onnx.ModelProto) -> None:
    """Replace, in place, each MatMul by a weight matrix with an 8-bit integer product.

    Activations are scaled per token. ONNX Runtime's quantiser uses one scale for a whole batch, which is less precise,
    and makes a post's score depend on the other posts in its batch.
    """
    graph = model.graph
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    new_constants: dict[str, Any] = {
        _UNIT_SCALE: np.float32(1),
        _ZERO_POINT: np.uint8(128),
        _INT8_MAX: np.float32(127),
        _LAST_AXIS: np.array([-1]),
        _EPSILON: np.float32(1e-12),
    }
    nodes = []
    quantised_activations = set()
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in initializers:
            nodes.append(node)
            continue
        activation_name, weight_name = node.input
        int8_weights, column_scales = _quantise_weights(numpy_helper.to_array(initializers[weight_name]))
        new_constants[f"{weight_name}.int8"] = int8_weights
        new_constants[f"{weight_name}.scales"] = column_scales
        if activation_name not in quantised_activations:
            quantised_activations.add(activation_name)
            nodes += _build_activation_quantiser(activation_name)
        nodes += _build_integer_matmul(activation_name, weight_name, node.output[0])

    referenced_names = {name for node in nodes for name in node.input}
    tensors = [tensor for name, tensor in initializers.items() if name in referenced_names]
    tensors += [numpy_helper.from_array(np.asarray(value), name) for name, value in new_constants.items()]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _quantise_weights(weights: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return the (inputs, outputs) matrix `weights` as int8, and the scale of each column."""
    # Without VNNI, x86 processors add the products of rows 2i and 2i + 1 in 16 bits, which must not overflow.
    row_pair_sums = np.add.reduceat(weights, np.arange(0, len(weights), 2))
    column_scales = np.abs(np.vstack((weights, row_pair_sums))).max(axis=0).clip(1e-12) / 127
    return np.rint(weights / column_scales).astype(np.int8), column_scales


def _build_activation_quantiser(name: str) -> list[onnx.NodeProto]:
    """Return the nodes that compute `{name}.uint8`, and the per-token `{name}.scale`, from the tensor `name`."""
    return [
        helper.make_node("Abs", [name], [f"{name}.abs"]),
        helper.make_node("ReduceMax", [f"{name}.abs", _LAST_AXIS], [f"{name}.most"]),
        helper.make_node("Add", [f"{name}.most", _EPSILON], [f"{name}.range"]),
        helper.make_node("Div", [_INT8_MAX, f"{name}.range"], [f"{name}.factor"]),
        helper.make_node("Reciprocal", [f"{name}.factor"], [f"{name}.scale"]),
        helper.make_node("Mul", [name, f"{name}.factor"], [f"{name}.scaled"]),
        helper.make_node("QuantizeLinear", [f"{name}.scaled", _UNIT_SCALE, _ZERO_POINT], [f"{name}.uint8"]),
    ]


def _build_integer_matmul(activation_name: str, weight_name: str, output_name: str) -> list[onnx.NodeProto]:
    """Return the nodes that compute the float tensor `output_name` from the quantised activations and weights."""
    inputs = [f"{activation_name}.uint8", f"{weight_name}.int8", _UNIT_SCALE, f"{weight_name}.scales", _ZERO_POINT]
    return [
        helper.make_node("MatMulIntegerToFloat", inputs, [f"{output_name}.unscaled"], domain="com.microsoft"),
        helper.make_node("Mul", [f"{output_name}.unscaled", f"{activation_name}.scale"], [output_name]),
    ]
