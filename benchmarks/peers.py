"""The scripts that a researcher would write without topictide. Each imports only what it uses.

Run one as `python -m benchmarks.peers NAME FILE`.
"""

import json
import sys
from collections.abc import Callable


def count_words_with_pandas(path: str) -> None:
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer

    posts = pd.read_csv(path, parse_dates=["time"])
    CountVectorizer(stop_words="english").fit_transform(posts["text"])


def count_words_from_json(path: str) -> None:
    from sklearn.feature_extraction.text import CountVectorizer

    times = []
    texts = []
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        for line in file:
            tweet = json.loads(line)
            times.append(tweet["created_at"])
            original = tweet.get("retweeted_status", tweet)
            texts.append(original["extended_tweet"]["full_text"] if original["truncated"] else original["text"])
    CountVectorizer(stop_words="english").fit_transform(texts)


def count_words_with_jieba(path: str) -> None:
    import jieba
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer

    posts = pd.read_csv(path, parse_dates=["time"])
    CountVectorizer(tokenizer=jieba.lcut, token_pattern=None).fit_transform(posts["text"])


def fit_weekly_topics(path: str) -> None:
    """Use topictide's default vocabulary, topic count and batch size. Topics are neither linked nor saved."""
    import numpy as np
    import pandas as pd
    from sklearn.decomposition import MiniBatchNMF
    from sklearn.feature_extraction.text import TfidfVectorizer

    posts = pd.read_csv(path, parse_dates=["time"])
    for _, texts in posts.groupby(posts["time"].dt.to_period("W-SAT"))["text"]:
        min_post_count = max(2, round(len(texts) ** 0.4 / 10))
        vectorizer = TfidfVectorizer(
            stop_words="english", min_df=min_post_count, max_df=0.5, max_features=50_000, dtype=np.float32
        )
        MiniBatchNMF(25, batch_size=2000, random_state=0).fit_transform(vectorizer.fit_transform(texts))


PEERS: dict[str, Callable[[str], None]] = {
    "pandas + CountVectorizer": count_words_with_pandas,
    "json.loads + CountVectorizer": count_words_from_json,
    "jieba + CountVectorizer": count_words_with_jieba,
    "pandas + TfidfVectorizer + MiniBatchNMF": fit_weekly_topics,
}

if __name__ == "__main__":
    PEERS[sys.argv[1]](sys.argv[2])
