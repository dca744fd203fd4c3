"""The sentiment curve against known true curves, and the time that it and the forecast take on the congress corpus."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import CONGRESS, get_corpus_path
from benchmarks.planted_curves import SHAPES, evaluate_curves, generate_series
from topictide.core import Study
from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
from topictide.core.stats.smoothing import SmootherSelector
from topictide.core.storage.scores import find_scorer


def measure_accuracy() -> Iterator[dict[str, str]]:
    for day_count in (120, 365, 731):
        series = [generate_series(shape, day_count, seed) for shape in SHAPES for seed in range(50)]
        for basis in ("auto", "bernstein", "spline"):
            error_ratio, coverage = evaluate_curves(
                [SmootherSelector(daily).select_smoother(basis).fit_curve() for daily, _ in series], series
            )
            yield {
                "days": day_count,
                "basis": basis,
                "error against the 7-day mean's": f"{error_ratio:.2f}",
                "covered": f"{coverage:.1%}",
            }


def measure_congress_timings() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as directory, Study(Path(directory, "study")) as study:
        study.run(get_corpus_path(CONGRESS))
        daily = SentimentAggregates(study.view(), find_scorer(study.catalogue)).daily
        selector = SmootherSelector(daily)
        selector.select_smoother("auto").fit_curve()
        operations = {
            "The curve from nothing": (20, lambda: SmootherSelector(daily).select_smoother("auto").fit_curve()),
            "The curve at another degree": (20, lambda: selector.select_smoother("auto", 30).fit_curve(30)),
            "The forecast": (1, lambda: study.table("forecast-errors")),
            "The forecast again": (1, lambda: study.table("forecast-errors")),
        }
        for name, (repeat_count, operation) in operations.items():
            times = []
            for _ in range(repeat_count):
                start_time = time.perf_counter()
                result = operation()
                times.append(time.perf_counter() - start_time)
            yield {"work on 731 days": name, "ms": f"{1000 * np.median(times):,.1f}"}
        print()
        print_table(result.round(4).to_dict("records"))
        print(*result.attrs["remarks"], sep="\n")


CASES = {"accuracy": measure_accuracy, "congress": measure_congress_timings}

if __name__ == "__main__":
    for case in parse_case_arguments(argparse.ArgumentParser(description=__doc__), CASES).cases:
        print_table(CASES[case]())
