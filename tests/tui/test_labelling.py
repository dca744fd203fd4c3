import pytest


def read_topics(study):
    return study.table("consolidated").set_index("consolidated").fillna({"label": "", "theme": ""})


def read_edit_state(study):
    return study.table("labels").to_csv(), study.table("consolidated").to_csv(), study.build_request([], {}).options


async def select_topic_by_word(driver, word):
    await driver.press_keys("5", "slash")
    await driver.submit_text(word)
    await driver.press_keys("home", "escape")
    return driver.app.workspace.selected_topic.id


async def test_accepting_label_suggestion_saves_and_advances_cursor(stored_study, open_app):
    async with open_app(stored_study) as driver:
        topic_id = await select_topic_by_word(driver, "landlord")
        await driver.press_keys("l", "tab", "enter")
        label = read_topics(stored_study).loc[topic_id, "label"]
        assert set(label.lower().split()) & set(read_topics(stored_study).loc[topic_id, "words"].split())
        assert f"Saved the label of #{topic_id}: {label}" in driver.screen_text
        assert driver.app.workspace.selected_topic.id != topic_id
        assert not driver.app.workspace.selected_topic.label


async def test_prompt_text_does_not_trigger_key_bindings(stored_study, open_app):
    async with open_app(stored_study) as driver:
        topic_id = await select_topic_by_word(driver, "landlord")
        await driver.press_keys("l")
        await driver.submit_text("quit 1x?")
        assert read_topics(stored_study).loc[topic_id, "label"] == "quit 1x?"


async def test_escape_cancels_label_edit(stored_study, open_app):
    async with open_app(stored_study) as driver:
        topic_id = await select_topic_by_word(driver, "ferry")
        await driver.press_keys("l", "z", "escape")
        assert read_topics(stored_study).loc[topic_id, "label"] == "Island ferry"


async def test_theme_is_completed_from_prefix(stored_study, open_app):
    async with open_app(stored_study) as driver:
        topic_id = await select_topic_by_word(driver, "landlord")
        await driver.press_keys("t", "t", "r", "tab", "enter")
        assert read_topics(stored_study).loc[topic_id, "theme"] == "Transport"


@pytest.mark.parametrize(
    ("keys", "is_applied"),
    [
        (["l", "R", "enter"], lambda study, topic_id: read_topics(study).loc[topic_id, "label"] == "R"),
        (["t", "H", "enter"], lambda study, topic_id: read_topics(study).loc[topic_id, "theme"] == "H"),
        (["n", "N", "enter"], lambda study, topic_id: study.view().find_topic(topic_id).note == "N"),
        (["x"], lambda study, topic_id: read_topics(study).loc[topic_id, "junk"]),
        (
            ["m", *"ferry", "tab", "enter"],
            lambda study, topic_id: study.view().find_topic(topic_id).label == "Island ferry",
        ),
        (["s", *"2024-03-20", "enter"], lambda study, topic_id: read_topics(study).loc[topic_id, "slices"] == 2),
        (
            ["w", *"lan", "tab", "enter"],
            lambda study, topic_id: study.build_request([], {}).parse_run_options()[1].stop_words == ("landlord",),
        ),
    ],
    ids=["label", "theme", "note", "junk", "merge", "split", "stop word"],
)
async def test_edit_is_saved_undone_and_redone(stored_study, open_app, keys, is_applied):
    async with open_app(stored_study) as driver:
        topic_id = await select_topic_by_word(driver, "landlord")
        before = read_edit_state(stored_study)
        await driver.press_keys(*keys)
        assert is_applied(stored_study, topic_id)
        await driver.press_keys("u")
        assert read_edit_state(stored_study) == before
        await driver.press_keys("U")
        assert is_applied(stored_study, topic_id)


async def test_rejected_input_stays_in_prompt(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await select_topic_by_word(driver, "landlord")
        await driver.press_keys("m")
        await driver.submit_text("9999")
        assert "No topic has that id" in driver.error_messages[0]
        assert "9999" in driver.screen_text.splitlines()[-2]


async def test_sheet_round_trip_is_one_undo_step(stored_study, open_app, tmp_path):
    async with open_app(stored_study) as driver:
        topic_id = await select_topic_by_word(driver, "ferry")
        await driver.press_keys("e", "enter")
        sheet = tmp_path / "labels.csv"
        sheet.write_bytes(sheet.read_bytes().replace(b"Island ferry", b"Boats").replace(b"Football", b"Sport"))
        await driver.press_keys("i", "enter")
        assert "Changed 2 topics" in driver.screen_text
        assert read_topics(stored_study).loc[topic_id, "label"] == "Boats"
        await driver.press_keys("u")
        assert {"Island ferry", "Football"} <= set(read_topics(stored_study)["label"])


async def test_concurrent_label_is_preserved_and_excluded_from_undo(stored_study, open_app):
    async with open_app(stored_study) as driver:
        topic_id = await select_topic_by_word(driver, "landlord")
        await driver.press_keys("l", *"Mine")
        stored_study.edit().set(topic_id, label="Theirs")
        await driver.wait_until("Theirs")
        await driver.press_keys("enter")
        assert stored_study.view().find_topic(topic_id).get_values("label") == ["Theirs", "Mine"]
        await driver.press_keys("f", "f", "f")
        assert "(two labels)" in driver.cursor_row
        await driver.press_keys("u", "u")
        assert stored_study.view().find_topic(topic_id).get_values("label") == ["Theirs"]


async def test_labels_are_preserved_by_threshold_round_trip(stored_study, open_app):
    before = read_topics(stored_study)
    async with open_app(stored_study) as driver:
        await driver.press_keys("4", *["plus"] * 25)
        await driver.wait_until(lambda: stored_study.view().run.link_options.threshold == 0.7)
        await driver.wait_until(f"{len(read_topics(stored_study))} consolidated topics")
        assert len(read_topics(stored_study)) > len(before)
        assert "Island ferry" in set(read_topics(stored_study)["label"])
        await driver.press_keys(*["minus"] * 25)
        await driver.wait_until(lambda: stored_study.view().run.link_options.threshold == 0.2)
    assert read_topics(stored_study).equals(before)


async def test_label_of_deleted_run_is_suggested_in_next_run(stored_study, open_app):
    for run in (1, 2):
        stored_study.delete(run, force=True)
    stored_study.run(topics=8)
    async with open_app(stored_study) as driver:
        topic_id = await select_topic_by_word(driver, "ferry")
        assert "May be: Island ferry" in driver.screen_text
        assert not read_topics(stored_study).loc[topic_id, "label"]
        await driver.press_keys("l", "tab", "enter")
        assert read_topics(stored_study).loc[topic_id, "label"] == "Island ferry"


@pytest.mark.parametrize("run_numbers", [(1, 2), (2,)])
@pytest.mark.parametrize(
    ("keys", "text"),
    [("5l", "Kept"), ("5t", "Kept"), ("5n", "Kept"), ("3l", "Kept"), ("5m", "2"), ("5s", "2024-03-20")],
)
async def test_prompt_can_be_submitted_after_its_run_is_deleted(stored_study, open_app, keys, text, run_numbers):
    async with open_app(stored_study) as driver:
        await driver.press_keys("2", "end")
        await driver.wait_until(lambda: driver.app.workspace.view.run.number == 2)
        await driver.press_keys(*keys)
        for run_number in run_numbers:
            stored_study.delete(run_number, force=True)
        await driver.wait_until(lambda: len(driver.app.workspace.runs) == 2 - len(run_numbers))
        await driver.submit_text(text)
        assert driver.app.is_running
        if text == "Kept":
            assert "Kept" in stored_study.table("labels").to_csv()


async def test_unapplied_sheet_rows_are_listed(stored_study, open_app, tmp_path):
    (tmp_path / "labels.csv").write_text("consolidated,label,words\n1,Eruption,volcano lava ash\n")
    async with open_app(stored_study) as driver:
        await driver.press_keys("5", "i", "enter")
        assert "Line 2: “Eruption” fits no topic" in driver.screen_text
        await driver.press_keys("escape")
        assert "labelled" in driver.screen_text and not driver.app.screen.prompt
