"""Real corpora and exports load with default options, and match the results of the standard library's parsers."""

import csv
import gzip
import html
import json
import os
import re
from pathlib import Path

import polars as pl
import pytest

from topictide.core.ingestion.containers import zstd

pytestmark = pytest.mark.skipif("TOPICTIDE_DATA" not in os.environ, reason="TOPICTIDE_DATA is not set")
DATA_DIRECTORY = Path(os.environ.get("TOPICTIDE_DATA", ""))


@pytest.mark.parametrize(
    ("name", "open_file", "time_column", "text_column"),
    [
        ("corpora/reddit_stocks_2020.csv.gz", gzip.open, "date", "body"),
        ("corpora/weibo_covid_2020.csv.zst", zstd.open, "发布时间", "微博正文"),
        ("formats/twarc.csv", open, "created_at", "text"),
        ("formats/bluesky.csv", open, "local_time", "text"),
    ],
)
def test_csv_validity_matches_the_csv_module(read_posts, name, open_file, time_column, text_column):
    with open_file(DATA_DIRECTORY / name, "rt", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    expected_validity = [
        bool(re.match(r"20\d\d[-/]", row[time_column]))
        and html.unescape(row[text_column]).strip() not in ("", "[deleted]", "[removed]")
        for row in rows
    ]
    assert read_posts(DATA_DIRECTORY / name)["fault"].is_null().to_list() == expected_validity


@pytest.mark.parametrize("name", ["v1", "v2_flat", "v2_pages", "v2_stream"])
def test_twitter_ids_match_the_json_module(read_posts, name):
    path = DATA_DIRECTORY / "formats" / f"twitter_{name}.jsonl"
    tweets = []
    malformed_count = 0
    for line in path.read_bytes().splitlines():
        try:
            record = json.loads(line)
        except ValueError:
            malformed_count += 1
            continue
        data = record.get("data", record)
        tweets += data if isinstance(data, list) else [data]
    expected_ids = []
    for tweet in tweets:
        retweeted = [reference for reference in tweet.get("referenced_tweets", []) if reference["type"] == "retweeted"]
        original = retweeted[0] if retweeted else tweet
        expected_ids.append(str(tweet.get("retweeted_status", original)["id"]))
    records = read_posts(path)
    assert records.filter(pl.col("fault").is_null())["id"].to_list() == expected_ids
    assert len(records) == len(expected_ids) + malformed_count
    assert not records["text"].str.starts_with("RT @").any()


def test_twarc_csv_matches_its_source_pages(read_posts):
    columns = ["id", "time", "author", "text", "lang"]
    csv_records, page_records = (
        read_posts(DATA_DIRECTORY / "formats" / name)[columns] for name in ("twarc.csv", "twitter_v2_pages.jsonl")
    )
    assert csv_records.rows() == page_records.rows()


def test_parquet_matches_polars(read_posts):
    path = DATA_DIRECTORY / "corpora" / "congress_2019_2020.parquet"
    expected = pl.read_parquet(path).select("id", time="created_at", party="party")
    assert read_posts(path).select("id", "time", "party").equals(expected)
