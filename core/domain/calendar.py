"""Days and slices. A day is an integer: the number of days since 1 January 1970."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

from topictide.core.config.run_options import WEEKDAYS, FitOptions

_EPOCH = date(1970, 1, 1)
# A slice with this many posts per topic of the previous slice is not short of posts.
_SUFFICIENT_POSTS_PER_TOPIC = 40
# --slice auto asks for this many posts per topic, which is 200 for the default number of topics.
_MIN_AUTO_POSTS_PER_TOPIC = 8
_MONTH_COUNTS = {"month": 1, "quarter": 3, "year": 12}

TopicKey = tuple[int, int]  # a topic within a run: (its slice's first day, its number in that slice)


class DayRange(NamedTuple):
    """Days from `first` to `last`, inclusive."""

    first: int
    last: int


ALL_DAYS = DayRange(-(2**31), 2**31)


def convert_date_to_day(value: date | str) -> int:
    """`value` is a date, or a date in ISO 8601."""
    if isinstance(value, str):
        value = date.fromisoformat(value)
    return (value - _EPOCH).days


def convert_day_to_date(day: int) -> date:
    return _EPOCH + timedelta(day)


def parse_day_range(since: str | None, until: str | None) -> DayRange:
    """`since` and `until` are inclusive dates in ISO 8601. None leaves that end unbounded."""
    first_day = convert_date_to_day(since) if since else ALL_DAYS.first
    last_day = convert_date_to_day(until) if until else ALL_DAYS.last
    return DayRange(first_day, last_day)


def find_period(day: int, unit: str, week_start: str) -> DayRange:
    """Return the day, week, month, quarter or year that contains `day`."""
    calendar_date = convert_day_to_date(day)
    if unit == "day":
        return DayRange(day, day)
    if unit == "week":
        first_day = day - (calendar_date.weekday() - WEEKDAYS.index(week_start)) % 7
        return DayRange(first_day, first_day + 6)
    month_count = _MONTH_COUNTS[unit]
    first_month = (calendar_date.month - 1) // month_count * month_count
    year_offset, next_month = divmod(first_month + month_count, 12)
    first_day = convert_date_to_day(date(calendar_date.year, first_month + 1, 1))
    return DayRange(first_day, convert_date_to_day(date(calendar_date.year + year_offset, next_month + 1, 1)) - 1)


def generate_slices(days: DayRange, fit_options: FitOptions) -> Iterator[DayRange]:
    """Yield the consecutive slices that cover `days`. The first and last may extend beyond `days`."""
    day = days.first
    while day <= days.last:
        slice_days = days if fit_options.slice == "all" else find_period(day, fit_options.slice, fit_options.week_start)
        yield slice_days
        day = slice_days.last + 1


def resolve_slice_unit(post_counts_by_day: Mapping[int, int], fit_options: FitOptions) -> FitOptions:
    """Replace --slice auto by the shortest unit, from a week up, that puts most posts in slices with enough posts."""
    if fit_options.slice != "auto":
        return fit_options
    topic_count = FitOptions().topics if fit_options.topics == "auto" else fit_options.topics
    min_post_count = _MIN_AUTO_POSTS_PER_TOPIC * int(topic_count)
    for unit in ("week", "month", "quarter", "year"):
        counts: Counter[DayRange] = Counter()
        for day, post_count in post_counts_by_day.items():
            counts[find_period(day, unit, fit_options.week_start)] += post_count
        if 2 * sum(count for count in counts.values() if count >= min_post_count) >= counts.total():
            return replace(fit_options, slice=unit)
    return replace(fit_options, slice="all")


def is_undersized_slice(topic_count: int, post_count: int, previous_topic_count: int) -> bool:
    """Return whether a slice has so few topics that carried dictionaries and links skip it, as they skip a gap."""
    if topic_count == 0:
        return True
    # A slice with sufficient posts has few topics only because --topics auto selected few.
    has_few_posts = post_count < _SUFFICIENT_POSTS_PER_TOPIC * previous_topic_count
    return 2 * topic_count < previous_topic_count and has_few_posts
