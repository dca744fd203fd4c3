"""Extraction of date and time fields from free-form date strings."""

import polars as pl

# English, French, German, Spanish, Portuguese, Italian and Dutch.
_MONTH_NAMES = (
    "january jan janvier janv januar enero ene janeiro gennaio gen januari",
    "february feb février févr februar febrero fevereiro fev febbraio februari",
    "march mar mars märz mär mrz marzo março maart mrt",
    "april apr avril avr abril abr aprile",
    "may mai mayo maio maggio mag mei",
    "june jun juin juni junio junho giugno giu",
    "july jul juillet juil juli julio julho luglio lug",
    "august aug août agosto ago augustus",
    "september sep sept septembre septiembre setembro set settembre",
    "october oct octobre oktober okt octubre outubro out ottobre ott",
    "november nov novembre noviembre novembro",
    "december dec décembre déc dezember dez diciembre dic dezembro dicembre",
)
_MONTH_NUMBERS = {name: str(number) for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}

# The time of day is removed first, from any position. So that a month name after it is not parsed as a zone,
# a zone either has an offset, or contains no digits and is followed by at most a year.
_TIME_OF_DAY = (
    r"(?:^|[ ,_:-]|(?<previous_digit>[0-9])t|(?<day_suffix>[日号]))\s*"
    r"(?<leading_meridiem>上午|下午|凌晨|早上|中午|晚上)?\s*"
    r"(?<hour>[0-9]{1,2})[:时点h](?<minute>[0-9]{1,2})分?(?::?(?<second>[0-9]{1,2})(?:[.,](?<fraction>[0-9]+))?秒?)?"
    r"\s*(?:(?<meridiem>[ap](?:\. ?)?m\b\.?)|uhr\b|uur\b|h(?:rs)?\b)?\s*"
    r"(?:(?:utc|gmt)?\s*(?<sign>[+-])(?<zone_hours>[0-9]{1,2}):?(?<zone_minutes>[0-9]{2})?(?:\s*[(\[].*|\s[a-z]+$)?"
    r"|\(?(?<zone>[a-z]+(?: [a-z]+)*)\)?(?<trailing_year> [0-9]{4})?$)?"
)
_WEEKDAY_OR_PREPOSITION = (
    r"\b(?:mon|tue|tues|wed|wednes|thu|thur|thurs|fri|sat|satur|sun)(?:day)?\b|\b(?:at|of|de|um|à)\b|(?:星期|周)."
)
_YEAR = "(?<year>[12][0-9]{3})"
_NUMBER = "[0-9]{1,2}"
_MONTH_NAME = r"(?<month>\pL{3,})"
_TRAILING_YEAR = "(?: (?<year>[12][0-9]{3}|[0-9]{2}))?"
# Matched after punctuation is replaced by single spaces. `first` and `second` are day and month in an unknown order.
_DATE_PATTERNS = (
    rf"{_YEAR}年? ?(?<month>{_NUMBER}|\pL{{3,}})(?:月 ?| )(?<day>{_NUMBER})[日号]?",
    rf"(?:(?<year>[0-9]{{2}})年 ?)?(?<month>{_NUMBER})月 ?(?<day>{_NUMBER})[日号]?",
    rf"(?<day>{_NUMBER})(?:st|nd|rd|th|er)? ?{_MONTH_NAME} ?(?<year>[12][0-9]{{3}}|[0-9]{{2}})?",
    rf"{_MONTH_NAME} (?<day>{_NUMBER})(?:st|nd|rd|th)?{_TRAILING_YEAR}",
    rf"(?<first>{_NUMBER}) (?<second>{_NUMBER}){_TRAILING_YEAR}",
)
_DATE_FIELDS = ("year", "month", "day", "first", "second")
_COMPACT_TIMESTAMP = r"^([0-9]{4})([0-9]{2})([0-9]{2})(?:[t _]?([0-9]{2}):?([0-9]{2}):?([0-9]{2})?|$)"


def parse_date_fields(values: pl.Series) -> pl.DataFrame:
    """Return a row for each string in `values`, with these columns:

    is_date        Whether the string is a date. If not, the other columns are undefined.
    year           As written, so it may have two digits or be null.
    month, day     Null if their order is unknown.
    first, second  Day and month in an unknown order, otherwise null.
    time_of_day    Microseconds since midnight.
    offset         Minutes east of UTC, or null.
    zone           The zone's name in upper case, or null.
    """
    values = _normalise_strings(values)
    time_groups = values.str.extract_groups(_TIME_OF_DAY).struct.unnest()
    dates = values.str.replace(_TIME_OF_DAY, "$previous_digit$day_suffix $trailing_year ")
    dates = dates.str.replace_all(_WEEKDAY_OR_PREPOSITION, " ").str.replace_all(r"[\s,./·'-]+", " ").str.strip_chars()

    # Without a year, "4.5" or "1,2" is a number.
    is_number = values.str.contains("^[0-9]+[., ][0-9]+$")
    is_valid_ordered = pl.col("month").is_between(1, 12) & pl.col("day").is_between(1, 31)
    smaller = pl.min_horizontal("first", "second")
    larger = pl.max_horizontal("first", "second")
    is_valid_unordered = smaller.is_between(1, 12) & (larger <= 31)
    is_date = (is_valid_ordered | is_valid_unordered).fill_null(False) & ~is_number
    fields = _match_date_patterns(dates).with_columns(is_date=is_date).hstack(_parse_time_of_day(time_groups))
    return fields.with_columns(pl.col("is_date") & pl.col("time_of_day").is_not_null())


def _normalise_strings(values: pl.Series) -> pl.Series:
    """Convert to lower case, and rewrite 20200315T1430, 14.30.00 and 2pm with the usual separators."""
    values = values.str.normalize("NFKC").str.to_lowercase()
    if values.str.contains("^[0-9]{8}").any():
        values = values.str.replace(_COMPACT_TIMESTAMP, "$1-$2-$3 $4:$5:$6")
    values = values.str.strip_chars_end(": ").str.replace(r" ([0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$", " $1:$2:$3")
    return values.str.replace(r" ([0-9]{1,2}) ?([ap]m)$", " $1:00 $2")


def _match_date_patterns(dates: pl.Series) -> pl.DataFrame:
    """Return the `_DATE_FIELDS` of each date as integers. Earlier patterns take precedence."""
    fields = pl.DataFrame({name: pl.repeat(None, len(dates), dtype=pl.String, eager=True) for name in _DATE_FIELDS})
    for pattern in _DATE_PATTERNS:
        if dates.str.contains(f"^{pattern}$").any():
            groups = dates.str.extract_groups(f"^{pattern}$").struct.unnest()
            fields = fields.with_columns(pl.col(group.name).fill_null(group) for group in groups)
    return fields.with_columns(pl.col("month").replace(_MONTH_NUMBERS)).cast(pl.Int32, strict=False)


def _parse_time_of_day(groups: pl.DataFrame) -> pl.DataFrame:
    """Convert the groups of `_TIME_OF_DAY` to the columns time_of_day (null if out of range), offset and zone."""
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    meridiem = pl.coalesce("meridiem", "leading_meridiem")
    is_pm = meridiem.str.contains("^p|下午|晚上") | ((meridiem == "中午") & (hour != 11))
    hour = pl.when(meridiem.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * is_pm.cast(pl.Int64))
    microsecond = pl.col("fraction").str.slice(0, 6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    is_valid = (hour * 60 + minute <= 24 * 60) & (minute < 60) & (second <= 60) & (zone_hours <= 14)
    return groups.select(
        time_of_day=pl.when(is_valid).then(((hour * 60 + minute) * 60 + second) * 1_000_000 + microsecond),
        offset=(pl.col("sign") + "1").cast(pl.Int64) * (zone_hours * 60 + zone_minutes),
        zone=pl.col("zone").str.to_uppercase(),
    )
