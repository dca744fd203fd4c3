"""The options of a run, declared once. Command options, form fields and validation are generated from them.

A parser raises ValueError with a description of the valid values, which `Option.validate_value` puts in its message.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from topictide.core.config.arguments import parse_date
from topictide.core.config.fit_tuning import DEFAULT_TUNING, PLAIN_TUNING, FitTuning
from topictide.core.config.options import (
    Options,
    convert_to_strings,
    declare_choice_option,
    declare_option,
    make_range_parser,
    parse_word_list,
)
from topictide.core.config.topic_methods import METHOD_DECLARATIONS, MethodDeclaration, get_method_declaration
from topictide.core.errors import TopictideError

PERIODS = ("day", "week", "month", "quarter", "year")
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# How many words are stored for each topic.
MAX_TOP_WORDS = 100
# The upper bound of --topics.
MAX_TOPICS = 200


def _parse_day(value: Any) -> str:
    try:
        return parse_date(value).isoformat()
    except ValueError:
        raise ValueError("a day written as 2020-03-01") from None


def _parse_timezone(value: Any) -> str:
    name = str(value).strip()
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        for zone_name in available_timezones():
            if zone_name.lower() == name.lower():
                return zone_name
        raise ValueError("a time zone's name, such as UTC or America/New_York") from None


def _parse_encoding(value: Any) -> str:
    try:
        "".encode(str(value))
    except LookupError:
        raise ValueError("an encoding's name, such as utf-8, gb18030 or cp1252") from None
    return str(value).lower()


def _parse_score_range(value: Any) -> str:
    number = r"([+-]?(?:\d+(?:\.\d+)?|\.\d+))"
    text = ",".join(convert_to_strings(value)).strip()
    bounds = re.fullmatch(rf"\[?{number} ?(?:[,;: -]|\.\.|to) ?{number}\]?", text)
    if not bounds or float(bounds[1]) == float(bounds[2]):
        raise ValueError("two different numbers, such as -1,1")
    return f"{float(bounds[1]):g},{float(bounds[2]):g}"


def _parse_topic_count(value: Any) -> int | str:
    if str(value).strip().lower() == "auto":
        return "auto"
    try:
        return int(make_range_parser(int, 1, MAX_TOPICS)(value))
    except ValueError as error:
        raise ValueError(f"auto or {error}") from None


def _parse_conditions(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{column}={text}" for column, accepted in value.items() for text in convert_to_strings(accepted)]
    conditions = convert_to_strings(value)
    if not all(re.match(r"[^=]+=", condition) for condition in conditions):
        raise ValueError("written as COLUMN=VALUE")
    return tuple(sorted(set(conditions)))


def escape_stop_words(words: Iterable[str]) -> list[str]:
    """Join stored words into one value that ends in a comma, so that --stop-words never takes one for a file's name."""
    joined = ", ".join(words)
    return [f"{joined},"] if joined else []


def _read_stop_words(item: str) -> str:
    """Return the contents of the file that `item` names, or `item` itself if it is a list of words."""
    if item.endswith(","):
        return item
    if os.path.isfile(item):  # noqa: PTH113 (Path.is_file raises on a list too long to be a name)
        try:
            return Path(item).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise TopictideError(f"The stop words in {item} are not UTF-8. Save the file as UTF-8.") from None
    if re.search(r"/|\.(txt|csv)$", item):
        raise TopictideError(f"There is no file {item}. Give --stop-words a file, or words with commas between.")
    return item


@dataclass(frozen=True)
class LoadOptions(Options):
    """How input files are parsed into posts. These are stored with the study, not with a run."""

    text_column: str | None = declare_option(None, "The column that holds the text. Guessed if left out.", "COLUMN")
    time_column: str | None = declare_option(None, "The column that holds the time. Guessed if left out.", "COLUMN")
    id_column: str | None = declare_option(None, "The column that identifies a post. Guessed if left out.", "COLUMN")
    author_column: str | None = declare_option(None, "The column that names the author. Guessed if left out.", "COLUMN")
    sentiment_column: str | None = declare_option(None, "A column of your own sentiment classes or scores.", "COLUMN")
    sentiment_range: str | None = declare_option(
        None, "Its most negative and most positive score.", "LOW,HIGH", _parse_score_range
    )
    language: str | None = declare_option(
        None, "Whose stop words to remove, as a code such as en. Guessed post by post if left out.", "CODE", str.lower
    )
    encoding: str | None = declare_option(
        None, "The files' text encoding. Guessed if left out.", "NAME", _parse_encoding
    )
    date_format: str | None = declare_option(
        None, "How dates are written, such as %d/%m/%Y. Guessed if left out.", "FORMAT"
    )
    year: int | None = declare_option(
        None, "The year of dates that have none.", "YEAR", make_range_parser(int, 1900, 2200)
    )
    timezone: str = declare_option(
        "UTC", "Where days begin, and the zone of times that name none.", "ZONE", _parse_timezone
    )
    keep_duplicates: bool = declare_option(
        False, "Keep posts with the same id, or the same text on one day.", parse=bool
    )
    include_private: bool = declare_option(
        False, "Also load direct messages and other posts that are not public.", parse=bool
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sentiment_range and not self.sentiment_column:
            raise TopictideError("--sentiment-range describes a column. Name it with --sentiment-column.")


@dataclass(frozen=True)
class DateRangeOptions(Options):
    """An inclusive range of days, open at either end by default."""

    since: str | None = declare_option(None, "The first day to include.", "DAY", _parse_day)
    until: str | None = declare_option(None, "The last day to include.", "DAY", _parse_day)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.since and self.until and self.since > self.until:
            raise TopictideError(f"--since {self.since} is after --until {self.until}. Swap them.")


@dataclass(frozen=True)
class SelectionOptions(DateRangeOptions):
    """Which of the study's posts a run fits."""

    match: str | None = declare_option(None, "Keep only posts whose text matches, in any letter case.", "REGEX")
    exclude: str | None = declare_option(None, "Leave out posts whose text matches, in any letter case.", "REGEX")
    where: tuple[str, ...] = declare_option(
        (), "Keep only posts with this value in a column.", "COLUMN=VALUE", _parse_conditions
    )
    sample: int | None = declare_option(
        None, "Fit a random sample of this many posts.", "N", make_range_parser(int, 1, 4_000_000_000)
    )
    model: str | None = declare_option(
        None, "Whose scores --where sentiment=CLASS means. The latest if left out.", "MODEL"
    )


@dataclass(frozen=True)
class FitOptions(Options):
    """How topics are fitted."""

    method: str = declare_choice_option(
        "rolling",
        "Rolling carries topics from slice to slice; the others fit afresh.",
        *(declaration.name for declaration in METHOD_DECLARATIONS),
    )
    topics: int | Literal["auto"] = declare_option(
        25, "Topics in each slice; auto chooses for each.", "N|auto", _parse_topic_count
    )
    slice: str = declare_choice_option(
        "auto", "The length of a slice; auto is weeks if they hold enough posts.", "auto", *PERIODS, "all"
    )
    week_start: str = declare_choice_option("sunday", "The first day of a week.", *WEEKDAYS)
    window: int = declare_option(2, "Sliding: how many slices each model sees.", "N", make_range_parser(int, 1, 366))
    continuity: float = declare_option(
        3.0,
        "Rolling: how firmly a topic is held to its predecessor; 0 lets go.",
        "RHO",
        make_range_parser(float, 0, 100),
    )
    plain: bool = declare_option(
        False, "The paper's method as it stands: no anchors, new events or flood control.", parse=bool
    )
    batch_size: int = declare_option(2000, "Posts in a batch.", "N", make_range_parser(int, 10, 1_000_000))
    max_words: int = declare_option(
        50_000, "The most words in a slice's vocabulary.", "N", make_range_parser(int, 1, 1_000_000)
    )
    stop_words: tuple[str, ...] = declare_option(
        (), "More words to leave out, or a file of them.", "WORDS|FILE", parse_word_list
    )
    encoder: str | None = declare_option(
        None, "A sentence encoder that also helps to consolidate. It is slow, and needs the bert extra.", "NAME"
    )
    seed: int = declare_option(0, "The same seed gives the same tables.", "N", make_range_parser(int, 0, 2**32 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder and self.plain:
            raise TopictideError("--plain consolidates topics by their links, and uses no encoder. Leave one out.")
        # An option with no effect is reset to its default, so that it cannot make two equal runs compare unequal.
        for name in self._find_unused_options():
            object.__setattr__(self, name, getattr(type(self), name))

    def _find_unused_options(self) -> set[str]:
        unused_names = {name for declaration in METHOD_DECLARATIONS for name in declaration.option_names}
        unused_names -= set(self.method_declaration.option_names)
        if not self.tuning.has_anchors:
            unused_names.add("continuity")
        if self.slice not in ("auto", "week"):
            unused_names.add("week_start")
        return unused_names

    @property
    def method_declaration(self) -> MethodDeclaration:
        return get_method_declaration(self.method)

    @property
    def tuning(self) -> FitTuning:
        return PLAIN_TUNING if self.plain else DEFAULT_TUNING

    @property
    def title(self) -> str:
        """The method's name for screens and reports, such as "Plain Rolling-ONMF"."""
        title = self.method_declaration.title
        return f"Plain {title}" if self.plain else title

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Read the stop words of any file in `values`, so that a run never depends on a file that may change."""
        words = [_read_stop_words(item) for item in convert_to_strings(values.get("stop_words") or ())]
        return super().from_mapping({**values, "stop_words": words})


@dataclass(frozen=True)
class LinkOptions(Options):
    """How topics are linked across slices. Changing these needs no refit."""

    top_words: int = declare_option(
        30, "Words of each topic that scores compare.", "N", make_range_parser(int, 1, MAX_TOP_WORDS)
    )
    threshold: float = declare_option(
        0.2, "Link topics whose evolution score is above this.", "TAU", make_range_parser(float, 0, 1)
    )
    link: str = declare_choice_option(
        "one-to-one", "One successor a topic, or each topic joins its best predecessor.", "one-to-one", "best-match"
    )
    pause: int = declare_option(
        8, "The most slices that a topic may miss and still return.", "N", make_range_parser(int, 0, 400)
    )


@dataclass(frozen=True)
class ExtraOptions(Options):
    """Optional work after the fit. These are not part of a run's identity."""

    no_sentiment: bool = declare_option(False, "Leave scoring out.", parse=bool)
    stability: int = declare_option(
        0, "Refit with this many other seeds, to see which topics come back.", "N", make_range_parser(int, 0, 50)
    )


RUN_OPTION_GROUPS: dict[str, type[Options]] = {
    "Loading": LoadOptions,
    "Choosing posts": SelectionOptions,
    "Fitting": FitOptions,
    "Linking": LinkOptions,
    "Besides": ExtraOptions,
}
# These describe one file, so added files may have their own values. The other load options apply to the whole study.
PER_FILE_OPTION_NAMES = (
    "text_column",
    "time_column",
    "id_column",
    "author_column",
    "encoding",
    "date_format",
    "year",
    "include_private",
)
RUN_OPTIONS = {option.name: option for group in RUN_OPTION_GROUPS.values() for option in group.list_options()}
