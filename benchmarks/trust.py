"""Whether the topics can be trusted: coherence beside the peers, planted events, floods, and automatic K."""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import WEEKLY_CORPORA, load_weekly_posts
from benchmarks.planted_topics import generate_slice, inject_events, inject_flood, score_injected_events
from benchmarks.weekly_peers import PEERS, WeeklyCorpus
from topictide.core import Study

TOPICTIDE_METHODS = {
    "Rolling": {},
    "Rolling, with no pauses": {"pause": 0},
    "Sliding": {"method": "sliding"},
    "Plain Rolling": {"plain": True},
    "LDA": {"method": "lda"},
    "BERT-LDA": {"method": "bert-lda"},
}
# Methods whose names contain one of these take minutes, or do not depend on the seed.
_SINGLE_SEED_METHODS = ("LDA", "scikit-learn", "BERTopic")
_EVENT_METHODS = ("Rolling", "Sliding", "Plain Rolling")
# An event has its own consolidated topic if the best one's F1 is above this.
_MIN_EVENT_F1 = 0.5


@contextmanager
def _open_temporary_study() -> Iterator[Study]:
    with tempfile.TemporaryDirectory() as directory, Study(Path(directory, "study")) as study:
        yield study


def _fit_topics(study: Study, posts: pl.DataFrame, **options: object) -> int:
    return study.run(posts["time", "text"], no_sentiment=True, keep_duplicates=True, **options)


def _format_mean_and_range(values: list[float], decimal_count: int) -> str:
    mean = f"{np.mean(values):.{decimal_count}f}"
    if len(values) == 1:
        return mean
    return f"{mean} ({min(values):.{decimal_count}f} to {max(values):.{decimal_count}f})"


def _fit_peer(
    name: str, corpus: str, weeks: list[WeeklyCorpus], seed: int, cache_directory: Path | None
) -> tuple[list, float]:
    """Return the peer's weekly topics and the seconds that they took, from `cache_directory` if they are there."""
    path = cache_directory and cache_directory / f"{corpus} {name} {seed}.json"
    if path and path.exists():
        return json.loads(path.read_text(encoding="utf-8"))
    start_time = time.perf_counter()
    result = PEERS[name](weeks, seed), time.perf_counter() - start_time
    if path:
        path.write_text(json.dumps(result), encoding="utf-8")
    return result


def measure_coherence(arguments: argparse.Namespace) -> Iterator[dict[str, str]]:
    for corpus in arguments.corpora:
        posts = load_weekly_posts(corpus)
        weeks = [WeeklyCorpus(week_posts["text"]) for week_posts in posts.partition_by("week")]

        def compute_mean_npmi(topics: list, weeks: list[WeeklyCorpus] = weeks) -> float:
            return float(np.mean([week.compute_npmi(words) for week, words in zip(weeks, topics, strict=True)]))

        def list_seeds(name: str) -> range:
            return range(1 if any(part in name for part in _SINGLE_SEED_METHODS) else arguments.seeds)

        with _open_temporary_study() as study:
            for name, options in TOPICTIDE_METHODS.items():
                npmis = []
                rows = []
                for seed in list_seeds(name):
                    run_number = _fit_topics(study, posts, seed=seed, **options)
                    view = study.view(run_number)
                    npmis.append(
                        compute_mean_npmi(
                            [[topic.get_top_words(10) for topic in time_slice.topics] for time_slice in view.slices]
                        )
                    )
                    rows.append(
                        study.table("quality", run=run_number).iloc[0].to_dict() | {"seconds": view.run.elapsed_seconds}
                    )
                decimals_by_column = {"evolution_score": 2, "significant": 0, "duration": 1, "seconds": 1}
                yield {"corpus": corpus, "method": name, "NPMI": _format_mean_and_range(npmis, 3)} | {
                    column: _format_mean_and_range([row[column] for row in rows], decimal_count)
                    for column, decimal_count in decimals_by_column.items()
                }
        for name in PEERS:
            if any(part in name for part in arguments.without):
                continue
            topics, seconds = zip(
                *(_fit_peer(name, corpus, weeks, seed, arguments.keep) for seed in list_seeds(name)), strict=True
            )
            yield {
                "corpus": corpus,
                "method": name,
                "NPMI": _format_mean_and_range([*map(compute_mean_npmi, topics)], 3),
                "seconds": _format_mean_and_range(seconds, 1),
            }


def measure_event_detection(arguments: argparse.Namespace) -> Iterator[dict[str, str]]:
    """Yield the share of planted events that become their own consolidated topic."""
    for corpus in arguments.corpora:
        scores_by_method: dict[str, list[float]] = {name: [] for name in arguments.event_methods}
        for seed in range(arguments.seeds):
            posts, words_by_day = inject_events(load_weekly_posts(corpus), 10 + seed)
            with _open_temporary_study() as study:
                for name, scores in scores_by_method.items():
                    run_number = _fit_topics(study, posts, seed=seed, **TOPICTIDE_METHODS[name])
                    scores += score_injected_events(study.table("posts", run=run_number), words_by_day)
        yield {"corpus": corpus, "events": str(len(scores))} | {
            name: f"{np.mean(np.greater(scores, _MIN_EVENT_F1)):.0%} (median F1 {np.median(scores):.2f})"
            for name, scores in scores_by_method.items()
        }


def measure_flood_resistance(arguments: argparse.Namespace) -> Iterator[dict[str, str]]:
    for corpus in arguments.corpora:
        posts = load_weekly_posts(corpus)
        for share in (0.2, 0.6):
            flooded_posts, words = inject_flood(posts, share)
            row = {"corpus": corpus, "the flood's share of each week": f"{share:.0%}"}
            with _open_temporary_study() as study:
                for name in ("Rolling", "Plain Rolling"):
                    slices = study.view(_fit_topics(study, flooded_posts, **TOPICTIDE_METHODS[name])).slices
                    flooded_topic_counts = [
                        sum(len(words & set(topic.get_top_words(10))) >= 2 for topic in time_slice.topics)
                        for time_slice in slices
                    ]
                    row[f"topics that it takes: {name}"] = f"{np.mean(flooded_topic_counts):.1f}"
            yield row


def measure_automatic_topic_count(arguments: argparse.Namespace) -> Iterator[dict[str, str]]:
    for true_topic_count in (5, 12, 25):
        counts_by_method: dict[str, list[int]] = {method: [] for method in ("rolling", "sliding", "lda")}
        for seed in range(arguments.seeds):
            with _open_temporary_study() as study:
                fit_topics = partial(
                    _fit_topics, study, generate_slice(true_topic_count, seed), topics="auto", seed=seed
                )
                for method, counts in counts_by_method.items():
                    counts.append(len(study.view(fit_topics(method=method)).slices[0].topics))
        yield {"planted": true_topic_count} | {
            method: ", ".join(map(str, counts)) for method, counts in counts_by_method.items()
        }


CASES = {
    "coherence": measure_coherence,
    "events": measure_event_detection,
    "floods": measure_flood_resistance,
    "auto": measure_automatic_topic_count,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--corpora", nargs="+", choices=WEEKLY_CORPORA, default=WEEKLY_CORPORA)
    parser.add_argument("--event-methods", nargs="+", choices=_EVENT_METHODS, default=_EVENT_METHODS)
    parser.add_argument("--without", nargs="+", default=(), metavar="PEER", help="parts of the names of peers to skip")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where the peers' topics are kept between runs")
    arguments = parse_case_arguments(parser, CASES)
    for case in arguments.cases:
        print_table(CASES[case](arguments))


if __name__ == "__main__":
    main()
