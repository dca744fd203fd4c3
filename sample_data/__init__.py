"""The synthetic samples, and the stories planted in them."""

import tomllib
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

SAMPLE_LANGUAGES = ("en", "zh")
_DATA_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class PlantedTopic:
    """A topic that a fit of the sample should find. Both dates are inclusive."""

    name: str
    words: tuple[str, ...]
    first_date: date
    last_date: date
    splits_from: str | None
    merges_into: str | None


def get_sample_path(language: str = "en") -> Path:
    """Return the path of the sample's CSV file, with the columns id, time, author, group and text."""
    return _get_data_path("synthetic", language, "csv.gz")


def get_sample_options(language: str = "en") -> dict[str, Any]:
    """Return the run options that suit the sample."""
    return {"slice": "month"} if language == "zh" else {}


def read_story(language: str = "en") -> dict[str, Any]:
    """Return the calendar, sentiment curve and phrases from which a sample is generated."""
    return tomllib.loads(_get_data_path("story", language, "toml").read_text(encoding="utf-8"))


def read_planted_topics(language: str = "en") -> list[PlantedTopic]:
    story = read_story(language)
    return [
        PlantedTopic(
            name=name,
            words=tuple(topic["words"].split()),
            first_date=topic.get("first", story["first"]),
            last_date=topic.get("last", story["last"]),
            splits_from=topic.get("splits_from"),
            merges_into=topic.get("merges_into"),
        )
        for name, topic in story["topics"].items()
    ]


def _get_data_path(prefix: str, language: str, suffix: str) -> Path:
    if language not in SAMPLE_LANGUAGES:
        raise ValueError(f"There is no sample in {language!r}. Choose one of: {', '.join(SAMPLE_LANGUAGES)}.")
    return _DATA_DIRECTORY / f"{prefix}_{language}.{suffix}"
