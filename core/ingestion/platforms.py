"""The field mapping of each platform's export. Nested fields have dotted names, in both JSON and CSV."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

FieldNames = tuple[str, ...]

# Twitter's API v2 lists the tweets that a tweet refers to. The retweeted one is named as in twarc-csv.
REFERENCES_FIELD = "referenced_tweets"
RETWEETED_PREFIX = f"{REFERENCES_FIELD}.retweeted."


@dataclass(frozen=True)
class Platform:
    """The fields for each role. If a role has several, each post uses its first non-empty one."""

    name: str
    signatures: tuple[str, ...]  # Space-separated sets of fields. A file with any complete set is of this platform.
    text: FieldNames = ()
    time: FieldNames = ()
    id: FieldNames = ()
    author: FieldNames = ()
    title: FieldNames = ()  # Prepended to the text.
    extras: Mapping[str, str] = field(default_factory=dict)  # Output column name -> field.
    original_prefix: str = ""  # The prefix of the original post's fields in a retweet, boost or repost.
    original_author: FieldNames = ()  # The original post's author, if it is not under `original_prefix`.
    zone: FieldNames = ()  # The UTC offset of `time`.
    audience: FieldNames = ()  # The fields that indicate whether a post is public.
    is_html: bool = False
    has_escaped_line_breaks: bool = False  # Whether a line feed is written as a backslash and "n".

    def list_fields(self) -> list[str]:
        """Return every field that the mapping refers to."""
        post_fields = [*self.text, *self.id, *self.author, *self.extras.values()]
        if self.original_prefix:
            post_fields += [self.original_prefix + name for name in post_fields]
        return [*post_fields, *self.time, *self.title, *self.original_author, *self.zone, *self.audience]


TWITTER_V2 = Platform(
    "Twitter API v2",
    ("text author_id conversation_id", "text edit_history_tweet_ids", "text referenced_tweets", "text __twarc.url"),
    text=("note_tweet.text", "text"),
    time=("created_at",),
    id=("id",),
    author=("author.username", "author_id"),
    extras={"lang": "lang"},
    original_prefix=RETWEETED_PREFIX,
    audience=("author.protected",),
)

PLATFORMS = (
    replace(
        TWITTER_V2,
        name="twarc-csv",
        signatures=("text referenced_tweets.retweeted.id referenced_tweets.quoted.id",),
        original_author=("retweeted_username", "retweeted_user_id"),
        has_escaped_line_breaks=True,
    ),
    TWITTER_V2,
    Platform(
        "Twitter API v1.1",
        ("created_at user.screen_name", "created_at id_str full_text", "created_at id_str text"),
        text=("extended_tweet.full_text", "full_text", "text"),
        time=("created_at",),
        id=("id_str", "id"),
        author=("user.screen_name",),
        extras={"lang": "lang"},
        original_prefix="retweeted_status.",
        audience=("user.protected",),
    ),
    Platform(
        "Twitter archive",
        ("tweet.full_text",),
        text=("tweet.full_text",),
        time=("tweet.created_at",),
        id=("tweet.id_str", "tweet.id"),
        extras={"lang": "tweet.lang"},
    ),
    Platform(
        "snscrape",
        ("date rawContent", "date content user.username", "date content renderedContent"),
        text=("rawContent", "content"),
        time=("date",),
        id=("id",),
        author=("user.username", "username"),
        extras={"lang": "lang"},
        original_prefix="retweetedTweet.",
        audience=("user.protected",),
    ),
    Platform(
        "twint",
        ("tweet created_at timezone",),
        text=("tweet",),
        time=("created_at",),
        id=("id",),
        author=("username",),
        extras={"lang": "language"},
        zone=("timezone",),
    ),
    Platform(
        "Reddit",
        ("created_utc body", "created_utc title"),
        text=("body", "selftext"),
        title=("title",),
        time=("created_utc",),
        id=("id",),
        author=("author",),
        extras={"subreddit": "subreddit", "score": "score"},
        audience=("subreddit_type",),
    ),
    Platform(
        "Mastodon",
        ("content account.acct", "content account.username", "content reblog", "content spoiler_text"),
        text=("content",),
        time=("created_at",),
        id=("id",),
        author=("account.acct", "account.username"),
        extras={"lang": "language"},
        original_prefix="reblog.",
        audience=("visibility", "reblog.visibility"),
        is_html=True,
    ),
    Platform(
        "ActivityPub outbox",
        ("actor published object.content",),
        text=("object.content",),
        time=("published",),
        id=("object.id",),
        author=("actor",),
        audience=("to", "cc"),
        is_html=True,
    ),
    Platform(
        "Bluesky",
        ("record.text record.createdAt",),
        text=("record.text",),
        time=("record.createdAt",),
        id=("uri",),
        author=("author.handle",),
        extras={"lang": "record.langs"},
    ),
    Platform(
        "Bluesky feed",
        ("post.record.text",),
        text=("post.record.text",),
        time=("reason.indexedAt", "post.record.createdAt"),
        id=("post.uri",),
        author=("post.author.handle",),
        extras={"lang": "post.record.langs"},
    ),
    Platform(
        "Bluesky (twitwi)",
        ("uri user_handle timestamp_utc",),
        text=("text", "original_text"),
        time=("repost_timestamp_utc", "timestamp_utc"),
        id=("uri",),
        author=("user_handle",),
        extras={"lang": "user_langs"},
    ),
    # Crawlers name the other columns inconsistently, so their roles are inferred from conventional names.
    Platform("Weibo", ("微博正文", "微博内容", "微博中文内容")),
)


def detect_platform(columns: Iterable[str]) -> Platform | None:
    """Return the first of `PLATFORMS` that has a signature within `columns`, ignoring case."""
    names = {column.lower() for column in columns}
    for platform in PLATFORMS:
        if any(names.issuperset(signature.lower().split()) for signature in platform.signatures):
            return platform
    return None
