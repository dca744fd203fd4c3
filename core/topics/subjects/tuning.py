"""The tuned constants of subjects. Changing one needs a new `FitTuning.algorithm_version`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SubjectTuning:
    """Every similarity here is a cosine, or a weighted mean of a lexical and a dense cosine."""

    # Subjects are fitted on a random sample of at most this many posts and tokens.
    max_sample_size: int = 150_000
    max_sample_token_count: int = 3_000_000
    max_vocabulary_size: int = 20_000
    # The dimension of the word vectors.
    dimension: int = 128
    # The weight of the lexical cosine in a post's similarity to a subject. The dense cosine has the rest.
    lexical_weight: float = 0.5
    # The part of the dense cosine that comes from a sentence encoder.
    encoder_weight: float = 0.0
    # The number of seed words is this times the square root of the number of posts, up to `max_seed_count`.
    seeds_per_root_post: float = 1.6
    max_seed_count: int = 300
    # A seed word is skipped if its posts are this similar to those of an earlier seed.
    max_word_seed_similarity: float = 0.8
    # A slice topic is a seed if its posts are less similar than this to those of every earlier seed.
    max_topic_seed_similarity: float = 0.7
    round_count: int = 10
    # Two subjects are merged above either of these similarities.
    merge_similarity: float = 0.6
    lexical_merge_similarity: float = 0.5
    # The weight of the lexical cosine in `merge_similarity`.
    merge_lexical_weight: float = 0.35
    max_cluster_count: int = 160
    # Events and templates are subjects too.
    max_subject_count: int = 200
    min_subject_size: int = 15
    # A subject's log prevalence in a post's slice is added to their similarity with this weight.
    prevalence_weight: float = 0.005
    # A post is unassigned below this similarity.
    min_similarity: float = 0.12
    # It is also unassigned if its evidence is below this fraction of the mean similarity of its subject's posts, or of
    # all posts if that is higher. The fraction is lowered as far as is needed to assign `min_assigned_share` of them.
    min_relative_evidence: float = 0.85
    min_assigned_share: float = 0.73


DEFAULT_SUBJECT_TUNING = SubjectTuning()
ENCODER_SUBJECT_TUNING = SubjectTuning(lexical_weight=0.15, encoder_weight=0.85)
