"""Posts with known topics: events and floods injected into real posts, and fully synthetic slices."""

from datetime import UTC, datetime
from string import ascii_lowercase

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.subject_scores import find_best_topic
from topictide.core.analysis.run_view import RunView
from topictide.core.domain.calendar import convert_date_to_day

EVENT_SHARE = 0.015
_EVENT_WORD_COUNT = 12


def _generate_words(stem: str, count: int) -> list[str]:
    return [f"zq{stem}{ascii_lowercase[number // 26]}{ascii_lowercase[number % 26]}x" for number in range(count)]


def _compute_zipf_weights(count: int, power: float = 1, offset: int = 1) -> np.ndarray:
    weights = 1 / np.arange(offset, count + offset) ** power
    return weights / weights.sum()


def inject_events(posts: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, dict[int, set[str]]]:
    """In each `week` but the first, append two to five of that week's synthetic words to `EVENT_SHARE` of the posts.

    Return the posts, and each event's words by the last day of its week.
    """
    rng = np.random.default_rng(seed)
    weeks = posts.partition_by("week")
    words_by_day = {}
    for number, week in enumerate(weeks[1:], 1):
        words = _generate_words(ascii_lowercase[number], _EVENT_WORD_COUNT)
        texts = week["text"].to_list()
        for row in rng.choice(len(texts), round(EVENT_SHARE * len(texts)), replace=False):
            added_words = rng.choice(
                words, rng.integers(2, 6), replace=False, p=_compute_zipf_weights(_EVENT_WORD_COUNT, offset=2)
            )
            texts[row] += " " + " ".join(added_words)
        weeks[number] = week.with_columns(text=pl.Series(texts))
        words_by_day[convert_date_to_day(week["time"].max().date())] = set(words)
    return pl.concat(weeks), words_by_day


def detect_injected_events(view: RunView, words_by_day: dict[int, set[str]]) -> list[bool]:
    """For each event, return whether a consolidated topic starts in its week with five of its words in the top ten."""
    return [
        any(
            view.get_owner(topic).first_day == time_slice.day and len(words.intersection(topic.get_top_words(10))) >= 5
            for time_slice in view.slices
            if time_slice.day <= day <= time_slice.last_day
            for topic in time_slice.topics
        )
        for day, words in words_by_day.items()
    ]


def score_injected_events(posts: pd.DataFrame, words_by_day: dict[int, set[str]]) -> list[float]:
    """Return the F1 of each event's best consolidated topic, over all rows of a run's `posts` table."""
    return [
        find_best_topic(posts["text"].str.contains("|".join(words)), posts["consolidated"]).f1
        for words in words_by_day.values()
    ]


def inject_flood(posts: pl.DataFrame, share: float) -> tuple[pl.DataFrame, set[str]]:
    """Add templated posts until they are `share` of the total. Return all posts, and the template's words.

    The template has 14 fixed words, and two slots with six alternatives of two words each.
    """
    rng = np.random.default_rng(0)
    count = round(len(posts) * share / (1 - share))
    fixed_words = _generate_words("f", 14)
    slot_words = np.reshape(_generate_words("s", 24), (2, 6, 2))
    texts = [
        " ".join([*fixed_words, *slot_words[0, first], *slot_words[1, second], f"@member{number}"])
        for number, (first, second) in enumerate(rng.integers(6, size=(count, 2)))
    ]
    flood = posts.sample(count, with_replacement=True, seed=0).with_columns(text=pl.Series(texts))
    return pl.concat([posts, flood]), {*fixed_words, *slot_words.ravel().tolist()}


def generate_slice(topic_count: int, seed: int, post_count: int = 4000) -> pl.DataFrame:
    """Generate posts from overlapping 60-word topics, with up to two words of another topic and background words."""
    rng = np.random.default_rng(seed)
    topic_sizes = rng.uniform(0.5, 1.5, topic_count)
    vocabularies = [rng.choice(3000, 60, replace=False) for _ in range(topic_count)]
    topic_weights = _compute_zipf_weights(60, 0.8)
    background_weights = _compute_zipf_weights(2000)

    def generate_post(topic: int) -> str:
        topic_words = rng.choice(vocabularies[topic], rng.integers(4, 10), p=topic_weights)
        other_words = rng.choice(vocabularies[rng.integers(topic_count)], rng.integers(3), p=topic_weights)
        background_words = 3000 + rng.choice(2000, rng.integers(2, 8), p=background_weights)
        return " ".join(f"w{word}x" for word in (*topic_words, *other_words, *background_words))

    texts = [generate_post(topic) for topic in rng.choice(topic_count, post_count, p=topic_sizes / topic_sizes.sum())]
    return pl.DataFrame({"text": texts, "time": datetime(2024, 3, 4, tzinfo=UTC)})
