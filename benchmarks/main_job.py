"""The whole `topictide run` command, from a file to consolidated topics, as a fresh process on a new study."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import CONGRESS, COVID_WINDOW, get_corpus_path, load_congress_posts
from benchmarks.processes import ProcessCost, measure_process
from benchmarks.splicing import generate_spliced_posts, write_posts
from topictide.sample_data import get_sample_path

_PEER = "pandas + TfidfVectorizer + MiniBatchNMF"
_CONGRESS_OPTIONS = {
    "covid": (f"--since={COVID_WINDOW[0]}", f"--until={COVID_WINDOW[1]}"),
    "congress-weeks": (),
    "congress-days": ("--slice=day",),
}
CASES = ("demo", "demo-cold", *_CONGRESS_OPTIONS, "spliced")


def _measure_run(path: Path, *options: str, use_empty_kernel_cache: bool = False) -> ProcessCost:
    with tempfile.TemporaryDirectory() as directory:
        # The study must stay out of the user's list of recent ones.
        environment = {"XDG_DATA_HOME": f"{directory}/data"}
        if use_empty_kernel_cache:
            environment["NUMBA_CACHE_DIR"] = f"{directory}/kernels"
        command = ("-m", "topictide.tui.cli", "run", path, "--study", f"{directory}/study", *options)
        return measure_process(*command, environment=environment)


def _format_row(name: str, cost: ProcessCost, topictide_cost: ProcessCost | None = None) -> dict[str, str]:
    return {
        "case": name,
        "seconds": f"{cost.seconds:.2f}",
        "peak MB": f"{cost.megabytes:,.0f}",
        "topictide is faster by": f"{cost.seconds / topictide_cost.seconds:.1f}x" if topictide_cost else "",
    }


def _measure_case(case: str, post_count: int, with_peer: bool) -> Iterator[dict[str, str]]:
    if case in _CONGRESS_OPTIONS:
        yield _format_row(case, _measure_run(get_corpus_path(CONGRESS), *_CONGRESS_OPTIONS[case]))
    elif case == "spliced":
        with tempfile.TemporaryDirectory() as directory:
            path = write_posts(generate_spliced_posts(load_congress_posts(), post_count), Path(directory, "posts.csv"))
            # A shared machine's speed drifts, so topictide runs both before and after the peer.
            costs = [_measure_run(path, "--no-sentiment") for _ in range(3)]
            peer_cost = measure_process("-m", "benchmarks.peers", _PEER, path) if with_peer else None
            costs += [_measure_run(path, "--no-sentiment") for _ in range(2)]
            topictide_cost = sorted(costs)[len(costs) // 2]
            yield _format_row(f"{post_count:,} spliced posts, with no sentiment: the median of five", topictide_cost)
            yield _format_row("the same with sentiment", _measure_run(path))
            yield _format_row(
                "the same on one thread, with no sentiment", _measure_run(path, "--no-sentiment", "--threads=1")
            )
            if peer_cost:
                yield _format_row(f"the same with {_PEER}", peer_cost, topictide_cost)
    else:
        yield _format_row(case, _measure_run(get_sample_path(), use_empty_kernel_cache=case == "demo-cold"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, default=2_000_000, help="how many spliced posts")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parse_case_arguments(parser, CASES)
    _measure_run(get_sample_path())
    print("Whole fresh processes, imports included. Only demo-cold compiles the kernels. The demo is synthetic.\n")
    print_table(row for case in arguments.cases for row in _measure_case(case, arguments.posts, not arguments.no_peers))


if __name__ == "__main__":
    main()
