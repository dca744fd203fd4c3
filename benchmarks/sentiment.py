"""The shipped models beside their peers, on the test files: macro-recall, and posts a second on all cores."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import get_corpus_path
from topictide.core import Study, classify, evaluate, train
from topictide.core.classification.agreement import Agreement
from topictide.core.classification.model_cards import resolve_model
from topictide.core.config.model_options import ModelOptions

Scorer = Callable[[list[str]], list[str | None]]
_CLASSES = np.array(["negative", "neutral", "positive"])


def _get_labelled_path(name: str) -> Path:
    return get_corpus_path(f"{name}.csv.gz", "labelled")


def _make_topictide_scorer(model: str) -> Scorer:
    def classify_texts(texts: list[str]) -> list[str | None]:
        return pl.from_pandas(classify(texts, model=model)["class"]).to_list()

    return classify_texts


def _make_vader_scorer() -> Scorer:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    scores = SentimentIntensityAnalyzer().polarity_scores
    return lambda texts: _CLASSES[np.digitize([scores(text)["compound"] for text in texts], (-0.05, 0.05))].tolist()


def _make_snownlp_scorer() -> Scorer:
    from snownlp import SnowNLP

    return lambda texts: _CLASSES[np.digitize([SnowNLP(text).sentiments for text in texts], (0.4, 0.6))].tolist()


def _make_pipeline_scorer(language: str) -> Scorer:
    """Use topictide's weights at full precision, with the same preprocessing, truncation and thresholds."""
    import transformers

    from topictide.core.embeddings.onnx_conversion import load_torch_model
    from topictide.core.embeddings.subword_tokenizer import MAX_SUBWORD_TOKENS, preprocess_texts

    members = resolve_model(ModelOptions("bert")).members
    directory, card = next((path, card) for path, card in members if card.languages == [language])
    model, tokenizer = load_torch_model(directory, card)
    pipeline = transformers.pipeline("text-classification", model, tokenizer=tokenizer, batch_size=32, top_k=None)

    def classify_texts(texts: list[str]) -> list[str | None]:
        outputs = pipeline(
            preprocess_texts(pl.Series(texts), for_adapter=True), truncation=True, max_length=MAX_SUBWORD_TOKENS
        )
        probabilities = np.array(
            [[entry["score"] for entry in sorted(row, key=lambda entry: entry["label"])] for row in outputs]
        )
        return _CLASSES[(probabilities / card.thresholds).argmax(axis=1)].tolist()

    return classify_texts


def _compare_scorers(
    language: str, model_name: str, peer_name: str, peer_scorer: Scorer, copy_count: int
) -> Iterator[dict[str, str]]:
    """topictide scores `copy_count` copies of the test file, so that it takes long enough to time."""
    rows = pl.read_csv(_get_labelled_path(f"{language}_test"))
    topictide_rate = 0.0
    for name, classify_texts, repeat_count in (
        (model_name, _make_topictide_scorer(model_name), copy_count),
        (peer_name, peer_scorer, 1),
    ):
        texts = rows["text"].to_list() * repeat_count
        classify_texts(texts[:64])
        start_time = time.perf_counter()
        predictions = classify_texts(texts)
        posts_per_second = len(texts) / (time.perf_counter() - start_time)
        agreement = Agreement.from_labels(rows["label"].to_list(), predictions[: len(rows)])
        yield {
            "language": language,
            "model": name,
            "macro-recall": f"{100 * agreement.macro_recall:.1f}",
            "macro-F1": f"{100 * agreement.macro_f1:.1f}",
            "posts/s": f"{posts_per_second:,.0f}",
            "topictide is faster by": f"{topictide_rate / posts_per_second:,.1f}x" if topictide_rate else "",
        }
        topictide_rate = posts_per_second


def measure_fast_models() -> Iterator[dict[str, str]]:
    yield from _compare_scorers("en", "fast", "VADER", _make_vader_scorer(), 20)
    yield from _compare_scorers("zh", "fast", "SnowNLP", _make_snownlp_scorer(), 100)


def measure_bert_models() -> Iterator[dict[str, str]]:
    for language in ("en", "zh"):
        yield from _compare_scorers(language, "bert", "the transformers pipeline", _make_pipeline_scorer(language), 1)


def measure_stance_training() -> Iterator[dict[str, str]]:
    """Hold out a fifth of the distinct texts as the test set. Masked-word pretraining uses only the rest."""
    rows = pl.read_csv(_get_labelled_path("vaccine_stance")).unique("text", keep="first", maintain_order=True)
    rows = rows.sample(fraction=1, shuffle=True, seed=0).with_columns(time=pl.lit("2020-01-01"))
    with tempfile.TemporaryDirectory() as directory, Study(Path(directory, "study")) as study:
        training_path = Path(directory, "train.csv")
        test_path = Path(directory, "test.csv")
        rows[len(rows) // 5 :].write_csv(training_path)
        rows[: len(rows) // 5].write_csv(test_path)
        study.run(test_path)
        for name, options in {"fast": {"kind": "fast"}, "bert": {}, "bert --pretrain": {"pretrain": True}}.items():
            model_directory = Path(directory, name.replace(" --", "-") + "-stance")
            start_time = time.perf_counter()
            train(training_path, model_directory, **options)
            seconds = time.perf_counter() - start_time
            agreement = evaluate(test_path, model=str(model_directory))
            study.score(model=str(model_directory))
            yield {
                "model": name,
                "macro-recall": f"{100 * agreement.macro_recall:.1f}",
                "macro-F1": f"{100 * agreement.macro_f1:.1f}",
                "seconds to train": f"{seconds:.0f}",
                "posts by class": study.table("groups", by=model_directory.name)
                .groupby("group")["posts"]
                .sum()
                .to_dict(),
            }


CASES = {"fast": measure_fast_models, "bert": measure_bert_models, "stance": measure_stance_training}

if __name__ == "__main__":
    for case in parse_case_arguments(argparse.ArgumentParser(description=__doc__), CASES).cases:
        print_table(CASES[case]())
