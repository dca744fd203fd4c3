"""The event loop never waits for the study's database."""

import asyncio
import sqlite3
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from topictide.core.storage.checks import read_checks

LOCK_SCRIPT = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute("BEGIN " + sys.argv[2])
print("locked", flush=True)
sys.stdin.read()
"""


@contextmanager
def hold_write_lock(study, mode="IMMEDIATE"):
    """Hold the lock in another process until the block ends."""
    command = [sys.executable, "-c", LOCK_SCRIPT, str(study.folder / "study.sqlite"), mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "locked\n"
        yield


def read_labels(study, topic_id):
    return study.view().find_topic(topic_id).get_values("label")


@pytest.mark.parametrize("mode", ["IMMEDIATE", "EXCLUSIVE"])
async def test_edits_under_a_write_lock_keep_keys_working_and_apply_in_order(stored_study, open_app, mode):
    async with open_app(stored_study) as driver:
        await driver.press_keys("5", "home")
        first_id = driver.app.workspace.topic_id
        with hold_write_lock(stored_study, mode):
            await driver.pilot.press("l", *"One", "enter")
            second_id = driver.app.workspace.topic_id
            await driver.pilot.press("l", *"Two", "enter")
            third_id = driver.app.workspace.topic_id
            await driver.pilot.press("l", *"Three", "enter", "u", "home", "l", *"Last", "enter")
            assert len({first_id, second_id, third_id}) == 3
            assert "Saving…" in driver.screen_text and "Saved" not in driver.screen_text
            await driver.pilot.press("4")
            assert "Threshold" in driver.screen_text
        await driver.wait_until(f"Saved the label of #{first_id}: Last")
        assert read_labels(stored_study, first_id) == ["Last"]
        assert read_labels(stored_study, second_id) == ["Two"]
        assert read_labels(stored_study, third_id) == []


async def test_reads_continue_while_an_edit_waits_for_the_lock(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("5", "home")
        with hold_write_lock(stored_study):
            await driver.pilot.press("l", *"One", "enter", "l", "tab")
            assert driver.app.focused.value
            assert driver.app.write_queue.is_busy


async def test_quit_waits_for_queued_edits(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("5", "home")
        topic_id = driver.app.workspace.topic_id
        with hold_write_lock(stored_study):
            await driver.pilot.press("l", *"Kept", "enter")
            quit_task = asyncio.create_task(driver.app.action_quit())
            await driver.pilot.pause(0)
            assert not quit_task.done()
        await quit_task
        assert read_labels(stored_study, topic_id) == ["Kept"]


async def test_edit_rejected_in_the_background_reopens_its_prompt(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("5", "home")
        with hold_write_lock(stored_study):
            await driver.pilot.press("n", "x", "enter", "w", *"a b", "enter")
            assert not driver.app.screen.prompt
        await driver.wait_until(lambda: driver.error_messages)
        assert "not one word" in driver.error_messages[0]
        assert driver.app.focused.value == "a b"


async def test_blind_checks_under_a_write_lock_apply_in_order(study, open_app):
    async with open_app(study) as driver:
        await driver.press_keys("7", "c")
        await driver.wait_until("0 checked")
        with hold_write_lock(study):
            await driver.pilot.press("1", "2", "u", "3")
        await driver.wait_for_idle()
        assert list(read_checks(study.catalogue).values()) == ["negative", "positive"]
        assert "Space skip" in driver.screen_text


async def test_no_screen_runs_sql_on_the_event_loop(stored_study, open_app, monkeypatch):
    statements_by_thread = {}
    connect = sqlite3.connect

    def record_statement(statement):
        statements_by_thread.setdefault(threading.get_ident(), []).append(statement)

    def connect_with_trace(*arguments, **keywords):
        connection = connect(*arguments, **keywords)
        connection.set_trace_callback(record_statement)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_trace)
    key_sequences = [
        "1 down down enter 2 c escape n escape 3 enter 4 plus 6 tab tab 8",
        "5 f f f f f f l A enter x u U m tab enter v escape",
        "7 c 1 u enter escape f tab enter g b tab enter escape E down right escape s escape",
        "2 up enter 2 a 3 slash a enter",
    ]
    async with open_app(stored_study) as driver:
        for key in " ".join(key_sequences).split():
            await driver.press_keys(key)
    assert statements_by_thread
    assert statements_by_thread.get(threading.get_ident()) is None
