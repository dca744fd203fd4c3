"""Suggested labels for a consolidated topic."""

import numpy as np

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.posts import sample_post_numbers
from topictide.core.analysis.run_view import RunView
from topictide.core.evolution.volumes import pool_top_words
from topictide.core.labels.phrases import extract_key_phrases
from topictide.core.storage import texts

_CANDIDATE_POST_COUNT = 2000
_POST_SAMPLE_SIZE = 200
_MAX_ROW_GROUP_COUNT = 24
_TOP_WORD_COUNT = 40
_PHRASE_COUNT = 4


def suggest_labels(view: RunView, topic: ConsolidatedTopic) -> list[str]:
    """Return the topic's conflicting labels, the labels of matching topics, and then key phrases from its posts.

    A phrase that is already the label of a topic comes last.
    """
    candidates = sample_post_numbers(view, topic.topics, _CANDIDATE_POST_COUNT, seed=0)
    # Parquet is read by row group. In a large study, each post of a simple random sample would be in a different one.
    row_groups = candidates // texts.ROW_GROUP_SIZE
    post_numbers = candidates[np.isin(row_groups, row_groups[:_MAX_ROW_GROUP_COUNT])][:_POST_SAMPLE_SIZE]
    post_texts = texts.fetch_posts(view.corpus, post_numbers, ["text"])["text"].to_list()
    phrases = extract_key_phrases(post_texts, pool_top_words(topic.topics, _TOP_WORD_COUNT), _PHRASE_COUNT)
    used_labels = {edited_topic.label.casefold() for edited_topic in view.edited_topics}
    phrases.sort(key=lambda phrase: phrase.casefold() in used_labels)
    conflicting_labels = topic.get_values("label")[1:]
    return list(dict.fromkeys([*conflicting_labels, *view.get_suggestions(topic), *phrases]))
