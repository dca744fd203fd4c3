"""The app in a pseudo-terminal: the time to its first frame, each key's latency, and its output while idle."""

import argparse
import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import CONGRESS, get_corpus_path
from benchmarks.terminal import Terminal
from topictide.core import Study

UP = "\x1b[A"
DOWN = "\x1b[B"
RIGHT = "\x1b[C"
LEFT = "\x1b[D"
PAGE_DOWN = "\x1b[6~"
TAB = "\t"
ENTER = "\r"
# As terminals with the kitty keyboard protocol send it. A bare escape byte makes every program wait for more.
ESCAPE = "\x1b[27u"

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("help")
Empty().run()
"""
COMMAND = ("-m", "topictide.tui.cli")

# For each screen, the keys that open it and the keys that are timed there.
SCREENS = {
    "Switching": ([], [*"13456782", "?", ESCAPE] * 4),
    "Corpus": (["1"], [*[DOWN] * 4, ENTER, DOWN, ESCAPE, *[UP] * 4] * 3),
    "Runs": (["2"], ["n", DOWN, RIGHT, DOWN, DOWN, ESCAPE] * 5),
    "Weekly": (["3"], [RIGHT, RIGHT, DOWN, DOWN, UP, "r", "R", RIGHT] * 5),
    "Posts": (["3", ENTER], [DOWN, DOWN, PAGE_DOWN, UP, "\x1b[H"] * 6),
    "Evolution": (["4"], [DOWN, RIGHT, "n", "]", "]", "+", UP, "-"] * 5),
    "Lineage": (["5", "\x1b[H", "v"], [DOWN, DOWN, UP] * 10),
    "Label": (["5"], [DOWN, "l", TAB, ENTER, "t", "a", ENTER, "x", "u", "o", PAGE_DOWN] * 4),
    "Trends": (["6"], [RIGHT, RIGHT, DOWN, "+", "c", LEFT, "-", TAB] * 5),
    "Sentiment": (["7"], [RIGHT, DOWN, "+", "]", LEFT, DOWN, "[", "-"] * 5),
    "Groups": (["7", "g"], [DOWN, DOWN, RIGHT, UP, LEFT] * 6),
    "Forecast": (["8"], [DOWN, LEFT, "+", UP, RIGHT, "-"] * 5),
    "Check": (["7", "c"], [*"123u"] * 8),
    "Search": ([ESCAPE, "3", "/", "health", ENTER], [DOWN, DOWN, UP] * 10),
}


def measure_first_frames(study: Path, size: tuple[int, int], repeat_count: int = 9) -> Iterator[dict[str, object]]:
    programs = {
        "An empty Textual app": ("-c", EMPTY_APP),
        "`topictide`": COMMAND,
        "`topictide open STUDY`": (*COMMAND, "open", str(study)),
    }
    seconds: dict[str, list[float]] = {name: [] for name in programs}
    for _ in range(repeat_count):
        for name, arguments in programs.items():
            with Terminal(*arguments, size=size) as terminal:
                seconds[name].append(terminal.wait_for_text("help"))
    medians = {name: statistics.median(samples) for name, samples in seconds.items()}
    for name, median in medians.items():
        yield {
            "first frame": name,
            "ms": f"{median * 1000:.0f}",
            "ratio": f"{median / next(iter(medians.values())):.2f}",
        }


def measure_key_latencies(study: Path, size: tuple[int, int], screens: list[str]) -> Iterator[dict[str, object]]:
    with Terminal(*COMMAND, "open", str(study), size=size) as terminal:
        terminal.wait_for_text("Press 3")
        terminal.press_keys("", idle_timeout=2)
        for name in screens:
            navigation_keys, timed_keys = SCREENS[name]
            for key in navigation_keys:
                terminal.press_keys(key, idle_timeout=3 if name in ("Sentiment", "Groups", "Forecast") else 0.6)
            responses = [response for key in timed_keys if (response := terminal.press_keys(key))]
            first_frame_seconds, last_frame_seconds, byte_counts = np.array(responses).T
            terminal.press_keys("", idle_timeout=0.5)
            idle_response = terminal.press_keys("", idle_timeout=1.5)
            yield {
                "screen": name,
                "keys": len(responses),
                "median ms": f"{np.median(first_frame_seconds) * 1000:.0f}",
                "95th percentile ms": f"{np.percentile(first_frame_seconds, 95) * 1000:.0f}",
                "with posts read, 95th": f"{np.percentile(last_frame_seconds, 95) * 1000:.0f}",
                "median kB a key": f"{np.median(byte_counts) / 1000:.1f}",
                "bytes when idle": idle_response.byte_count if idle_response else 0,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="120x40")
    parser.add_argument("--slice", default="week")
    arguments = parse_case_arguments(parser, ["start", *SCREENS])
    width, height = map(int, arguments.size.split("x"))
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_DATA_HOME"] = directory
        study = Study(Path(directory, "congress"))
        study.run(get_corpus_path(CONGRESS), slice=arguments.slice)
        if "start" in arguments.cases:
            print_table(measure_first_frames(study.folder, (width, height)))
        print_table(
            measure_key_latencies(study.folder, (width, height), [name for name in arguments.cases if name in SCREENS])
        )


if __name__ == "__main__":
    main()
