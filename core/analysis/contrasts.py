"""Contrasts between sets of posts: a turning point's days against its baseline days, and a group against the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
from topictide.core.analysis.subsets import PostBatch, read_post_batches
from topictide.core.stats.contrasts import compute_keyness, compute_wilson_interval
from topictide.core.stats.turning_points import TurningPoint, decompose_mean_change
from topictide.core.storage import texts
from topictide.core.storage.arrays import Array
from topictide.core.storage.cache import get_or_compute_table
from topictide.core.storage.columns import PostColumns
from topictide.core.storage.filters import resolve_column_name

EXPLANATION_WORD_COUNT = 10
GROUP_WORD_COUNT = 30
_MAX_EXAMPLE_POST_COUNT = 60
# The expected sample sizes, in posts: for each side of a turning point, and for all groups together.
_TURNING_POINT_SAMPLE_SIZE = 30_000
_GROUP_SAMPLE_SIZE = 400_000
# In a large study, a sample is drawn from a subset of the batches that holds about this many times its size.
_SAMPLE_POOL_FACTOR = 25
_MIN_KEYNESS = 2.5
_MIN_WORD_POST_COUNT = 3


class _PostSample(NamedTuple):
    post_numbers: Array
    scores: Array  # NaN for a post without a score
    group_names: pl.Series  # empty if the posts are not grouped
    # One row for each distinct word of each post: `post` (an index in `post_numbers`), `word` and `is_hashtag`.
    words: pl.DataFrame


@dataclass(frozen=True)
class TurningPointExplanation:
    """`change` in the mean score is the sum of `between`, due to shifts between topics, and `within` topics."""

    words: list[str]
    post_numbers: Array  # example posts, best first
    change: float
    between: float
    within: float
    # (consolidated id, contribution to `change`), the largest in the direction of the change first
    topic_contributions: list[tuple[int, float]]


def _draw_sample(
    aggregates: SentimentAggregates, days: Collection[int], sample_size: int, group_column: str | None = None
) -> _PostSample:
    """Draw a reproducible sample of about `sample_size` posts from `days`, or from all days if that is empty."""
    sums = aggregates.sums.filter(pl.col("day").is_in(list(days))) if days else aggregates.sums
    available_count = int(sums["posts"].sum())
    stride = max(1, available_count // (_SAMPLE_POOL_FACTOR * sample_size))
    inclusion_probability = sample_size * stride / max(available_count, 1)
    generator = np.random.default_rng(0)
    columns = PostColumns(aggregates.view.catalogue, aggregates.subset.model)
    post_numbers = [np.empty(0, np.uint32)]
    scores = [np.empty(0)]
    group_names = [pl.Series(dtype=pl.String)]
    post_indices = [np.empty(0, np.intp)]
    token_batches = [np.empty(0, np.int32)]
    sampled_count = 0
    for full_batch in read_post_batches(aggregates.view, aggregates.subset, aggregates.topics, days, stride):
        batch = full_batch.apply_mask(generator.random(len(full_batch.rows)) < inclusion_probability)
        if not len(batch.rows):
            continue
        token_counts, batch_tokens = batch.segment.read_tokens(batch.rows)
        post_indices.append(sampled_count + np.repeat(np.arange(len(token_counts)), token_counts))
        token_batches.append(batch_tokens)
        post_numbers.append(batch.assignments["post"])
        scores.append(_read_scores(aggregates, batch))
        if group_column:
            group_names.append(batch.read_group_names(columns, group_column))
        sampled_count += len(token_counts)
    # The lowest bit of a token marks a hashtag, and the other bits are the word id.
    tokens = np.concatenate(token_batches)
    words = pl.DataFrame({"post": np.concatenate(post_indices), "word": tokens >> 1, "is_hashtag": tokens & 1})
    words = words.unique(["post", "word"], keep="first", maintain_order=True)
    return _PostSample(np.concatenate(post_numbers), np.concatenate(scores), pl.concat(group_names), words)


def _read_scores(aggregates: SentimentAggregates, batch: PostBatch) -> Array:
    if not aggregates.scorer:
        return np.full(len(batch.rows), np.nan)
    return aggregates.scorer.compute_scores(aggregates.scorer.read_rows(batch.segment, batch.rows))


def _count_words(words: pl.DataFrame) -> pl.DataFrame:
    """Return each `word` with its count of `posts`, and `is_hashtag` if it is one in most of them."""
    return words.group_by("word").agg(posts=pl.len().cast(pl.Int64), is_hashtag=pl.col("is_hashtag").mean() > 0.5)


def _select_keywords(
    aggregates: SentimentAggregates, word_counts: pl.DataFrame, post_count: int, other_post_count: int, count: int
) -> pl.DataFrame:
    """Return the `count` most distinctive rows of `word_counts`, with the added columns `spelling` and `keyness`.

    Each word occurs in `posts` of the `post_count` posts, and in `others` of the `other_post_count` posts.
    """
    word_counts = word_counts.filter(pl.col("posts") >= min(_MIN_WORD_POST_COUNT, post_count // 10))
    keyness = compute_keyness(
        word_counts["posts"].to_numpy(), post_count, word_counts["others"].to_numpy(), other_post_count
    )
    keywords = word_counts.with_columns(keyness=keyness).filter(pl.col("keyness") >= _MIN_KEYNESS)
    spellings = texts.read_word_table(aggregates.view.corpus).gather(keywords["word"])
    displayed_spelling = pl.when("is_hashtag").then("#" + spellings).otherwise(spellings)
    is_stop_word = pl.lit(spellings).is_in([word.lstrip("#") for word in aggregates.view.run.fit_options.stop_words])
    keywords = keywords.with_columns(spelling=displayed_spelling).filter(~is_stop_word)
    return keywords.sort("keyness", "spelling", descending=[True, False]).head(count)


def explain_turning_point(aggregates: SentimentAggregates, turning_point: TurningPoint) -> TurningPointExplanation:
    """Attribute the change in mean score, from the baseline days to the turning point's, to topics, words and posts."""
    ids, weights, totals = _sum_by_period_and_topic(aggregates, turning_point)
    baseline_mean = totals[0].sum() / weights[0].sum()
    direction = 1 if turning_point.is_rising else -1
    baseline_terms, current_terms = (totals - baseline_mean * weights) / weights.sum(axis=1, keepdims=True)
    contributions = current_terms - baseline_terms
    topic_contributions = [
        (int(ids[index]), float(contributions[index])) for index in np.argsort(-direction * contributions) if ids[index]
    ]
    words, post_numbers = _find_explanatory_words_and_posts(aggregates, turning_point, baseline_mean, direction)
    between, within = decompose_mean_change(weights, totals)
    return TurningPointExplanation(words, post_numbers, between + within, between, within, topic_contributions)


def _sum_by_period_and_topic(
    aggregates: SentimentAggregates, turning_point: TurningPoint
) -> tuple[Array, Array, Array]:
    """Return the consolidated ids, with 0 for unassigned posts, and their weighted post counts and total scores.

    The last two have shape (2, id_count): the baseline days, then the turning point's days.
    """
    frames = []
    for period, days in enumerate((turning_point.baseline_days, turning_point.days)):
        topic_sums = aggregates.compute_weighted_sums(["slice", "topic"], days)
        frames.append(aggregates.add_consolidated_ids(topic_sums).with_columns(period=period))
    sums = pl.concat(frames).with_columns(pl.col("consolidated").fill_null(0))
    ids, id_indices = np.unique(sums["consolidated"].to_numpy(), return_inverse=True)
    weights = np.zeros((2, len(ids)))
    totals = np.zeros((2, len(ids)))
    np.add.at(weights, (sums["period"].to_numpy(), id_indices), sums["posts"].to_numpy())
    np.add.at(totals, (sums["period"].to_numpy(), id_indices), sums["total"].to_numpy())
    return ids, weights, totals


def _find_explanatory_words_and_posts(
    aggregates: SentimentAggregates, turning_point: TurningPoint, baseline_mean: float, direction: int
) -> tuple[list[str], Array]:
    """Return the keywords of the turning point's days, and the numbers of example posts, both best first.

    Words are counted only in posts whose score deviates from `baseline_mean` in `direction` (1 or -1), so that they
    describe the cause of the change.
    """
    sample = _draw_sample(aggregates, turning_point.days, _TURNING_POINT_SAMPLE_SIZE)
    baseline = _draw_sample(aggregates, turning_point.baseline_days, _TURNING_POINT_SAMPLE_SIZE)
    is_deviating = direction * (sample.scores - baseline_mean) > 0
    is_baseline_deviating = direction * (baseline.scores - baseline_mean) > 0
    word_counts = _count_words(sample.words.filter(is_deviating[sample.words["post"].to_numpy()]))
    baseline_counts = _count_words(baseline.words.filter(is_baseline_deviating[baseline.words["post"].to_numpy()]))
    word_counts = word_counts.join(baseline_counts.select("word", others="posts"), "word", "left").fill_null(0)
    keywords = _select_keywords(
        aggregates, word_counts, len(sample.post_numbers), len(baseline.post_numbers), EXPLANATION_WORD_COUNT
    )

    occurrences = sample.words.join(keywords["word", "keyness"], "word")
    post_keyness = np.bincount(
        occurrences["post"].to_numpy(), occurrences["keyness"].to_numpy(), len(sample.post_numbers)
    )
    relevance = np.nan_to_num((1 + post_keyness) * direction * (sample.scores - baseline_mean))
    example_indices = np.argsort(-relevance, kind="stable")[: min(_MAX_EXAMPLE_POST_COUNT, is_deviating.sum())]
    return keywords["spelling"].to_list(), sample.post_numbers[example_indices]


def compute_group_topic_shares(aggregates: SentimentAggregates, ids: Sequence[int] | None = None) -> pl.DataFrame:
    """Return each group's post count, share and mean score by consolidated topic, for `ids` or for all topics.

    `share` is a fraction of all the group's posts, whatever `ids` is. `low` to `high` is its Wilson interval.
    The shares of chains sum to 1, as they do in a slice, so they exclude the posts with no known word.
    """
    sums = aggregates.add_consolidated_ids(aggregates.sums).drop_nulls("group")
    if not aggregates.view.run.is_measured:
        sums = sums.drop_nulls("consolidated")
    posts = pl.col("posts")
    mean_score = (pl.col("total") * pl.col("weight")).sum() / (posts * pl.col("weight")).sum()
    table = sums.group_by("group", "consolidated", maintain_order=True).agg(
        posts.sum(), sentiment=mean_score.fill_nan(None)
    )
    table = table.with_columns(group_size=posts.sum().over("group")).drop_nulls("consolidated")
    lower_bounds, upper_bounds = compute_wilson_interval(table["posts"].to_numpy(), table["group_size"].to_numpy())
    table = table.with_columns(share=posts / pl.col("group_size"), low=lower_bounds, high=upper_bounds)
    table = table.sort("group_size", "group", "posts", "consolidated", descending=[True, False, True, False])
    if ids is not None:
        table = table.filter(pl.col("consolidated").is_in(ids))
    return table["group", "consolidated", "posts", "share", "low", "high", "sentiment"]


def compute_group_keywords(aggregates: SentimentAggregates) -> pl.DataFrame:
    """Return each group's most distinctive words. The result is cached.

    `share` is the fraction of the group's posts that contain the word, and `others` that of the other groups' posts.
    """
    topic_keys = None if aggregates.topics is None else [topic.key for topic in aggregates.topics]
    cache_key = ("words", aggregates.cache_key, topic_keys, aggregates.view.run.fit_options.stop_words)
    return get_or_compute_table(aggregates.view.catalogue, cache_key, lambda: _compare_group_words(aggregates))


def _compare_group_words(aggregates: SentimentAggregates) -> pl.DataFrame:
    column_names = PostColumns(aggregates.view.catalogue).names
    group_column = resolve_column_name(aggregates.by or "", column_names, "the posts", "--by")
    sample = _draw_sample(aggregates, (), _GROUP_SAMPLE_SIZE, group_column)
    words = sample.words.with_columns(group=sample.group_names.gather(sample.words["post"])).drop_nulls()
    overall_counts = _count_words(words).select("word", all_posts="posts")
    group_sizes = dict(sample.group_names.value_counts().rows())
    words_by_group = words.partition_by("group", as_dict=True)
    frames = []
    # Without groups, one empty frame still provides the schema.
    for name in aggregates.groups or [""]:
        post_count = group_sizes.get(name, 0)
        other_post_count = sample.group_names.count() - post_count
        word_counts = _count_words(words_by_group.get((name,), words.clear())).join(overall_counts, "word")
        word_counts = word_counts.with_columns(others=pl.col("all_posts") - pl.col("posts"))
        keywords = _select_keywords(aggregates, word_counts, post_count, other_post_count, GROUP_WORD_COUNT)
        frames.append(
            keywords.select(
                group=pl.lit(name),
                word="spelling",
                share=pl.col("posts") / post_count,
                others=pl.col("others") / other_post_count,
                keyness="keyness",
            )
        )
    return pl.concat(frames)
