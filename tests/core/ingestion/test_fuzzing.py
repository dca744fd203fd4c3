"""A mutated file either loads or raises TopictideError. TOPICTIDE_FUZZ=N multiplies the number of cases by N."""

import csv
import gzip
import io
import json
import os
import zipfile
from contextlib import suppress
from random import Random

import polars as pl
import pytest

from topictide.core import TopictideError
from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import translate_os_errors
from topictide.core.ingestion.reader import read_records
from topictide.core.pipeline.train.labelled_data import read_labelled_data

ROWS = [
    {
        "id": str(index),
        "created_at": f"2024-03-{13 + index}T10:00:00Z",
        "text": f'ferry, "pier"\n渡轮 {index} 🎉',
        "label": "ab"[index % 2],
    }
    for index in range(12)
]
SPECIAL_TOKENS = [
    b'"',
    b",",
    b"\n",
    b"\r",
    b"{",
    b"}",
    b"[",
    b"]",
    b"\\",
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b":",
    b"null",
    b"1e999",
    b"\\ud800",
]


def capture_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def format_csv():
    text = io.StringIO()
    writer = csv.DictWriter(text, list(ROWS[0]))
    writer.writeheader()
    writer.writerows(ROWS)
    return text.getvalue()


def write_zip(buffer):
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("posts.csv"), format_csv())


FILE_BUILDERS = {
    "csv": lambda: format_csv().encode(),
    "utf16.csv": lambda: format_csv().encode("utf-16"),
    "csv.gz": lambda: gzip.compress(format_csv().encode(), mtime=0),
    "jsonl": lambda: "\n".join(
        json.dumps(row | {"user": {"screen_name": "a"}, "id_str": row["id"]}) for row in ROWS
    ).encode(),
    "json": lambda: json.dumps({"data": ROWS}, indent=1, ensure_ascii=False).encode(),
    "parquet": lambda: capture_bytes(pl.DataFrame(ROWS).write_parquet),
    "xlsx": lambda: capture_bytes(pl.DataFrame(ROWS).write_excel),
    "zip": lambda: capture_bytes(write_zip),
}


def mutate_bytes(data, random):
    for _ in range(random.randint(1, 4)):
        start = random.randrange(len(data) + 1)
        copy_start = random.randrange(len(data) + 1)
        insertion = random.choice(
            [b"", random.choice(SPECIAL_TOKENS), random.randbytes(1), data[copy_start : copy_start + 40]]
        )
        deleted_count = random.choice([0, 1, len(insertion), len(insertion), 30, len(data)])
        data = data[:start] + insertion + data[start + deleted_count :]
    return data


@pytest.mark.parametrize("suffix", FILE_BUILDERS)
def test_mutated_file_raises_only_topictide_errors(suffix, tmp_path):
    original = FILE_BUILDERS[suffix]()
    path = tmp_path / f"posts.{suffix}"
    path.write_bytes(original)
    assert sum(len(batch.records) for batch in read_records(path, LoadOptions())) == 12
    assert len(read_labelled_data(path).texts) == 12
    for seed in range(40 * int(os.environ.get("TOPICTIDE_FUZZ", 1))):
        path.write_bytes(mutate_bytes(original, Random(seed)))
        with suppress(TopictideError), translate_os_errors():
            for batch in read_records(path, LoadOptions()):
                valid_records = batch.records.filter(pl.col("fault").is_null())
                assert not valid_records["text"].has_nulls() and not valid_records["time"].has_nulls(), seed
        with suppress(TopictideError), translate_os_errors():
            read_labelled_data(path)
