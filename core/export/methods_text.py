"""The report's methods paragraph, generated from a run's stored options and results."""

from collections.abc import Iterator

from topictide.core.analysis.consolidated_topic import LARGEST_TOPIC_COUNT
from topictide.core.analysis.overview import read_overview
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.sentiment_series import SentimentSeries
from topictide.core.config.run_options import FitOptions, SelectionOptions
from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.storage.scores import INPUT_SCORER_NAME, Scorer
from topictide.core.text.han import has_han
from topictide.core.topics.methods.base import create_topic_method

_MODEL_DESCRIPTIONS = {
    "fast": "topictide's built-in linear classifier, distilled from a fine-tuned BERT model",
    "bert": "a pretrained BERT encoder with topictide's fine-tuned adapter",
}


def build_methods_text(view: RunView, scorer: Scorer | None, series: SentimentSeries | None, version: str) -> str:
    """Return the paragraph. It covers sentiment only if both `scorer` and `series` are given."""
    sentences = [*_describe_posts(view), *_describe_fit(view), *_describe_consolidation(view)]
    if scorer and series:
        sentences += _describe_sentiment(scorer, series)
    sentences.append(f"We used topictide {version}.")
    return " ".join(sentences)


def _join_phrases(phrases: list[str]) -> str:
    if len(phrases) == 1:
        return phrases[0]
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}"


def _describe_selection(selection: SelectionOptions) -> Iterator[str]:
    if selection.since:
        yield f"dated from {selection.since}"
    if selection.until:
        yield f"dated up to {selection.until}"
    if selection.match:
        yield f"matching the pattern “{selection.match}”"
    if selection.exclude:
        yield f"not matching “{selection.exclude}”"
    for condition in selection.where:
        yield f"with {condition}"
    if selection.sample:
        yield "sampled at random"


def _describe_slices(view: RunView, options: FitOptions, timezone: str) -> str:
    first_date = convert_day_to_date(view.slices[0].day)
    last_date = convert_day_to_date(view.slices[-1].last_day)
    date_range = f"from {first_date} to {last_date} ({timezone})"
    if options.slice == "all":
        return f"They were taken as one slice, {date_range}."
    unit = f"weeks starting on {options.week_start.capitalize()}" if options.slice == "week" else f"{options.slice}s"
    return f"They fall in {len(view.slices):,} {unit}, {date_range}."


def _describe_posts(view: RunView) -> Iterator[str]:
    overview = read_overview(view.catalogue)
    run = view.run
    intake = overview.intake
    dropped = [f"{count:,} {reason}" for reason, count in intake.items() if count and reason not in ("read", "kept")]
    kept = f"{intake['kept']:,} posts, leaving out {_join_phrases(dropped)} ones" if dropped else "them all"
    yield f"We read {intake['read']:,} records and kept {kept}."
    if criteria := list(_describe_selection(run.selection)):
        yield f"Of these we analysed {run.post_count:,}, {_join_phrases(criteria)}."
    yield _describe_slices(view, run.fit_options, overview.load_options.timezone)
    stop_word_count = len(run.fit_options.stop_words)
    stop_word_clause = f", with {stop_word_count:,} more of our own" if stop_word_count else ""
    yield f"Text was lower-cased, and links, mentions, numbers, emojis and stop words were removed{stop_word_clause}."
    if any(has_han(word) for word, _ in overview.top_words):
        yield "Chinese was split into words with jieba's dictionary."


def _describe_fit(view: RunView) -> Iterator[str]:
    options = view.run.fit_options
    method = create_topic_method(options)
    min_count = min(len(slice_.topics) for slice_ in view.slices)
    max_count = max(len(slice_.topics) for slice_ in view.slices)
    count_range = f"{min_count} to {max_count}" if min_count < max_count else f"{min_count}"
    yield f"We fitted {count_range} topics a slice by {method.describe_fit()}; the seed was {options.seed}."
    if options.topics == "auto":
        yield "The number was that of the coherent, distinct topics found in both random halves of the slice."
    if options.tuning.has_flood_thinning:
        sentence = "Floods of near-identical posts were thinned before fitting"
        if method.has_event_seeds:
            sentence += ", and words that rose together against the slice before seeded new topics"
        yield f"{sentence}."


def _describe_consolidation(view: RunView) -> Iterator[str]:
    options = view.run.link_options
    rule = "one to one" if options.link == "one-to-one" else "each to its best predecessor"
    pause_clause = f", across pauses of up to {options.pause} slices" if options.pause else ""
    yield (
        f"Topics were linked, {rule}, when the Jaccard index of their {options.top_words} most relevant words "
        f"exceeded {options.threshold:g}{pause_clause}."
    )
    if view.run.is_measured:
        yield from _describe_measurement(view.run.fit_options)
    edit_count = sum(edit.kind in ("merge", "split") for edit in view.edits)
    subject = f"With {edit_count:,} merges and splits of our own, this" if edit_count else "This"
    yield f"{subject} gave {len(view.consolidated):,} consolidated topics."
    significant_count = sum(topic.is_significant for topic in view.consolidated)
    if view.run.is_measured:
        criterion = f"being among the {LARGEST_TOPIC_COUNT} largest or having a share of at least 1/K in some slice"
    else:
        criterion = "with a mean share of at least 1/K in the slices they lived in"
    yield f"Of those, {significant_count:,} were significant, {criterion}."
    if view.run.is_measured:
        yield (
            "A topic's share is its posts over all the posts of the slice, period, group or run, "
            f"including those with no topic, which were {view.unassigned_share:.1%} of the run."
        )
    if view.refits:
        yield f"Their stability was judged over {len(view.refits)} refits with other seeds."


def _describe_measurement(options: FitOptions) -> Iterator[str]:
    yield "The links trace the slices' topics, and do not define the consolidated topics."
    encoder_clause = f", together with its sentence vector from {options.encoder}" if options.encoder else ""
    yield (
        "For those, word vectors were computed from the corpus itself, by a truncated SVD of the positive pointwise "
        "mutual information (PPMI) of words that share a post. "
        f"Each post was represented by its tf-idf weights and its mean word vector{encoder_clause}."
    )
    yield (
        "The posts, or a random sample of a large run's, were clustered by spherical k-means, seeded by topical words "
        "and by the slices' topics; similar clusters were merged, and small ones dropped."
    )
    yield (
        "Every post was then assigned to the best cluster, by similarity and by prevalence in its slice, "
        "or to none if it was not similar enough."
    )


def _describe_sentiment(scorer: Scorer, series: SentimentSeries) -> Iterator[str]:
    scored_posts = f"{int(series.daily.scored_counts.sum()):,} of the {int(series.post_counts.sum()):,} posts"
    if scorer.name == INPUT_SCORER_NAME:
        yield f"Sentiment scores came with {scored_posts}, and were scaled from 0 to 1."
    else:
        model = _MODEL_DESCRIPTIONS.get(scorer.name, f"the classifier {scorer.name}")
        yield f"We scored {scored_posts} as P(positive) + ½ P(neutral), by {model}."
    selection = "was chosen by generalised cross-validation" if series.degree is None else "we chose"
    yield f"Daily means, weighted by their posts, were fitted with a {series.curve.name}, which {selection}."
