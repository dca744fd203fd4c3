import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from topictide.core import TopictideError, classify, evaluate, train
from topictide.core.classification.agreement import Agreement, optimise_thresholds
from topictide.core.config.model_options import TrainOptions
from topictide.core.pipeline.train.distillation import build_label_targets
from topictide.core.pipeline.train.labelled_data import read_labelled_data
from topictide.core.storage.checks import SENTIMENT_SCHEME, save_check

BINARY_ROWS = [(f"a {number}", number % 2) for number in range(30)]


@pytest.fixture
def labelled_path(write_posts, stance_rows):
    return write_posts(stance_rows, ("Text", "Stance"), "labelled.csv")


def test_stance_model_adds_a_column_for_grouping_and_filtering(
    labelled_path, tmp_path, new_study, write_posts, stance_rows
):
    assert train(labelled_path, tmp_path / "stance", kind="fast").macro_f1 == 1
    study = new_study(write_posts([("2024-03-04", text) for text, _ in stance_rows]))
    original_sentiment = study.table("sentiment")
    study.score(model=str(tmp_path / "stance"))
    assert dict(study.table("posts")[["text", "stance"]].to_numpy()) == dict(stance_rows)
    groups = study.table("groups", by="stance").query("posts > 0")
    group_sizes = (groups["posts"] / groups["share"]).groupby(groups["group"]).mean()
    assert group_sizes.tolist() == pytest.approx([100] * 3)
    assert study.table("sentiment").equals(original_sentiment)
    study.run(where="stance=against", slice="all")
    assert study.table("slices")["posts"].tolist() == [100]
    with pytest.raises(TopictideError, match="give no score"):
        study.table("sentiment", model="stance")


def test_training_is_deterministic_and_does_not_overwrite_a_directory(labelled_path, tmp_path):
    for name in "ab":
        train(labelled_path, tmp_path / name, kind="fast")
    assert (tmp_path / "a/topictide.json").read_text() == (tmp_path / "b/topictide.json").read_text()
    with pytest.raises(TopictideError, match="exists already"):
        train(labelled_path, tmp_path / "a", kind="fast")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "labelled.csv"]


def test_student_learns_unlabelled_words_from_its_teacher(write_posts, tmp_path, new_study):
    rows = [
        (f"{word} day {number}", label)
        for word, label in [("good", "pos"), ("a", "Neutral"), ("bad", "NEG")]
        for number in range(9)
    ]
    study = new_study(
        write_posts(
            [("2024-03-04", f"{word} ferry {number}") for word in ("wonderful", "horrible") for number in range(40)]
        )
    )
    for name, options in {"baseline": {}, "student": {"teacher": "fast", "study": study.folder}}.items():
        train(write_posts(rows, ("text", "label")), tmp_path / name, kind="fast", **options)
    baseline_scores, student_scores = (
        classify(["wonderful", "horrible"], model=str(tmp_path / name))["score"] for name in ("baseline", "student")
    )
    assert baseline_scores[0] == baseline_scores[1]
    assert student_scores[0] > student_scores[1] + 0.2


def test_two_teachers_have_equal_weight(write_posts, tmp_path, new_study):
    def write_labelled_file(*words):
        pairs = zip(words, ("pos", "neutral", "neg"), strict=True)
        rows = [(f"{word} day {number}", label) for word, label in pairs for number in range(30)]
        return write_posts(rows, ("text", "label"))

    train(write_labelled_file("ferry", "a", "pier"), tmp_path / "one", kind="fast")
    train(write_labelled_file("harbour", "a", "quay"), tmp_path / "other", kind="fast")
    words = ["ferry", "harbour", "pier", "quay"]
    study = new_study(write_posts([("2024-03-04", f"{word} day {number}") for word in words for number in range(40)]))
    teachers = [tmp_path / "one", tmp_path / "other"]
    train(
        write_labelled_file("good", "a", "bad"), tmp_path / "student", kind="fast", teacher=teachers, study=study.folder
    )
    ferry, harbour, pier, quay = classify([f"{word} day" for word in words], model=str(tmp_path / "student"))["score"]
    assert min(ferry, harbour) > max(pier, quay) + 0.2
    assert (ferry, pier) == pytest.approx((harbour, quay), abs=0.05)


def test_balancing_within_sources_removes_each_source_class_prior(write_posts, tmp_path):
    rows = [
        (
            f"the {subject} {number}",
            majority_label if number % 5 else minority_label,
            subject if number % 2 else subject.upper(),
        )
        for subject, majority_label, minority_label in [("ferry", "pos", "neg"), ("pier", "neg", "pos")]
        for number in range(300)
    ]
    path = write_posts(rows, ("text", "label", "Batch"))
    score_differences = {}
    for name, column in {"pooled": None, "within": "batch"}.items():
        train(path, tmp_path / name, kind="fast", balanced=True, source_column=column)
        ferry, pier = classify(["the ferry", "the pier"], model=str(tmp_path / name))["score"]
        score_differences[name] = ferry - pier
    assert score_differences["pooled"] > 0.3
    assert abs(score_differences["within"]) < 0.05


def test_classes_are_balanced_when_a_source_lacks_a_class(write_posts):
    rows = [("a b", "x", "one")] * 6 + [("a b", "y", "one")] * 2 + [("a b", "x", "")] * 8
    data = read_labelled_data(write_posts(rows, ("text", "label", "batch")), source_column="batch")
    targets = build_label_targets(data, TrainOptions(balanced=True)).targets
    np.testing.assert_allclose(targets.sum(axis=0), [8, 8], rtol=1e-6)


def test_duplicate_texts_stay_on_one_side_of_the_split(write_posts, stance_rows):
    data = read_labelled_data(write_posts(stance_rows * 3, ("text", "label")))
    training_data, held_out_data = data.split_held_out(0.1, 0)
    assert not set(training_data.texts) & set(held_out_data.texts)
    assert np.bincount(held_out_data.labels).tolist() == [30] * 3


def test_agreement_matches_scikit_learn():
    labels, predictions = np.random.default_rng(0).choice(["a", "b", "c"], (2, 200), p=[0.6, 0.3, 0.1])
    agreement = Agreement.from_labels(labels.tolist(), predictions.tolist())
    assert agreement.macro_recall == pytest.approx(metrics.recall_score(labels, predictions, average="macro"))
    assert agreement.macro_f1 == pytest.approx(metrics.f1_score(labels, predictions, average="macro"))
    assert agreement.confusion_matrix[:, :-1].tolist() == metrics.confusion_matrix(labels, predictions).tolist()


def test_binary_threshold_separates_the_classes():
    positive = np.r_[np.linspace(0.05, 0.66, 50), np.linspace(0.74, 0.95, 50)]
    thresholds = optimise_thresholds(np.c_[1 - positive, positive], np.repeat([0, 1], 50), np.ones(100))
    assert 0.66 < thresholds[1] < 0.74


def test_evaluate_prints_the_confusion_matrix_and_counts_unscored_rows_as_errors(topictide, write_posts):
    rows = [
        ("what a lovely day", "positive"),
        ("this is awful", "negative"),
        ("Qué día tan bonito para todos", "positive"),
    ]
    path = write_posts(rows, ("text", "label"))
    result = topictide("evaluate", path)
    assert "Macro-recall 75.0%" in result.out
    assert "as_negative" in result.out
    assert "1 row in a language" in result.err
    assert json.loads(topictide("evaluate", path, "--format", "json").out)[-1]["recall"] == 0.75


def test_checked_posts_of_a_study_can_be_evaluated(study):
    with pytest.raises(TopictideError, match="has been checked"):
        evaluate(study.folder)
    for post_number, label in enumerate(["positive", "negative", "", "neutral"]):
        save_check(study.catalogue, SENTIMENT_SCHEME, post_number, label)
    assert evaluate(study.folder).row_counts.tolist() == [1, 1, 1]
    assert study.table("checks")["label"].tolist() == ["positive", "negative", "neutral"]


@pytest.mark.parametrize(
    ("rows", "columns", "options", "message"),
    [
        ([("a b", "x")] * 5, ("text", "emotion"), {}, "--label-column"),
        ([(f"a {number}", "x") for number in range(5)], ("text", "label"), {}, "two or more"),
        (
            [(f"a {number}", "x") for number in range(5)] + [("b", "y")],
            ("text", "label"),
            {},
            "Only one text has the class 'y'",
        ),
        ([(f"a {number}", number) for number in range(30)], ("text", "label"), {}, "30 different classes"),
        (BINARY_ROWS, ("text", "label"), {"teacher": "fast"}, "teacher's classes"),
        (BINARY_ROWS, ("text", "label"), {"pretrain": True}, "--kind bert"),
        (BINARY_ROWS, ("text", "label"), {"rank": 4}, "--kind bert"),
        (BINARY_ROWS, ("text", "label"), {"source_column": "text"}, "Add --balanced"),
        (BINARY_ROWS, ("text", "label"), {"source_column": "set"}, "no set column"),
    ],
)
def test_invalid_training_input_is_rejected_and_leaves_no_files(write_posts, tmp_path, rows, columns, options, message):
    path = write_posts(rows, columns)
    with pytest.raises(TopictideError, match=message):
        train(path, tmp_path / "model", kind="fast", **options)
    assert list(tmp_path.iterdir()) == [path]


def test_missing_extra_error_names_the_install_command(study, labelled_path, monkeypatch, topictide):
    monkeypatch.setattr("topictide.core.embeddings.hub.find_spec", lambda _: None)
    for arguments in (
        ("score", study.folder, "--model", "bert", "--detach"),
        ("score", study.folder, "--model", "some/model"),
        ("train", labelled_path, "--out", study.folder / "model"),
        ("run", study.folder, "--method", "bert-lda"),
    ):
        assert topictide(*arguments, status=1).err.endswith('pip install ".[bert]"\n')


def test_evaluate_rejects_mismatched_classes_and_detects_training_data(tmp_path, stance_rows):
    rows = pd.DataFrame(stance_rows, columns=["text", "label"]).replace("unsure", "neutral")
    with pytest.raises(TopictideError, match="Choose another --model"):
        evaluate(rows)
    model = str(tmp_path / "stance")
    train(rows, model, kind="fast")
    assert evaluate(rows[::-1], model=model).is_training_data
    assert not evaluate(rows[9:], model=model).is_training_data
