"""The whole intake table of each real file matches counts computed with the standard library."""

import csv
import gzip
import html
import json
import os
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet
import pytest

from topictide.core import Study
from topictide.core.ingestion.containers import zstd

pytestmark = pytest.mark.skipif("TOPICTIDE_DATA" not in os.environ, reason="TOPICTIDE_DATA is not set")
DATA_DIRECTORY = Path(os.environ.get("TOPICTIDE_DATA", ""))


def read_csv_rows(path, open_file=open):
    with open_file(path, "rt", encoding="utf-8-sig", newline="") as file:
        yield from csv.DictReader(file)


# Each of these readers yields (id, time, text) for a record, or None for a malformed one.
def read_congress(path):
    for row in pyarrow.parquet.read_table(path).to_pylist():
        yield row["id"], row["created_at"].isoformat(), row["text"]


def read_reddit(path):
    return ((None, row["date"], row["body"]) for row in read_csv_rows(path, gzip.open))


def read_weibo(path):
    for row in read_csv_rows(path, zstd.open):
        time = re.sub(r"\b(\d)\b", r"0\1", row["发布时间"].replace("/", "-"))
        yield None if row["微博正文"] == "微博正文" else (row["微博id"], time, row["微博正文"])


def read_bluesky(path):
    for row in read_csv_rows(path):
        seconds = int(row["repost_timestamp_utc"] or row["timestamp_utc"])
        yield row["uri"], datetime.fromtimestamp(max(seconds, 0), UTC).isoformat(), row["text"]


def read_twarc(path):
    return (
        (row["referenced_tweets.retweeted.id"] or row["id"], row["created_at"], row["text"])
        for row in read_csv_rows(path)
    )


def read_twitter_v1(path):
    for tweet in map(json.loads, path.read_bytes().splitlines()):
        post = tweet.get("retweeted_status", tweet)
        time = datetime.strptime(tweet["created_at"], "%a %b %d %H:%M:%S %z %Y").isoformat()
        yield post["id_str"], time, post.get("extended_tweet", {}).get("full_text") or post["text"]


def read_twitter_v2(path):
    for line in path.read_bytes().splitlines():
        try:
            page = json.loads(line)
        except ValueError:
            yield None
            continue
        data = page.get("data", page)
        included = {original["id"]: original for original in page.get("includes", {}).get("tweets", [])}
        for tweet in data if isinstance(data, list) else [data]:
            references = tweet.get("referenced_tweets", [])
            post = next((reference for reference in references if reference["type"] == "retweeted"), tweet)
            yield post["id"], tweet["created_at"], included.get(post["id"], post)["text"]


def compute_expected_intake(records):
    """Return the intake counts and the tolerance of `kept`: of two texts with one id and time, either may be kept."""
    counts = Counter()
    posts = []
    for record in records:
        counts["read"] += 1
        post_id, time, text = record or ("", "", "")
        text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), re.sub("&(amp;)+", "&", text))
        text = re.sub(r"^(RT |(转发微博)? ?//)@[\w-]+[:：]", "", text.replace("\r\n", "\n").strip()).strip()
        if record is None:
            counts["malformed"] += 1
        elif not re.match(r"20\d\d-", time):
            counts["undated"] += 1
        elif text in ("", "[deleted]", "[removed]"):
            counts["empty"] += 1
        else:
            posts.append((time, text, post_id or counts["read"]))
    earliest_times = {}
    versions_by_id = defaultdict(set)
    for time, text, post_id in sorted(posts, key=lambda post: post[0]):
        if earliest_times.setdefault(post_id, time) == time:
            versions_by_id[post_id].add((time[:10], text))
    version_sets = versions_by_id.values()
    counts["kept"] = len({min(versions) for versions in version_sets})
    counts["duplicate"] = len(posts) - counts["kept"]
    id_counts = Counter(version for versions in version_sets for version in versions)
    tolerance = sum(len(versions) > 1 and max(map(id_counts.get, versions)) > 1 for versions in version_sets)
    return counts, tolerance


READERS_BY_FILE = {
    "corpora/congress_2019_2020.parquet": read_congress,
    "corpora/reddit_stocks_2020.csv.gz": read_reddit,
    "corpora/weibo_covid_2020.csv.zst": read_weibo,
    "formats/bluesky.csv": read_bluesky,
    "formats/twarc.csv": read_twarc,
    "formats/twitter_v1.jsonl": read_twitter_v1,
    **{f"formats/twitter_v2_{kind}.jsonl": read_twitter_v2 for kind in ("flat", "pages", "stream")},
}


@pytest.mark.parametrize("name", READERS_BY_FILE)
def test_intake_table_matches_independent_counts(tmp_path, name):
    study = Study(tmp_path / "study")
    study.run(DATA_DIRECTORY / name, topics=2, slice="all", sample=2000)
    intake = dict(study.table("intake").values.tolist())
    expected, tolerance = compute_expected_intake(READERS_BY_FILE[name](DATA_DIRECTORY / name))
    for reason in ("read", "malformed", "undated", "empty", "duplicate", "kept"):
        assert abs(intake[reason] - expected[reason]) <= (tolerance if reason in ("duplicate", "kept") else 0), reason
