"""Writes the samples from their stories: `python -m topictide.sample_data.generate [LANGUAGE...]`."""

import csv
import gzip
import io
import math
import random
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from topictide.sample_data import SAMPLE_LANGUAGES, PlantedTopic, get_sample_path, read_planted_topics, read_story

Phrases = dict[str, list[str]]  # the alternative templates for each slot name

AUTHORS_PER_GROUP = 900
FIRST_POST_ID = 100_001
# The probability that a post has each property.
CHATTER_SHARE = 0.05  # no topic
RETWEET_SHARE = 0.04
NEUTRAL_SHARE = 0.3  # at a sentiment of zero
CAPITALISED_SHARE = 0.8
TYPO_SHARE = 0.06
# Relative post volumes, from Monday and from midnight.
WEEKDAY_ACTIVITY = (1.0, 1.05, 1.05, 1.05, 1.1, 0.9, 0.85)
HOUR_ACTIVITY = (2, 1, 1, 1, 1, 2, 4, 8, 10, 9, 8, 9, 11, 10, 8, 8, 9, 11, 12, 12, 11, 9, 6, 4)
# How much more often a topic's own group posts about it than each other group does.
OWN_GROUP_WEIGHT = 3

_CHOICE_PATTERN = re.compile(r"\{([^{}]*)\}")
_SLOT_PATTERN = re.compile(r"<(\w+)>")
_RANGE_PATTERN = re.compile(r"<(\d+)-(\d+)>")
_SENTENCE_START_PATTERN = re.compile(r"(?:^|[.!?] )(?!https)[a-z]")
_LONG_WORD_PATTERN = re.compile(r"(?<= )[a-z]{5,}")


@dataclass(frozen=True, order=True)
class Post:
    time: datetime
    author: str
    group: str
    text: str
    id: int = 0


class SampleGenerator:
    """Generates random posts from a story. README.md describes the story files.

    All values come from one seeded generator, so changing the order of draws changes the whole sample.
    """

    def __init__(self, language: str) -> None:
        self.story = read_story(language)
        self.topics = read_planted_topics(language)
        self.random = random.Random(self.story["seed"])
        self.shared_phrases = _parse_phrases(self.story["phrases"])
        self.topic_phrases = {topic.name: self._collect_phrase_sets(topic) for topic in self.topics}
        self.phases = {topic.name: self.random.uniform(0, math.tau) for topic in self.topics}

    def generate_posts(self) -> list[Post]:
        """Return every post and retweet, sorted by time."""
        day_count = (self.story["last"] - self.story["first"]).days + 1
        days = [self.story["first"] + timedelta(offset) for offset in range(day_count)]
        posts_by_text = {post.text: post for day in days for post in self._generate_daily_posts(day)}
        originals = [
            replace(post, id=post_id) for post_id, post in enumerate(sorted(posts_by_text.values()), FIRST_POST_ID)
        ]
        retweets = [self._generate_retweet(post) for post in originals if self.random.random() < RETWEET_SHARE]
        return sorted(post for post in originals + retweets if post.time.date() <= self.story["last"])

    def _collect_phrase_sets(self, topic: PlantedTopic) -> list[Phrases]:
        """Return the phrases of the two topics that `topic` splits into or was merged from, or else its own."""
        source_topics = [other for other in self.topics if topic.name in (other.splits_from, other.merges_into)]
        if not source_topics:
            source_topics = [topic]
        return [
            self.shared_phrases | _parse_phrases(self.story["topics"][source.name]["phrases"])
            for source in source_topics
        ]

    def _generate_daily_posts(self, day: date) -> Iterator[Post]:
        active_topics = [topic for topic in self.topics if topic.first_date <= day <= topic.last_date]
        volumes = [self._compute_volume(topic, day) for topic in active_topics]
        activity = WEEKDAY_ACTIVITY[day.weekday()] * self.random.uniform(0.9, 1.1)
        sentiment = self._compute_sentiment(day)
        for _ in range(round(sum(volumes) * activity * self.story["daily_posts_per_topic"])):
            is_chatter = self.random.random() < CHATTER_SHARE
            topic = None if is_chatter else self.random.choices(active_topics, volumes)[0]
            yield self._generate_post(topic, day, sentiment)

    def _compute_volume(self, topic: PlantedTopic, day: date) -> float:
        """Return the relative volume of `topic` on `day`: a slow sine wave, times a burst if the topic has a peak."""
        definition = self.story["topics"][topic.name]
        progress = (day - self.story["first"]) / (self.story["last"] - self.story["first"])
        volume: float = definition.get("size", 1) * (1 + 0.25 * math.sin(9 * progress + self.phases[topic.name]))
        if "peak" in definition:
            lifetime = topic.last_date - topic.first_date + timedelta(1)
            volume *= 0.75 + 1.2 * math.exp(-7 * abs(day - definition["peak"]) / lifetime)
        return volume

    def _compute_sentiment(self, day: date) -> float:
        """Return the overall sentiment on `day`, from -1 to 1."""
        if day == self.story["shock"]["day"]:
            return float(self.story["shock"]["mood"])
        knot_days = [knot_date.toordinal() for knot_date, _ in self.story["moods"]]
        knot_sentiments = [sentiment for _, sentiment in self.story["moods"]]
        return float(np.interp(day.toordinal(), knot_days, knot_sentiments))

    def _generate_post(self, topic: PlantedTopic | None, day: date, sentiment: float) -> Post:
        definition: dict[str, Any] = self.story["topics"][topic.name] if topic else {}
        groups = self.story["groups"]
        group_weights = [OWN_GROUP_WEIGHT if name == definition.get("group") else 1 for name in groups]
        group = self.random.choices(list(groups), group_weights)[0]
        tone = self._sample_polarity(sentiment + groups[group]["mood"] + definition.get("mood", 0))
        hour = self.random.choices(range(24), HOUR_ACTIVITY)[0]
        timestamp = datetime.combine(day, time(hour)) + timedelta(seconds=self.random.randrange(3600))
        author = self._sample_author(group)
        text = self._add_typing_noise(self._generate_text(topic, tone))
        return Post(timestamp, author, group, text)

    def _sample_polarity(self, sentiment: float) -> str:
        """Return "good", "neutral" or "bad". The stronger the `sentiment`, the fewer posts are neutral."""
        if self.random.random() < NEUTRAL_SHARE * (1 - sentiment * sentiment):
            return "neutral"
        return "good" if self.random.uniform(-1, 1) < sentiment else "bad"

    def _sample_author(self, group: str) -> str:
        # Squaring gives a few frequent authors and many infrequent ones.
        author_number = 1 + int(AUTHORS_PER_GROUP * self.random.random() ** 2)
        return f"{self.story['groups'][group]['handle']}{author_number:03}"

    def _generate_text(self, topic: PlantedTopic | None, tone: str) -> str:
        used_phrases: set[str] = set()
        if topic is None:
            return self._expand_template("<chatter>", self.shared_phrases, tone, used_phrases)
        # A topic with two sets of phrases uses both in every post, which is what makes it one topic.
        phrase_sets = self.topic_phrases[topic.name]
        shuffled_sets = self.random.sample(phrase_sets, len(phrase_sets))
        opening = self._expand_template("<opening>", shuffled_sets[0], tone, used_phrases)
        closing = self._expand_template("<closing>", shuffled_sets[-1], tone, used_phrases)
        return opening + closing

    def _expand_template(self, template: str, phrases: Phrases, tone: str, used_phrases: set[str]) -> str:
        """Expand {this|that}, <slot> and <low-high>. A slot prefers its variant for `tone`, such as `remark_bad`."""

        def expand_choice(match: re.Match[str]) -> str:
            return self.random.choice(match[1].split("|"))

        def expand_range(match: re.Match[str]) -> str:
            low, high = match.groups()
            return str(self.random.randint(int(low), int(high)))

        def expand_slot(match: re.Match[str]) -> str:
            slot_name = match[1]
            candidates = phrases.get(f"{slot_name}_{tone}") or phrases[slot_name]
            unused_candidates = [candidate for candidate in candidates if candidate not in used_phrases]
            phrase = self.random.choice(unused_candidates or candidates)
            used_phrases.add(phrase)
            return self._expand_template(phrase, phrases, tone, used_phrases)

        while _CHOICE_PATTERN.search(template):
            template = _CHOICE_PATTERN.sub(expand_choice, template)
        template = _RANGE_PATTERN.sub(expand_range, template)
        return _SLOT_PATTERN.sub(expand_slot, template)

    def _add_typing_noise(self, text: str) -> str:
        """Capitalise the sentences of most posts, and swap two adjacent letters in a few."""
        text = " ".join(text.split())
        if self.story["capitals"] and self.random.random() < CAPITALISED_SHARE:
            text = _SENTENCE_START_PATTERN.sub(lambda match: match[0].upper(), text)
        if self.random.random() < TYPO_SHARE and (long_words := list(_LONG_WORD_PATTERN.finditer(text))):
            word = self.random.choice(long_words)
            index = self.random.randrange(word.start() + 1, word.end() - 1)
            text = text[:index] + text[index + 1] + text[index] + text[index + 2 :]
        return text

    def _generate_retweet(self, post: Post) -> Post:
        group = self.random.choice(list(self.story["groups"]))
        return replace(
            post,
            time=post.time + timedelta(seconds=self.random.randrange(60, 6 * 3600)),
            author=self._sample_author(group),
            group=group,
            text=self.story["retweet"].format(author=post.author, text=post.text),
        )


def _parse_phrases(slots: Mapping[str, str]) -> Phrases:
    """Split each slot's text at semicolons and line breaks."""
    return {
        slot: [phrase.strip() for phrase in re.split(r"[;\n]", text) if phrase.strip()] for slot, text in slots.items()
    }


def generate_sample_csv(language: str) -> bytes:
    """Return the sample as uncompressed CSV in UTF-8."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(["id", "time", "author", "group", "text"])
    for post in SampleGenerator(language).generate_posts():
        writer.writerow([post.id, f"{post.time.isoformat()}Z", post.author, post.group, post.text])
    return buffer.getvalue().encode()


if __name__ == "__main__":
    for language_code in sys.argv[1:] or SAMPLE_LANGUAGES:
        get_sample_path(language_code).write_bytes(gzip.compress(generate_sample_csv(language_code), mtime=0))
