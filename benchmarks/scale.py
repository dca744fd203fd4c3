"""Time and memory at one size and at ten times that size, in four shapes, and the app on the largest study."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks import app
from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import load_congress_posts
from benchmarks.processes import ProcessCost, measure_process
from benchmarks.splicing import generate_spliced_posts, write_posts
from benchmarks.terminal import Terminal

PAPER_POST_COUNT = 60_320_000
_STRETCHED_DAY_COUNT = 5000
_ADDED_POST_COUNTS = (350_000, 3_500_000)
_START_TIME = pl.datetime(2020, 3, 1, time_zone="UTC")
# The disk space for one post, as input and in the study with its scores and two runs.
_BYTES_PER_POST = 430
CASES = ("weeks", "days", "files")


def _write_input(case: str, post_count: int, directory: Path) -> Path:
    frames = generate_spliced_posts(load_congress_posts(), post_count)
    if case == "weeks":
        return write_posts(frames, directory / "posts.parquet")
    # The 17 weeks are stretched over 5,000 days.
    stretched_time = (_START_TIME + (pl.col("time") - _START_TIME) * (_STRETCHED_DAY_COUNT / 119)).dt.cast_time_unit(
        "us"
    )
    if case == "days":
        return write_posts((frame.with_columns(time=stretched_time) for frame in frames), directory / "posts.parquet")
    (directory / "posts").mkdir()
    for frame in frames:
        for (name,), part in frame.group_by(stretched_time.dt.date().alias("file")):
            path = directory / f"posts/{name}.csv"
            with path.open("ab") as file:
                part.write_csv(file, include_header=not path.stat().st_size, datetime_format="%Y-%m-%d %H:%M:%S")
    return directory / "posts"


def _write_later_week(week_index: int, post_count: int, directory: Path) -> Path:
    """Write posts whose 17 weeks are compressed into the week `week_index` after the corpus."""
    times = (_START_TIME + pl.duration(weeks=17 + week_index) + (pl.col("time") - _START_TIME) / 17).dt.cast_time_unit(
        "us"
    )
    frames = generate_spliced_posts(load_congress_posts(), post_count, seed=1 + week_index)
    ids = f"week{week_index}-" + pl.col("id")
    return write_posts((frame.with_columns(id=ids, time=times) for frame in frames), directory / "later.parquet")


def _measure_steps(case: str, post_count: int, directory: Path) -> Iterator[tuple[str, ProcessCost]]:
    def measure_command(*arguments: str | Path) -> ProcessCost:
        return measure_process(*app.COMMAND, *arguments, environment={"XDG_DATA_HOME": str(directory)})

    source = _write_input(case, post_count, directory)
    study = directory / "study"
    name = {"weeks": "File to topics", "days": "5,000 daily slices", "files": "A folder of 5,000 files"}[case]
    yield (
        name,
        measure_command(
            "run", source, "--study", study, "--no-sentiment", "--slice", "day" if case == "days" else "week"
        ),
    )
    if source.is_dir():
        shutil.rmtree(source)
    else:
        source.unlink()
    if case == "weeks":
        yield "Fast sentiment", measure_command("score", study)
        yield "A second run, in one slice", measure_command("run", study, "--slice", "all")
        measure_command("run", study)
        for week_index, added_count in enumerate(_ADDED_POST_COUNTS):
            yield (
                f"Adding a week of {added_count:,} posts",
                measure_command("add", study, _write_later_week(week_index, added_count, directory)),
            )


def _measure_app_latencies(study: Path) -> Iterator[dict[str, str]]:
    """Measure the time from a key press to the text that shows its result."""
    with Terminal(*app.COMMAND, "open", str(study), size=(120, 40)) as terminal:
        yield {
            "in the app": "The run's topics, from the start",
            "ms": f"{1000 * terminal.wait_for_text('Press 3'):,.0f}",
        }
        terminal.press_keys("", idle_timeout=2)
        for name, setup_keys, keys, text in (
            ("A topic's typical posts, the first time", "", "3", "t.co/"),
            ("The next topic's posts and then its sources", "", app.DOWN, "· top authors"),
            ("A topic's list of posts", "", app.ENTER, "2020-03-0"),
            ("A search's first hits", app.ESCAPE + "/vaccine", app.ENTER, "· "),
            ("The sentiment curve, the first time", "", "7", "Turning points"),
        ):
            terminal.press_keys(setup_keys, idle_timeout=1)
            start_time = time.perf_counter()
            terminal.send_keys(keys)
            terminal.wait_for_text(text)
            yield {"in the app": name, "ms": f"{1000 * (time.perf_counter() - start_time):,.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=PAPER_POST_COUNT, help="the larger size")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to keep the larger study of weeks in")
    arguments = parse_case_arguments(parser, CASES)
    required_bytes = arguments.posts * _BYTES_PER_POST
    if shutil.disk_usage(tempfile.gettempdir()).free < required_bytes:
        raise SystemExit(
            f"This needs {required_bytes / 1e9:.0f} GB in {tempfile.gettempdir()}. Set TMPDIR, or lower --posts."
        )
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as small_directory, tempfile.TemporaryDirectory() as large_directory:
            small_costs = dict(_measure_steps(case, arguments.posts // 10, Path(small_directory)))
            print_table(
                {
                    f"{arguments.posts // 10:,} and {arguments.posts:,} posts": name,
                    "seconds": f"{small_costs[name].seconds:.1f}; {cost.seconds:.1f}",
                    "times as long": f"{cost.seconds / small_costs[name].seconds:.1f}",
                    "peak MB": f"{small_costs[name].megabytes:,.0f}; {cost.megabytes:,.0f}",
                    "times as much": f"{cost.megabytes / small_costs[name].megabytes:.2f}",
                }
                for name, cost in _measure_steps(case, arguments.posts, Path(large_directory))
            )
            if case == "weeks":
                study = Path(
                    shutil.move(Path(large_directory, "study"), arguments.keep)
                    if arguments.keep
                    else Path(large_directory, "study")
                )
                print_table(app.measure_first_frames(study, (120, 40), 5))
                print_table(_measure_app_latencies(study))
                print_table(app.measure_key_latencies(study, (120, 40), list(app.SCREENS)))


if __name__ == "__main__":
    main()
