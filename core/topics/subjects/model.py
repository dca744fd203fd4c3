"""A run's subjects: fitted on a sample of its posts, and then applied to every post."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from topictide.core.runtime.ragged import RaggedArray
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector
from topictide.core.topics.nmf.solver import Indices
from topictide.core.topics.subjects.assignment import Assignments, Centroids
from topictide.core.topics.subjects.clustering import ClusteringInput, cluster_posts
from topictide.core.topics.subjects.events import find_events, match_events
from topictide.core.topics.subjects.features import FeatureSpace, PostFeatures, fit_feature_space
from topictide.core.topics.subjects.seeding import SliceTopicWords, choose_seeds
from topictide.core.topics.subjects.sparse import build_postings, match_rows
from topictide.core.topics.subjects.templates import MIN_TEMPLATE_SIMILARITY, build_templates, find_copy_groups
from topictide.core.topics.subjects.tuning import SubjectTuning
from topictide.core.topics.subjects.word_vectors import compute_word_vectors
from topictide.core.topics.vocabulary import Vocabulary

# In a small corpus of n posts, a subject needs only this fraction of n, or this multiple of its square root.
_MIN_SIZE_FRACTION = 0.05
_MIN_SIZE_PER_ROOT_POST = 0.45
# In a sample, a subject needs at least this many posts, however many each of them stands for.
_MIN_SAMPLED_SIZE = 8
# A word's relevance is its count times this power of the share of its uses that are in the subject.
_SPECIFICITY_EXPONENT = 0.4
# Added to a word's uses in that share, so that a word of two posts is not specific by its rarity.
_SPECIFICITY_SMOOTHING = 10
# Gives a post with two of an event's words a confidence of about one half.
_EXCESS_PER_EVENT_WORD = 0.14


class SubjectSample(NamedTuple):
    """The posts that subjects are fitted on, sorted by slice and then by hash."""

    tokens: RaggedArray
    slice_indices: Indices
    slice_count: int
    fraction: float  # of the run's posts
    encoder_vectors: Matrix | None


@dataclass(frozen=True)
class SubjectModel:
    """The subjects are the clusters, then the events, and then the templates. A later kind takes precedence."""

    space: FeatureSpace
    centroids: Centroids
    events: Matrix  # (event_count, vocabulary_size)
    templates: Matrix  # (template_count, vocabulary_size)

    @property
    def subject_count(self) -> int:
        return self.centroids.subject_count + len(self.events) + len(self.templates)

    def assign_posts(self, features: PostFeatures, slice_indices: Indices) -> Assignments:
        assignments = self.centroids.assign_posts(features, slice_indices)
        rows, events, word_counts = match_events(features.lexical, self.events)
        assignments.subjects[rows] = self.centroids.subject_count + events
        assignments.similarities[rows] = word_counts / self.events.sum(axis=1)[events]
        assignments.excesses[rows] = _EXCESS_PER_EVENT_WORD * (word_counts - 1)
        rows, templates, similarities = match_rows(features.lexical, self.templates, MIN_TEMPLATE_SIMILARITY)
        assignments.subjects[rows] = self.centroids.subject_count + len(self.events) + templates
        assignments.similarities[rows] = similarities
        assignments.excesses[rows] = similarities - MIN_TEMPLATE_SIMILARITY
        return assignments


class FittedSubjects(NamedTuple):
    model: SubjectModel
    sample_subjects: Indices  # the subject of each post of the sample, or UNASSIGNED
    # (subject_count, vocabulary_size). Times a word's count in a subject's posts, it gives the word's relevance.
    word_factors: Matrix


def fit_subjects(
    sample: SubjectSample,
    vocabulary: Vocabulary,
    slice_topics: Sequence[SliceTopicWords],
    tuning: SubjectTuning,
    rng: np.random.Generator,
    on_step: Callable[[], object],
) -> FittedSubjects:
    """`on_step` is called `tuning.round_count` times. `vocabulary` must not be empty."""
    vocabulary_size = len(vocabulary)
    posts = vocabulary.compute_tfidf(*sample.tokens)
    copy_weights, template_rows = find_copy_groups(posts)
    postings = build_postings(posts, copy_weights, vocabulary_size)
    frequencies = np.add.reduceat(postings.values, postings.offsets[:-1])
    word_vectors = compute_word_vectors(posts, postings, frequencies, tuning.dimension, rng)
    space = fit_feature_space(sample.tokens, vocabulary, postings, frequencies, word_vectors)
    if sample.encoder_vectors is not None:
        space = replace(space, encoder_mean=sample.encoder_vectors.mean(axis=0), encoder_weight=tuning.encoder_weight)
    features = space.compute_features(sample.tokens, sample.encoder_vectors)

    templates = build_templates(features.lexical, template_rows, vocabulary_size)
    cluster_weights = copy_weights.copy()
    cluster_weights[match_rows(features.lexical, templates, MIN_TEMPLATE_SIMILARITY)[0]] = 0
    min_size = max(_MIN_SAMPLED_SIZE, round(tuning.min_subject_size * sample.fraction))
    min_size = max(
        1, min(min_size, int(_MIN_SIZE_FRACTION * posts.row_count), int(_MIN_SIZE_PER_ROOT_POST * posts.row_count**0.5))
    )
    seeds = choose_seeds(postings, frequencies, features.dense, sample.slice_indices, slice_topics, min_size, tuning)
    data = ClusteringInput(
        features, vocabulary_size, cluster_weights, sample.slice_indices, sample.slice_count, min_size
    )
    centroids = cluster_posts(data, seeds, tuning, on_step)

    clusters = centroids.assign_posts(features, sample.slice_indices).subjects.astype(np.intp)
    max_event_count = tuning.max_subject_count - centroids.subject_count - len(templates)
    events = find_events(postings, sample.slice_indices, slice_topics, clusters, min_size, max_event_count)
    # A cluster that consists mostly of an event's posts is that event, found in part.
    sizes = np.bincount(clusters + 1, minlength=centroids.subject_count + 1)[1:]
    event_sizes = np.bincount(clusters[match_events(posts, events)[0]] + 1, minlength=centroids.subject_count + 1)[1:]
    model = SubjectModel(space, centroids.select_subjects(np.flatnonzero(2 * event_sizes <= sizes)), events, templates)
    subjects = model.assign_posts(features, sample.slice_indices).subjects.astype(np.intp)
    return FittedSubjects(model, subjects, _compute_word_factors(posts, subjects, copy_weights, frequencies, model))


def _compute_word_factors(
    posts: CsrMatrix, subjects: Indices, copy_weights: Vector, frequencies: Vector, model: SubjectModel
) -> Matrix:
    """Return each word's specificity for each subject, discounted by the share of its uses there that are copies."""
    shape = (model.subject_count, len(frequencies))
    post_lengths = np.diff(posts.offsets)
    entry_subjects = np.repeat(subjects, post_lengths)
    is_assigned = entry_subjects >= 0
    cells, entry_cells, raw_counts = np.unique(
        (entry_subjects * shape[1] + posts.columns)[is_assigned], return_inverse=True, return_counts=True
    )
    counts = np.bincount(entry_cells, np.repeat(copy_weights, post_lengths)[is_assigned])
    totals = frequencies + _SPECIFICITY_SMOOTHING
    # A word that the sample lacks in a subject counts as half a use.
    factors = np.tile((0.5 / totals) ** _SPECIFICITY_EXPONENT, (shape[0], 1))
    factors.flat[cells] = (counts / totals[cells % shape[1]]) ** _SPECIFICITY_EXPONENT * counts / raw_counts
    return factors
