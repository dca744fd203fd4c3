"""The training job: from labelled texts to a model directory."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from topictide.core.classification.agreement import Agreement, optimise_thresholds
from topictide.core.classification.language_detection import detect_languages
from topictide.core.classification.linear import fit_logistic_regression
from topictide.core.classification.model_cards import (
    ADAPTER_WEIGHTS_FILE_NAME,
    FAST_WEIGHTS_FILE_NAME,
    MemberModel,
    ModelCard,
    ResolvedModel,
)
from topictide.core.config.model_options import MODEL_LANGUAGES, TrainOptions
from topictide.core.embeddings.hub import DEFAULT_ENCODERS, MULTILINGUAL_ENCODER, require_bert_extra
from topictide.core.embeddings.model_spec import compute_file_digest
from topictide.core.errors import TopictideError
from topictide.core.pipeline.train.distillation import (
    DistillationTargets,
    build_distillation_targets,
    build_label_targets,
)
from topictide.core.pipeline.train.evaluation import classify_in_batches, compute_agreement, compute_text_digest
from topictide.core.pipeline.train.labelled_data import LabelledData
from topictide.core.runtime.hashing import hash_strings, mix_integers
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.texts import fetch_posts

# A model supports each language that has at least this fraction of its labelled rows.
_MIN_LANGUAGE_FRACTION = 0.05


def train_model(
    data: LabelledData,
    output_directory: Path,
    study_directories: Sequence[Path],
    options: TrainOptions,
    reporter: ProgressReporter,
) -> Agreement:
    """Write a model to `output_directory`, and return its agreement with the held-out rows.

    `study_directories` supply unlabelled posts. Checkpoints go to a sibling of `output_directory`, from which a call
    with the same arguments resumes.
    """
    _validate_arguments(data, output_directory, study_directories, options)
    training_data, held_out_data = data.split_held_out(options.held_out, options.seed)
    card = ModelCard(options.kind, data.classes, _find_supported_languages(data.texts), digest="")
    unlabelled_texts = _sample_unlabelled_texts(study_directories, data.texts, options)
    work_directory = _create_work_directory(output_directory, data, unlabelled_texts, options)
    job = _TrainingJob(training_data, held_out_data, unlabelled_texts, options, work_directory, reporter)
    try:
        agreement = job.build_model(card)
    except BaseException:
        has_checkpoints = any(path.is_file() for path in work_directory.rglob("*"))
        if not has_checkpoints:
            shutil.rmtree(work_directory)
        raise
    job.model_directory.replace(output_directory)
    shutil.rmtree(work_directory)
    return agreement


@dataclass(frozen=True)
class _TrainingJob:
    training_data: LabelledData
    held_out_data: LabelledData
    unlabelled_texts: pl.Series
    options: TrainOptions
    work_directory: Path
    reporter: ProgressReporter

    @property
    def model_directory(self) -> Path:
        return self.work_directory / "model"

    def build_model(self, card: ModelCard) -> Agreement:
        """Write the weights and the completed `card` to `model_directory`, and return the held-out agreement."""
        self.model_directory.mkdir(exist_ok=True)
        training_set = build_distillation_targets(
            card, self.training_data, self.unlabelled_texts, self.options, self.work_directory, self.reporter
        )
        if self.options.kind == "fast":
            card = self._train_fast_model(card, training_set)
        else:
            card = self._train_adapter(card, training_set)
        thresholds, agreement = self._calibrate_thresholds(card)
        card = replace(card, thresholds=thresholds, training=self._build_training_record(agreement))
        card.write_json(self.model_directory)
        return agreement

    def _train_fast_model(self, card: ModelCard, training_set: DistillationTargets) -> ModelCard:
        held_out_set = build_label_targets(self.held_out_data, self.options)
        self.reporter.begin_stage("training")
        weights, intercepts = fit_logistic_regression(
            training_set.texts,
            training_set.targets,
            held_out_set.texts,
            held_out_set.targets,
            on_step=lambda done, total: self.reporter.update_progress(done=done, total=total),
        )
        scale = max(float(np.abs(weights).max()), 1e-9) / 127
        weights_path = self.model_directory / FAST_WEIGHTS_FILE_NAME
        np.save(weights_path, np.rint(weights / scale).astype(np.int8))
        return replace(card, digest=compute_file_digest(weights_path), scale=scale, intercepts=intercepts.tolist())

    def _train_adapter(self, card: ModelCard, training_set: DistillationTargets) -> ModelCard:
        from topictide.core.classification.adapter_training import AdapterTrainer

        options = self.options
        encoder = options.encoder or DEFAULT_ENCODERS.get(tuple(card.languages), MULTILINGUAL_ENCODER)
        if Path(encoder).is_dir():
            encoder = str(Path(encoder).resolve())
        trainer = AdapterTrainer(encoder, card.outputs, options.rank, options.seed, self.work_directory, self.reporter)
        if options.pretrain:
            trainer.pretrain(self.unlabelled_texts if len(self.unlabelled_texts) else self.training_data.texts)
        trainer.fit(training_set.texts, training_set.targets, options.epochs)
        trainer.save_adapter(self.model_directory)
        digest = compute_file_digest(self.model_directory / ADAPTER_WEIGHTS_FILE_NAME)
        return replace(card, encoder=encoder, digest=digest)

    def _calibrate_thresholds(self, card: ModelCard) -> tuple[list[float], Agreement]:
        """Return the best thresholds for the held-out rows, and the agreement with them.

        The predictions come from the saved model, so that they reflect its quantised weights.
        """
        held_out = self.held_out_data
        model = ResolvedModel("", [MemberModel(self.model_directory, card)])
        probabilities, class_indices = classify_in_batches(model, held_out.texts, self.reporter)
        is_scored = class_indices >= 0
        row_weights = build_label_targets(held_out, self.options).targets.sum(axis=1)
        thresholds = optimise_thresholds(probabilities[is_scored], held_out.labels[is_scored], row_weights[is_scored])
        calibrated_indices = np.where(is_scored, (probabilities / thresholds).argmax(axis=1), -1)
        return thresholds, compute_agreement(held_out, card.outputs, calibrated_indices)

    def _build_training_record(self, agreement: Agreement) -> dict[str, Any]:
        """Return the `training` field of the model card."""
        teacher_names = tuple(Path(teacher).name for teacher in self.options.teacher)
        return {
            "options": list(replace(self.options, teacher=teacher_names).to_arguments()),
            "texts": compute_text_digest(pl.concat([self.training_data.texts, self.held_out_data.texts])),
            "rows": len(self.training_data.texts),
            "unlabelled_posts": len(self.unlabelled_texts),
            "held_out_rows": len(self.held_out_data.texts),
            "held_out_macro_recall": round(agreement.macro_recall, 4),
            "held_out_macro_f1": round(agreement.macro_f1, 4),
        }


def _validate_arguments(
    data: LabelledData, output_directory: Path, study_directories: Sequence[Path], options: TrainOptions
) -> None:
    if output_directory.is_file() or (output_directory.is_dir() and any(output_directory.iterdir())):
        raise TopictideError(f"{output_directory} exists already. Name a new folder with --out.")
    if len(data.classes) < 2:
        raise TopictideError(f"Every row has the class '{data.classes[0]}'. A classifier needs two or more.")
    for name in ("encoder", "rank", "pretrain"):
        if options.kind == "fast" and getattr(options, name):
            raise TopictideError(f"--{name} is for --kind bert.")
    if options.source_column and not options.balanced:
        raise TopictideError("--source-column says how to balance the classes. Add --balanced.")
    if study_directories and not (options.pretrain or options.teacher):
        raise TopictideError("--study gives the posts for --pretrain or --teacher. Add one of those.")
    if options.kind == "bert":
        require_bert_extra("Without --kind fast, training")


def _find_supported_languages(texts: pl.Series) -> list[str]:
    # The slice drops the count of NO_LANGUAGE.
    text_counts = np.bincount(detect_languages(texts), minlength=len(MODEL_LANGUAGES))[: len(MODEL_LANGUAGES)]
    min_count = _MIN_LANGUAGE_FRACTION * text_counts.sum()
    return [language for language, count in zip(MODEL_LANGUAGES, text_counts, strict=True) if count >= min_count]


def _sample_unlabelled_texts(
    study_directories: Sequence[Path], labelled_texts: pl.Series, options: TrainOptions
) -> pl.Series:
    """Return up to `options.posts` random posts per study, shuffled.

    `labelled_texts` are excluded, since they include the held-out rows.
    """
    samples = [pl.Series("text", [], pl.String)]
    for study_directory in study_directories:
        with closing(Catalogue(study_directory)) as catalogue:
            corpus = Corpus(catalogue)
        post_numbers = corpus.sample_posts(corpus.kept_mask, options.posts, options.seed)
        samples.append(fetch_posts(corpus, post_numbers, ["text"]).to_series())
    texts = pl.concat(samples).unique(maintain_order=True)
    texts = texts.filter(~texts.is_in(labelled_texts.implode()))
    return texts.gather(np.argsort(mix_integers(hash_strings(texts), options.seed)))


def _create_work_directory(
    output_directory: Path, data: LabelledData, unlabelled_texts: pl.Series, options: TrainOptions
) -> Path:
    """Return the checkpoint directory. Its name has a digest of all inputs, so only an identical job resumes it."""
    inputs = [options.to_dict(), data.labels.tolist(), data.sources.tolist(), hash_strings(data.texts).tolist()]
    digest = hashlib.sha256(json.dumps(inputs).encode() + hash_strings(unlabelled_texts).tobytes()).hexdigest()[:8]
    resolved_output = output_directory.resolve()
    work_directory = resolved_output.with_name(f"{resolved_output.name}.{digest}.partial")
    work_directory.mkdir(parents=True, exist_ok=True)
    return work_directory
