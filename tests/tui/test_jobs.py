"""Loading and running from the app. These start real detached processes."""

import os
import signal

import pytest

from topictide.core import Study
from topictide.core.storage.user_data import get_default_study_directory, list_recent_studies

# Enough slices and topics that the job is still running during the test.
LONG_RUN_OPTIONS = {"slice": "day", "topics": 100, "method": "sliding", "window": 30}


@pytest.fixture
def running_study(study):
    from topictide.core.jobs.detached import start_job

    start_job(study.build_request([], LONG_RUN_OPTIONS))
    yield study
    study.cancel()


async def test_file_is_selected_previewed_reconfigured_and_fitted(open_app, write_posts, weekly_posts, monkeypatch):
    rows = weekly_posts(*[{"ferry": 30, "rent": 30}] * 2)
    path = write_posts([(time, "not this one", text) for time, text in rows], ("time", "text", "remark"))
    monkeypatch.chdir(path.parent)
    async with open_app() as driver:
        await driver.press_keys("o", "enter")
        await driver.wait_until("not this one")
        assert rows[0][0][:10] in driver.screen_text
        await driver.press_keys("down", "enter", *"rem", "tab", "enter")
        await driver.wait_until(rows[0][1])
        await driver.press_keys("home", "enter", "down", "down", "enter", "2", "enter", "s")
        await driver.wait_until("Press 3 to browse")
        await driver.press_keys("3")
        assert "ferry" in driver.screen_text
    assert len(Study(list_recent_studies()[0]).table("topics")) == 4


async def test_added_file_preview_resolves_ambiguous_date_format(open_app, stored_study, write_posts):
    write_posts([("05/06/2024", "ferry pier"), ("05/07/2024", "ferry deck")], name="more.csv")
    async with open_app(stored_study) as driver:
        await driver.press_keys("1", "a", "slash")
        await driver.submit_text("more.csv")
        await driver.wait_until("Say which")
        assert "date-format" in driver.cursor_row
        await driver.press_keys("enter", *"%m/", "tab", "enter")
        await driver.wait_until("2024-05-07")
        await driver.press_keys("home", "enter")
        await driver.wait_until(lambda: driver.app.workspace.progress.state == "finished")
    assert stored_study.table("posts", where="text=ferry deck")["time"].dt.day.tolist() == [7]
    assert "Island ferry" in set(stored_study.table("consolidated")["label"])


async def test_appended_file_is_added_to_its_existing_study(open_app, write_posts, weekly_posts):
    rows = weekly_posts(*[{"ferry": 30, "rent": 30}] * 2)
    path = write_posts(rows[:60], name="grows.csv")
    Study(get_default_study_directory([path])).run(path, topics=2)
    write_posts(rows, name="grows.csv")
    async with open_app(path) as driver:
        await driver.press_keys("enter", "tab", "enter")
        await driver.wait_until("2 weeks · 120 posts")


async def test_study_opens_from_typed_path(open_app, stored_study):
    async with open_app() as driver:
        await driver.press_keys("o", "slash")
        await driver.submit_text("synthetic")
        await driver.wait_until("Island ferry")


async def test_dropped_records_are_listed_with_line_numbers(open_app, new_study, write_posts, weekly_posts):
    study = new_study(write_posts([*weekly_posts({"ferry": 30}), ("someday", "ferry")], name="posts.csv"))
    async with open_app(study) as driver:
        await driver.press_keys("1", "down", "down", "enter")
        assert "posts.csv:32" in driver.cursor_row
        assert "someday" in driver.cursor_row


@pytest.mark.parametrize(("language", "expected_slices"), [("en", "17 weeks"), ("zh", "24 months")])
async def test_demo_runs_and_is_labelled_synthetic(open_app, language, expected_slices):
    async with open_app(demo=language) as driver:
        await driver.wait_until("Press 3 to browse")
        assert expected_slices in driver.screen_text
        assert "synthetic" in driver.screen_text.splitlines()[0]


async def test_detached_job_can_be_reattached_browsed_cancelled_and_resumed(running_study, open_app):
    async with open_app(running_study) as driver:
        await driver.wait_until("posts/s")
    assert running_study.status().state == "running"
    async with open_app(running_study) as driver:
        await driver.wait_until("can be")
        assert "Loss" in driver.screen_text
        await driver.press_keys("3")
        await driver.wait_until("Typical posts")
        await driver.press_keys("2", "x")
        await driver.wait_until("Cancelled")
        assert running_study.table("runs")["status"].tolist() == ["finished", "cancelled"]
        fitted_slice_count = len(running_study.table("slices"))
        await driver.press_keys("r")
        await driver.wait_until(lambda: len(driver.app.workspace.calendar) > fitted_slice_count)
        assert len(driver.app.workspace.runs) == 2


async def test_killed_job_is_reported(running_study, open_app):
    async with open_app(running_study) as driver:
        await driver.wait_until("posts/s")
        os.kill(int(running_study.status().process.split()[0]), signal.SIGKILL)
        await driver.wait_until("The job died")


async def test_failed_run_shows_its_error_message(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("n", *["down"] * 4, "enter")
        await driver.submit_text("2031-01-01")
        await driver.press_keys("s")
        await driver.wait_until("No post is left")
