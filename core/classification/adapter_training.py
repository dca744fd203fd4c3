"""Training of a LoRA adapter on a frozen encoder: optional masked-language-model pretraining, then classification."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
import transformers
from numpy.typing import NDArray
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file

from topictide.core.classification.model_cards import ADAPTER_WEIGHTS_FILE_NAME
from topictide.core.embeddings.hub import resolve_model_directory, translate_load_errors
from topictide.core.embeddings.subword_tokenizer import MAX_SUBWORD_TOKENS, pad_token_ids, preprocess_texts
from topictide.core.runtime.progress import ProgressReporter

_BATCH_SIZE = 32
# Shuffled rows are sorted by length within pools of this many rows.
_SORT_POOL_SIZE = 50 * _BATCH_SIZE
_PEAK_LEARNING_RATE = 7e-4
# The learning rate rises linearly over this fraction of the steps, and then falls linearly to 0.
_WARMUP_FRACTION = 0.06
# The fraction of tokens that pretraining predicts.
_MASKED_FRACTION = 0.15
# The default rank times the hidden size. It keeps an adapter for twelve layers under 3 MB.
_RANK_TIMES_HIDDEN_SIZE = 6144
_CHECKPOINT_INTERVAL_SECONDS = 30

TokenIds = Sequence[Sequence[int]]
# Takes a batch's row indices and the step's random generator.
LossFunction = Callable[[NDArray[np.intp], np.random.Generator], torch.Tensor]


class AdapterTrainer:
    """Trains an adapter for `encoder_name`, and resumes from any checkpoint in `checkpoint_directory`.

    A `rank` of None is derived from the encoder's hidden size.
    """

    def __init__(
        self,
        encoder_name: str,
        classes: list[str],
        rank: int | None,
        seed: int,
        checkpoint_directory: Path,
        reporter: ProgressReporter,
    ) -> None:
        self._encoder_name = encoder_name
        self._seed = seed
        self._checkpoint_directory = checkpoint_directory
        self._reporter = reporter
        self._encoder_directory = resolve_model_directory(encoder_name)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.manual_seed(seed)
        with translate_load_errors(encoder_name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(self._encoder_directory)
            model = transformers.AutoModelForSequenceClassification.from_pretrained(
                self._encoder_directory,
                num_labels=len(classes),
                ignore_mismatched_sizes=True,
                use_safetensors=True,
                # The backward pass of fused attention doubles the training time on a CPU.
                attn_implementation="eager",
            )
        self._base_model = model.base_model
        rank = rank or max(4, _RANK_TIMES_HIDDEN_SIZE // model.config.hidden_size)
        config = LoraConfig(task_type="SEQ_CLS", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
        # Always in eval mode: an adapter this small hardly overfits, and dropout takes a third of the time on a CPU.
        self._model: Any = get_peft_model(model, config).to(self._device).eval()
        # bfloat16 is four times as fast on a processor that supports it, and far slower on one that does not.
        self._uses_bfloat16 = self._device == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        for module in self._model.modules():
            if self._uses_bfloat16 and isinstance(module, torch.nn.Linear) and not module.weight.requires_grad:
                module.to(torch.bfloat16)
            if hasattr(module, "cast_input_dtype_enabled"):
                module.cast_input_dtype_enabled = False

    def pretrain(self, texts: pl.Series) -> None:
        """Run one epoch of masked language modelling. An encoder published without a head for it gets a new one."""
        with translate_load_errors(self._encoder_name):
            masked_lm = transformers.AutoModelForMaskedLM.from_pretrained(self._encoder_directory, use_safetensors=True)
        masked_lm.get_output_embeddings().weight.requires_grad_(False)
        head_modules = [module for name, module in masked_lm.named_children() if name != masked_lm.base_model_prefix]
        head = torch.nn.Sequential(*head_modules).to(self._device).eval()
        token_ids = self._tokenise_texts(texts)
        special_ids = torch.tensor(self._tokenizer.all_special_ids, device=self._device)

        def compute_loss(rows: NDArray[np.intp], generator: np.random.Generator) -> torch.Tensor:
            batch = self._build_batch(token_ids, rows)
            original_ids = batch["input_ids"]
            draws = torch.from_numpy(generator.random((3, *original_ids.shape))).to(self._device)
            selection_draws, action_draws, token_draws = draws
            is_target = (selection_draws < _MASKED_FRACTION) & ~torch.isin(original_ids, special_ids)
            # Of the target tokens, 80% are masked, 10% are replaced with a random token and 10% are unchanged.
            random_ids = (token_draws * self._tokenizer.vocab_size).long()
            input_ids = torch.where(is_target & (action_draws < 0.9), random_ids, original_ids)
            batch["input_ids"] = input_ids.masked_fill(is_target & (action_draws < 0.8), self._tokenizer.mask_token_id)
            logits = head(self._base_model(**batch).last_hidden_state[is_target]).float()
            total_loss = torch.nn.functional.cross_entropy(logits, original_ids[is_target], reduction="sum")
            return total_loss / is_target.sum().clamp(1)

        self._run_epochs("pretraining", token_ids, 1, compute_loss, [*self._model.parameters(), *head.parameters()])

    def fit(self, texts: pl.Series, targets: NDArray[Any], epoch_count: int) -> None:
        """Train the classifier. `targets` has shape (texts, classes): class probabilities times the row's weight."""
        token_ids = self._tokenise_texts(texts)
        target_tensor = torch.tensor(targets, dtype=torch.float32, device=self._device)

        def compute_loss(rows: NDArray[np.intp], _: np.random.Generator) -> torch.Tensor:
            logits = self._model(**self._build_batch(token_ids, rows)).logits.float()
            batch_targets = target_tensor[rows]
            total_loss = torch.nn.functional.cross_entropy(logits, batch_targets, reduction="sum")
            return total_loss / batch_targets.sum().clamp(1e-6)

        self._run_epochs("training", token_ids, epoch_count, compute_loss, list(self._model.parameters()))

    def save_adapter(self, output_directory: Path) -> None:
        """Write float16 weights in peft's layout, so that other programs can load the adapter too."""
        weights = {name: value.half().cpu() for name, value in get_peft_model_state_dict(self._model).items()}
        save_file(weights, output_directory / ADAPTER_WEIGHTS_FILE_NAME)
        config = self._model.peft_config["default"]
        config.base_model_name_or_path = self._encoder_name
        config.inference_mode = True
        config.target_modules = sorted(config.target_modules)
        config.save_pretrained(output_directory)

    def _tokenise_texts(self, texts: pl.Series) -> TokenIds:
        preprocessed_texts = preprocess_texts(texts, for_adapter=True)
        encodings = self._tokenizer(preprocessed_texts, truncation=True, max_length=MAX_SUBWORD_TOKENS)
        token_ids: TokenIds = encodings["input_ids"]
        return token_ids

    def _build_batch(self, token_ids: TokenIds, rows: NDArray[np.intp]) -> dict[str, torch.Tensor]:
        arrays = pad_token_ids([token_ids[row] for row in rows], self._tokenizer.pad_token_id)
        return {name: torch.from_numpy(array).to(self._device) for name, array in arrays.items()}

    def _run_epochs(
        self, stage: str, token_ids: TokenIds, epoch_count: int, compute_loss: LossFunction, parameters: list[Any]
    ) -> None:
        """Minimise `compute_loss` with AdamW. `stage` names the progress stage and the checkpoint file."""
        trainable_parameters = [parameter for parameter in parameters if parameter.requires_grad]
        optimiser = torch.optim.AdamW(trainable_parameters, _PEAK_LEARNING_RATE, fused=True)
        lengths = np.array([len(row) for row in token_ids])
        batches = list(_generate_batches(lengths, epoch_count, np.random.default_rng(self._seed)))
        step_count = len(batches)
        checkpoint_path = self._checkpoint_directory / f"{stage}.pt"
        first_step = 0
        if checkpoint_path.exists():
            first_step = _restore_checkpoint(checkpoint_path, self._device, trainable_parameters, optimiser)

        self._reporter.begin_stage(stage, step_count)
        start_time = last_checkpoint_time = time.monotonic()
        for step in range(first_step, step_count):
            optimiser.param_groups[0]["lr"] = _compute_learning_rate(step, step_count)
            with torch.autocast(self._device, torch.bfloat16, enabled=self._uses_bfloat16):
                # Each step has its own generator, so a resumed job draws the same numbers.
                loss = compute_loss(batches[step], np.random.default_rng([self._seed, step]))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trainable_parameters, 1, foreach=True)
            optimiser.step()
            optimiser.zero_grad()

            next_step = step + 1
            now = time.monotonic()
            if now - last_checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS or next_step == step_count:
                last_checkpoint_time = now
                _save_checkpoint(checkpoint_path, next_step, trainable_parameters, optimiser)
            seconds_per_step = (now - start_time) / (next_step - first_step)
            self._reporter.update_progress(done=next_step, seconds_left=seconds_per_step * (step_count - next_step))


def _compute_learning_rate(step: int, step_count: int) -> float:
    fraction_done = (step + 0.5) / step_count
    return _PEAK_LEARNING_RATE * min(fraction_done / _WARMUP_FRACTION, (1 - fraction_done) / (1 - _WARMUP_FRACTION))


def _save_checkpoint(path: Path, next_step: int, parameters: list[Any], optimiser: Any) -> None:
    temporary_path = path.with_suffix(".tmp")
    torch.save((next_step, [parameter.data for parameter in parameters], optimiser.state_dict()), temporary_path)
    temporary_path.replace(path)


def _restore_checkpoint(path: Path, device: str, parameters: list[Any], optimiser: Any) -> int:
    """Load `parameters` and `optimiser` in place, and return the index of the next step."""
    next_step, parameter_values, optimiser_state = torch.load(path, device, weights_only=True)
    optimiser.load_state_dict(optimiser_state)
    for parameter, value in zip(parameters, parameter_values, strict=True):
        parameter.data.copy_(value)
    return int(next_step)


def _generate_batches(
    lengths: NDArray[np.intp], epoch_count: int, generator: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """Yield shuffled batches of row indices with similar `lengths`, since padding costs as much as real tokens."""
    for _ in range(epoch_count):
        shuffled_rows = generator.permutation(len(lengths))
        batches = []
        for start in range(0, len(shuffled_rows), _SORT_POOL_SIZE):
            pool = shuffled_rows[start : start + _SORT_POOL_SIZE]
            pool = pool[np.argsort(lengths[pool], kind="stable")]
            batches += np.array_split(pool, math.ceil(len(pool) / _BATCH_SIZE))
        for batch_index in generator.permutation(len(batches)):
            yield batches[batch_index]
