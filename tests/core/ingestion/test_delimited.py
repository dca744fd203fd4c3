import csv
import io
import random
from datetime import UTC, datetime

import pytest

from topictide.core.errors import TopictideError
from topictide.core.ingestion import delimited

HEADER = ["id", "created_at", "text", "party"]
ROWS = [
    ["1", "2020-03-01 10:00:00", 'She said "wash, rinse; repeat" at the café', "D"],
    ["2", "2020-03-02 11:00:00", "Two lines\nand it’s fine", "R"],
    ["3", "2020-03-03 12:00:00", "Plain words here", "D"],
]


def format_csv(rows=(HEADER, *ROWS), **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


STANDARD_CSV = format_csv()
CSV_VARIANTS = {
    **{f"separator {separator!r}": format_csv(delimiter=separator) for separator in ",;\t|"},
    **{
        f"line ending {ending!r}": format_csv(lineterminator=ending, quoting=csv.QUOTE_ALL)
        for ending in ("\r\n", "\r", "\r\r\n")
    },
    **{
        encoding: STANDARD_CSV.encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "windows line breaks in cells": STANDARD_CSV.replace("\n", "\r\n"),
    "sep line": "sep=;\n" + format_csv(delimiter=";"),
    "title rows": 'Export of "posts", March\n\nMade 2020-04-01,,,\n' + STANDARD_CSV,
    "empty rows": format_csv([[], HEADER, [], ROWS[0], [""] * 4, [" "], *ROWS[1:], []]),
    "capitals and spaces": format_csv([[" ID", "Created At ", "TEXT", "party"], *ROWS]),
    "no final line ending": STANDARD_CSV.rstrip(),
    "end-of-file mark": STANDARD_CSV + "\x1a",
    "trailing separators": format_csv([HEADER, *([*row, "", ""] for row in ROWS)]),
    "backslash escapes": format_csv(doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "spaces after commas": format_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "index column": format_csv([["", *HEADER], *([number, *row] for number, row in enumerate(ROWS))]),
    "row names from R": format_csv([HEADER, *([number, *row] for number, row in enumerate(ROWS))]),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_every_csv_variant_yields_the_same_posts(read_posts, variant):
    records = read_posts(CSV_VARIANTS[variant])
    assert records.select("fault", "id", "time", "text", "party").rows() == [
        (None, post_id, datetime.fromisoformat(time).replace(tzinfo=UTC), text, party)
        for post_id, time, text, party in ROWS
    ]


def test_line_numbers_include_titles_empty_rows_and_multiline_cells(read_posts):
    assert read_posts("Title\n\n" + STANDARD_CSV.replace("3,2020", "\n3,2020"))["line"].to_list() == [4, 5, 8]


def test_record_has_the_first_applicable_fault(read_posts):
    rows = [
        "1,2020-03-01,ok,D",
        "2,2020-03-01,one,two,D",
        "3,soon,,D",
        "4,2020-03-01, ,D",
        "5,2020-03-01",
        ",".join(HEADER),
    ]
    records = read_posts("\n".join([",".join(HEADER), *rows]))
    assert records["fault"].to_list() == [None, "malformed", "undated", "empty", "malformed", "malformed"]
    assert records["detail"].to_list()[:2] == [None, rows[1]]
    assert records["detail"][2] == "soon · in the row: 3, soon, D"


@pytest.mark.parametrize("separator", ",\t")
def test_unmatched_quotes_do_not_merge_rows(read_posts, separator):
    texts = ['a 5" nail', '"never closed', "plain", '"Quoted" and more', '""twice"" over', 'ends"not', '"last']
    lines = [f"2020-03-01{separator}{text}\n" for text in texts]
    assert read_posts(f"date{separator}text\n" + "".join(lines))["text"].to_list() == texts


def test_quotes_in_different_tsv_rows_are_not_paired(read_posts):
    texts = ['"So it begins', "plain", 'so it ends"']
    assert read_posts("date\ttext\n" + "".join(f"2020-03-01\t{text}\n" for text in texts))["text"].to_list() == texts


def test_concatenated_files_with_reordered_columns_are_rejected(read_posts):
    with pytest.raises(TopictideError, match="second header at line 3"):
        read_posts("date,text,user\n2020-03-01,hello there,ann\ndate,user,text\n2020-03-02,bob,hello again\n")


def test_chinese_encodings_are_detected_despite_an_invalid_byte(read_posts):
    texts = [f"今天天气很好，我们第{number}次去公园散步" for number in range(12)]
    contents = "发布时间,微博正文\n" + "".join(f"2020-03-01,{text}\n" for text in texts)
    for encoding in ("gb18030", "utf-8"):
        records = read_posts(contents.encode(encoding) + b"2020-03-01,bad \xff byte\n")
        assert records["text"].to_list() == [*texts, "bad \ufffd byte"]
        assert (read_posts.layout.format, read_posts.layout.encoding) == ("Weibo", encoding)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp932", "今日はとても暑いですね、電車も遅れています"),
        ("cp949", "오늘 날씨가 정말 좋네요 공원에 갑니다"),
        ("cp950", "今天天氣很好，我們一起去公園散步"),
    ],
)
def test_other_east_asian_encodings_are_not_detected_as_gb18030(read_posts, encoding, text):
    assert read_posts(("date,text\n" + f"2020-03-01,{text}\n" * 5).encode(encoding))["text"].to_list() == [text] * 5


def test_encoding_is_detected_from_the_first_non_ascii_block(read_posts, small_batches):
    contents = "date,text\n" + "2020-03-01,plain words\n" * 300 + "2020-03-01,it’s a café\n"
    assert read_posts(contents.encode("cp1252"))["text"][-1] == "it’s a café"


def test_explicit_encoding_is_used_and_a_wrong_one_is_reported(read_posts):
    contents = ("date,text\n" + "2020-03-01,Сегодня хорошая погода в городе\n" * 5).encode("cp1251")
    assert read_posts(contents, encoding="cp1251")["text"][0] == "Сегодня хорошая погода в городе"
    for options in ({"encoding": "utf-8"}, {}):
        with pytest.raises(TopictideError, match="--encoding"):
            read_posts(contents, **options)


def test_oversized_record_is_rejected(read_posts, small_batches, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_RECORD_BYTES", 100_000)
    with pytest.raises(TopictideError, match=r"longer than .* line 102"):
        read_posts("date,text\n" + "2020-03-01,some words\n" * 100 + "x" * 400_000)


@pytest.mark.parametrize("seed", range(12))
def test_csv_module_output_round_trips(read_posts, small_batches, seed):
    rng = random.Random(seed)
    fragments = ['"', '""', ",", ";", "\n", " ", "a", "é", "好", "word", "\\ ", "'"]
    texts = ["".join(rng.choices(fragments, k=rng.randint(1, 12))) for _ in range(200)]
    rows = [["2020-03-01", text, "x"] for text in texts]
    records = read_posts(format_csv([["date", "text", "tag"], *rows], delimiter=rng.choice(",;\t|")), encoding="utf-8")
    assert records["text"].to_list() == [text.strip() or None for text in texts]
    assert records["line"].diff().drop_nulls().to_list() == [1 + text.count("\n") for text in texts[:-1]]


def test_one_curly_quote_in_english_is_not_detected_as_chinese(read_posts):
    contents = "date,text\n2020-03-01,it’s fine\n" + "2020-03-01,the weather was better than we had hoped\n" * 9
    assert read_posts(contents.encode("cp1252"))["text"][0] == "it’s fine"
