"""Every feature, as a command and through the Python API, on a small input and a large one.

Each step is a fresh process on a study of its own interface. A command's time includes starting Python and the
imports. The API's is that of the call alone, as in a notebook that has already made one run.
"""

import argparse
import shlex
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import REDDIT, get_corpus_path
from benchmarks.processes import measure_process
from topictide.sample_data import get_sample_path

# A command's arguments and the call that does the same. S is the study, and the files are in the working directory.
STEPS = {
    "run": ("run posts.csv --study S", "study.run('posts.csv')"),
    "the same run again": ("run posts.csv --study S", "study.run('posts.csv')"),
    "relink": ("run S --threshold 0.25", "study.run(threshold=0.25)"),
    "run, Sliding": ("run S --method sliding", "study.run(method='sliding')"),
    "run, LDA": ("run S --method lda", "study.run(method='lda')"),
    "run, automatic K": ("run S --topics auto", "study.run(topics='auto')"),
    "run, negative posts": (
        "run S --where sentiment=negative --slice all",
        "study.run(where='sentiment=negative', slice='all')",
    ),
    "stability, 3 seeds": ("run S --stability 3", "study.run(stability=3)"),
    "add a tenth": ("add S later.csv", "study.add('later.csv')"),
    "compare": ("compare S 1 2", "study.compare(1, 2), study.found_only_by(1, 2), study.found_only_by(2, 1)"),
    "label": ("label S 1 First", "study.edit().set(1, label='First')"),
    **{
        f"show {table}": (f"show S {table} --format csv", f"study.table('{table}')")
        for table in ("consolidated", "posts", "sources", "sentiment", "turning-points", "group-words", "forecast")
    },
    "export": ("export S out", "study.export('out')"),
    "train fast": ("train labelled.csv --kind fast --out own", "train('labelled.csv', 'own', kind='fast')"),
    "evaluate": ("evaluate labelled.csv", "evaluate('labelled.csv')"),
    "score, own fast model": ("score S --model own", "study.score(model='own')"),
    "score, bert, 10 a day": ("score S --model bert --per-day 10", "study.score(model='bert', per_day=10)"),
}
_API_SCRIPT = """
import sys, time
from topictide.core import Study, evaluate, train
import topictide.core.pipeline.fit.planning, topictide.core.tables.registry, pandas
study = Study('S')
start_time = time.perf_counter()
{call}
open('seconds', 'w').write(str(time.perf_counter() - start_time))
"""


def _load_posts(case: str) -> pl.DataFrame:
    if case == "small":
        return pl.read_csv(get_sample_path(), infer_schema=False)
    return pl.read_csv(get_corpus_path(REDDIT), infer_schema=False).rename({"date": "time"}).sort("time")


def _measure_steps(case: str) -> Iterator[dict[str, str]]:
    posts = _load_posts(case)
    labelled = pl.read_csv(get_corpus_path("en_train.csv.gz", "labelled"))
    with tempfile.TemporaryDirectory() as command_directory, tempfile.TemporaryDirectory() as api_directory:
        for directory in (command_directory, api_directory):
            posts[: len(posts) * 9 // 10].write_csv(Path(directory, "posts.csv"))
            posts[len(posts) * 9 // 10 :].write_csv(Path(directory, "later.csv"))
            labelled[: 1000 if case == "small" else None].write_csv(Path(directory, "labelled.csv"))
        for name, (arguments, call) in STEPS.items():
            if "bert" in name and not find_spec("peft"):
                continue
            environment = {"XDG_DATA_HOME": command_directory}
            command_cost = measure_process(
                "-m", "topictide.tui.cli", *shlex.split(arguments), environment=environment, directory=command_directory
            )
            api_cost = measure_process("-c", _API_SCRIPT.format(call=call), directory=api_directory)
            yield {
                f"{len(posts):,} posts": name,
                "command, s": f"{command_cost.seconds:.1f}",
                "its MB": f"{command_cost.megabytes:,.0f}",
                "API, s": f"{float(Path(api_directory, 'seconds').read_text()):.2f}",
                "its process's MB": f"{api_cost.megabytes:,.0f}",
            }


if __name__ == "__main__":
    for case in parse_case_arguments(argparse.ArgumentParser(description=__doc__), ("small", "large")).cases:
        print_table(_measure_steps(case))
