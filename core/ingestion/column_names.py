"""The conventional names of post columns, and detection of a table's header row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from topictide.core.config.run_options import LoadOptions

HEADER_SEARCH_ROWS = 50  # The header must be within this many rows of the top.
UNNAMED_COLUMN_PREFIX = "column_"


@lru_cache(maxsize=4096)
def normalise_column_name(name: str) -> str:
    """Remove case, spaces and punctuation, so that `Created At`, `created_at` and `createdAt` are equal."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _parse_name_list(names: str) -> tuple[str, ...]:
    return tuple(normalise_column_name(name) for name in names.split())


# Each list is in descending order of preference.
TEXT_NAMES = _parse_name_list(
    """full_text text tweet_text post_text comment_text raw_content content body tweet message selftext post comment
    tweet_content tweet_body post_content comment_body message_text text_original text_display original_tweet
    review_text review caption tweets status 微博正文 微博中文内容 微博内容 正文 评论内容 内容 博文 文本 texte texto
    testo tekst contenu contenido inhalt текст 本文"""
)
TIME_NAMES = _parse_name_list(
    """created_at created_utc tweet_created_at tweet_created timestamp_utc datetime timestamp created_time create_time
    published_at posted_at publish_time post_time created date post_date tweet_date publish_date created_date
    post_created date_created creation_date published posted time ts day 发布时间 微博发布时间 评论时间 创建时间
    发表时间 发布日期 日期 时间 fecha datum data дата 日時"""
)
TIME_OF_DAY_NAMES = _parse_name_list(
    "time time_of_day clock hour post_time created_time 时间 发布时间 hora heure uhrzeit zeit ora время"
)
ID_NAMES = _parse_name_list("id_str tweet_id status_id comment_id post_id message_id 微博id id mid uri")
AUTHOR_NAMES = _parse_name_list(
    """author username screen_name user_name user_screen_name author_username author_name author_handle user_handle
    user_username user handle account 用户昵称 用户名称 发布人账号 发布者 用户名 昵称 作者 auteur autor author_id
    user_id 用户id"""
)

_DATE_LIKE = re.compile(r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d|\d:\d\d|^1\d{9}(\d{3})?$")


def has_required_columns(cells: Sequence[str], options: LoadOptions) -> bool:
    """Return whether `cells` name both a text and a time column: those in `options`, or else conventional ones."""
    names = {normalise_column_name(cell) for cell in cells if len(cell) < 100}
    text_names = [normalise_column_name(options.text_column)] if options.text_column else TEXT_NAMES
    time_names = [normalise_column_name(options.time_column)] if options.time_column else TIME_NAMES
    return not names.isdisjoint(text_names) and not names.isdisjoint(time_names)


def find_header(rows: Sequence[Sequence[str]], options: LoadOptions) -> tuple[int, list[str]]:
    """Return the number of rows before the first post (titles and header) and the column names.

    `rows` must contain a non-blank cell. A table without a header gets generated names.
    """
    for index, row in enumerate(rows):
        if has_required_columns(row, options):
            return index + 1, make_unique_names(row)
    filled_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    [(modal_count, _)] = Counter(count for count in filled_counts if count).most_common(1)
    # An index column often has no name, so a header may have one cell fewer than the data rows.
    min_count = modal_count - 1 if modal_count > 3 else modal_count
    index = next(index for index, count in enumerate(filled_counts) if count >= min_count)
    if any(_DATE_LIKE.search(cell) for cell in rows[index]):
        return index, make_unique_names([""] * len(rows[index]))
    return index + 1, make_unique_names(rows[index])


def make_unique_names(header: Sequence[str]) -> list[str]:
    """Return a distinct, non-empty column name without control characters for each cell of `header`."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        # polars would interpret "*" and "^...$" as patterns.
        name = " ".join(re.sub(r"[\0-\x1f\ufeff]|^\s*[*^]+", " ", cell).split()) or f"{UNNAMED_COLUMN_PREFIX}{number}"
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)
