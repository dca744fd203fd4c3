import json
from dataclasses import asdict

import polars as pl
import pytest

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.reader import preview_file


def format_csv_with_ids(ids, text_prefix="post number"):
    return "id,date,text\n" + "".join(
        f"{post_id},2020-03-01 10:{index % 60:02},{text_prefix} {index}\n" for index, post_id in enumerate(ids)
    )


def test_columns_with_unknown_names_are_detected_by_their_values(read_posts):
    for header in ("n,stamp,said\n", ""):
        records = read_posts(header + "1,2020-03-01,we went to the park\n2,2020-03-02,and then we went home\n")
        assert records["text"].to_list() == ["we went to the park", "and then we went home"]


def test_author_creation_date_is_not_the_time_column(read_posts):
    assert read_posts("user_created,when,text\n2009-01-01,2020-03-01,some words\n")["time"][0].year == 2020


def test_missing_column_error_lists_the_columns(read_posts):
    with pytest.raises(TopictideError, match=r"no time column. Its columns are id, body, when. .* --time-column"):
        read_posts("id,body,when\n1,some words,soon\n")
    with pytest.raises(TopictideError, match=r"no column 'words'.*--text-column"):
        read_posts(format_csv_with_ids([1]), text_column="words")


def test_specified_columns_match_case_insensitively(read_posts):
    records = read_posts("date,text,Other\n2020-03-01,these words,those words\n", text_column="other")
    assert records["text"][0] == "those words"


def test_extra_columns_with_reserved_names_are_renamed(read_posts):
    records = read_posts("date,text,topic,line,^odd.*$\n2020-03-01,some words, sport ,7,x\n")
    assert records.row(0, named=True).items() >= {"topic_column": "sport", "line_column": "7", "odd.*$": "x"}.items()


def test_entities_are_decoded_and_urls_are_unchanged(read_posts):
    records = read_posts(
        "date,text\n2020-03-01,R&amp;D &amp;amp; &lt;3 &#39;x&#x27; ?a=1&copy=2 &nothing;\n2020-03-01,[deleted]\n"
    )
    assert records["text"].to_list() == ["R&D & <3 'x' ?a=1&copy=2 &nothing;", None]


@pytest.mark.parametrize(
    "post_id",
    [
        "1.23457E+18",
        '"1,23457E+18"',
        "1234567890123450000",
        "1234567890123456800",
        "1234567890123456768.0",
        "",
        "nan",
        "NULL",
    ],
)
def test_rounded_and_missing_ids_do_not_mark_duplicates(read_posts, post_id):
    keys = read_posts(format_csv_with_ids([post_id, post_id]))["key"]
    assert keys.drop_nulls().n_unique() == keys.count()


def test_exact_ids_match_across_files_and_row_numbers_do_not(read_posts):
    first = read_posts(format_csv_with_ids(["1234567890123456789", "1", "p2"]))["key"]
    second = read_posts(format_csv_with_ids(["'1234567890123456789", "1", "p2"], "other words"))["key"]
    assert (first == second).to_list() == [True, False, False]


def test_user_id_column_is_not_a_key_unless_specified(read_posts):
    contents = format_csv_with_ids([5550000000 + number % 4 for number in range(40)])
    assert read_posts(contents)["key"].count() == 0
    assert read_posts(contents, id_column="id")["key"].n_unique() == 4


def test_failed_preview_includes_the_columns(tmp_path):
    path = tmp_path / "posts.csv"
    path.write_text("date,text\n" + "01/02/2020,some words\n" * 30)
    failed_preview = preview_file(path, LoadOptions())
    assert "--date-format" in failed_preview.error_message
    assert (failed_preview.layout.columns, failed_preview.layout.text_column) == (["date", "text"], "text")
    valid_preview = preview_file(path, LoadOptions(date_format="%d/%m/%Y"), row_count=5)
    assert (valid_preview.error_message, len(valid_preview.records)) == (None, 5)
    assert json.dumps(asdict(valid_preview.layout))


def test_common_tags_are_removed_from_plain_text(read_posts):
    records = read_posts("date,text\n2020-03-01,<b>Bold</b><br><a href='x'>link</a> if a <b and c> d &lt;i&gt;\n")
    assert records["text"][0] == "Bold\nlink if a <b and c> d <i>"


def test_title_is_prepended_to_the_body(read_posts):
    for header in ("created_utc,title,text", "timestamp,title,body"):
        assert read_posts(f"{header}\n1584282600,Title,Body\n")["text"][0] == "Title\n\nBody"


def test_retweet_without_its_original_id_is_keyed_by_text(read_posts):
    records = read_posts(
        "id,date,user,text\n1,2020-03-01,bob,RT @ann: some words\n2,2020-03-09,cy,RT @ann: some words\n"
    )
    assert records.select("author", "text", "key").n_unique() == 1
    assert records.select("author", "text").row(0) == ("ann", "some words")


@pytest.mark.parametrize("marker", ["RT @ann: ", "转发微博//@ann:"])
def test_retweets_with_original_ids_keep_them_as_keys(read_posts, marker):
    rows = [
        f"{index},2020-03-0{day},{prefix}post {index}\n"
        for index in range(1, 21)
        for day, prefix in ((1, ""), (2, marker))
    ]
    records = read_posts("id,date,text\n" + "".join(rows))
    assert (records["key"].count(), records["key"].n_unique(), records["text"].n_unique()) == (40, 20, 20)


def test_short_ids_match_across_files_if_the_column_is_specified(read_posts):
    first, second = (
        read_posts(format_csv_with_ids(["1", "post-x12"], text_prefix), id_column="id")["key"]
        for text_prefix in ("these", "those")
    )
    assert first.to_list() == second.to_list() == ["1", "post-x12"]


def test_author_and_profile_columns_are_not_the_text_column(read_posts):
    contents = "date,user_description,said\n2020-03-01,I am a teacher and a mother of two and I run,off we go\n"
    assert read_posts(contents)["text"][0] == "off we go"
    with pytest.raises(TopictideError, match="no text column"):
        read_posts("date,author,group\n2020-03-01,新区的热心用户,新区\n")


def test_page_creation_date_is_not_the_time_column(read_posts):
    assert read_posts("Page Created,Post Created,Message\n2009-01-01,2020-03-01,some words\n")["time"][0].year == 2020


def test_python_bytes_literals_are_decoded(read_posts):
    texts = ["it’s a café\nnow", "it's 😀", "both ' and \" and \\"]
    table = pl.DataFrame({"date": "2020-03-01", "text": [*(repr(text.encode()) for text in texts), "b'day 'treats'"]})
    assert read_posts(table.write_csv())["text"].to_list() == [*texts, "b'day 'treats'"]
