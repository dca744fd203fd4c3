"""Output to a real pseudo-terminal, which Pilot's screenshots do not cover."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


@pytest.fixture
def terminal(stored_study):
    from benchmarks.terminal import Terminal

    with Terminal("-m", "topictide.tui.cli", "open", str(stored_study.folder), size=(80, 24)) as terminal:
        terminal.wait_for_text("Press 3")
        yield terminal


def press_until(terminal, keys, text):
    terminal.press_keys(keys)
    for _ in range(100):
        if text in terminal.screen:
            return
        terminal.press_keys("")
    pytest.fail(f"Timed out waiting for {text!r}:\n{terminal.screen}")


def test_switching_back_to_a_tab_repaints_it(terminal):
    expected_texts = {"1": "Intake", "2": "Press 3", "3": "Typical posts", "4": "Threshold", "5": "labelled"}
    for key in "121323454515":
        press_until(terminal, key, expected_texts[key])


def test_batched_keys_apply_in_order_and_are_saved_before_confirmation(terminal, stored_study):
    press_until(terminal, "5lquiz\x7ft x\r", "Saved the label")
    terminal.kill()
    assert "quit x" in set(stored_study.table("consolidated")["label"])
