"""The reader for response pages of Twitter's API v2, which list authors and retweeted tweets under `includes`."""

from typing import Any

import msgspec
import numpy as np
import polars as pl

from topictide.core.ingestion.json_fields import (
    FieldTree,
    build_field_tree,
    decode_records,
    define_struct_type,
    extract_columns,
)
from topictide.core.ingestion.json_splitting import JsonObject, JsonRecords
from topictide.core.ingestion.platforms import RETWEETED_PREFIX, TWITTER_V2, detect_platform
from topictide.core.ingestion.raw_batch import LINE_COLUMN, MALFORMED_COLUMN, make_excerpt

_ORIGINAL_FIELDS = build_field_tree(tuple(name.split(".")) for name in ("id", "author_id", *TWITTER_V2.text))
_USER_FIELDS: FieldTree = {"id": {}, "username": {}, "protected": {}}


def is_twitter_page(record: JsonObject) -> bool:
    # `data` is a list in a search response, and one tweet in a stream response.
    data = record.get("data")
    tweet = data[0] if isinstance(data, list) and data else data
    if not (isinstance(tweet, dict) and {"id", "text"} <= tweet.keys()):
        return False
    return "includes" in record or "__twarc" in record or detect_platform(tweet) is TWITTER_V2


class TwitterPageReader:
    """Decodes `tweet_fields` from the tweets of each page, and joins their authors and originals to them."""

    def __init__(self, tweet_fields: FieldTree) -> None:
        self._tweet_fields = tweet_fields
        self._decoder = msgspec.json.Decoder(_define_page_type(tweet_fields))

    def read_tweets(self, block: JsonRecords) -> pl.DataFrame:
        """Return a row for each tweet and for each malformed page. A page with only API errors has no rows."""
        pages = decode_records(block.records, self._decoder)
        tweets_by_page = [_list_tweets(page) for page in pages]
        page_indices = np.repeat(np.arange(len(pages)), list(map(len, tweets_by_page)))
        excerpts = [None if page else make_excerpt(record) for page, record in zip(pages, block.records, strict=True)]
        rows = pl.DataFrame(
            [
                *extract_columns([tweet for tweets in tweets_by_page for tweet in tweets], self._tweet_fields),
                pl.Series(LINE_COLUMN, block.line_numbers[page_indices]),
                pl.Series(MALFORMED_COLUMN, excerpts, pl.String).gather(page_indices),
            ]
        )
        includes = [page.includes for page in pages if page and page.includes]
        original_structs = [tweet for included in includes for tweet in included.tweets]
        user_structs = [user for included in includes for user in included.users]
        originals = pl.DataFrame(list(extract_columns(original_structs, _ORIGINAL_FIELDS)))
        users = pl.DataFrame(list(extract_columns(user_structs, _USER_FIELDS)))
        rows = _join_included(rows, f"{RETWEETED_PREFIX}id", originals, RETWEETED_PREFIX)
        rows = _join_included(rows, f"{RETWEETED_PREFIX}author_id", users, f"{RETWEETED_PREFIX}author.")
        return _join_included(rows, "author_id", users, "author.")


def _define_page_type(tweet_fields: FieldTree) -> Any:
    tweet_type = define_struct_type(tweet_fields)
    list_type: Any = list  # mypy rejects list[...] of a type that is defined at run time.
    includes_fields = [
        ("tweets", list_type[define_struct_type(_ORIGINAL_FIELDS)], ()),
        ("users", list_type[define_struct_type(_USER_FIELDS)], ()),
    ]
    includes_type = msgspec.defstruct("Includes", includes_fields, gc=False)
    page_fields = [("data", list_type[tweet_type] | tweet_type | None, None), ("includes", includes_type | None, None)]
    return msgspec.defstruct("Page", page_fields, gc=False)


def _list_tweets(page: Any) -> list[Any]:
    """Return the tweets of `page`, or [None] if it is malformed, so that it has a row."""
    if page is None:
        return [None]
    if isinstance(page.data, list):
        return page.data
    return [page.data] if page.data else []


def _join_included(rows: pl.DataFrame, key_column: str, included: pl.DataFrame, prefix: str) -> pl.DataFrame:
    """Left-join `included` on its id. Its columns are named with `prefix`, and do not replace existing ones."""
    if key_column not in rows or "id" not in included:
        return rows
    matches = (
        rows.select(pl.col(key_column).alias("id"))
        .join(included.unique("id"), on="id", how="left", maintain_order="left")
        .drop("id")
    )
    return rows.hstack([column.alias(prefix + column.name) for column in matches if prefix + column.name not in rows])
