"""Subset expressions, with which the user selects the posts of a curve. An expression joins terms with " & ".

#12              the posts of a consolidated topic
theme NAME       the posts of a theme
COLUMN=VALUE     the posts with this value
by COLUMN        one subset for each value of the column
all posts        no restriction
any other text   the posts that contain these words
"""

import re
from dataclasses import replace

from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
from topictide.core.analysis.subsets import PostFilter
from topictide.core.domain.records import Topic
from topictide.core.errors import TopictideError
from topictide.core.storage import texts
from topictide.core.storage.columns import PostColumns
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.filters import resolve_column_name, split_condition
from topictide.core.storage.scores import Scorer

ALL_POSTS = "all posts"
MAX_OVERLAID_SERIES = 6
_POST_SAMPLE_SIZE = 2000
_MAX_SUGGESTED_VALUE_COUNT = 12
_MAX_SUGGESTED_TOPIC_COUNT = 200
# A column with more values than are suggested still defines groups if its sample has this many posts for each value.
_MIN_POSTS_PER_VALUE = 40
_NON_GROUPING_COLUMNS = ("id", "time", "text", "line", "file")


def _parse_expression(view: RunView, scorer: Scorer, expression: str) -> tuple[SentimentAggregates, list[str]]:
    """Return the selected aggregates, which are not computed yet, and the display names of all terms except `by`."""
    subset = PostFilter(model=scorer.name)
    topics: list[Topic] | None = None
    group_column = None
    term_names = []
    members_by_term = {f"theme {name}".casefold(): members for name, members in view.themes.items()}
    # A theme's own name may contain the separator.
    is_theme = expression.casefold() in members_by_term
    terms = [expression] if is_theme else [term.strip() for term in expression.split(" & ")]
    for term in terms:
        term_name = term or ALL_POSTS
        members = members_by_term.get(term.casefold())
        if match := re.match(r"#(\d+)\b", term):
            owner = view.by_id.get(int(match[1]))
            if not owner:
                raise TopictideError(
                    f"Run {view.run.number} has no topic #{match[1]}. Press Tab for those that it has."
                )
            members = [owner]
            term_name = f"#{owner.id} {owner.name}"
        if members:
            topics = [topic for member in members for topic in member.topics if not topics or topic in topics]
        elif match := re.fullmatch(r"by (\S+)", term):
            group_column = match[1]
            continue
        elif re.match(r"[^=]+=", term):
            subset = replace(subset, where=(*subset.where, term))
        elif term not in ("", ALL_POSTS):
            subset = replace(subset, search=f"{subset.search} {term}".strip())
            term_name = f"“{term}”"
        term_names.append(term_name)
    return SentimentAggregates(view, scorer, subset, topics, group_column), term_names


def validate_subset_expression(view: RunView, scorer: Scorer, expression: str) -> None:
    """Raise TopictideError if `expression` names an unknown topic or column. No post is read."""
    aggregates, _ = _parse_expression(view, scorer, expression)
    columns = PostColumns(view.catalogue, scorer.name)
    condition_columns = [name for name, _ in map(split_condition, aggregates.subset.where)]
    for name in [aggregates.by, *condition_columns]:
        if name:
            resolve_column_name(name, columns.names, "the posts", "That")
    columns.build_conditions(aggregates.subset.where)


def evaluate_subset_expression(view: RunView, scorer: Scorer, expression: str) -> dict[str, SentimentAggregates]:
    """Return the selected aggregates by display name: one entry or, with `by COLUMN`, one for each largest group."""
    aggregates, term_names = _parse_expression(view, scorer, expression)
    if not aggregates.by:
        return {" & ".join(term_names): aggregates}
    largest_groups = list(aggregates.groups.items())[:MAX_OVERLAID_SERIES]
    return {" & ".join([*term_names, f"{aggregates.by}={name}"]): group for name, group in largest_groups}


def find_grouping_columns(view: RunView) -> dict[str, list[str]]:
    """Map the columns that have few distinct values, in a sample of the first segment, to their most frequent ones."""
    columns = PostColumns(view.catalogue)
    corpus = Corpus(view.catalogue)
    column_names = [name for name in columns.stored_names if name not in _NON_GROUPING_COLUMNS]
    (post_numbers,) = corpus.unpack_kept_mask(corpus.segments[0]).nonzero()
    stride = len(post_numbers) // _POST_SAMPLE_SIZE + 1
    sample = texts.fetch_posts(corpus, post_numbers[::stride], column_names)
    max_value_count = max(_MAX_SUGGESTED_VALUE_COUNT, len(sample) // _MIN_POSTS_PER_VALUE)
    values_by_column = {}
    for column in sample:
        # The alias prevents a column named "count" from colliding with the result's own.
        values = column.drop_nulls().alias("").value_counts(sort=True).to_series().to_list()
        if 1 < len(values) <= max_value_count:
            values_by_column[column.name] = values
    grouping_columns = {name: scorer.classes for name, scorer in columns.custom_scorers.items()}
    for name in sorted(values_by_column, key=lambda name: len(values_by_column[name])):
        grouping_columns[name] = values_by_column[name][:_MAX_SUGGESTED_VALUE_COUNT]
    return grouping_columns


def suggest_subset_expressions(view: RunView, selected_id: int | None) -> list[str]:
    """Return expressions for completion, starting with the consolidated topic `selected_id`."""
    columns = find_grouping_columns(view)
    topics = view.largest_topics[:_MAX_SUGGESTED_TOPIC_COUNT]
    if selected_id in view.by_id:
        topics = list(dict.fromkeys([view.by_id[selected_id], *topics]))
    topic_terms = [f"#{topic.id} {topic.name}" for topic in topics]
    leading_count = 1 if selected_id else 0
    return [
        *topic_terms[:leading_count],
        *(f"by {name}" for name in columns),
        ALL_POSTS,
        *(f"theme {name}" for name in view.themes),
        *(f"{name}={value}" for name, values in columns.items() for value in values),
        *topic_terms[leading_count:],
    ]
