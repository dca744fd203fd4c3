"""Writes posts as each container and as each platform's export.

A writer takes a frame of posts (id, time, author, text) and a directory, and returns the file that it wrote there.
Ids are strings of digits and times are in UTC. Twitter's records are padded to their real size, about 3 kB in v1.1.
"""

import bz2
import gzip
import html
import json
import lzma
import zipfile
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

Writer = Callable[[pl.DataFrame, Path], Path]
Record = dict[str, Any]

_ISO_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.3fZ"
_TWITTER_TIME_FORMAT = "%a %b %d %H:%M:%S +0000 %Y"
_PLAIN_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
_IMAGE_URL = "https://images.example.org/profile_images/1234567890123456789/AbCdEfGh_normal.jpg"
_BIOGRAPHY = "A made-up account, with a biography about as long as real ones. Views are nobody's. Posts are synthetic."
_LINK = {"url": "https://t.co/AbCdEfGhIj", "expanded_url": "https://example.org/a/long/story", "indices": [100, 123]}
_ENTITIES = {"hashtags": [{"text": "news", "indices": [0, 5]}], "urls": [_LINK], "user_mentions": [], "symbols": []}
_METRICS = {"retweet_count": 3, "reply_count": 1, "like_count": 12, "quote_count": 0}


def _iterate_rows(posts: pl.DataFrame, time_format: str) -> Iterator[tuple[str, str, str, str]]:
    return posts.select("id", pl.col("time").dt.strftime(time_format), "author", "text").iter_rows()


def _escape_html(text: str) -> str:
    return html.escape(text, quote=False)


def _build_v1_user(name: str) -> Record:
    return {
        "id": 123456789,
        "id_str": "123456789",
        "name": name.title(),
        "screen_name": name,
        "location": "Somewhere, Earth",
        "description": _BIOGRAPHY,
        "entities": {"url": {"urls": [_LINK]}, "description": {"urls": []}},
        "created_at": "Tue Mar 03 10:11:12 +0000 2009",
        **{f"{kind}_count": 1234 for kind in ("followers", "friends", "listed", "favourites", "statuses")},
        **{
            f"profile_{kind}_color": "C0DEED"
            for kind in ("background", "link", "sidebar_border", "sidebar_fill", "text")
        },
        **{f"profile_{kind}_url{end}": _IMAGE_URL for kind in ("image", "background_image") for end in ("", "_https")},
        **dict.fromkeys(("protected", "verified", "geo_enabled", "contributors_enabled", "is_translator"), False),
        **dict.fromkeys(("default_profile", "default_profile_image", "profile_use_background_image"), False),
        **dict.fromkeys(
            ("url", "utc_offset", "time_zone", "lang", "following", "follow_request_sent", "notifications")
        ),
    }


def _generate_twitter_v1(posts: pl.DataFrame) -> Iterator[Record]:
    replies = [
        f"in_reply_to_{kind}" for kind in ("status_id", "status_id_str", "user_id", "user_id_str", "screen_name")
    ]
    for number, (id, time, author, text) in enumerate(_iterate_rows(posts, _TWITTER_TIME_FORMAT)):
        tweet = {
            "created_at": time,
            "id": int(id),
            "id_str": id,
            "text": _escape_html(text[:139] + "…" if len(text) > 140 else text),
            "source": '<a href="https://example.org/download/phone" rel="nofollow">A phone</a>',
            "truncated": len(text) > 140,
            **dict.fromkeys([*replies, "geo", "coordinates", "place", "contributors"]),
            "user": _build_v1_user(author),
            **_METRICS,
            "entities": _ENTITIES,
            **dict.fromkeys(("is_quote_status", "favorited", "retweeted", "possibly_sensitive"), False),
            "lang": "en",
        }
        if len(text) > 140:
            tweet["extended_tweet"] = {"full_text": _escape_html(text), "entities": _ENTITIES}
        if number % 3 == 2:
            retweet = {
                "id": number,
                "id_str": str(number),
                "text": f"RT @{author}: {text}"[:140],
                "user": _build_v1_user("fan"),
            }
            tweet = (
                {key: value for key, value in tweet.items() if key != "extended_tweet"}
                | retweet
                | {"retweeted_status": tweet}
            )
        yield tweet


def _build_v2_user(name: str) -> Record:
    return {
        "id": f"id-{name}",
        "username": name,
        "name": name.title(),
        "description": _BIOGRAPHY,
        "created_at": "2009-03-03T10:11:12.000Z",
        "profile_image_url": _IMAGE_URL,
        "entities": {"url": {"urls": [_LINK]}},
        "public_metrics": {f"{kind}_count": 1234 for kind in ("followers", "following", "tweet", "listed")},
    }


def _generate_v2_tweets(posts: pl.DataFrame) -> Iterator[tuple[Record, Record | None]]:
    """Yield each tweet with its original, which is None unless it is a retweet. Every third tweet is one."""
    annotation = {
        "domain": {"id": "10", "name": "Person", "description": _BIOGRAPHY},
        "entity": {"id": "1", "name": "A"},
    }
    for number, (id, time, author, text) in enumerate(_iterate_rows(posts, _ISO_TIME_FORMAT)):
        tweet = {
            "id": id,
            "conversation_id": id,
            "created_at": time,
            "author_id": f"id-{author}",
            "text": _escape_html(text),
            "lang": "en",
            "source": "A phone",
            "reply_settings": "everyone",
            "possibly_sensitive": False,
            "entities": _ENTITIES,
            "public_metrics": _METRICS,
            "context_annotations": [annotation] * 3,
        }
        if number % 3 == 2:
            retweet = {"id": str(number), "author_id": "id-fan", "text": f"RT @{author}: {text}"[:140]}
            yield tweet | retweet | {"referenced_tweets": [{"type": "retweeted", "id": id}]}, tweet
        else:
            yield tweet, None


def _build_v2_author(tweet: Record) -> Record:
    return _build_v2_user(tweet["author_id"].removeprefix("id-"))


def _generate_twitter_v2_flat(posts: pl.DataFrame) -> Iterator[Record]:
    for tweet, original in _generate_v2_tweets(posts):
        if original:
            tweet["referenced_tweets"][0] |= original | {"author": _build_v2_author(original)}
        yield tweet | {"author": _build_v2_author(tweet)}


def _generate_twitter_v2_pages(posts: pl.DataFrame, page_size: int = 100) -> Iterator[Record]:
    pairs = _generate_v2_tweets(posts)
    while page := list(islice(pairs, page_size)):
        tweets = [tweet for tweet, _ in page]
        originals = [original for _, original in page if original]
        users = {tweet["author_id"]: _build_v2_author(tweet) for tweet in tweets + originals}
        yield {
            "data": tweets if page_size > 1 else tweets[0],
            "includes": {"users": [*users.values()], "tweets": originals},
        }


def _generate_snscrape(posts: pl.DataFrame) -> Iterator[Record]:
    for id, time, author, text in _iterate_rows(posts, "%Y-%m-%dT%H:%M:%S+00:00"):
        content = dict.fromkeys(("rawContent", "renderedContent"), _escape_html(text))
        yield {
            "date": time,
            **content,
            "id": int(id),
            "user": _build_v2_user(author),
            "lang": "en",
            "retweetedTweet": None,
        }


def _generate_twitter_archive(posts: pl.DataFrame) -> Iterator[Record]:
    for id, time, _, text in _iterate_rows(posts, _TWITTER_TIME_FORMAT):
        yield {
            "tweet": {
                "entities": _ENTITIES,
                "id_str": id,
                "created_at": time,
                "full_text": _escape_html(text),
                "lang": "en",
            }
        }


def _generate_reddit(posts: pl.DataFrame) -> Iterator[Record]:
    flair_fields = dict.fromkeys(
        f"author_flair_{kind}" for kind in ("css_class", "text", "type", "richtext", "template_id")
    )
    for id, time, author, text in _iterate_rows(posts, "%s"):
        thread = {"link_id": "t3_abc123", "parent_id": "t3_abc123", "subreddit": "news", "subreddit_id": "t5_2qh3l"}
        votes = {"score": 3, "gilded": 0, "controversiality": 0, "edited": False, "stickied": False}
        yield {
            "author": author,
            **flair_fields,
            "body": _escape_html(text),
            "created_utc": int(time),
            "id": id,
            **thread,
            **votes,
        }


def _generate_mastodon(posts: pl.DataFrame) -> Iterator[Record]:
    for id, time, author, text in _iterate_rows(posts, _ISO_TIME_FORMAT):
        account = {"id": "1", "username": author, "acct": author, "note": _BIOGRAPHY, "avatar": _IMAGE_URL}
        content = "<p>" + html.escape(text).replace("\n", "<br />") + "</p>"
        yield {"id": id, "created_at": time, "language": "en", "content": content, "reblog": None, "account": account}


def _generate_bluesky(posts: pl.DataFrame) -> Iterator[Record]:
    for id, time, author, text in _iterate_rows(posts, _ISO_TIME_FORMAT):
        record = {"$type": "app.bsky.feed.post", "createdAt": time, "langs": ["en"], "text": text}
        uri = f"at://did:plc:example/app.bsky.feed.post/{id}"
        yield {"uri": uri, "author": {"handle": author, "avatar": _IMAGE_URL}, "record": record, "indexedAt": time}


def _generate_plain_records(posts: pl.DataFrame) -> Iterator[Record]:
    return _build_plain_table(posts).iter_rows(named=True)


def _build_plain_table(posts: pl.DataFrame, time_format: str = _PLAIN_TIME_FORMAT) -> pl.DataFrame:
    return posts.select("id", pl.col("time").dt.strftime(time_format), "author", "text")


def _build_twarc_table(posts: pl.DataFrame) -> pl.DataFrame:
    references = {f"referenced_tweets.{kind}.id": None for kind in ("replied_to", "retweeted", "quoted")}
    return (
        _build_plain_table(posts, _ISO_TIME_FORMAT)
        .rename({"time": "created_at", "author": "author.username"})
        .with_columns(pl.col("text").str.replace_all("\n", "\\n", literal=True), conversation_id="id", **references)
        .with_columns(
            pl.lit(json.dumps([_LINK])).alias("entities.urls"), pl.lit(_BIOGRAPHY).alias("author.description")
        )
    )


def _build_twint_table(posts: pl.DataFrame) -> pl.DataFrame:
    format_time = pl.col("time").dt.strftime
    return posts.select(
        "id",
        created_at=format_time(f"{_PLAIN_TIME_FORMAT} UTC"),
        date=format_time("%Y-%m-%d"),
        time=format_time("%H:%M:%S"),
        timezone=pl.lit("+0000"),
        username="author",
        tweet="text",
        language=pl.lit("en"),
    )


def _build_weibo_table(posts: pl.DataFrame) -> pl.DataFrame:
    names = {"id": "微博id", "time": "发布时间", "author": "用户昵称", "text": "微博正文"}
    return _build_plain_table(posts, "%Y/%-m/%-d %-H:%M:%S").rename(names)


def _make_csv_writer(
    name: str,
    build_table: Callable[[pl.DataFrame], pl.DataFrame] = _build_plain_table,
    separator: str = ",",
    encoding: str = "utf-8",
    opener: Callable[..., Any] = open,
) -> Writer:
    def write_file(posts: pl.DataFrame, directory: Path) -> Path:
        with opener(directory / name, "wt", encoding=encoding, newline="") as file:
            for number, rows in enumerate(posts.iter_slices(50_000)):
                file.write(build_table(rows).write_csv(separator=separator, include_header=not number))
        return directory / name

    return write_file


def _make_json_writer(
    name: str,
    generate_records: Callable[[pl.DataFrame], Iterable[Record]],
    start: str = "",
    separator: str = "\n",
    end: str = "\n",
) -> Writer:
    def write_file(posts: pl.DataFrame, directory: Path) -> Path:
        with (directory / name).open("w", encoding="utf-8") as file:
            file.write(start)
            file.writelines(
                (separator if number else "") + json.dumps(record)
                for number, record in enumerate(generate_records(posts))
            )
            file.write(end)
        return directory / name

    return write_file


def _write_parquet(posts: pl.DataFrame, directory: Path) -> Path:
    posts.select("id", "time", "author", "text").write_parquet(directory / "posts.parquet")
    return directory / "posts.parquet"


def _write_zip(posts: pl.DataFrame, directory: Path) -> Path:
    with zipfile.ZipFile(directory / "posts.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("posts.csv", _build_plain_table(posts).write_csv())
    return directory / "posts.zip"


def _write_xlsx(posts: pl.DataFrame, directory: Path) -> Path:
    import xlsxwriter

    options = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(
        directory / "posts.xlsx", options | {"strings_to_urls": False, "strings_to_formulas": False}
    ) as book:
        sheet = book.add_worksheet()
        columns = ["id", "time", "author", "text"]
        for number, row in enumerate([columns, *posts.select(columns).rows()]):
            sheet.write_row(number, 0, row)
    return directory / "posts.xlsx"


_make_json_array_writer = partial(_make_json_writer, start="[", separator=",\n", end="]\n")

CONTAINERS: dict[str, Writer] = {
    "csv": _make_csv_writer("posts.csv"),
    "tsv": _make_csv_writer("posts.tsv", separator="\t"),
    "csv-utf-16": _make_csv_writer("posts-utf-16.csv", encoding="utf-16"),
    "csv.gz": _make_csv_writer("posts.csv.gz", opener=partial(gzip.open, compresslevel=1)),
    "csv.bz2": _make_csv_writer("posts.csv.bz2", opener=bz2.open),
    "csv.xz": _make_csv_writer("posts.csv.xz", opener=partial(lzma.open, preset=0)),
    "csv.zst": _make_csv_writer("posts.csv.zst", opener=zstd.open),
    "zip": _write_zip,
    "jsonl": _make_json_writer("posts.jsonl", _generate_plain_records),
    "json": _make_json_array_writer("posts.json", _generate_plain_records),
    "json-wrapped": _make_json_writer("wrapped.json", _generate_plain_records, '{"count": 1, "posts": [', ", ", "]}"),
    "parquet": _write_parquet,
    "xlsx": _write_xlsx,
}
PLATFORMS: dict[str, Writer] = {
    "twitter-v1": _make_json_writer("twitter-v1.jsonl", _generate_twitter_v1),
    "twitter-v2-pages": _make_json_writer("twitter-v2-pages.jsonl", _generate_twitter_v2_pages),
    "twitter-v2-flat": _make_json_writer("twitter-v2-flat.jsonl", _generate_twitter_v2_flat),
    "twitter-v2-stream": _make_json_writer("twitter-v2-stream.jsonl", partial(_generate_twitter_v2_pages, page_size=1)),
    "twarc-csv": _make_csv_writer("twarc.csv", _build_twarc_table),
    "snscrape": _make_json_writer("snscrape.json", _generate_snscrape),
    "twint": _make_csv_writer("twint.csv", _build_twint_table),
    "twitter-archive": _make_json_array_writer(
        "tweets.js", _generate_twitter_archive, start="window.YTD.tweets.part0 = ["
    ),
    "reddit": _make_json_writer("RC_2020-03", _generate_reddit),
    "mastodon": _make_json_array_writer("mastodon.json", _generate_mastodon),
    "bluesky": _make_json_array_writer("bluesky.json", _generate_bluesky),
    "weibo": _make_csv_writer("weibo.csv", _build_weibo_table, encoding="gb18030"),
}
WRITERS = CONTAINERS | PLATFORMS
