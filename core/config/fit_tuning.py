"""The tuned constants of the fit. `FitOptions.tuning` selects one of the two records defined here."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class FitTuning:
    """Constants that affect the fitted topics and are not user options."""

    # Stored with each run. Raise it whenever the same options and posts would give other tables, so that the same
    # command fits a new run. Version 1 consolidates topics by their links, and later versions measure subjects.
    algorithm_version: int = 2
    # The training sample

    max_sample_batch_count: int = 100
    """The dictionary is fitted on a random sample of at most this many batches, since it has converged by then."""
    min_sample_limit: int = 100_000
    """The lower bound, in posts, of that limit when the batch size is small."""
    anchored_sample_divisor: int = 6
    """Anchored topics have learnt from earlier slices, so their sample is only one in this many of a slice's posts."""
    min_anchored_sample_limit: int = 20_000
    """The lower bound, in posts, of the limit for anchored topics."""
    has_length_weighting: bool = True
    """Whether the tf-idf rows of short posts are scaled down. At full weight they produce one-word topics."""
    full_weight_word_count: int = 20
    """The number of distinct words from which a post has full weight."""
    length_weight_exponent: int = 2
    """A shorter post's weight is (its word count / `full_weight_word_count`) to this power."""

    # Floods of near-identical posts

    has_flood_thinning: bool = True
    """Whether surplus copies are removed from the sample."""
    flood_kept_fraction: float = 0.005
    """The copies of one text that are kept, as a fraction of the sample."""
    min_flood_kept_count: int = 10
    """The lower bound of the number of copies that are kept."""

    # Anchors: penalties that keep a topic near its value in the previous slice

    has_anchors: bool = True
    """Whether `--continuity` applies. Without anchors, the previous topics are only the initial values."""
    max_anchor_ratio: float = 2.0
    """An anchor's weight for a word is at most this multiple of the weight that the topic's posts now give it."""

    # Events: groups of words that were rare in the previous slice and now co-occur

    has_event_seeds: bool = True
    """Whether each detected event initialises a topic."""
    max_event_fraction: float = 0.7
    """The maximum fraction of a slice's topic slots that events may take."""
    event_anchor_strength: float = 30.0
    """An event is small relative to lasting topics, and would drift into one of them with a weaker anchor."""
    min_event_word_ratio: float = 3.0
    """A rising word is in at least this multiple of the posts that the previous slice predicts."""
    min_event_word_z_score: float = 3.0
    """A rising word also exceeds that prediction by at least this many standard deviations."""
    max_rising_word_count: int = 600
    """How many rising words, by descending z-score, are grouped into events."""
    min_event_word_correlation: float = 0.13
    """The mean correlation with an event's words that a word needs to join them."""
    min_event_word_count: int = 3
    """A smaller group of words is not an event."""
    max_event_word_count: int = 16
    """A group of words stops growing at this size."""
    min_event_post_fraction: float = 0.01
    """An event has at least this fraction of the slice's sampled posts."""
    min_event_post_count: int = 13
    """An event also has at least this many sampled posts."""
    event_context_threshold: float = 2
    """A word outside an event's group enters its seed only by its excess over this multiple of its mean weight."""
    event_context_weight: float = 0.2
    """The factor by which that excess is scaled."""

    # Pruning: spare topics compete for the topic slots, and the weakest are dropped

    spare_topic_count: int = 7
    """Topics fitted beyond the number requested. They escape poor local optima and let new subjects in."""
    min_random_spare_count: int = 3
    """Event seeds count as spare topics, but at least this many spare topics are initialised at random."""
    pruning_steps: tuple[int, ...] = (12, 16, 20)
    """The steps that drop spare topics. With several, a subject split in two can merge before its rest is scored."""
    incumbent_bonus: float = 2.0
    """The factor on the pruning score of a topic that continues from the previous slice."""
    duplicate_event_cosine: float = 0.6
    """An event with this cosine similarity to a continuing topic or a larger event is not protected from pruning."""
    top_word_discount: float = 0.3
    """The fraction of its top word's contribution that a topic's score loses: a one-word topic is uninformative."""
    continued_top_word_discount: float = 0.6
    """The same when topics continue from the previous slice. It is higher since anchors preserve one-word topics."""
    length_compensation: float = 0.6
    """How much of the length weighting pruning undoes, from 0 to 1. At 0, a topic of short posts loses its slot."""

    # The online solver

    batch_growth_factor: float = 1.25
    """Each batch is this multiple of the previous one, until it covers the sample."""
    forgetting_factor: float = 0.5
    """The weight of earlier batches' statistics after each step that covers only part of the sample."""
    momentum: float = 0.6
    """The extrapolation of the dictionary after a full-sample step that reduced the loss."""
    tolerance: float = 1e-4
    """The fit stops when a full-sample step gains no more than this fraction of the explained energy."""
    tolerance_post_count: int = 50_000
    """Above this many posts `tolerance` grows in proportion, since a step that costs more has to gain more."""
    max_step_count: int = 120
    """The fit stops after this many steps even if it has not converged."""


DEFAULT_TUNING = FitTuning()

# The method as published, selected by --plain.
PLAIN_TUNING = FitTuning(
    algorithm_version=1,
    has_length_weighting=False,
    has_flood_thinning=False,
    has_anchors=False,
    has_event_seeds=False,
    spare_topic_count=0,
)
