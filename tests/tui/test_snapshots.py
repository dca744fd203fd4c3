"""The main screens, as text. After an intended change, run with UPDATE_SNAPSHOTS=1 and review the diff."""

import os
from pathlib import Path

import pytest

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
KEYS_BY_SCREEN = {
    "corpus": ["1"],
    "runs": ["2"],
    "new-run": ["2", "n"],
    "weekly": ["3", "right", "right"],
    "posts": ["3", "enter"],
    "evolution": ["4", "right_square_bracket"],
    "label": ["5", "home"],
    "lineage": ["5", "home", "v"],
    "trends": ["6"],
    "themes": ["6", "tab", "tab"],
    "continuity": ["6", "tab"],
    "sentiment": ["7"],
    "groups": ["7", "g"],
    "forecast": ["8"],
    "help": ["5", "question_mark"],
}


@pytest.mark.parametrize(
    ("name", "size", "has_colour"), [("80x24", (80, 24), True), ("120x40-no-colour", (120, 40), False)]
)
async def test_screens_match_snapshots(stored_study, open_app, monkeypatch, name, size, has_colour):
    if has_colour:
        monkeypatch.delenv("NO_COLOR", raising=False)
    else:
        monkeypatch.setenv("NO_COLOR", "1")
    snapshots = []
    async with open_app(stored_study.folder.name, size=size) as driver:
        for title, keys in KEYS_BY_SCREEN.items():
            await driver.press_keys(*keys)
            await driver.wait_until(
                lambda: "so far" not in driver.screen_text and "Searching" not in driver.screen_text
            )
            snapshots.append(f"==== {title}\n{driver.screen_text}\n")
            if title in ("new-run", "groups", "help"):
                await driver.press_keys("escape")
    path = SNAPSHOT_DIRECTORY / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text("".join(snapshots), encoding="utf-8")
    assert "".join(snapshots) == path.read_text(encoding="utf-8")


async def test_resized_screen_equals_screen_opened_at_that_size(stored_study, open_app):
    for key in "134567":
        async with open_app(stored_study.folder.name, size=(120, 40)) as driver:
            await driver.press_keys(key)
            await driver.pilot.resize_terminal(80, 24)
            await driver.wait_for_idle()
            resized = driver.screen_text
        async with open_app(stored_study.folder.name, size=(80, 24)) as driver:
            await driver.press_keys(key)
            assert resized == driver.screen_text
