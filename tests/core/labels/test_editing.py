import pytest

from topictide.core import Study, TopictideError
from topictide.core.domain.calendar import convert_date_to_day
from topictide.core.storage.edits import undo_step

THIRD_WEEK = convert_date_to_day("2024-03-17")


def dump_tables(study):
    return study.table("consolidated").to_csv() + study.table("labels").to_csv()


@pytest.mark.parametrize(
    "edit",
    [
        lambda editor, topic_ids: editor.set(topic_ids[0], label="Boats"),
        lambda editor, topic_ids: editor.set(topic_ids[0], label=""),
        lambda editor, topic_ids: editor.set(topic_ids[0], theme="Transport", note="Look again"),
        lambda editor, topic_ids: editor.set(topic_ids[1], junk=True),
        lambda editor, topic_ids: editor.merge(topic_ids[0], topic_ids[1:]),
        lambda editor, topic_ids: editor.split(topic_ids[0], THIRD_WEEK),
    ],
    ids=["label", "clear", "theme", "junk", "merge", "split"],
)
def test_edit_is_committed_immediately_and_can_be_undone_and_redone(small_study, topic_ids, edit):
    small_study.edit().set(topic_ids[0], label="Ferry")
    before = dump_tables(small_study)
    second_connection = Study(small_study.folder)
    edit(small_study.edit(), topic_ids)
    after = dump_tables(second_connection)
    second_connection.undo()
    assert dump_tables(small_study) == before != after
    second_connection.redo()
    assert dump_tables(small_study) == after
    second_connection.close()


def test_new_edit_clears_the_redo_history(small_study, topic_ids):
    with pytest.raises(TopictideError, match="nothing to undo"):
        undo_step(small_study.catalogue, 7)
    small_study.edit().set(topic_ids[0], label="Ferry")
    assert small_study.undo() == f"label of #{topic_ids[0]}"
    small_study.edit().set(topic_ids[1], label="Rents")
    with pytest.raises(TopictideError, match="nothing to redo"):
        small_study.redo()


def test_a_merge_keeps_the_older_id_and_both_labels_until_one_is_chosen(small_study, topic_ids):
    _, rent_id, match_id = topic_ids
    older_id = min(rent_id, match_id)
    editor = small_study.edit()
    editor.set(rent_id, label="Rents")
    editor.set(match_id, label="Football")
    editor.merge(match_id, [rent_id])
    merged = small_study.view().find_topic(match_id)
    assert (merged.id, merged.slice_count, merged.post_count) == (older_id, 4, 160)
    labels_by_id = {rent_id: "Rents", match_id: "Football"}
    assert merged.get_values("label") == [labels_by_id[id] for id in sorted(labels_by_id)]
    editor.set(match_id, label="Town")
    assert small_study.view().find_topic(rent_id).get_values("label") == ["Town"]


def test_a_split_leaves_the_id_and_label_with_the_earlier_part(small_study, topic_ids):
    small_study.edit().set(topic_ids[0], label="Ferry")
    small_study.edit().split(topic_ids[0], THIRD_WEEK + 3)
    earlier = small_study.view().find_topic(topic_ids[0])
    later = small_study.view().find_topic(4)
    assert (earlier.label, earlier.slice_count, earlier.last_day) == ("Ferry", 2, THIRD_WEEK - 7)
    assert (later.label, later.slice_count, later.first_day) == ("", 2, THIRD_WEEK)


def test_id_of_an_undone_split_is_not_reused(small_study, topic_ids):
    small_study.edit().split(topic_ids[0], THIRD_WEEK)
    small_study.undo()
    small_study.edit().split(topic_ids[1], THIRD_WEEK - 7)
    assert small_study.table("consolidated")["consolidated"].tolist() == [1, 2, 3, 5]


def test_one_editor_replaces_its_own_label(small_study, topic_ids):
    editor = small_study.edit()
    editor.set(topic_ids[0], label="Fery")
    editor.set(topic_ids[0], label="Ferry")
    assert small_study.view().find_topic(topic_ids[0]).get_values("label") == ["Ferry"]


def test_concurrent_editors_do_not_overwrite_each_other(small_study, topic_ids):
    second_connection = Study(small_study.folder)
    first_editor = small_study.edit()
    second_editor = second_connection.edit()
    second_editor.set(topic_ids[0], label="Boats")
    first_editor.set(topic_ids[1], label="Rents")
    step = first_editor.set(topic_ids[0], label="Ferry")
    second_editor.set(topic_ids[0], theme="Transport")
    assert small_study.view().find_topic(topic_ids[0]).get_values("label") == ["Boats", "Ferry"]
    undo_step(small_study.catalogue, step)
    topic = second_connection.view().find_topic(topic_ids[0])
    assert (topic.get_values("label"), topic.theme) == (["Boats"], "Transport")
    second_connection.close()


def test_a_theme_has_one_spelling_and_sums_its_topics_without_junk(small_study, topic_ids):
    small_study.edit().set(topic_ids[0], theme="Town")
    small_study.edit().set(topic_ids[1], theme="town")
    small_study.edit().set(topic_ids[2], theme="TOWN", junk=True)
    themes = small_study.table("themes")
    assert themes[["theme", "posts"]].values.tolist() == [["Town", posts] for posts in (100, 100, 60, 60)]
    assert themes["share"].tolist() == pytest.approx([1, 1, 0.6, 0.6], abs=0.01)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda editor: editor.set(99, label="x"), "no consolidated topic 99"),
        (lambda editor: editor.set(1, lable="x"), "lable"),
        (lambda editor: editor.set(1, label=5), "to text"),
        (lambda editor: editor.set(1, junk="false"), "True or False"),
        (lambda editor: editor.set(1, label="caf\udce9"), "UTF-8"),
        (lambda editor: editor.set(1, theme="Fine", label="x" * 201), "at most 200"),
        (lambda editor: editor.set(1), "Nothing was given"),
        (lambda editor: editor.merge(1, [2, 1]), "already"),
        (lambda editor: editor.split(1, convert_date_to_day("2024-03-09")), "after 2024-03-03"),
        (lambda editor: editor.stop_word("and/or"), "not one word"),
    ],
)
def test_invalid_edit_records_nothing(small_study, edit, message):
    with pytest.raises(TopictideError, match=message):
        edit(small_study.edit())
    assert small_study.view().edits == []


def test_a_stop_word_applies_to_later_runs_even_if_a_file_has_its_name(small_study, tmp_path, monkeypatch, plain):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pier").write_text("landlord")
    small_study.edit().stop_word("Pier")
    assert small_study.run(topics=2, plain=plain) == 2
    words = " ".join(small_study.table("topics")["words"]).split()
    assert "pier" not in words and "landlord" in words
    small_study.undo()
    assert small_study.run(topics=2, plain=plain) == 1


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_merged_junk_does_not_hide_a_labelled_topic(small_study, order):
    junk_id, labelled_id = (index + 1 for index in order)
    small_study.edit().set(junk_id, junk=True, label="Spam")
    small_study.edit().set(labelled_id, label="Bus strike")
    small_study.edit().merge(labelled_id, [junk_id])
    merged = small_study.view().find_topic(1)
    assert (merged.junk, merged.label) == (False, "Bus strike")
    small_study.edit().set(1, junk=True)
    assert small_study.view().find_topic(1).junk


@pytest.mark.parametrize("plain", [True])
def test_junk_that_a_lower_threshold_links_does_not_hide_a_labelled_topic(small_study, topic_ids, plain):
    small_study.run(topics=2, plain=plain, threshold=1)
    later = next(
        topic
        for topic in small_study.view().consolidated
        if topic.first_day == THIRD_WEEK and "ferry" in topic.format_words()
    )
    small_study.edit().set(topic_ids[0], junk=True)
    small_study.edit().set(later.id, label="Ferry")
    small_study.run(topics=2, plain=plain)
    assert not small_study.view().find_topic(topic_ids[0]).junk
    small_study.edit().set(topic_ids[0], junk=True)
    assert small_study.view().find_topic(topic_ids[0]).junk
