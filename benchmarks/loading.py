"""Everything that `topictide run` does before fitting, for each container and platform at two sizes.

Both sides are timed as whole fresh processes, imports included, with warm caches. topictide also takes a checksum,
finds duplicates and writes the study to disk; the peers stop at a matrix of counts in memory.
Memory levels off at about 200,000 posts: --scale 20 puts every case past that.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import load_congress_posts, load_weibo_posts
from benchmarks.exports import WRITERS, Writer
from benchmarks.processes import ProcessCost, measure_process
from benchmarks.splicing import generate_spliced_posts

# Adding posts to a study that has no run loads them and fits nothing.
_LOAD_SCRIPT = """
import sys
from pathlib import Path
from topictide.core.pipeline.main import JobRequest, execute_request
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.metadata import Metadata
execute_request(JobRequest(sys.argv[1], [sys.argv[2]], purpose="add"), ProgressReporter())
assert Metadata(Catalogue(Path(sys.argv[1]))).intake_counts["kept"] == int(sys.argv[3]), "some posts were not kept"
"""


class LoadBenchmarkCase(NamedTuple):
    write: Writer
    post_count: int = 100_000  # the larger size
    load_source: Callable[[], pl.DataFrame] = load_congress_posts
    peer: str | None = None


CASES = {name: LoadBenchmarkCase(write) for name, write in WRITERS.items()} | {
    "csv": LoadBenchmarkCase(WRITERS["csv"], 2_000_000, peer="pandas + CountVectorizer"),
    "parquet": LoadBenchmarkCase(WRITERS["parquet"], 5_000_000),
    "twitter-v1": LoadBenchmarkCase(WRITERS["twitter-v1"], 500_000, peer="json.loads + CountVectorizer"),
    "weibo": LoadBenchmarkCase(WRITERS["weibo"], 100_000, load_weibo_posts),
    "chinese": LoadBenchmarkCase(WRITERS["csv"], 100_000, load_weibo_posts, "jieba + CountVectorizer"),
}


def _measure_load(path: Path, post_count: int) -> ProcessCost:
    with tempfile.TemporaryDirectory() as study:
        return measure_process("-c", _LOAD_SCRIPT, study, path, str(post_count))


def _measure_case(name: str, scale: float, with_peer: bool) -> dict[str, str]:
    case = CASES[name]
    post_count = round(case.post_count * scale)
    source_posts = case.load_source()
    with tempfile.TemporaryDirectory() as directory:
        path = case.write(pl.concat(generate_spliced_posts(source_posts, post_count // 10)), Path(directory))
        small_cost = _measure_load(path, post_count // 10)
        path = case.write(pl.concat(generate_spliced_posts(source_posts, post_count)), Path(directory))
        large_cost = _measure_load(path, post_count)
        peer_cost = measure_process("-m", "benchmarks.peers", case.peer, path) if case.peer and with_peer else None
        return {
            "case": name,
            "posts": f"{post_count // 10:,}; {post_count:,}",
            "file MB": f"{path.stat().st_size / 1e6:,.0f}",
            "seconds": f"{small_cost.seconds:.2f}; {large_cost.seconds:.2f}",
            "peak MB": f"{small_cost.megabytes:,.0f}; {large_cost.megabytes:,.0f}",
            "posts/s": f"{post_count / large_cost.seconds:,.0f}",
            "peer": f"{case.peer}: {peer_cost.seconds:.1f} s, {peer_cost.megabytes:,.0f} MB" if peer_cost else "",
            "times faster": f"{peer_cost.seconds / large_cost.seconds:.1f}" if peer_cost else "",
        }


def _compile_kernels() -> None:
    """Compile the kernels, the Chinese ones too, so that no case pays for that."""
    with tempfile.TemporaryDirectory() as directory:
        _measure_load(
            WRITERS["csv"](next(generate_spliced_posts(load_weibo_posts().head(100), 100)), Path(directory)), 100
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiply every case's number of posts")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parse_case_arguments(parser, CASES)
    _compile_kernels()
    print("Whole fresh processes, imports included on both sides. File size, rate and peer are of the larger size.\n")
    print_table(_measure_case(name, arguments.scale, not arguments.no_peers) for name in arguments.cases)


if __name__ == "__main__":
    main()
