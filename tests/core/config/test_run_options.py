import pytest

from topictide.core import TopictideError
from topictide.core.config.run_options import FitOptions
from topictide.core.domain.calendar import DayRange, convert_date_to_day, convert_day_to_date, generate_slices
from topictide.core.pipeline.main import JobRequest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topics": 0}, "--topics must be auto or a whole number from 1"),
        ({"topics": "2.5"}, "--topics must be auto or a whole number"),
        ({"threshold": "nan"}, "--threshold must be a number from 0 to 1"),
        ({"method": "magic"}, "one of rolling, sliding"),
        ({"since": "01/03/2020"}, "--since must be a day"),
        ({"since": "2020-03-02", "until": "2020-03-01"}, "Swap them"),
        ({"timezone": "Mars/Olympus"}, "--timezone must be"),
        ({"where": "party"}, "COLUMN=VALUE"),
        ({"match": "(ferry"}, "--match .* unclosed group"),
        ({"exclude": "caf\udce9"}, "--exclude must be valid UTF-8"),
        ({"stop_words": "caf\udce9"}, "--stop-words must be valid UTF-8"),
        ({"stop_words": "missing.txt"}, "There is no file missing.txt"),
        ({"topcis": 3}, "There is no option topcis"),
    ],
)
def test_an_invalid_option_is_rejected_before_inputs_are_read(tmp_path, options, message):
    with pytest.raises(TopictideError, match=message):
        JobRequest(str(tmp_path), ["absent.csv"], options).validate()


def test_options_without_effect_do_not_affect_equality():
    assert FitOptions(window=5, topics="25", stop_words="b, A") == FitOptions(stop_words=["a", "b"])
    assert FitOptions(method="sliding", window=5) != FitOptions(method="sliding")


@pytest.mark.parametrize(
    ("options", "first", "last", "expected"),
    [
        ({"slice": "week"}, "2024-03-02", "2024-03-03", ["2024-02-25 2024-03-02", "2024-03-03 2024-03-09"]),
        ({"slice": "week", "week_start": "monday"}, "2024-03-02", "2024-03-03", ["2024-02-26 2024-03-03"]),
        ({"slice": "month"}, "2024-01-31", "2024-02-01", ["2024-01-01 2024-01-31", "2024-02-01 2024-02-29"]),
        ({"slice": "month"}, "1969-12-15", "1969-12-15", ["1969-12-01 1969-12-31"]),
        ({"slice": "quarter"}, "2023-12-31", "2024-01-01", ["2023-10-01 2023-12-31", "2024-01-01 2024-03-31"]),
        ({"slice": "quarter"}, "1969-06-30", "1969-07-01", ["1969-04-01 1969-06-30", "1969-07-01 1969-09-30"]),
        ({"slice": "year"}, "2023-12-31", "2024-02-29", ["2023-01-01 2023-12-31", "2024-01-01 2024-12-31"]),
        ({"slice": "day"}, "2023-02-28", "2023-03-01", ["2023-02-28 2023-02-28", "2023-03-01 2023-03-01"]),
        ({"slice": "all"}, "2023-02-28", "2024-03-01", ["2023-02-28 2024-03-01"]),
    ],
)
def test_generate_slices_aligns_to_calendar_boundaries(options, first, last, expected):
    slices = generate_slices(DayRange(convert_date_to_day(first), convert_date_to_day(last)), FitOptions(**options))
    assert [f"{convert_day_to_date(days.first)} {convert_day_to_date(days.last)}" for days in slices] == expected
