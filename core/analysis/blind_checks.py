"""Blind checks: a random sample of posts for the user to classify, and each model's agreement with the result."""

import numpy as np

from topictide.core.classification.agreement import Agreement
from topictide.core.storage.arrays import Array
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.checks import SENTIMENT_SCHEME, read_checks
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.scores import FIRST_CLASS, UNSCORED, Scorer, list_scorers

_POST_SAMPLE_SIZE = 5000


def get_check_scheme(scorer: Scorer) -> str:
    """Return the name under which the model's checks are stored. All sentiment models share one."""
    return SENTIMENT_SCHEME if scorer.is_sentiment else scorer.name


def sample_posts_to_check(corpus: Corpus, scorer: Scorer) -> Array:
    """Return a reproducible sample of post numbers, without duplicates or languages that the model cannot score."""
    post_count = sum(segment.post_count for segment in corpus.segments)
    post_numbers = np.random.default_rng(0).choice(post_count, min(post_count, _POST_SAMPLE_SIZE), replace=False)
    post_numbers = post_numbers[corpus.kept_mask.test_bits(post_numbers)]
    return np.asarray(post_numbers[scorer.fetch_records(corpus, post_numbers)["state"] != UNSCORED])


def compute_agreements(catalogue: Catalogue, corpus: Corpus, scheme: str) -> dict[str, Agreement]:
    """Map the name of each model of `scheme` to its agreement with the user, on the checked posts that it scored."""
    label_by_post = {post_number: label for post_number, label in read_checks(catalogue, scheme).items() if label}
    agreements = {}
    for scorer in list_scorers(catalogue):
        if get_check_scheme(scorer) != scheme:
            continue
        states = scorer.fetch_records(corpus, np.array(list(label_by_post), int))["state"].tolist()
        user_labels = []
        predicted_labels = []
        for label, state in zip(label_by_post.values(), states, strict=True):
            if state >= FIRST_CLASS:
                user_labels.append(label)
                predicted_labels.append(scorer.classes[state - FIRST_CLASS])
        if user_labels:
            agreements[scorer.name] = Agreement.from_labels(user_labels, predicted_labels)
    return agreements
