"""The real corpora that benchmarks read, from the directory that TOPICTIDE_DATA names."""

import os
from datetime import date
from pathlib import Path

import polars as pl

CONGRESS = "congress_2019_2020.parquet"
WEIBO = "weibo_covid_2020.csv.zst"
REDDIT = "reddit_stocks_2020.csv.gz"
WEEKLY_CORPORA = ("covid", "reddit", "weibo")
COVID_WINDOW = (date(2020, 3, 1), date(2020, 6, 27))

# Weeks start on Sunday, as the product's do by default.
WEEK = (pl.col("time") + pl.duration(days=1)).dt.truncate("1w").alias("week")


def get_corpus_path(name: str, kind: str = "corpora") -> Path:
    path = Path(os.environ.get("TOPICTIDE_DATA", ""), kind, name)
    if not path.is_file():
        raise SystemExit(f"This benchmark needs real posts. Set TOPICTIDE_DATA to a folder that holds {kind}/{name}.")
    return path


def load_congress_posts(days: tuple[date, date] = COVID_WINDOW) -> pl.DataFrame:
    """The `time` and `text` of the tweets of these days, both inclusive."""
    posts = pl.read_parquet(get_corpus_path(CONGRESS)).select("text", time="created_at")
    return posts.filter(pl.col("time").dt.date().is_between(*days))


def load_weibo_posts() -> pl.DataFrame:
    """The `time` and `text` of the Weibo posts that have both."""
    time = pl.col("发布时间").str.replace_all("-", "/").str.to_datetime("%Y/%m/%d %H:%M", time_zone="UTC", strict=False)
    return pl.read_csv(get_corpus_path(WEIBO), infer_schema=False).select(text="微博正文", time=time).drop_nulls()


def load_weekly_posts(name: str) -> pl.DataFrame:
    """The `time`, `text` and `week` of one of `WEEKLY_CORPORA`: distinct posts, in weeks with at least 1,000."""
    if name == "reddit":
        time = pl.col("date").str.to_datetime(time_zone="UTC")
        posts = pl.read_csv(get_corpus_path(REDDIT), infer_schema=False).select(text="body", time=time).drop_nulls()
    else:
        posts = load_congress_posts() if name == "covid" else load_weibo_posts()
    posts = posts.sort("time", "text").unique("text", keep="first", maintain_order=True).with_columns(WEEK)
    return posts.filter(pl.len().over("week") >= 1000)
