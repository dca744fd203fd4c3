import bz2
import gzip
import io
import json
import lzma
import random
import zipfile
from datetime import UTC, date, datetime, time
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.containers import zstd
from topictide.core.ingestion.reader import read_records
from topictide.core.ingestion.sources import NoPostsError, find_sources

POSTS = pl.DataFrame(
    {"id": [str(10**12 + index) for index in range(50)], "time": datetime(2020, 3, 1, 9, tzinfo=UTC)}
).with_columns(text='Café post, "number" ' + pl.col("id"))
CSV = POSTS.write_csv().encode()


def build_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents)
    return file.getvalue()


def build_parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def build_workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def compress_with_long_window(contents):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    return compressor.compress(contents) + compressor.flush()


CONTAINERS = {
    "gz": gzip.compress(CSV),
    "gz with two members": gzip.compress(CSV[:99]) + gzip.compress(CSV[99:]),
    "gz twice": gzip.compress(gzip.compress(CSV)),
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zst": compress_with_long_window(CSV),
    "zip": build_zip({"data/posts.csv.gz": gzip.compress(CSV), "__MACOSX/._posts.csv": b"\0\5"}),
    "parquet": build_parquet(POSTS),
    "zipped parquet": build_zip({"posts.parquet": build_parquet(POSTS)}),
    "xlsx": build_workbook(posts=[POSTS.columns, *POSTS.rows()]),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_container_is_detected_without_an_extension(read_posts, container):
    assert read_posts(CONTAINERS[container], "dump").select(POSTS.columns).equals(POSTS)


@pytest.mark.parametrize("container", CONTAINERS)
def test_truncated_container_is_rejected(read_posts, container):
    with pytest.raises(TopictideError, match="dump is truncated or damaged"):
        read_posts(CONTAINERS[container][:-30], "dump")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"date,text\n", "no rows"),
        (b"[]", "no rows"),
        (random.Random(0).randbytes(9000), "binary"),
        (bytes(9000), "binary"),
    ],
    ids=range(6),
)
def test_file_without_posts_raises_no_posts_error(read_posts, contents, message):
    with pytest.raises(NoPostsError, match=message):
        read_posts(contents)


def test_zip_members_may_differ_in_format_and_skipped_ones_are_noted(read_posts):
    json_record = '{"date": "2020-03-02", "body": "more words", "lang": "en"}'
    records = read_posts(
        build_zip({"a.csv": CSV, "b.jsonl": json_record, "README.txt": "Hello", "users.csv": "name,age\nann,3\n"})
    )
    assert (len(records), records["lang"][-1]) == (51, "en")
    assert all(name in " ".join(read_posts.layout.notes) for name in ("README.txt", "users.csv"))


def test_workbook_with_cover_sheet_title_row_and_native_dates(read_posts):
    rows = [
        [],
        ["Posts"],
        ["ID", "Date", "Time", "Text"],
        [7, date(2020, 3, 1), time(9, 30), "some words"],
        [],
        [8, 1093, None, "x"],
    ]
    records = read_posts(build_workbook(cover=[["About this file"], ["It has posts"]], blank=[], posts=rows))
    assert records.select("line", "id", "time").rows() == [
        (4, "7", datetime(2020, 3, 1, 9, 30, tzinfo=UTC)),
        (6, "8", None),
    ]


def test_parquet_with_nested_columns_and_naive_times(read_posts):
    frame = pl.DataFrame(
        {
            "time": [datetime(2020, 3, 1, 8)],
            "text": [b"some words"],
            "user": [{"name": "ann"}],
            "v": [[1.0]],
            "image": [b"\xff"],
        }
    )
    records = read_posts(build_parquet(frame), timezone="Asia/Shanghai")
    assert records.select("time", "text", "author").row(0) == (datetime(2020, 3, 1, tzinfo=UTC), "some words", "ann")


def test_bytes_read_increases_to_the_file_size(tmp_path, small_batches):
    path = tmp_path / "posts.gz"
    path.write_bytes(CONTAINERS["gz"])
    progress = [batch.bytes_read for batch in read_records(path, LoadOptions())]
    assert len(progress) > 1 and progress == sorted(progress) and progress[-1] == path.stat().st_size


def test_directories_and_patterns_skip_and_report_non_post_files(tmp_path):
    (tmp_path / "sub").mkdir()
    files = dict.fromkeys(["b.csv", "a[1].csv", "sub/RC_2020-03", "sub/table.txt"], CSV)
    non_post_files = dict.fromkeys(["README.md", "LICENSE", ".DS_Store", "~$b.xlsx", "about.txt", "like.js"], b"Hello")
    for name, contents in (files | non_post_files | {"empty.csv": b""}).items():
        (tmp_path / name).write_bytes(contents)
    sources = find_sources([tmp_path, tmp_path / "b.csv"])
    assert sources.files == [tmp_path / name for name in sorted(files)]
    assert {path.name for path, _ in sources.skipped} == {*non_post_files, "empty.csv"}
    assert [path.name for path in find_sources([tmp_path / "*.csv"]).files] == ["a[1].csv", "b.csv"]
    assert find_sources([tmp_path / "README.md"]).files == [tmp_path / "README.md"]
    for pattern, message in (("missing.csv", "does not exist"), ("*.md", "No files of posts")):
        with pytest.raises(TopictideError, match=message):
            find_sources([tmp_path / pattern])
    with pytest.raises(TopictideError, match="A path is empty"):
        find_sources([""])


def test_corrupt_files_yield_valid_records_or_topictide_error(read_posts):
    rng = random.Random(0)
    records = POSTS.head(8).cast(pl.String).to_dicts()
    page = {"data": records, "includes": {"users": [{"id": "1", "username": "ann"}]}}
    texts = [
        json.dumps(records),
        json.dumps({"posts": records}, indent=1),
        json.dumps(page),
        "\n".join(map(json.dumps, records)),
    ]
    samples = [
        CSV[:600],
        CSV[:600].decode(errors="ignore").encode("utf-16"),
        *(text.encode() for text in texts),
        CONTAINERS["gz"],
        CONTAINERS["zip"],
    ]
    for _ in range(300):
        contents = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 5)):
            offset = rng.randrange(len(contents))
            contents[offset : offset + rng.choice([0, 1, 9])] = rng.choices(
                b'",\n\r{}[]\\:\0\xff 19', k=rng.randint(0, 3)
            )
        try:
            valid_records = read_posts(bytes(contents)).filter(pl.col("fault").is_null())
        except TopictideError:
            continue
        assert valid_records["time"].count() == valid_records["text"].count() == len(valid_records)


def test_legacy_xls_workbook_is_read(read_posts):
    records = read_posts(Path(__file__).with_name("synthetic.xls"))
    assert records.select("line", "id", pl.col("time").dt.to_string("%F %R"), "text").rows() == [
        (3, "4456072029125501", "2020-03-15 14:30", "今天天气很好"),
        (4, "12", "2020-03-16 09:05", "a café"),
    ]
