"""Detection of records that their platform marks as not public, such as direct messages."""

import re

import polars as pl

from topictide.core.ingestion.raw_batch import PRIVATE_COLUMN

_TRUE_VALUES = ("true", "1", "1.0")
_RESTRICTED_VISIBILITIES = ("private", "direct", "followers", "specified")
# The values that mark a record as private, by field name. Names and values are in lower case.
_PRIVATE_VALUES = {
    # Mastodon and Misskey.
    "visibility": _RESTRICTED_VISIBILITIES,
    "reblog.visibility": _RESTRICTED_VISIBILITIES,
    # Twitter's protected accounts.
    "user.protected": _TRUE_VALUES,
    "user_protected": _TRUE_VALUES,
    "author.protected": _TRUE_VALUES,
    # Reddit.
    "subreddit_type": ("private",),
    # Weibo: only the author, a group, close friends, mutual followers, or followers.
    "visible.type": ("1", "3", "4", "6", "10"),
    # Facebook's Graph API.
    "privacy.value": ("self", "all_friends", "friends_of_friends", "custom"),
    # YouTube.
    "privacystatus": ("private",),
    "status.privacystatus": ("private",),
    # TikTok.
    "privateitem": _TRUE_VALUES,
    "data.privateitem": _TRUE_VALUES,
    PRIVATE_COLUMN: _TRUE_VALUES,
}
# Account downloads store conversations in separate files, which have these columns.
_CONVERSATION_COLUMNS = (
    {"sender_name", "timestamp_ms"},  # Facebook and Instagram
    {"thread_id", "from", "to", "body"},  # Reddit's messages
    {"channel_url", "conversation_type", "message"},  # Reddit's chats
    {"conversation id", "from", "to", "content"},  # LinkedIn
)
_PUBLIC_AUDIENCE = r"(^|[\s#:'\x22])Public\b"

# The export of a whole Telegram account gives each chat's type before its array of messages.
PRIVATE_CHAT_HEADER = re.compile(
    rb'"type"\s*:\s*"(saved_messages|replies|verification_codes|personal_chat|bot_chat|private_\w+)"'
)


def find_private_rows(rows: pl.DataFrame) -> pl.Series:
    """Return a Boolean for each row: whether a platform field indicates that it is not public."""
    columns = {column.name.lower(): column for column in rows}
    is_conversation = any(names <= columns.keys() for names in _CONVERSATION_COLUMNS)
    is_private = pl.repeat(is_conversation, len(rows), eager=True)
    for name in columns.keys() & _PRIVATE_VALUES.keys():
        values = columns[name].cast(pl.String).str.strip_chars().str.to_lowercase()
        is_private |= values.is_in(_PRIVATE_VALUES[name]).fill_null(False)
    if {"actor", "published", "to"} <= columns.keys():
        # An ActivityPub activity is public only if its audience includes the collection Public.
        audience = [columns[name].cast(pl.String) for name in ("to", "cc") if name in columns]
        is_public = pl.any_horizontal(column.str.contains(_PUBLIC_AUDIENCE).fill_null(False) for column in audience)
        is_private |= ~pl.select(is_public).to_series()
    return is_private
