"""Copies: posts that have the same set of known words. A large group of them is a template, and its own subject."""

from typing import NamedTuple

import numpy as np

from topictide.core.runtime.hashing import mix_integers
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector
from topictide.core.topics.nmf.solver import Indices

# A post belongs to a template if their lexical cosine reaches this.
MIN_TEMPLATE_SIMILARITY = 0.75

# A group of copies weighs as much as this many different posts, at most.
_MAX_GROUP_WEIGHT = 3
_MIN_TEMPLATE_WORD_COUNT = 3
_MIN_TEMPLATE_SHARE = 0.002
_MIN_TEMPLATE_SIZE = 15
# A template has this many times the posts of the median group. In a small vocabulary, all posts have copies.
_MIN_SIZE_RATIO = 8
_MAX_TEMPLATE_COUNT = 20


class CopyGroups(NamedTuple):
    post_weights: Vector  # for each post, from 0 to 1
    template_rows: Indices  # a post of each template, the largest first


def find_copy_groups(posts: CsrMatrix) -> CopyGroups:
    hash_totals = np.append(np.uint64(0), mix_integers(posts.columns.astype(np.int64) + 1).cumsum(dtype=np.uint64))
    set_hashes = np.diff(hash_totals[posts.offsets])
    _, first_rows, groups, sizes = np.unique(set_hashes, return_index=True, return_inverse=True, return_counts=True)
    min_size = max(_MIN_TEMPLATE_SIZE, _MIN_TEMPLATE_SHARE * posts.row_count, _MIN_SIZE_RATIO * np.median(sizes))
    is_template = (sizes >= min_size) & (np.diff(posts.offsets)[first_rows] >= _MIN_TEMPLATE_WORD_COUNT)
    template_rows = first_rows[is_template][np.argsort(-sizes[is_template], kind="stable")]
    return CopyGroups(np.minimum(1, _MAX_GROUP_WEIGHT / sizes[groups]).astype(np.float32), template_rows)


def build_templates(lexical: CsrMatrix, template_rows: Indices, vocabulary_size: int) -> Matrix:
    """Return the (template_count, vocabulary_size) lexical rows of the templates, without variants of earlier ones."""
    templates = np.zeros((0, vocabulary_size), np.float32)
    for row in template_rows:
        entries = slice(lexical.offsets[row], lexical.offsets[row + 1])
        template = np.zeros(vocabulary_size, np.float32)
        template[lexical.columns[entries]] = lexical.values[entries]
        if len(templates) < _MAX_TEMPLATE_COUNT and (templates @ template < MIN_TEMPLATE_SIMILARITY).all():
            templates = np.vstack((templates, template))
    return templates
