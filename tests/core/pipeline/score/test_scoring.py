import numpy as np
import pytest

from topictide.core import TopictideError, classify
from topictide.core.classification.inference import Classifier
from topictide.core.errors import JobCancelledError
from topictide.sample_data import get_sample_path


@pytest.fixture
def classified_texts(monkeypatch):
    """Records every text that is passed to a classifier."""
    recorded_texts = []
    original_method = Classifier.classify_texts

    def record_and_classify(classifier, texts):
        recorded_texts.extend(texts)
        return original_method(classifier, texts)

    monkeypatch.setattr(Classifier, "classify_texts", record_and_classify)
    return recorded_texts


@pytest.fixture
def unscored_study(new_study):
    return new_study(get_sample_path(), no_sentiment=True, until="2024-03-30")


def test_run_stores_the_model_scores_and_tables_aggregate_them(study):
    posts = study.table("posts")
    np.testing.assert_allclose(posts["sentiment"], classify(posts["text"])["score"], atol=1e-4)
    by_day = posts.groupby(posts["time"].dt.date)
    days = study.table("sentiment")
    np.testing.assert_allclose(days["mean"], by_day["sentiment"].mean(), atol=1e-4)
    assert (
        days["negative"].tolist() == by_day["sentiment_class"].agg(lambda classes: sum(classes == "negative")).tolist()
    )
    volumes = study.table("volumes").dropna().set_index(["consolidated", "slice"])["sentiment"].sort_index()
    np.testing.assert_allclose(volumes, posts.groupby(["consolidated", "slice"])["sentiment"].mean(), atol=1e-4)


def test_missing_scores_error_names_the_score_command(unscored_study):
    assert unscored_study.table("volumes")["sentiment"].isna().all()
    assert len(unscored_study.table("groups", by="group"))
    with pytest.raises(TopictideError, match="topictide score"):
        unscored_study.table("sentiment")


def test_per_day_limit_is_uniform_and_raising_it_rescores_no_post(unscored_study, classified_texts):
    for limit in (3, 10):
        unscored_study.score(per_day=limit)
        assert set(unscored_study.table("sentiment")["scored"]) == {limit}
    widths = unscored_study.table("sentiment").eval("mean_high - mean_low")
    unscored_study.score()
    assert len(classified_texts) == unscored_study.table("intake").set_index("reason")["count"]["kept"]
    assert (unscored_study.table("sentiment").eval("mean_high - mean_low") < widths).all()


def test_confidence_intervals_of_a_sample_cover_the_full_means(study, new_study):
    sampled_study = new_study(get_sample_path(), no_sentiment=True)
    sampled_study.score(per_day=15)
    days = sampled_study.table("sentiment")
    full_means = study.table("sentiment")["mean"]
    assert 0.88 <= ((days["mean_low"] <= full_means) & (full_means <= days["mean_high"])).mean() < 1


def test_cancelled_job_covers_every_day_and_resumes_to_the_same_scores(unscored_study, study, classified_texts):
    def cancel_midway(progress):
        if progress.state == "running" and progress.stage == "scoring" and progress.done > 400:
            raise JobCancelledError("")

    with pytest.raises(JobCancelledError):
        unscored_study.score(per_day=10**6, progress=cancel_midway)
    scored_counts = unscored_study.table("sentiment")["scored"]
    assert scored_counts.min() >= 3
    assert scored_counts.max() <= scored_counts.min() + 1
    unscored_study.score(per_day=10**6)
    assert len(classified_texts) == study.table("models")[["scored", "unscored"]].sum(axis=None)
    assert unscored_study.table("sentiment")["mean"].tolist() == pytest.approx(
        study.table("sentiment")["mean"][:28].tolist()
    )


def test_default_model_changes_only_when_a_later_model_is_complete(study):
    original_means = study.table("sentiment")["mean"]
    reversed_classes = {"classes": "positive,neutral,negative"}
    study.score(per_day=2, **reversed_classes)
    assert study.table("sentiment")["mean"].equals(original_means)
    with pytest.raises(TopictideError, match="has not scored them all"):
        study.run(where="sentiment=negative", model="fast")
    study.score(**reversed_classes)
    np.testing.assert_allclose(study.table("sentiment")["mean"], 1 - original_means, atol=1e-4)
    assert study.table("sentiment", model=study.table("models")["model"][1])["mean"].equals(original_means)


def test_add_scores_only_new_posts_and_counts_unsupported_languages(study, write_posts, classified_texts, topictide):
    unscored_count = study.table("models")["unscored"][0]
    rows = [("2024-07-01", "lovely ferry"), ("2024-07-01", "Qué día tan bonito para todos")]
    assert f"{unscored_count + 1} are in a language" in topictide("add", study.folder, write_posts(rows)).out
    assert sorted(classified_texts) == sorted(text for _, text in rows)
    assert study.table("sentiment").iloc[-1][["posts", "scored"]].tolist() == [2, 1]


def test_run_can_filter_by_predicted_class(study):
    negative_posts = study.table("posts", where="sentiment=Negative")
    assert set(negative_posts["sentiment_class"]) == {"negative"}
    study.run(where="sentiment=negative", slice="all")
    assert study.table("slices")["posts"].tolist() == [len(negative_posts)]
    with pytest.raises(TopictideError, match="negative, neutral, positive"):
        study.run(where="sentiment=angry")


@pytest.fixture
def write_scored_posts(write_posts):
    def write_scored_posts(values, column="Sentiment"):
        rows = [(f"2024-03-04 10:{index:02}", f"ferry pier crew {index}", value) for index, value in enumerate(values)]
        return write_posts(rows, ("time", "text", column))

    return write_scored_posts


@pytest.mark.parametrize(
    ("values", "score_range"),
    [
        (["Positive", " neu", "NEG", ""], None),
        (["正面", "中性", "负面", "NA"], None),
        ([1, 0, -1, "NaN"], "-1,1"),
        (["5,0", "3", "1.0", ""], "1-5"),
        ([0, 2, 4, ""], (4, 0)),
    ],
)
def test_input_classes_or_scores_replace_the_model(
    write_scored_posts, new_study, classified_texts, values, score_range
):
    study = new_study(write_scored_posts(values), sentiment_column="sentiment", sentiment_range=score_range)
    posts = study.table("posts")
    assert posts["sentiment"][:3].tolist() == [1, 0.5, 0]
    assert np.isnan(posts["sentiment"][3])
    assert posts["sentiment_class"][:3].tolist() == ["positive", "neutral", "negative"]
    assert len(study.table("posts", where="sentiment=neutral")) == 1
    assert not classified_texts


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([0.2, 0.9], {}, "--sentiment-range"),
        ([0.2, 7], {"sentiment_range": "0,1"}, "holds 7, outside"),
        (["happy", "sad"], {}, "holds 'happy'"),
        (["pos"], {"sentiment_column": "mood"}, "no column mood"),
    ],
)
def test_invalid_input_scores_are_rejected_before_the_study_is_created(
    write_scored_posts, new_study, values, options, message
):
    study = new_study()
    with pytest.raises(TopictideError, match=message):
        study.run(write_scored_posts(values), **{"sentiment_column": "Sentiment"} | options)
    assert not study.folder.exists()


def test_undeclared_sentiment_column_is_kept_as_an_input_column(write_scored_posts, new_study):
    study = new_study(write_scored_posts(["mine", "yours", "mine"], "sentiment"))
    posts = study.table("posts", where="sentiment=mine")
    assert posts["sentiment_column"].tolist() == ["mine"] * 2
    assert posts["sentiment"].between(0, 1).all()
