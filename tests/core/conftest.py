from dataclasses import replace
from datetime import date, timedelta
from itertools import product
from random import Random
from typing import NamedTuple

import pytest

from topictide.core.config import run_options
from topictide.core.config.fit_tuning import DEFAULT_TUNING, PLAIN_TUNING

FIRST_SUNDAY = date(2024, 3, 3)
SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
COMMON_WORDS = [f"qua{first}{second}" for first, second in product(SYLLABLES[:15], SYLLABLES[:10])]
SUBJECT_VOCABULARY_SIZE = 24


class PlantedPost(NamedTuple):
    time: str
    text: str
    author: str
    subject: str


def sample_zipf_words(random, words, word_count):
    """Return `word_count` distinct words, of which the earlier in `words` are more frequent."""
    keys = {word: random.expovariate(1 / rank) for rank, word in enumerate(words, 2)}
    return sorted(words, key=keys.get)[:word_count]


@pytest.fixture(scope="session")
def plant_posts():
    """Generates posts from one {subject: post_count} for each week, starting on Sunday 3 March 2024.

    A post has 7 words that start with the name of its subject, and 4 that all subjects share.
    """

    def generate_posts(*weeks):
        posts = []
        for week, post_counts in enumerate(weeks):
            for subject, post_count in post_counts.items():
                random = Random(f"{week}{subject}")
                subject_words = [subject + syllable for syllable in SYLLABLES[:SUBJECT_VOCABULARY_SIZE]]
                for index in range(post_count):
                    words = sample_zipf_words(random, subject_words, 7) + sample_zipf_words(random, COMMON_WORDS, 4)
                    random.shuffle(words)
                    day = FIRST_SUNDAY + timedelta(7 * week + index % 7)
                    time = f"{day}T{random.randrange(24):02}:{random.randrange(60):02}:{random.randrange(60):02}"
                    posts.append(PlantedPost(time, " ".join(words), f"user{random.randrange(500)}", subject))
        return posts

    return generate_posts


@pytest.fixture
def write_planted_posts(write_posts):
    """Writes (time, text, author, subject) rows to a new CSV file, and returns its path."""
    return lambda posts: write_posts(posts, PlantedPost._fields)


@pytest.fixture(scope="session")
def find_planted_topic():
    """Returns the consolidated topic that has the posts of a planted subject, and asserts its precision and recall."""

    def find_topic(study, subject, min_fraction=0.95):
        posts = study.table("posts")
        is_planted = posts["subject"] == subject
        assigned_ids = posts["consolidated"][is_planted].dropna()
        assert len(assigned_ids), f"No post of {subject} has a consolidated topic"
        topic_id = int(assigned_ids.mode()[0])
        is_member = posts["consolidated"] == topic_id
        assert is_member[is_planted].mean() >= min_fraction, f"Low recall for {subject}"
        assert is_planted[is_member].mean() >= min_fraction, f"Low precision for {subject}"
        return study.view().find_topic(topic_id)

    return find_topic


@pytest.fixture
def robust_plain_tuning(monkeypatch):
    """Makes --plain consolidate chains of the default slice topics, as the runs of format 2 do.

    The published fit often stops in a local optimum on a tiny corpus, and misses a planted topic.
    """
    tuning = replace(DEFAULT_TUNING, algorithm_version=PLAIN_TUNING.algorithm_version)
    monkeypatch.setattr(run_options, "PLAIN_TUNING", tuning)


@pytest.fixture(scope="module")
def onnx_cache_directory(tmp_path_factory):
    """An empty cache for converted models. The hub's download cache is not replaced."""
    with pytest.MonkeyPatch.context() as patch:
        directory = tmp_path_factory.mktemp("converted")
        patch.setattr("topictide.core.embeddings.onnx_encoder.user_cache_path", lambda _: directory)
        yield directory
