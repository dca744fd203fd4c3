from datetime import UTC, datetime

import pytest

from topictide.core.errors import TopictideError

EXPECTED_TIME = datetime(2020, 3, 15, 14, 30, tzinfo=UTC)
DATE_STRINGS = [
    "2020-03-15T14:30:00Z", "2020-03-15 14:30:00", "2020-03-15T14:30:00.000Z", "2020-03-15 14:30",
    "2020-03-15T22:30:00+08:00", "2020-03-15 09:30:00-0500", "2020-03-15 20:00:00 +05:30",
    "2020-03-15 15:30:00+01", "2020-03-15 14:30:00 UTC", "2020-03-15 15:30:00 BST",
    "Sun Mar 15 14:30:00 +0000 2020", "Sun Mar 15 10:30:00 EDT 2020", "Sun Mar 15 14:30:00 2020",
    "Sun, 15 Mar 2020 14:30:00 GMT", "March 15th, 2020 at 2:30 p.m.", "15-Mar-20 14:30",
    "Sun Mar 15 2020 15:30:00 GMT+0100 (Central European Standard Time)", "2:30 PM - 15 Mar 2020",
    "2:30 PM Mar 15, 2020", "Mar 15, 2020 · 2:30 PM UTC", "15. März 2020 14:30", "15 mars 2020 à 14h30",
    "2020/3/15 14:30", "2020.03.15 14.30.00", "15/03/2020 14:30", "15.03.20 14:30:00",
    "2020年3月15日 14:30", "2020年03月15日14时30分", "2020年3月15日 下午2:30", "２０２０－０３－１５ １４：３０",
    "20200315T143000Z", "20200315143000", " 2020-03-15 14:30:00 ", "1584282600", "1584282600.0", "1584282600000",
    "1584282600000000", "1.5842826000e9", "43905.6041666667",
]  # fmt: skip


def format_csv(*dates):
    return "date,text\n" + "".join(f'"{date}",some words\n' for date in dates)


@pytest.mark.parametrize("date_string", [*DATE_STRINGS, "3/15/2020 2:30 PM"])
def test_date_format_is_parsed(read_posts, date_string):
    assert read_posts(format_csv(date_string))["time"].to_list() == [EXPECTED_TIME]


def test_date_formats_can_be_mixed_in_one_file(read_posts):
    assert read_posts(format_csv(*DATE_STRINGS))["time"].to_list() == [EXPECTED_TIME] * len(DATE_STRINGS)


@pytest.mark.parametrize(
    "value",
    [
        "1093",
        "7",
        "4.5",
        "2020",
        "35000",
        "1234567890",
        "1.58E+09",
        "2020-02-30",
        "0001-01-01",
        "1970-01-01",
        "25:61",
        "n/a",
    ],
)
def test_non_date_value_is_undated(read_posts, value):
    records = read_posts(format_csv("2020-03-15", value, "2020-03-16"))
    assert records["fault"].to_list() == [None, "undated", None]
    assert records["detail"][1].startswith(f"{value} · ")


@pytest.mark.parametrize(
    ("last_date", "expected_month", "first_field"), [("13/02/2020", 2, "day"), ("02/13/2020", 1, "month")]
)
def test_day_order_is_inferred_from_the_whole_column(read_posts, small_batches, last_date, expected_month, first_field):
    assert read_posts(format_csv(*["01/02/2020"] * 300, last_date))["time"][0].month == expected_month
    assert f"Dates read {first_field} first" in read_posts.layout.notes


@pytest.mark.parametrize(
    ("dates", "message", "options", "expected"),
    [
        (["01/02/2020 09:00", "03/02/2020"], "--date-format", {"date_format": "%d/%m/%Y"}, "2020-02-01T09:00Z"),
        (["01/02/2020", "03/02/2020"], "--date-format", {"date_format": "%m/%d/%Y"}, "2020-01-02T00:00Z"),
        (["20/03/01 09:00", "20/03/02", "20/03/14"], "first or last", {"date_format": "%y/%m/%d"}, "2020-03-01T09:00Z"),
        (["10月31日 23:58"], "--year", {"year": 2019}, "2019-10-31T23:58Z"),
        (["2020-03-01 08:00:00 CST"], "--timezone", {"timezone": "Asia/Shanghai"}, "2020-03-01T00:00Z"),
        (["day 61 of 2020"], "--date-format", {"date_format": "day %j of %Y"}, "2020-03-01T00:00Z"),
    ],
)
def test_ambiguous_dates_error_names_the_resolving_option(read_posts, dates, message, options, expected):
    with pytest.raises(TopictideError, match=message):
        read_posts(format_csv(*dates))
    assert read_posts(format_csv(*dates), **options)["time"][0] == datetime.fromisoformat(expected)


def test_conflicting_day_orders_are_rejected(read_posts, small_batches):
    with pytest.raises(TopictideError, match="02/13/2020"):
        read_posts(format_csv(*["13/02/2020"] * 200, "02/13/2020"))


def test_timezone_applies_only_to_naive_times(read_posts):
    dates = ["2020-03-15 10:30:00", "2020-03-15T14:30:00Z", "1584282600", "2020-03-08 02:30:00", "2020-11-01 01:30:00"]
    times = read_posts(format_csv(*dates), timezone="America/New_York")["time"].to_list()
    assert times == [EXPECTED_TIME] * 3 + [
        datetime(2020, 3, 8, 7, 30, tzinfo=UTC),
        datetime(2020, 11, 1, 5, 30, tzinfo=UTC),
    ]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Date,Time", "2020-03-15,14:30"),
        ("time,date", "2:30 PM,3/15/2020"),
        ("year,month,day,time", "2020,3,15,14:30:00"),
    ],
)
def test_separate_date_and_time_columns_are_combined(read_posts, header, cells):
    assert read_posts(f"{header},text\n{cells},some words\n")["time"].to_list() == [EXPECTED_TIME]


@pytest.mark.parametrize("date_format", ["%Q", "DD/MM/YYYY", "%d/%m/%"])
def test_invalid_date_format_is_rejected(read_posts, date_format):
    with pytest.raises(TopictideError, match="is not a format"):
        read_posts("date,text\n2020-03-15,some words\n", date_format=date_format)


@pytest.mark.parametrize("time_of_day", ["14:30 Uhr", "14:30 uur", "14:30h", "14:30 hrs", "2:30 p. m."])
def test_time_of_day_suffix_is_not_parsed_as_a_zone(read_posts, time_of_day):
    assert (
        str(read_posts(f"date,text\n15.03.2020 {time_of_day},some words\n")["time"][0]) == "2020-03-15 14:30:00+00:00"
    )
