import pytest

from topictide.core import TopictideError

ROWS = [
    ("a", "2024-03-02T23:30:00Z", "Ferry pier", "Red"),
    ("b", "2024-03-03T00:00:00Z", "ferry island", "blue"),
    ("c", "2024-03-09T23:59:59Z", "rent lease", "red"),
    ("d", "2024-03-10T02:00:00Z", "rent #Ferry", ""),
    ("e", "2024-03-25T12:00:00Z", "garden tulip", "green"),
]


@pytest.fixture
def posts_path(write_posts):
    return write_posts(ROWS, ("id", "time", "text", "party"))


def describe_slices(study):
    descriptions = []
    for row in study.table("slices").itertuples():
        suffix = " partial" if row.partial else ""
        descriptions.append(f"{row.slice:%m-%d} {row.posts}{suffix}")
    return descriptions


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ({"since": "2024-03-03", "until": "2024-03-09"}, "bc"),
        ({"match": "FERRY|tulip"}, "abde"),
        ({"match": "ferry", "exclude": "^rent"}, "ab"),
        ({"where": "party=red"}, "ac"),
        ({"where": ["Party=blue", "party=green"]}, "be"),
        ({"where": ["party=red", "id=c"]}, "c"),
        ({"where": "party="}, "d"),
        ({"sample": 99}, "abcde"),
        ({"timezone": "America/New_York", "until": "2024-03-09", "since": "2024-03-03"}, "cd"),
    ],
)
def test_selection_options_filter_posts(posts_path, new_study, options, expected_ids):
    assert "".join(new_study(posts_path, **options).table("posts")["id"]) == expected_ids


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["02-25 1 partial", "03-03 2", "03-10 1", "03-17 0", "03-24 1 partial"]),
        ({"week_start": "monday"}, ["02-26 2 partial", "03-04 2", "03-11 0", "03-18 0", "03-25 1 partial"]),
        ({"timezone": "America/New_York"}, ["02-25 2 partial", "03-03 2", "03-10 0", "03-17 0", "03-24 1 partial"]),
        ({"since": "2024-03-04", "until": "2024-03-16"}, ["03-03 1 partial", "03-10 1"]),
        ({"slice": "month"}, ["03-01 5 partial"]),
        ({"slice": "all"}, ["03-02 5"]),
        ({"slice": "auto"}, ["03-02 5"]),
    ],
)
def test_slices_include_gaps_and_mark_partial_periods(posts_path, new_study, options, expected):
    assert describe_slices(new_study(posts_path, **{"slice": "week"} | options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [({"since": "2025-01-01"}, "run from 2024-03-02 to 2024-03-25"), ({"where": "team=red"}, "columns .* party")],
)
def test_empty_or_invalid_selection_creates_no_run(posts_path, new_study, options, message):
    study = new_study(posts_path)
    with pytest.raises(TopictideError, match=message):
        study.run(**options)
    assert len(study.table("runs")) == 1


def test_sample_has_the_requested_size_and_depends_only_on_the_seed(weekly_posts, write_posts, new_study):
    rows = weekly_posts(*[{"ferry": 100}] * 2)

    def sample_times(input_rows, seed):
        return set(new_study(write_posts(input_rows), sample=50, seed=seed).table("posts")["time"])

    baseline = sample_times(rows, seed=0)
    reordered = sample_times(rows[::-1], seed=0)
    reseeded = sample_times(rows, seed=1)
    assert len(baseline) == len(reseeded) == 50
    assert baseline == reordered != reseeded


def test_stop_words_from_a_list_or_a_file_also_exclude_hashtags(write_posts, new_study, tmp_path):
    stop_words_path = tmp_path / "words.txt"
    stop_words_path.write_text("FERRY\r\n#rent\r\nCOVID-19\r\n", encoding="utf-8-sig")
    study = new_study(write_posts([("2024-03-03", "#Ferry pier rent covid19 island")]), stop_words=stop_words_path)
    assert sorted(study.table("topics")["words"][0].split()) == ["island", "pier"]
    assert study.run(stop_words="#rent,ferry covid-19") == 1
