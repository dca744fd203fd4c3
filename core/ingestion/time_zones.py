"""Time zone abbreviations, and conversion of local times to UTC."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

# CST and IST are omitted, because each denotes zones on several continents.
_ABBREVIATIONS_BY_HOURS = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "PDT MST", -6: "MDT", -5: "EST CDT", -4: "EDT", -3: "BRT ART",
    0: "Z UT UTC GMT WET", 1: "BST CET WEST WAT MEZ", 2: "CEST EET SAST CAT MESZ", 3: "EEST MSK EAT", 5: "PKT",
    7: "WIB ICT", 8: "HKT SGT AWST PHT", 9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT",
    12: "NZST", 13: "NZDT",
}  # fmt: skip
# Minutes east of UTC, by abbreviation.
ZONE_OFFSETS = {name: round(hours * 60) for hours, names in _ABBREVIATIONS_BY_HOURS.items() for name in names.split()}


def get_zone_offsets(zone: str) -> dict[str, int]:
    """Return `ZONE_OFFSETS`, overridden by the winter and summer abbreviations of the IANA zone `zone`."""
    offsets = dict(ZONE_OFFSETS)
    for month in (1, 7):
        time = datetime(2020, month, 1, tzinfo=ZoneInfo(zone))
        offsets[time.strftime("%Z")] = (time.utcoffset() or timedelta()) // timedelta(minutes=1)
    return offsets


def convert_to_utc(times: pl.Series, zone: str) -> pl.Series:
    """Return `times` in UTC, in microseconds. Naive times are interpreted in the IANA zone `zone`."""
    if not getattr(times.dtype, "time_zone", None):
        naive_times = times.cast(pl.Datetime("us"), strict=False)
        times = _localise_times(naive_times, zone)
        if times.null_count() > naive_times.null_count():
            # A time in the hour that daylight saving skips is moved to the next hour.
            times = times.fill_null(_localise_times(naive_times + timedelta(hours=1), zone))
    return times.dt.convert_time_zone("UTC").dt.cast_time_unit("us")


def _localise_times(naive_times: pl.Series, zone: str) -> pl.Series:
    return naive_times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
