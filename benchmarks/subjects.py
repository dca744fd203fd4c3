"""Whether consolidated topics measure their subjects: accuracy beside BERTopic, carried labels, gaps, and samples."""

import argparse
import hashlib
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from platformdirs import user_cache_path

from benchmarks.command import parse_case_arguments, print_table
from benchmarks.corpora import CONGRESS, COVID_WINDOW, get_corpus_path
from benchmarks.subject_scores import (
    Scores,
    convert_to_periods,
    find_best_topic,
    score_topics,
    select_by_category,
    select_by_pattern,
)
from topictide.core import Study

REFERENCE_SETS = ("covid", "reddit_subjects", "allsides_news", "news_stories", "weibo_trending")
_WEEK_FREQUENCY = "W-SAT"
_MONTH_FREQUENCY = "M"
_SAMPLE_POST_COUNT = 5000
_LABELLED_TOPIC_COUNT = 30
_SECOND_RUN_TOPIC_COUNT = 40
# `gaps` checks the subjects with this F1, in the weeks in which their pattern reaches both the count and the share.
_MIN_GAP_F1 = 0.3
_MIN_COMMON_POST_COUNT = 20
_MIN_COMMON_SHARE = 0.01
_READING_TOPIC_COUNT = 20
_READING_POST_COUNT = 10
_BERTOPIC_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_BERTOPIC_REDUCED_TOPIC_COUNT = 100

type Row = dict[str, object]


def load_posts(name: str) -> pl.DataFrame:
    """Return all columns of one of `REFERENCE_SETS`, or of the whole corpus if `name` is "congress"."""
    if name not in ("covid", "congress"):
        return pl.read_parquet(get_corpus_path(f"{name}.parquet", "gold"))
    posts = pl.read_parquet(get_corpus_path(CONGRESS))
    return posts.filter(pl.col("created_at").dt.date().is_between(*COVID_WINDOW)) if name == "covid" else posts


def _select_covid_subjects(texts: pd.Series) -> dict[str, pd.Series]:
    table = pl.read_csv(get_corpus_path("covid_subjects.tsv", "gold"), separator="\t")
    return select_by_pattern(texts, dict(table["subject", "pattern"].iter_rows()))


def score_reference_set(name: str, posts: pd.DataFrame, topic_column: str = "consolidated") -> Scores:
    """Score `posts`, which have `time`, `topic_column`, and `text` for the COVID window or else `category`."""
    if name == "covid":
        subjects, frequency = _select_covid_subjects(posts["text"]), _WEEK_FREQUENCY
    else:
        subjects, frequency = select_by_category(posts["category"]), _MONTH_FREQUENCY
    return score_topics(subjects, posts[topic_column], convert_to_periods(posts["time"], frequency))


def _format_scores(scores: Scores) -> Row:
    return {
        "F1": f"{scores.f1:.3f}",
        "median correlation": "" if np.isnan(scores.correlation) else f"{scores.correlation:.3f}",
        "topics": f"{scores.topic_count:,.0f}",
        "coverage": f"{scores.coverage:.1%}",
    }


@contextmanager
def _open_temporary_study() -> Iterator[Study]:
    with tempfile.TemporaryDirectory() as directory, Study(Path(directory, "study")) as study:
        yield study


def _fit_topics(study: Study, arguments: argparse.Namespace, *inputs: pl.DataFrame, **options: object) -> None:
    if arguments.encoder:
        options["encoder"] = arguments.encoder
    study.run(*inputs, no_sentiment=True, **options)


def _fit_each_seed(name: str, arguments: argparse.Namespace, **options: object) -> Iterator[tuple[Study, float]]:
    """Yield one study after each seed's run, with the run's seconds. Only the first run loads the posts."""
    posts = load_posts(name)
    with _open_temporary_study() as study:
        for seed in range(arguments.seeds):
            inputs = () if seed else (posts,)
            start_time = time.perf_counter()
            _fit_topics(study, arguments, *inputs, seed=seed, **options)
            yield study, time.perf_counter() - start_time


def measure_accuracy(arguments: argparse.Namespace, **options: object) -> Iterator[Row]:
    for name in arguments.sets:
        scores = []
        durations = []
        for study, seconds in _fit_each_seed(name, arguments, **options):
            scores.append(score_reference_set(name, study.table("posts")))
            durations.append(seconds)
        yield {
            "set": name,
            **_format_scores(Scores(*np.mean(scores, axis=0))),
            "seconds": f"{np.mean(durations):.1f}",
            "first run's seconds, with loading": f"{durations[0]:.1f}",
        }


def measure_sample_accuracy(arguments: argparse.Namespace) -> Iterator[Row]:
    return measure_accuracy(arguments, sample=_SAMPLE_POST_COUNT)


def measure_carried_labels(arguments: argparse.Namespace) -> Iterator[Row]:
    """Yield the share of labels that a second run inherits. A doubtful match only suggests its label."""
    for name in ("covid", "congress"):
        posts = load_posts(name)
        shares = []
        for seed in range(arguments.seeds):
            # Each pair of runs has its own study, or it would also match the runs of earlier pairs.
            with _open_temporary_study() as study:
                _fit_topics(study, arguments, posts, seed=seed)
                largest_ids = study.table("consolidated").nlargest(_LABELLED_TOPIC_COUNT, "posts")["consolidated"]
                labels = {topic_id: f"Subject {topic_id}" for topic_id in largest_ids}
                for topic_id, label in labels.items():
                    study.edit().set(topic_id, label=label)
                _fit_topics(study, arguments, seed=seed + arguments.seeds, topics=_SECOND_RUN_TOPIC_COUNT)
                carried_labels = set(study.table("consolidated")["label"]) & set(labels.values())
                shares.append(len(carried_labels) / len(labels))
        yield {
            "corpus": name,
            "labels carried as sure matches": f"{np.mean(shares):.0%}",
            "by seed": ", ".join(f"{share:.0%}" for share in shares),
        }


def measure_gaps(arguments: argparse.Namespace) -> Iterator[Row]:
    """Yield, for each seed and subject, the weeks in which the pattern is common and its best topic has no post."""
    for seed, (study, _) in enumerate(_fit_each_seed("congress", arguments)):
        posts = study.table("posts")
        weeks = convert_to_periods(posts["time"], _WEEK_FREQUENCY)
        common_week_total = gap_total = 0
        for subject, is_subject in _select_covid_subjects(posts["text"]).items():
            topic = find_best_topic(is_subject, posts["consolidated"])
            if topic.f1 < _MIN_GAP_F1:
                continue
            matches = is_subject.groupby(weeks)
            is_common = (matches.sum() >= _MIN_COMMON_POST_COUNT) & (matches.mean() >= _MIN_COMMON_SHARE)
            common_week_count = int(is_common.sum())
            gap_count = int((is_common & ~topic.is_member.groupby(weeks).any()).sum())
            common_week_total += common_week_count
            gap_total += gap_count
            yield _format_gaps(seed, subject, f"{topic.f1:.2f}", common_week_count, gap_count)
        yield _format_gaps(seed, "**total**", "", common_week_total, gap_total)


def _format_gaps(seed: int, subject: str, f1: str, common_week_count: int, gap_count: int) -> Row:
    return {"seed": seed, "subject": subject, "F1": f1, "common weeks": common_week_count, "with no post": gap_count}


def _format_cell(text: str) -> str:
    """Return `text` on one line, with no control characters or column separators."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip().replace("|", r"\|")


def sample_topic_posts(arguments: argparse.Namespace) -> Iterator[Row]:
    """Yield random posts of random topics, for a reader to judge. A topic's first row has its words."""
    with _open_temporary_study() as study:
        _fit_topics(study, arguments, load_posts("congress"))
        topics = study.table("consolidated")
        posts = study.table("posts")
    rng = np.random.default_rng(0)
    topics = topics[topics["consolidated"].isin(posts["consolidated"])]
    for topic in topics.sample(min(_READING_TOPIC_COUNT, len(topics)), random_state=rng).itertuples():
        texts = posts["text"][posts["consolidated"].isin([topic.consolidated])]
        description = f"{_format_cell(topic.words)} ({len(texts):,} posts)"
        for index, text in enumerate(texts.sample(min(_READING_POST_COUNT, len(texts)), random_state=rng)):
            yield {"topic": topic.consolidated, "words": "" if index else description, "post": _format_cell(text)}


def get_bertopic_cache_path(name: str, texts: list[str]) -> Path:
    """Return the file for BERTopic's result. Its name changes with `texts`, since assignments are stored by row."""
    digest = hashlib.sha256("\0".join((_BERTOPIC_ENCODER, *texts)).encode()).hexdigest()[:16]
    return user_cache_path("topictide-benchmarks") / f"bertopic-{name}-{digest}.parquet"


def _fit_bertopic(texts: list[str]) -> pl.DataFrame:
    """Return each text's `default` and `reduced` topic, or -1, and the `seconds` of the import and the default fit."""
    start_time = time.perf_counter()
    from bertopic import BERTopic

    model = BERTopic(embedding_model=_BERTOPIC_ENCODER)
    default_topics = list(model.fit_transform(texts)[0])
    seconds = time.perf_counter() - start_time
    model.reduce_topics(texts, _BERTOPIC_REDUCED_TOPIC_COUNT)
    return pl.DataFrame({"default": default_topics, "reduced": model.topics_, "seconds": seconds})


def measure_bertopic(arguments: argparse.Namespace) -> Iterator[Row]:
    """Yield BERTopic's scores on every row of each set, including the duplicates that a study drops."""
    for name in arguments.sets:
        posts = load_posts(name).rename({"created_at": "time"})
        texts = posts["text"].to_list()
        cache_path = get_bertopic_cache_path(name, texts)
        if not cache_path.exists():
            if arguments.cached_only:
                continue
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path = cache_path.with_suffix(".tmp")
            _fit_bertopic(texts).write_parquet(temporary_path)
            temporary_path.replace(cache_path)
        result = pl.read_parquet(cache_path)
        for variant in ("default", "reduced"):
            assigned_posts = posts.with_columns(topic=result[variant].replace(-1, None)).to_pandas()
            yield {
                "set": name,
                "BERTopic": variant,
                **_format_scores(score_reference_set(name, assigned_posts, "topic")),
                "seconds of the default fit": f"{result['seconds'][0]:,.0f}",
            }


CASES = {
    "accuracy": measure_accuracy,
    "samples": measure_sample_accuracy,
    "labels": measure_carried_labels,
    "gaps": measure_gaps,
    "reading": sample_topic_posts,
    "bertopic": measure_bertopic,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--sets", nargs="+", choices=REFERENCE_SETS, default=REFERENCE_SETS, help="for accuracy, samples and bertopic"
    )
    parser.add_argument("--encoder", metavar="NAME", help="the sentence encoder of topictide's runs")
    parser.add_argument("--cached-only", action="store_true", help="skip the sets that BERTopic has not been run on")
    arguments = parse_case_arguments(parser, CASES)
    if arguments.seeds < 1:
        parser.error(f"--seeds must be at least 1, not {arguments.seeds}")
    for case in arguments.cases:
        print(f"## {case}\n", flush=True)
        print_table(CASES[case](arguments))


if __name__ == "__main__":
    main()
