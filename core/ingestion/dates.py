"""Parsing of a column of dates, in any mixture of formats, to UTC times."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, cast

import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.date_patterns import parse_date_fields
from topictide.core.ingestion.time_zones import convert_to_utc, get_zone_offsets

UTC_DATETIME = pl.Datetime("us", "UTC")
# Outside this range of years, a date is a placeholder or a count that a spreadsheet has formatted as a date.
MIN_YEAR = 1910
MAX_YEAR = 2200

_NUMBER = r"^[0-9]+([.,][0-9]+)?$|^[0-9]\.[0-9]{9,}[eE]\+?[0-9]+$"
_COMPACT_DATE = r"^(19|20)[0-9]{6}([0-9]{4}|[0-9]{6})?$"
_STRFTIME_FORMAT = r"[^%]*(%[-_.:#0-9]*[aAbBcCdDefFhHIjklmMpPrRsSTuUVwWxXyYzZG+%][^%]*)+"
_UNIX_SECONDS_RANGE = (6e8, 4.2e9)  # 1989 to 2103
_EXCEL_DAYS_RANGE = (32_000, 73_000)  # 1987 to 2099
_EXCEL_DAY_OF_UNIX_EPOCH = 25_569
# How far a number in a minority format may be from the dates parsed so far.
_MAX_OUTLIER_DISTANCE = timedelta(days=366)


class _StandardFormat(NamedTuple):
    """A machine-written format, which polars parses directly."""

    pattern: str
    format: str
    implied_zone: str | None = None


def _iter_standard_formats() -> Iterator[_StandardFormat]:
    fraction = r"\.[0-9]{1,9}"
    offset = r"[+-][0-9]{2}:?[0-9]{2}"
    date = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
    for separator in "T ":
        iso_pattern = date + separator + "[0-9]{2}:[0-9]{2}:[0-9]{2}"
        iso_format = f"%Y-%m-%d{separator}%H:%M:%S"
        yield _StandardFormat(iso_pattern, iso_format)
        yield _StandardFormat(f"{iso_pattern}Z", f"{iso_format}Z", "UTC")
        yield _StandardFormat(rf"{iso_pattern}\+00:00", f"{iso_format}+00:00", "UTC")
        yield _StandardFormat(f"{iso_pattern}{fraction}", f"{iso_format}%.f")
        yield _StandardFormat(f"{iso_pattern}{fraction}Z", f"{iso_format}%.fZ", "UTC")
        yield _StandardFormat(f"{iso_pattern}({fraction})?{offset}", f"{iso_format}%.f%z")
    yield _StandardFormat(date, "%Y-%m-%d")
    # Twitter's API v1.1.
    yield _StandardFormat("[A-Za-z]{3} [A-Za-z]{3} [0-9]{2} [0-9:]{8} [+-][0-9]{4} [0-9]{4}", "%a %b %d %H:%M:%S %z %Y")


_STANDARD_FORMATS = tuple(_iter_standard_formats())


class _NumericMatch(NamedTuple):
    """The values of a batch that are in the range of one numeric format."""

    row_indices: pl.Series
    amounts: pl.Series  # Excel day numbers if `is_excel`, otherwise Unix seconds.
    is_excel: bool


class AmbiguousDateOrderError(TopictideError):
    """No date parsed so far shows whether the day or the month comes first."""


class DateParser:
    """Parses one column of one file in batches. The day order and time range carry over between batches.

    `zone` is the IANA zone of times that specify none. Messages for the user are appended to `notes`.
    """

    def __init__(self, file_name: str, options: LoadOptions, zone: str, notes: list[str]) -> None:
        self._file_name = file_name
        self._options = options
        self._zone = zone
        self._notes = notes
        date_format = options.date_format or ""
        if date_format and not re.fullmatch(_STRFTIME_FORMAT, date_format):
            raise self._make_format_error()
        first_directive = re.search(r"%-?([dem])", date_format)
        self._is_order_specified = first_directive is not None
        self._is_short_year_first = date_format.startswith("%y")
        self._is_day_first: bool | None = first_directive[1] != "m" if first_directive else None
        self._order_source = f"--date-format {options.date_format}"  # What determined the order, for messages.
        self._parsed_count = 0
        self._time_range: tuple[datetime, datetime] | None = None

    def parse_times(self, values: pl.Series) -> pl.Series:
        """Return a `UTC_DATETIME` for each value, or null if it is not a date.

        Raise AmbiguousDateOrderError if a date needs a day order that is still unknown; see `infer_day_order`.
        """
        if values.dtype in (pl.Datetime, pl.Date):
            return _nullify_implausible(convert_to_utc(values, self._zone))
        values = values.cast(pl.String)
        times = _create_null_times(len(values))
        if self._options.date_format:
            times = self._parse_with_format(_strip_padding(values), self._options.date_format)
            self._update_statistics(times)
        # Each step parses the values that the earlier ones could not.
        # The standard step runs twice, because writers omit a fraction of a second that is zero.
        for parse in (self._parse_standard, self._parse_standard, self._parse_free_form, self._parse_numeric):
            if times.null_count() == len(times):
                new_times = _nullify_implausible(parse(values))
                times = new_times
            elif times.null_count() > values.null_count():
                unparsed_indices = (times.is_null() & values.is_not_null()).arg_true()
                new_times = _nullify_implausible(parse(values[unparsed_indices]))
                times = times.scatter(unparsed_indices, new_times)
            else:
                break
            self._update_statistics(new_times)
        return times

    def infer_day_order(self, values: pl.Series) -> bool:
        """Infer from `values` whether the day or the month comes first. Return whether the order is now known."""
        distinct_values = _strip_padding(values.cast(pl.String)).drop_nulls().unique(maintain_order=True)
        self._update_day_order(_parse_valid_dates(distinct_values))
        return self._is_day_first is not None

    def _update_statistics(self, times: pl.Series) -> None:
        self._parsed_count += times.count()
        bounds = [time for time in (times.min(), times.max()) if isinstance(time, datetime)]
        if self._time_range:
            bounds.extend(self._time_range)
        if bounds:
            self._time_range = (min(bounds), max(bounds))

    def _make_format_error(self) -> TopictideError:
        return TopictideError(
            f"--date-format {self._options.date_format} is not a format. Write it like %d/%m/%Y %H:%M."
        )

    def _parse_with_format(self, values: pl.Series, date_format: str) -> pl.Series:
        if self._options.year and not re.search("%[YyFDs+]", date_format):
            values = f"{self._options.year} " + values
            date_format = f"%Y {date_format}"
        try:
            times = values.str.to_datetime(date_format.replace(".%f", "%.f"), time_unit="us", strict=False)
        except pl.exceptions.PolarsError:
            raise self._make_format_error() from None
        if "%Z" in date_format:
            # Values with a zone name are left to the later steps, which resolve the name.
            times = times.clear(len(times))
        zone = "UTC" if "%s" in date_format else self._zone
        return _nullify_implausible(convert_to_utc(times, zone))

    def _parse_standard(self, values: pl.Series) -> pl.Series:
        """Parse the values in the format of the first one, if that is a standard format."""
        first_value = next(iter(values.drop_nulls().head(1)), "")
        for standard in _STANDARD_FORMATS:
            if re.fullmatch(standard.pattern, first_value):
                # Parsing is lenient: %Y accepts the 01 of 01-03-20. The caller rejects such years as implausible.
                times = values.str.to_datetime(standard.format, time_unit="us", strict=False, cache=False)
                return convert_to_utc(times, standard.implied_zone or self._zone)
        return _create_null_times(len(values))

    def _parse_free_form(self, values: pl.Series) -> pl.Series:
        values = _strip_padding(values)
        is_candidate = (values.str.len_bytes() < 100) & (
            ~values.str.contains(_NUMBER) | values.str.contains(_COMPACT_DATE)
        )
        distinct_values = values.filter(is_candidate).unique(maintain_order=True)
        fields = _parse_valid_dates(distinct_values) if len(distinct_values) else pl.DataFrame()
        if fields.is_empty():
            return _create_null_times(len(values))
        fields = self._resolve_offsets(self._resolve_day_and_month(self._resolve_year(fields)))
        date = pl.format("{}-{}-{}", "year", "month", "day").str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
        local_times = fields.select(date + pl.duration(microseconds="time_of_day")).to_series()
        offsets = fields.select(pl.duration(minutes="offset")).to_series()
        times = (local_times - offsets).dt.replace_time_zone("UTC").fill_null(convert_to_utc(local_times, self._zone))
        return values.replace_strict(fields["value"], times, default=None, return_dtype=UTC_DATETIME)

    def _resolve_year(self, fields: pl.DataFrame) -> pl.DataFrame:
        """Expand two-digit years, and fill missing ones from --year."""
        year = pl.col("year")
        without_year = fields.filter(year.is_null())
        if len(without_year) and not self._options.year:
            raise TopictideError(
                f"{self._file_name} has dates with no year, such as '{without_year['value'][0]}'. Give it with --year."
            )
        # In dates such as 20/03/14, the last number may be the day if it varies more than the first.
        is_all_short = (year < 100) & pl.col("first").is_not_null()
        short_dates = fields.filter(is_all_short)
        if not self._is_order_specified and short_dates["year"].n_unique() > max(2, short_dates["first"].n_unique()):
            raise TopictideError(
                f"{self._file_name} has dates such as '{short_dates['value'][0]}', whose year may come first or last. "
                "Say which with --date-format, such as %y/%m/%d or %d/%m/%y."
            )
        if self._is_short_year_first:
            sources_by_target = {"year": "first", "month": "second", "day": "year"}
            fields = fields.with_columns(
                pl.when(is_all_short).then(source).otherwise(target).alias(target)
                for target, source in sources_by_target.items()
            )
        century = pl.when(year < 69).then(2000).when(year < 100).then(1900).otherwise(0)
        return fields.with_columns((year + century).fill_null(self._options.year or 0))

    def _resolve_day_and_month(self, fields: pl.DataFrame) -> pl.DataFrame:
        self._update_day_order(fields)
        ambiguous = fields.filter(pl.col("first") != pl.col("second"))
        if len(ambiguous) and self._is_day_first is None:
            raise AmbiguousDateOrderError(
                f"{self._file_name} has dates such as '{ambiguous['value'][0]}', "
                "which may be day first or month first. "
                "Say which with --date-format %d/%m/%Y or --date-format %m/%d/%Y."
            )
        day_field, month_field = ("first", "second") if self._is_day_first else ("second", "first")
        return fields.with_columns(day=pl.coalesce("day", day_field), month=pl.coalesce("month", month_field))

    def _update_day_order(self, fields: pl.DataFrame) -> None:
        """Set the order from a number above 12, which must be the day. Raise if it contradicts the known order."""
        if self._is_order_specified and self._is_short_year_first:
            return
        for is_day_first, day_field in ((True, "first"), (False, "second")):
            examples = fields.filter(pl.col(day_field) > 12)["value"]
            if not len(examples):
                continue
            if self._is_day_first is None:
                self._is_day_first = is_day_first
                self._order_source = f"'{examples[0]}'"
                self._notes.append(f"Dates read {'day' if is_day_first else 'month'} first")
            elif self._is_day_first != is_day_first:
                raise TopictideError(
                    f"{self._file_name} has the date '{examples[0]}', whose day and month are not in the order of "
                    f"{self._order_source}. Write all its dates one way, and give that as --date-format."
                )

    def _resolve_offsets(self, fields: pl.DataFrame) -> pl.DataFrame:
        """Fill offsets from zone names. An unknown name means the zone of --timezone, and is an error without one."""
        offsets = get_zone_offsets(self._options.timezone)
        named_offset = pl.col("zone").replace_strict(offsets, default=None, return_dtype=pl.Int64)
        unknown = fields.filter(pl.col("zone").is_not_null(), named_offset.is_null())
        if len(unknown) and self._options.timezone == "UTC":
            raise TopictideError(
                f"{self._file_name} has times such as '{unknown['value'][0]}', whose zone is unknown or ambiguous. "
                "Name it with --timezone, such as Asia/Shanghai or America/Chicago."
            )
        return fields.with_columns(offset=pl.coalesce("offset", named_offset))

    def _parse_numeric(self, values: pl.Series) -> pl.Series:
        """Parse Unix times and Excel day numbers. Among other dates, a number far from them is a count or an id."""
        times = _create_null_times(len(values))
        values = _strip_padding(values)
        is_numeric = values.str.contains(_NUMBER)
        if not is_numeric.any():
            return times
        numeric_strings = values.zip_with(is_numeric, values.clear(len(values)))
        numbers = numeric_strings.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        for match in _match_numeric_formats(numbers):
            row_indices = match.row_indices
            new_times = self._convert_numbers(match)
            # In a column of counts, some values are likely to be in the range of Excel day numbers.
            is_excel_minority = match.is_excel and 2 * len(row_indices) <= is_numeric.sum()
            if len(row_indices) <= self._parsed_count or is_excel_minority:
                if self._time_range is None:
                    continue
                earliest, latest = self._time_range
                is_near = new_times.is_between(earliest - _MAX_OUTLIER_DISTANCE, latest + _MAX_OUTLIER_DISTANCE)
                row_indices = row_indices.filter(is_near)
                new_times = new_times.filter(is_near)
            times = times.scatter(row_indices, new_times)
            self._update_statistics(new_times)
        return times

    def _convert_numbers(self, match: _NumericMatch) -> pl.Series:
        if match.is_excel:
            local_times = _convert_microseconds((match.amounts - _EXCEL_DAY_OF_UNIX_EPOCH) * 86_400e6)
            return convert_to_utc(local_times.dt.round("1s"), self._zone)
        return convert_to_utc(_convert_microseconds(match.amounts * 1e6), "UTC")


def is_date_column(values: pl.Series) -> bool:
    """Return whether most of the first 100 non-null `values` are dates, ambiguous or not."""
    if values.dtype in (pl.Datetime, pl.Date):
        return True
    values = values.cast(pl.String).drop_nulls().head(100).str.strip_chars().str.head(100)
    is_unix_time = values.str.contains(r"^1[0-9]{9}([0-9]{3})?(\.[0-9]+)?$")
    return 2 * (is_unix_time | parse_date_fields(values)["is_date"]).sum() > len(values)


def _match_numeric_formats(numbers: pl.Series) -> list[_NumericMatch]:
    """Return a match for each numeric format that any of `numbers` is in the range of, the most frequent first."""
    matches = []
    for units_per_second in (1, 1e3, 1e6, 1e9):
        seconds = numbers / units_per_second
        row_indices = seconds.is_between(*_UNIX_SECONDS_RANGE).arg_true()
        matches.append(_NumericMatch(row_indices, seconds[row_indices], is_excel=False))
    row_indices = numbers.is_between(*_EXCEL_DAYS_RANGE).arg_true()
    matches.append(_NumericMatch(row_indices, numbers[row_indices], is_excel=True))
    return sorted((match for match in matches if len(match.row_indices)), key=lambda match: -len(match.row_indices))


def _convert_microseconds(microseconds: pl.Series) -> pl.Series:
    return microseconds.round().cast(pl.Int64).cast(pl.Datetime("us"))


def _parse_valid_dates(values: pl.Series) -> pl.DataFrame:
    """Return the fields of those `values` that are dates, with the string itself in the column `value`."""
    return parse_date_fields(values).with_columns(value=values).filter("is_date")


def _create_null_times(length: int) -> pl.Series:
    return pl.repeat(None, length, dtype=UTC_DATETIME, eager=True)


def _strip_padding(values: pl.Series) -> pl.Series:
    """Strip whitespace, and the quotes and equals sign that stop a spreadsheet from converting a value."""
    return values.str.strip_chars(" \t\r\n\u00a0\ufeff\"'=")


def _nullify_implausible(times: pl.Series) -> pl.Series:
    """Replace times outside MIN_YEAR to MAX_YEAR by null, in place."""
    start = int(datetime(MIN_YEAR, 1, 1, tzinfo=UTC).timestamp()) * 10**6
    stop = int(datetime(MAX_YEAR + 1, 1, 1, tzinfo=UTC).timestamp()) * 10**6
    microseconds = times.to_physical()
    if cast(int, microseconds.min() or 0) > 0 and cast(int, microseconds.max()) < stop:
        return times
    # The Unix epoch itself is the result of converting a missing timestamp.
    is_implausible = (microseconds < start) | (microseconds >= stop) | (microseconds == 0)
    return times.scatter(is_implausible.arg_true(), None) if is_implausible.any() else times
