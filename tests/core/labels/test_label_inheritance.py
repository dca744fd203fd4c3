"""Labels stay with their topics across relinking, new runs, added posts and deleted runs."""

import pytest

from topictide.core import TopictideError
from topictide.core.config.run_options import LinkOptions
from topictide.core.domain.calendar import convert_date_to_day
from topictide.core.errors import JobCancelledError
from topictide.core.pipeline.fit.topic_ids import relink_run

THIRD_WEEK = convert_date_to_day("2024-03-17")
LABELS = ["ferry", "rent", "match"]


@pytest.fixture
def labelled_study(small_study, topic_ids):
    for id, label in zip(topic_ids, LABELS, strict=True):
        small_study.edit().set(id, label=label)
    return small_study


def get_labels_and_slice_counts(study):
    return {topic.id: (topic.get_values("label"), topic.slice_count) for topic in study.view().consolidated}


@pytest.mark.parametrize("plain", [True])
def test_labels_persist_when_the_threshold_is_raised_and_restored(labelled_study, topic_ids, plain):
    before = get_labels_and_slice_counts(labelled_study)
    labelled_study.run(topics=2, plain=plain, threshold=1)
    view = labelled_study.view()
    assert [(view.find_topic(id).label, view.find_topic(id).slice_count) for id in topic_ids] == [
        (label, 1) for label in LABELS
    ]
    detached_topics = [topic for topic in view.consolidated if not topic.label]
    assert len(detached_topics) == 5
    assert [view.get_suggestions(topic) for topic in detached_topics] == [
        [word for word in LABELS if word in topic.format_words(8).split()] for topic in detached_topics
    ]
    labelled_study.run(topics=2, plain=plain)
    assert get_labels_and_slice_counts(labelled_study) == before


@pytest.mark.parametrize("plain", [True])
def test_label_set_under_a_higher_threshold_is_kept_as_a_conflict(labelled_study, topic_ids, plain):
    labelled_study.run(topics=2, plain=plain, threshold=1)
    later = next(
        topic for topic in labelled_study.view().consolidated if topic.first_day == THIRD_WEEK and not topic.label
    )
    labelled_study.edit().set(later.id, label="strike")
    labelled_study.run(topics=2, plain=plain)
    assert labelled_study.view().find_topic(topic_ids[0]).get_values("label") == ["ferry", "strike"]


@pytest.mark.parametrize("plain", [False])
def test_threshold_changes_no_label_of_a_measured_run(labelled_study):
    before = get_labels_and_slice_counts(labelled_study)
    for seed in (0, 1):
        labelled_study.run(topics=2, seed=seed, threshold=1)
        assert get_labels_and_slice_counts(labelled_study) == before


def test_labels_pass_between_measured_and_plain_runs(labelled_study, plain):
    before = get_labels_and_slice_counts(labelled_study)
    assert labelled_study.run(topics=2, plain=not plain) == 2
    assert get_labels_and_slice_counts(labelled_study) == before


@pytest.mark.parametrize("options", [{"seed": 1}, {"slice": "day"}, {"stop_words": "deck"}])
def test_certain_match_inherits_the_id_and_the_label(labelled_study, topic_ids, options, plain):
    assert labelled_study.run(topics=2, plain=plain, **options) == 2
    view = labelled_study.view()
    assert [view.find_topic(id).label for id in topic_ids] == LABELS
    assert all(topic.label in topic.format_words(8).split() for topic in view.consolidated if topic.label)


def test_uncertain_match_is_only_suggested(labelled_study, topic_ids):
    labelled_study.run(topics=2, plain=True, seed=1, threshold=1)
    view = labelled_study.view()
    assert [(topic.label, len(view.get_suggestions(topic))) for topic in view.consolidated] == [("", 1)] * 8
    orphaned_labels = labelled_study.table("labels", where="run=")
    assert dict(zip(orphaned_labels["consolidated"], orphaned_labels["label"], strict=True)) == dict(
        zip(topic_ids, LABELS, strict=True)
    )


def test_merges_and_splits_are_replayed_in_a_new_run(labelled_study, topic_ids, plain):
    editor = labelled_study.edit()
    editor.merge(topic_ids[1], [topic_ids[2]])
    editor.split(topic_ids[0], THIRD_WEEK)
    editor.set(4, label="strike")
    before = get_labels_and_slice_counts(labelled_study)
    labelled_study.run(topics=2, plain=plain, seed=1)
    assert get_labels_and_slice_counts(labelled_study) == before


@pytest.mark.parametrize(("days", "label"), [({"since": "2024-03-17"}, "strike"), ({"until": "2024-03-16"}, "ferry")])
def test_run_on_one_side_of_a_split_inherits_the_label_of_that_side(labelled_study, topic_ids, days, label, plain):
    labelled_study.edit().split(topic_ids[0], THIRD_WEEK)
    labelled_study.edit().set(4, label="strike")
    labelled_study.run(topics=2, plain=plain, **days)
    (ferry,) = (topic for topic in labelled_study.view().consolidated if "ferry" in topic.format_words(8))
    assert ferry.get_values("label") == [label]


def get_ferry_labels(study):
    """Map the first day of each consolidated topic about the ferry to its labels."""
    return {
        topic.first_day: topic.get_values("label")
        for topic in study.view().consolidated
        if "ferry" in topic.format_words(8)
    }


def test_split_persists_through_a_run_that_lacks_one_side(labelled_study, topic_ids, plain):
    labelled_study.edit().split(topic_ids[0], THIRD_WEEK)
    labelled_study.edit().set(4, label="strike")
    labelled_study.run(topics=3, plain=plain, slice="all")
    assert list(get_ferry_labels(labelled_study).values()) == [[]]
    labelled_study.run(topics=2, plain=plain, since="2024-03-17")
    assert get_ferry_labels(labelled_study) == {THIRD_WEEK: ["strike"]}
    labelled_study.run(topics=2, plain=plain, seed=1)
    assert get_ferry_labels(labelled_study) == {THIRD_WEEK - 14: ["ferry"], THIRD_WEEK: ["strike"]}


@pytest.mark.parametrize("options", [{"since": "2024-03-17"}, {"seed": 1}])
def test_split_applies_to_a_run_that_was_fitted_before_it(labelled_study, topic_ids, options, plain):
    labelled_study.run(topics=2, plain=plain, **options)
    editor = labelled_study.edit(1)
    editor.split(topic_ids[0], THIRD_WEEK)
    editor.set(editor.view.edits[-1].value[0], label="strike")
    assert get_ferry_labels(labelled_study)[THIRD_WEEK] == ["strike"]


def test_label_of_a_merged_topic_is_suggested_for_a_run_with_one_part(small_study, topic_ids, plain):
    older_id, newer_id = sorted(topic_ids[1:])
    # The label is stored under the older id, so the new run has only the weeks of the other part.
    days = {"since": "2024-03-17"} if newer_id == topic_ids[2] else {"until": "2024-03-16"}
    small_study.edit().merge(older_id, [newer_id])
    small_study.edit().set(older_id, label="Town")
    small_study.run(topics=2, plain=plain, **days)
    assert small_study.view().get_suggestions(small_study.view().find_topic(newer_id)) == ["Town"]


@pytest.mark.parametrize("week", [0, 3, 4])
def test_labels_persist_when_posts_are_added(labelled_study, topic_ids, weekly_posts, write_posts, week):
    rows = weekly_posts(*[{}] * week, {"ferry": 30, "match" if week else "rent": 20})
    stale_view = labelled_study.view()
    labelled_study.add(write_posts((time, f"{text} 0") for time, text in rows))
    relink_run(labelled_study.catalogue, 1, LinkOptions(threshold=0.25), stale_view.chains)
    view = labelled_study.view()
    assert {topic.id: topic.label for topic in view.consolidated} == dict(zip(topic_ids, LABELS, strict=True))
    assert all(topic.label in topic.format_words(8).split() for topic in view.consolidated)
    assert sum(topic.post_count for topic in view.consolidated) == 450


def test_split_is_rejected_if_posts_were_added_after_the_view_was_read(small_study, topic_ids, write_posts):
    editor = small_study.edit()
    small_study.add(write_posts([("2024-03-04", "ferry pier")]))
    with pytest.raises(TopictideError, match="Posts were added"):
        editor.split(topic_ids[0], THIRD_WEEK)


def test_labels_persist_when_runs_are_deleted(labelled_study, topic_ids, plain):
    before = get_labels_and_slice_counts(labelled_study)
    labelled_study.run(topics=2, plain=plain, seed=1)
    labelled_study.delete(1)
    assert get_labels_and_slice_counts(labelled_study) == before
    with pytest.raises(TopictideError, match=r"3 of your labelled topics.*--force"):
        labelled_study.delete(2)
    labelled_study.delete(2, force=True)
    assert not list(labelled_study.folder.glob("runs/*"))
    assert sorted(labelled_study.table("labels")["label"]) == sorted(LABELS)
    assert labelled_study.run(topics=2, plain=plain) == 3
    assert min(get_labels_and_slice_counts(labelled_study)) > max(topic_ids)


def test_cleared_label_does_not_block_deleting_a_run(small_study, topic_ids):
    small_study.edit().set(topic_ids[0], label="Ferry")
    small_study.edit().set(topic_ids[0], label="")
    small_study.delete(1)
    assert small_study.table("runs").empty


def test_new_run_inherits_the_labels_of_a_run_whose_add_was_cancelled(labelled_study, topic_ids, write_posts, plain):
    def interrupt_fit(progress):
        if (progress.state, progress.stage) == ("running", "fitting"):
            raise KeyboardInterrupt

    with pytest.raises(JobCancelledError):
        labelled_study.add(write_posts([("2024-03-04", "ferry pier")]), progress=interrupt_fit)
    assert labelled_study.run(topics=2, plain=plain, seed=1) == 2
    assert [labelled_study.view().find_topic(id).label for id in topic_ids] == LABELS
