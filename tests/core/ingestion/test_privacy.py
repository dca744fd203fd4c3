"""Posts that are not public are excluded and counted. All records here are synthetic."""

import json
import zipfile

import pandas as pd
import pytest

from topictide.core import TopictideError

TEXTS_BY_PRIVACY = {False: "ferry pier harbour crossing", True: "ferry pier confidential remark"}
PUBLIC_COLLECTION = "https://www.w3.org/ns/activitystreams#Public"
# A record with many fields is read through its platform's mapping alone.
UNMAPPED_FIELDS = {f"field{index}": index for index in range(20)}


def create_record(platform, index, is_private):
    text = f"{TEXTS_BY_PRIVACY[is_private]} {index}"
    time = f"2024-03-04T12:00:{index:02}Z"
    post_id = str(10**17 + index * 7919)
    visibilities = ("private", "direct") if is_private else ("public", "unlisted")
    mastodon = {
        "id": post_id,
        "created_at": time,
        "content": f"<p>{text}</p>",
        "account": {"acct": "a"},
        **UNMAPPED_FIELDS,
    }
    user = {"id": post_id, "username": "a", "screen_name": "a", "protected": is_private}
    return {
        "mastodon": mastodon | {"visibility": visibilities[index % 2]},
        "boost": mastodon | {"reblog": mastodon | {"visibility": "private" if is_private else "public"}},
        "outbox": {
            "actor": "https://a.example/a",
            "published": time,
            "to": ["https://a.example/a/followers"],
            "cc": [] if is_private else [PUBLIC_COLLECTION],
            "object": {"id": post_id, "content": text},
        },
        "twitter_v1": {"id_str": post_id, "created_at": time, "text": text, "user": user, **UNMAPPED_FIELDS},
        "twitter_v2": {
            "data": [{"id": post_id, "created_at": time, "text": text, "author_id": post_id}],
            "includes": {"users": [user]},
        },
        "reddit": {
            "id": post_id,
            "created_utc": 1709553600,
            "body": text,
            "subreddit_type": "private" if is_private else "public",
            **UNMAPPED_FIELDS,
        },
        "weibo": {"id": post_id, "created_at": time, "text": text, "visible": {"type": 6 if is_private else 0}},
        "plain": {"id": post_id, "date": time, "text": text},
    }[platform]


def write_export(platform, path):
    records = [create_record(platform.split("-")[0], index, index >= 20) for index in range(26)]
    if platform == "mastodon-csv":
        pd.json_normalize(records).to_csv(path, index=False)
    elif platform == "outbox":
        path.write_text(json.dumps({"type": "OrderedCollection", "orderedItems": records}))
    elif platform == "plain-telegram":
        chats = [
            {"name": "A", "type": "personal_chat", "id": 1, "messages": records[20:23]},
            {"name": "B", "type": "public_channel", "id": 2, "messages": records[:20]},
            {"name": "C", "type": "private_group", "id": 3, "messages": records[23:]},
        ]
        path.write_text(json.dumps({"about": "Export", "chats": {"about": "Chats", "list": chats}}, indent=1))
    elif platform == "plain-account-download":
        table = pd.DataFrame(records).rename(columns={"text": "body"})
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("comments.csv", table[:20].to_csv(index=False))
            messages = table[20:].assign(**{"thread_id": "t", "from": "a", "to": "b"})
            archive.writestr("messages.csv", messages.to_csv(index=False))
    else:
        path.write_text("\n".join(map(json.dumps, records)))
    return path


@pytest.mark.parametrize(
    "platform",
    [
        "mastodon",
        "mastodon-csv",
        "boost",
        "outbox",
        "twitter_v1",
        "twitter_v2",
        "reddit",
        "weibo",
        "plain-telegram",
        "plain-account-download",
    ],
)
def test_private_posts_are_counted_and_not_stored(platform, tmp_path, new_study):
    path = write_export(platform, tmp_path / "export")
    study = new_study(path, topics=1, no_sentiment=True)
    assert {reason: count for reason, count in study.table("intake").values if count} == {
        "read": 26,
        "private": 6,
        "kept": 20,
    }
    assert "confidential" not in study.table("posts").to_csv() + study.table("dropped").to_csv()
    assert not any(b"confidential" in path.read_bytes() for path in study.folder.rglob("*") if path.is_file())
    assert len(new_study(path, topics=1, no_sentiment=True, include_private=True).table("posts")) == 26


def test_error_for_only_private_posts_names_the_option(tmp_path, new_study):
    path = tmp_path / "messages.jsonl"
    path.write_text(json.dumps(create_record("mastodon", 1, True)))
    with pytest.raises(TopictideError, match=r"1 of 1 are private.*--include-private"):
        new_study(path)
