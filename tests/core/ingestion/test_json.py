import json
from datetime import UTC, datetime

import pytest

from topictide.core.errors import TopictideError
from topictide.core.ingestion import reader
from topictide.core.ingestion.formats import BatchLimits

POSTS = [
    {
        "id": 1234567890123456789 + index,
        "date": "2020-03-01",
        "text": f'post {index} says "}},{{" [é] \\',
        "tags": [{"a": 1}],
    }
    for index in range(60)
]
JSON_LINES = "".join(json.dumps(post) + "\n" for post in POSTS)
CONTENTS_BY_STRUCTURE = {
    "lines": JSON_LINES,
    "lines with a BOM and blank lines": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "lines with commas": JSON_LINES.replace("\n", ",\n"),
    "no line endings": JSON_LINES.replace("\n", ""),
    "array": json.dumps(POSTS),
    "indented": json.dumps(POSTS, indent=2),
    "indented objects": "\n".join(json.dumps(post, indent=2) for post in POSTS),
    "utf-16": json.dumps(POSTS, ensure_ascii=False).encode("utf-16"),
    "wrapped": json.dumps({"users": [{"name": "a"}], "result": POSTS, "errors": [{"code": 1}]}),
    "wrapped twice": json.dumps({"date": "2020-04-01", "message": "ok", "data": {"posts": POSTS}}, indent=1),
    "two arrays": json.dumps({"week1": POSTS[:30], "week2": POSTS[30:]}),
    "keyed by id": json.dumps({str(post["id"]): post for post in POSTS}),
    "a page a line": "".join(json.dumps({"statuses": POSTS[index : index + 5]}) + "\n" for index in range(0, 60, 5)),
    "an array a line": "".join(json.dumps(POSTS[index : index + 5]) + "\n" for index in range(0, 60, 5)),
}


@pytest.mark.parametrize("use_small_batches", [False, True])
@pytest.mark.parametrize("structure", CONTENTS_BY_STRUCTURE)
def test_every_json_structure_yields_the_same_posts(read_posts, request, structure, use_small_batches):
    if use_small_batches:
        request.getfixturevalue("small_batches")
    expected = [(None, str(post["id"]), post["text"]) for post in POSTS]
    assert read_posts(CONTENTS_BY_STRUCTURE[structure]).select("fault", "id", "text").rows() == expected


def test_invalid_lines_are_malformed_and_nonstandard_json_is_parsed(read_posts):
    lines = [
        'xt": "cut off"}',
        json.dumps(POSTS[0]),
        "",
        '{"date": "2020',
        "[1]",
        '{"date": "2020-03-01", "text": NaN}',
    ]
    records = read_posts("\n".join([*lines, '{"date": "2020-03-01", "text": "half \\ud83d\ttab"}']))
    assert records.select("line", "fault").rows() == [
        (1, "malformed"), (2, None), (4, "malformed"), (5, "malformed"), (6, "empty"), (7, None)
    ]  # fmt: skip


@pytest.mark.parametrize("structure", ["array", "indented", "wrapped"])
def test_truncated_document_is_rejected(read_posts, structure):
    with pytest.raises(TopictideError, match="truncated"):
        read_posts(CONTENTS_BY_STRUCTURE[structure][:2000])


@pytest.mark.parametrize(
    "contents", ["[" * 100_000, JSON_LINES + '{"text": ' + "[" * 100_000 + "]" * 100_000 + "}"], ids=len
)
def test_deep_nesting_is_rejected(read_posts, contents):
    with pytest.raises(TopictideError, match="nested more than"):
        read_posts(contents)


POST_TIME = "2020-03-15T14:30:00Z"
ORIGINAL_TIME = "2020-01-01T00:00:00Z"
V1_POST_TIME = "Sun Mar 15 14:30:00 +0000 2020"
FULL_TEXT = "The whole of Q&A"
ESCAPED_TEXT = "The whole of Q&amp;A"
TRUNCATED_TEXT = "RT @ann: The wh…"
V1_TWEET = {
    "id_str": "11",
    "created_at": V1_POST_TIME,
    "text": "The wh…",
    "extended_tweet": {"full_text": ESCAPED_TEXT},
    "user": {"screen_name": "ann"},
}
V2_TWEET = {
    "id": "11",
    "created_at": ORIGINAL_TIME,
    "text": "The wh…",
    "note_tweet": {"text": ESCAPED_TEXT},
    "author_id": "1",
}
V1_RETWEET = {
    "id_str": "22",
    "created_at": V1_POST_TIME,
    "text": TRUNCATED_TEXT,
    "user": {"screen_name": "bob"},
    "retweeted_status": V1_TWEET,
}
V2_RETWEET = {
    "id": "22",
    "created_at": POST_TIME,
    "text": TRUNCATED_TEXT,
    "author_id": "2",
    "referenced_tweets": [{"type": "quoted", "id": "5"}, {"type": "retweeted", "id": "11"}],
}
INCLUDES = {"tweets": [V2_TWEET], "users": [{"id": "1", "username": "ann"}, {"id": "2", "username": "bob"}]}
SNSCRAPE_TWEET = {"id": 11, "date": ORIGINAL_TIME, "rawContent": ESCAPED_TEXT, "user": {"username": "ann"}}
MASTODON_POST = {
    "id": "11",
    "created_at": ORIGINAL_TIME,
    "content": "<p>The <a href='x'>whole</a> of Q&amp;A</p>",
    "account": {"acct": "ann"},
}
BLUESKY_POST = {
    "uri": "11",
    "author": {"handle": "ann"},
    "record": {"text": FULL_TEXT, "createdAt": POST_TIME, "langs": ["en"]},
}
EXPORTS = [
    ("Twitter API v1.1", V1_TWEET),
    (
        "Twitter API v1.1",
        V1_TWEET | {"quoted_status": V1_TWEET | {"id_str": "33", "extended_tweet": {"full_text": "other"}}},
    ),
    ("Twitter API v1.1", V1_RETWEET),
    ("Twitter API v2", {"data": [V2_RETWEET], "includes": INCLUDES}),
    ("Twitter API v2", {"data": V2_RETWEET, "includes": INCLUDES}),
    (
        "Twitter API v2",
        V2_RETWEET | {"referenced_tweets": [V2_TWEET | {"type": "retweeted", "author": {"username": "ann"}}]},
    ),
    (
        "snscrape",
        {
            "id": 22,
            "date": POST_TIME,
            "rawContent": TRUNCATED_TEXT,
            "user": {"username": "bob"},
            "retweetedTweet": SNSCRAPE_TWEET,
        },
    ),
    ("Reddit", {"id": "11", "created_utc": 1584282600, "body": ESCAPED_TEXT, "author": "ann"}),
    (
        "Mastodon",
        {"id": "22", "created_at": POST_TIME, "content": "", "account": {"acct": "bob"}, "reblog": MASTODON_POST},
    ),
    ("Bluesky", BLUESKY_POST),
    (
        "Bluesky feed",
        {
            "feed": [
                {
                    "post": BLUESKY_POST | {"record": {"text": FULL_TEXT, "createdAt": ORIGINAL_TIME}},
                    "reason": {"indexedAt": POST_TIME},
                }
            ]
        },
    ),
]
EXPECTED_ROWS = [("11", "ann", FULL_TEXT, datetime(2020, 3, 15, 14, 30, tzinfo=UTC))]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("platform", "record"), EXPORTS)
def test_platform_record_has_original_content_and_its_own_time(read_posts, platform, record, indent):
    assert read_posts(json.dumps(record, indent=indent)).select("id", "author", "text", "time").rows() == EXPECTED_ROWS
    assert read_posts.layout.format == platform


@pytest.mark.parametrize(
    "contents",
    [
        "id,referenced_tweets.retweeted.id,referenced_tweets.quoted.id,retweeted_username,created_at,text,author.username\n"
        f"22,11,,ann,{POST_TIME},{ESCAPED_TEXT}\\n,bob",
        f"id,created_at,timezone,username,tweet\n11,2020-03-15 15:30:00 BST,+0000,ann,{FULL_TEXT}",
        f"id,created_at,timezone,username,tweet\n11,2020-03-15 20:00:00 India Standard Time,+0530,ann,{FULL_TEXT}",
        f"id,created_at,timezone,username,tweet\n11,1584282600000,NZDT,ann,{FULL_TEXT}",
        f"uri,timestamp_utc,user_handle,text,repost_timestamp_utc\n11,1500000000,ann,{FULL_TEXT},1584282600",
    ],
)
def test_platform_mappings_apply_to_csv(read_posts, contents):
    assert read_posts(contents).select("id", "author", "text", "time").rows() == EXPECTED_ROWS


def test_twitter_archive_is_parsed(read_posts):
    tweet = {"tweet": {"id_str": "11", "created_at": V1_POST_TIME, "full_text": ESCAPED_TEXT}}
    assert read_posts("window.YTD.tweets.part0 = " + json.dumps([tweet], indent=2))["text"].to_list() == [FULL_TEXT]


def test_specifying_a_mapped_text_field_keeps_the_full_text(read_posts):
    assert read_posts(json.dumps(V1_TWEET), text_column="text")["text"].to_list() == [FULL_TEXT]


def test_late_retweet_in_a_stream_is_resolved_and_notices_are_dropped(read_posts, small_batches):
    tweet = {key: value for key, value in V1_TWEET.items() if key != "extended_tweet"} | dict.fromkeys(
        "abcdefghijklmnop"
    )
    messages = [{"limit": {"track": 5}}, *[tweet] * 200, {"delete": {"status": {"id": 1}}}, V1_RETWEET]
    records = read_posts("\n".join(map(json.dumps, messages)))
    assert (len(records), records["fault"].count(), records["text"][-1]) == (201, 0, FULL_TEXT)


def test_reddit_title_and_body_are_joined_and_deleted_text_is_dropped(read_posts):
    variants = [
        {"body": "[deleted]"},
        {"title": "Title", "selftext": "Body"},
        {"title": "Title", "selftext": "[removed]"},
    ]
    records = read_posts(
        "\n".join(json.dumps({"id": "abc", "created_utc": "1584282600"} | fields) for fields in variants)
    )
    assert records["text"].to_list() == [None, "Title\n\nBody", "Title"]
    assert records["key"][0] != records["key"][1]


@pytest.mark.parametrize("indent", [None, 2])
def test_page_longer_than_a_block_keeps_its_includes(read_posts, monkeypatch, indent):
    monkeypatch.setattr(reader, "_LOAD_LIMITS", BatchLimits(block_bytes=2000, row_count=100))
    page = json.dumps({"data": [V2_RETWEET] * 1000, "includes": INCLUDES}, indent=indent)
    assert read_posts(f"{page}\n{page}\n")["text"].to_list() == [FULL_TEXT] * 2000


def test_records_with_unknown_field_names_are_not_treated_as_wrappers(read_posts):
    record = json.dumps({"said": "we went to the park", "stamp": "2020-03-01", "tags": [{"tag": "park"}]})
    assert read_posts(f"{record}\n{record[:-1]},}}\n")["text"].to_list() == ["we went to the park"] * 2


def test_column_oriented_json_error_names_the_fix(read_posts):
    with pytest.raises(TopictideError, match="orient='records'"):
        read_posts(json.dumps({"date": {"0": "2020-03-01"}, "text": {"0": "some words"}}))


def test_blocks_of_only_invalid_lines_yield_malformed_records(read_posts, small_batches):
    records = read_posts('{"date": "2020-03-01", "text": "a"}\n' + "oops\n" * 900)
    assert records["fault"].to_list() == [None] + ["malformed"] * 900


def test_unbalanced_brackets_are_rejected(read_posts, small_batches):
    with pytest.raises(TopictideError, match="brackets and quotes do not match, after item 1"):
        read_posts('{"a": 1}}] [{"b": 2}')


@pytest.mark.parametrize("indent", [None, 2])
def test_posts_keyed_by_id_are_all_read(read_posts, indent):
    posts = {f"p{number}": {"date": "2020-03-01", "text": f"post {number}"} for number in range(3)}
    for document in (posts, {"version": 1, "posts": posts}):
        assert read_posts(json.dumps(document, indent=indent))["text"].to_list() == ["post 0", "post 1", "post 2"]
