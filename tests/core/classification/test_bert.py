"""Tests of the `bert` extra, with real models from the hub."""

import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from topictide.core import TopictideError, classify, train
from topictide.core.classification.model_cards import resolve_model
from topictide.core.config.model_options import ModelOptions
from topictide.core.embeddings.subword_tokenizer import preprocess_texts
from topictide.core.errors import JobCancelledError

pytestmark = pytest.mark.usefixtures("extra", "onnx_cache_directory")

BINARY_CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["What a wonderful crossing 😍", "The ferry leaves at nine on Monday", "Cancelled again, an utter disgrace"]


@pytest.fixture(scope="module")
def tiny_model_directory(tmp_path_factory):
    """A tiny classifier with random weights and transformers' default labels."""
    import transformers

    directory = tmp_path_factory.mktemp("unnamed")
    config = transformers.BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
    transformers.BertForSequenceClassification(config).save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(SMALL_ENCODER).save_pretrained(directory)
    return directory


def test_int8_built_in_adapter_matches_full_precision():
    from topictide.core.embeddings.onnx_conversion import load_torch_model

    table = classify(TEXTS, model="bert")
    assert table["class"].tolist() == ["positive", "neutral", "negative"]
    english_member = resolve_model(ModelOptions("bert")).members[0]
    model, tokenizer = load_torch_model(english_member.directory, english_member.card)
    batch = tokenizer(preprocess_texts(pl.Series(TEXTS), for_adapter=True), padding=True, return_tensors="pt")
    expected = model(**batch).logits.softmax(1).detach()
    np.testing.assert_allclose(table[["negative", "neutral", "positive"]], expected, atol=0.03)


def test_chinese_is_routed_to_its_adapter_and_other_languages_are_unscored():
    table = classify(["今天太开心了，谢谢大家", "气死我了，又取消了", "Qué día tan bonito para todos"], model="bert")
    assert table["class"][:2].tolist() == ["positive", "negative"]
    assert table.iloc[2].isna().all()


def test_chinese_score_is_invariant_to_punctuation_width_script_and_mentions():
    full_width = "【快讯】渡轮“又”晚点了，OK？[泪]"
    half_width = '《快讯》渡轮"又"晚点了,ok?《泪》'
    repost = "回复@快乐的小猪:【快訊】渡輪“又”//@爱笑的猫_-酱：晚點了，OK？[淚]@开心果"
    scores = classify([full_width, half_width, repost], model="bert")["score"]
    assert scores[0] == scores[1] == scores[2] < 0.5


def test_preprocessing_for_hub_model_only_masks_mentions():
    texts = pl.Series(["謝謝@小猪 OK？", "Ask @ann or crew@example.org"])
    assert preprocess_texts(texts, for_adapter=False) == ["謝謝@user OK？", "Ask @user or crew@example.org"]


def test_score_is_independent_of_batch_and_of_truncated_text():
    long_text = "The crew were kind and the crossing was calm. " * 30
    batch_scores = classify([*TEXTS, long_text, long_text + "Awful! " * 500], model="bert")["score"]
    single_scores = [classify([text], model="bert")["score"][0] for text in TEXTS]
    assert batch_scores[:3].tolist() == pytest.approx(single_scores, abs=2e-3)
    assert batch_scores[3] == pytest.approx(batch_scores[4], abs=1e-6)


def test_binary_hub_classifier_scores_a_study(study):
    study.score(model=BINARY_CLASSIFIER, per_day=1, until="2024-03-22")
    days = study.table("sentiment", model=BINARY_CLASSIFIER)
    assert days["scored"].sum() == (days["positive"] + days["negative"]).sum() == 20
    classes = classify([TEXTS[0], TEXTS[2], "气死我了"], model=BINARY_CLASSIFIER)["class"]
    assert classes.fillna("").tolist() == ["positive", "negative", ""]


def test_default_labels_require_the_classes_option(tiny_model_directory, study, topictide):
    result = topictide("score", study.folder, "--model", tiny_model_directory, status=1)
    assert "--classes negative,positive" in result.err
    scores = classify(TEXTS, model=str(tiny_model_directory), classes="neg,pos")["score"]
    reversed_scores = classify(TEXTS, model=str(tiny_model_directory), classes="pos,neg")["score"]
    assert (scores + reversed_scores).tolist() == pytest.approx([1] * 3)


@pytest.mark.skipif("TOPICTIDE_LARGE" not in os.environ, reason="It writes 7 GB. Set TOPICTIDE_LARGE=1 to run it.")
def test_model_above_the_onnx_file_size_limit_is_converted(tiny_model_directory, tmp_path, onnx_cache_directory):
    import torch
    import transformers

    large_model_directory = shutil.copytree(tiny_model_directory, tmp_path / "large")
    existing_cache_entries = set(onnx_cache_directory.iterdir())
    model = transformers.BertForSequenceClassification.from_pretrained(tiny_model_directory)
    # Two embedding tables are padded to over 1 GiB each, with rows that no text uses.
    row_count = 2**23 + 1
    model.config.vocab_size = model.config.type_vocab_size = row_count
    for table in (model.bert.embeddings.word_embeddings, model.bert.embeddings.token_type_embeddings):
        table.weight.data = torch.nn.functional.pad(table.weight.data, (0, 0, 0, row_count - len(table.weight)))
    model.save_pretrained(large_model_directory)
    try:
        large_scores = classify(TEXTS, model=str(large_model_directory), classes="neg,pos")["score"]
        tiny_scores = classify(TEXTS, model=str(tiny_model_directory), classes="neg,pos")["score"]
    finally:
        for directory in {large_model_directory, *onnx_cache_directory.iterdir()} - existing_cache_entries:
            shutil.rmtree(directory)
    assert large_scores.tolist() == pytest.approx(tiny_scores.tolist(), abs=1e-6)


def test_bare_encoder_and_pickled_weights_are_rejected(tiny_model_directory, tmp_path):
    with pytest.raises(TopictideError, match="not a classifier"):
        classify(TEXTS, model=SMALL_ENCODER)
    directory = shutil.copytree(tiny_model_directory, tmp_path / "pickled")
    (directory / "model.safetensors").rename(directory / "pytorch_model.bin")
    with pytest.raises(TopictideError, match="pickle"):
        classify(TEXTS, model=str(directory), classes="neg,pos")


def test_unreachable_hub_gives_a_one_line_error(study, tmp_path):
    # The socket is bound but not listening, so connections to it are refused.
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        host, port = bound_socket.getsockname()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://{host}:{port}",
            "HF_HOME": str(tmp_path),
            "XDG_CACHE_HOME": str(tmp_path),
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-m", "topictide.tui.cli", "score", study.folder, "--model", "some/model"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "could not be fetched" in result.stderr
    assert "give its folder" in result.stderr


def test_training_with_pretraining_resumes_and_learns_a_stance(write_posts, stance_rows, study, tmp_path, monkeypatch):
    monkeypatch.setattr("topictide.core.classification.adapter_training._CHECKPOINT_INTERVAL_SECONDS", 0)
    labelled_path = write_posts(stance_rows, ("text", "label"))
    model_directory = tmp_path / "stance"
    options = {"encoder": SMALL_ENCODER, "pretrain": True, "study": study.folder, "posts": 64, "epochs": 4, "rank": 12}
    steps = []

    def cancel_at_fifth_step(progress):
        if progress.stage == "training" and progress.done == 5:
            raise JobCancelledError("")

    def record_step(progress):
        steps.append((progress.stage, progress.done))

    with pytest.raises(JobCancelledError):
        train(labelled_path, model_directory, progress=cancel_at_fifth_step, **options)
    agreement = train(labelled_path, model_directory, progress=record_step, **options)
    assert min(done for stage, done in steps if stage == "training" and done) == 6
    assert not any(done for stage, done in steps if stage == "pretraining")
    assert agreement.macro_recall > 0.9
    assert classify(["we oppose the bridge and the tax plan"], model=str(model_directory))["class"][0] == "against"
    assert json.loads((model_directory / "topictide.json").read_text())["encoder"] == SMALL_ENCODER
    assert json.loads((model_directory / "adapter_config.json").read_text())["r"] == 12
    assert not list(tmp_path.glob("*.partial"))


def test_libraries_print_nothing_when_the_train_command_exits(write_posts, stance_rows, tmp_path):
    labelled_path = write_posts(stance_rows[:30], ("text", "label"))
    arguments = ["train", labelled_path, "--encoder", SMALL_ENCODER, "--out", tmp_path / "model"]
    result = subprocess.run([sys.executable, "-m", "topictide.tui.cli", *arguments], capture_output=True, text=True)
    assert result.stdout.startswith("Macro-recall")
    assert result.stderr.splitlines()[-1].startswith("Score a study with it")


def test_adapter_learns_unlabelled_words_from_its_teacher(write_posts, new_study, tmp_path):
    def write_labelled_file(for_word, against_word):
        labelled_words = [(for_word, "for"), (against_word, "against")]
        rows = [(f"the {word} {number}", label) for word, label in labelled_words for number in range(40)]
        return write_posts(rows, ("text", "label"))

    posts = [("2024-03-04", f"the {word} {number}") for word in ("ferry", "pier") for number in range(200)]
    options = {"encoder": SMALL_ENCODER, "study": new_study(write_posts(posts)).folder, "epochs": 4}
    for name, words in {"one": ("ferry", "pier"), "other": ("pier", "ferry")}.items():
        teacher_directory = tmp_path / name
        student_directory = tmp_path / f"{name}-student"
        train(write_labelled_file(*words), teacher_directory, kind="fast")
        train(write_labelled_file("lamp", "bench"), student_directory, teacher=teacher_directory, **options)
        predictions = classify([f"the {word} 7" for word in words], model=str(student_directory))
        assert predictions["class"].tolist() == ["for", "against"]


def test_bert_lda_is_deterministic_and_reweights_the_words_of_lda(new_study, write_posts, weekly_posts):
    path = write_posts(weekly_posts({"ferry": 80, "rent": 80}))

    def fit_topics(method):
        return new_study(path, method=method, topics=2).table("topics")

    def get_top_word_sets(topics):
        return [set(words.split()[:8]) for words in topics["words"]]

    bert_lda_topics = fit_topics("bert-lda")
    assert bert_lda_topics.equals(fit_topics("bert-lda"))
    lda_topics = fit_topics("lda")
    assert not bert_lda_topics["words"].equals(lda_topics["words"])
    assert get_top_word_sets(bert_lda_topics) == get_top_word_sets(lda_topics)
