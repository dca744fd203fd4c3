"""The assignment of posts to the subjects whose centroids they are most similar to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.threads import map_parallel
from topictide.core.topics.description import UNASSIGNED
from topictide.core.topics.nmf.kernels import Matrix, Vector, allocate_factor, multiply_sparse, pad_factor
from topictide.core.topics.nmf.solver import Indices, split_into_blocks
from topictide.core.topics.subjects.features import PostFeatures

# Confidence is tanh of this times the excess of a post's evidence over the threshold, so an excess of 0.14 gives 0.5.
_CONFIDENCE_SCALE = 4.0


class Assignments(NamedTuple):
    """Each field has one element per post.

    A post's evidence is its similarity to the nearest subject, plus the margin by which that beats the runner-up.
    """

    subjects: NDArray[np.int32]  # an index, or UNASSIGNED
    similarities: Vector  # to the nearest subject, even if the post is unassigned
    excesses: Vector  # of the evidence over the subject's threshold

    @property
    def confidences(self) -> Vector:
        """From 0 to 1, and NaN for an unassigned post."""
        return np.where(self.subjects == UNASSIGNED, np.nan, np.tanh(_CONFIDENCE_SCALE * self.excesses))


@dataclass(frozen=True)
class Centroids:
    """A post's similarity to the subjects is `lexical_row @ lexical_table + dense_row @ dense_table`."""

    lexical_table: Matrix  # (vocabulary_size, subject_count), padded
    dense_table: Matrix  # (dimension, subject_count)
    log_priors: Matrix  # (slice_count, subject_count), which are added to the similarities to choose among them
    thresholds: Vector  # (subject_count,), the evidence below which a post is unassigned
    min_similarity: float
    needs_shared_word: bool  # Whether a post must have one of its subject's words.

    @property
    def subject_count(self) -> int:
        return len(self.thresholds)

    def select_subjects(self, indices: Indices) -> Centroids:
        return Centroids(
            pad_factor(self.lexical_table[:, indices]),
            self.dense_table.take(indices, axis=1),
            self.log_priors.take(indices, axis=1),
            self.thresholds[indices],
            self.min_similarity,
            self.needs_shared_word,
        )

    def assign_posts(self, features: PostFeatures, slice_indices: Indices) -> Assignments:
        post_count = len(slice_indices)
        result = Assignments(np.full(post_count, UNASSIGNED, np.int32), *np.zeros((2, post_count), np.float32))
        blocks = split_into_blocks(0, post_count) if self.subject_count else []

        def assign_block(index: int) -> None:
            block = blocks[index]
            lexical_scores = allocate_factor(block.stop - block.start, self.subject_count)
            multiply_sparse(features.lexical.slice_rows(block.start, block.stop), self.lexical_table, lexical_scores)
            _choose_subjects(
                lexical_scores,
                features.dense[block] @ self.dense_table,
                self.log_priors,
                slice_indices[block],
                self.thresholds,
                self.min_similarity,
                self.needs_shared_word,
                Assignments(result.subjects[block], result.similarities[block], result.excesses[block]),
            )

        map_parallel(assign_block, len(blocks))
        return result


@jit_kernel
def _choose_subjects(
    lexical_scores: Matrix,
    dense_scores: Matrix,
    log_priors: Matrix,
    slice_indices: Indices,
    thresholds: Vector,
    min_similarity: float,
    needs_shared_word: bool,
    out: Assignments,
) -> None:
    for post in range(len(slice_indices)):
        priors = log_priors[slice_indices[post]]
        best = 0
        best_score = second_score = np.float32(-np.inf)
        for subject in range(len(thresholds)):
            score = lexical_scores[post, subject] + dense_scores[post, subject] + priors[subject]
            if score > second_score:
                second_score = min(score, best_score)
                if score > best_score:
                    best = subject
                    best_score = score
        similarity = lexical_scores[post, best] + dense_scores[post, best]
        out.similarities[post] = similarity
        out.excesses[post] = similarity + min(best_score - second_score, similarity) - thresholds[best]
        has_required_word = lexical_scores[post, best] > 0 or not needs_shared_word
        if has_required_word and similarity >= min_similarity and out.excesses[post] >= 0:
            out.subjects[post] = best
