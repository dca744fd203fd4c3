"""The summaries that commands print: of a load, of scoring, of a run, and of two runs compared."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.table import Column, Table

from topictide.core.analysis.overview import StudyOverview
from topictide.core.errors import format_shell_command
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.scores import INPUT_SCORER_NAME, find_default_scorer, list_scorers
from topictide.tui.formatting import (
    format_count,
    format_day,
    format_measure_cells,
    format_run_title,
    format_slice_name,
    format_sparkline,
    get_slice_noun,
    resample_timeline,
)
from topictide.tui.sanitizing import make_plain_text

if TYPE_CHECKING:
    from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
    from topictide.core.analysis.run_view import RunView

_MAX_SUMMARY_TOPICS = 30
_MAX_COMPARISON_TOPICS = 10
_MAX_REMARKS = 10
# Dates include the year if the run spans at least this many days.
_MIN_DAYS_FOR_YEAR = 300
_MIN_PIPED_WIDTH = 140


def format_intake_lines(overview: StudyOverview) -> Iterator[str]:
    """Yield the record counts by outcome, and then remarks on how the files were read."""
    outcomes = [f"{count:,} {reason}" for reason, count in overview.intake.items() if count and reason != "read"]
    yield f"Read {format_count(overview.intake['read'], 'record')}: {', '.join(outcomes)}."
    remarks = [f"Skipped: {description}" for description in overview.skipped]
    for file in overview.files:
        if layout := file.layout:
            remarks.append(f"{layout['format']}: text from {layout['text_column']}, time from {layout['time_column']}.")
            remarks += layout["notes"]
    unique_remarks = list(dict.fromkeys(remarks))
    yield from unique_remarks[:_MAX_REMARKS]
    if len(unique_remarks) > _MAX_REMARKS:
        yield f"The app's Corpus screen has {len(unique_remarks) - _MAX_REMARKS:,} more remarks."


def format_scoring_lines(catalogue: Catalogue, *, use_latest_scorer: bool) -> Iterator[str]:
    """Describe the most recently requested scorer or, without `use_latest_scorer`, the one that tables use."""
    default_scorer = find_default_scorer(catalogue)
    scorer = next(iter(list_scorers(catalogue)), None) if use_latest_scorer else default_scorer
    if not scorer:
        return
    post_count = Metadata(catalogue).intake_counts["kept"]
    sentence = f"The model {scorer.name} has scored {scorer.scored_count:,} of {format_count(post_count, 'post')}"
    if scorer.unscored_count:
        reason = "have no value" if scorer.name == INPUT_SCORER_NAME else "are in a language that it does not know"
        sentence += f"; {scorer.unscored_count:,} {reason}"
    yield f"{sentence}."
    if not scorer.is_sentiment:
        command = format_shell_command("show", catalogue.directory, "groups", "--by", scorer.name)
        yield f"Compare its classes with: {command}"
    elif default_scorer and scorer != default_scorer:
        command = format_shell_command("show", catalogue.directory, "sentiment", "--model", scorer.name)
        yield f"Tables use {default_scorer.name} until it has scored them all. See its scores so far with: {command}"


def print_summary(view: RunView, *, is_addition: bool) -> None:
    """Print a run's largest topics or, with `is_addition`, the topics that the added posts introduced."""
    topics = view.newly_added_topics if is_addition else view.largest_topics
    sentences = list(_describe_topic_counts(view))
    if is_addition:
        sentences.append("1 is new." if len(topics) == 1 else f"{len(topics):,} are new.")
    if not is_addition or len(topics) > _MAX_SUMMARY_TOPICS:
        sentences.append("The largest:")

    console = _create_console()
    console.print(make_plain_text(format_run_title(view.run), "bold"), soft_wrap=True)
    console.print(" ".join(sentences), highlight=False)
    _print_topics(console, view, topics[:_MAX_SUMMARY_TOPICS])
    for warning in _format_warnings(view):
        console.print(make_plain_text(warning), soft_wrap=True)


def _describe_topic_counts(view: RunView) -> Iterator[str]:
    from topictide.core.analysis.consolidated_topic import LARGEST_TOPIC_COUNT

    significant_count = sum(topic.is_significant for topic in view.consolidated)
    counts = f"{format_count(len(view.consolidated), 'consolidated topic')}, {significant_count:,} significant"
    topic_count = view.run.fit_options.topics
    min_share = f"1/{'K' if topic_count == 'auto' else topic_count}"
    if not view.run.is_measured:
        yield f"{counts} (a mean share of at least {min_share})."
        return
    noun = get_slice_noun(view.run)
    yield f"{counts} (the {LARGEST_TOPIC_COUNT} largest, and any with {min_share} of a {noun}'s posts)."
    yield f"{view.unassigned_share:.1%} of the posts have no topic."
    yield "A topic's share is of all the run's posts."
    if len(view.slices) > 1:
        yield f"It is active in the {noun}s where it has at least a quarter of its peak share."


def _format_warnings(view: RunView) -> Iterator[str]:
    from topictide.core.analysis.warnings import list_run_warnings

    noun = get_slice_noun(view.run)
    if view.run.fit_options.topics == "auto":
        topic_counts = [len(time_slice.topics) for time_slice in view.slices]
        command = format_shell_command("show", view.catalogue.directory, "sweep")
        yield f"It chose {min(topic_counts)} to {max(topic_counts)} topics a {noun}. See why with: {command}"
    yield from list_run_warnings(view)
    if unmatched_count := len(view.attributes.find_annotated_ids() - view.by_id.keys()):
        yield f"Labels of {format_count(unmatched_count, 'topic')} fit none of this run's. The labels table keeps them."


def print_comparison(first_view: RunView, second_view: RunView, output_format: str) -> None:
    """Print two runs' measures and, if `output_format` is "table", the topics that only one of them has."""
    from topictide.core.analysis.run_comparison import (
        MEASURE_TITLES,
        build_comparison_frame,
        compare_measures,
        find_unmatched_topics,
    )
    from topictide.tui.cli.tables import print_table

    if output_format != "table":
        print_table([build_comparison_frame(first_view, second_view)], output_format)
        return

    console = _create_console()
    for view in (first_view, second_view):
        title = f"{format_run_title(view.run)}  {shlex.join(view.run.format_arguments())}"
        console.print(make_plain_text(title, "bold"), soft_wrap=True)

    headers = (f"run {first_view.run.number}", f"run {second_view.run.number}", "Welch's t", "p")
    table = Table("", *(Column(header, justify="right") for header in headers), box=None, padding=(0, 2, 0, 0))
    for measure in compare_measures(first_view, second_view):
        cells = format_measure_cells(measure.first, measure.second, measure.t, measure.p)
        table.add_row(MEASURE_TITLES[measure.name], *cells)
    console.print(table)

    for view in (first_view, second_view):
        if not view.is_consolidated:
            console.print(f"Run {view.run.number} has no consolidated topics to compare until it finishes.")
            return
    for view, other_view in ((first_view, second_view), (second_view, first_view)):
        unmatched_topics = find_unmatched_topics(view, other_view)
        title = f"Only run {view.run.number} found {format_count(len(unmatched_topics), 'topic')}."
        if len(unmatched_topics) > _MAX_COMPARISON_TOPICS:
            title += " The largest:"
        console.print(make_plain_text(title, "bold"))
        _print_topics(console, view, unmatched_topics[:_MAX_COMPARISON_TOPICS])


def _create_console() -> Console:
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, _MIN_PIPED_WIDTH)
    return console


def _print_topics(console: Console, view: RunView, topics: list[ConsolidatedTopic]) -> None:
    """Print `topics` with sparklines of their shares: subjects in order of their peak, and chains of their start."""
    from topictide.core.analysis.topic_activity import find_peak_day

    if not topics:
        return
    is_measured = view.run.is_measured
    has_timeline = not is_measured or len(view.slices) > 1
    timeline_width = min(len(view.calendar_index_by_day), console.width // 4)
    numeric_headers = ["id"]
    if has_timeline:
        numeric_headers += ["peak", "active"] if is_measured else ["from", f"{get_slice_noun(view.run)}s"]
    numeric_headers.append("share")
    if view.refits:
        numeric_headers.append("stable")
    columns = [Column(header, justify="right") for header in numeric_headers]
    if has_timeline:
        columns.append(Column("", width=timeline_width))
    columns.append(Column("words", no_wrap=True, overflow="ellipsis", ratio=1))
    table = Table(*columns, box=None, padding=(0, 1, 0, 0), expand=True)
    day_by_topic = {topic: find_peak_day(view, topic) if is_measured else topic.first_day for topic in topics}
    for topic in sorted(topics, key=lambda topic: (day_by_topic[topic], -topic.post_count)):
        day = day_by_topic[topic]
        cells: list[RenderableType] = [str(topic.id)]
        if has_timeline:
            cells += [_format_slice_start(view, day), str(topic.active_slice_count)]
        cells.append(f"{topic.share:.1%}")
        if view.refits:
            cells.append(f"{view.compute_stability(topic):.0%}")
        if has_timeline:
            share_by_day = {day: volume.share for day, volume in topic.volumes.items()}
            shares = resample_timeline(share_by_day, view.calendar_index_by_day, timeline_width)
            max_share = share_by_day[day] if is_measured else max(share_by_day.values())
            cells.append(make_plain_text(format_sparkline(shares, max_share), "cyan"))
        description = make_plain_text(topic.format_words(10))
        if topic.label:
            description = make_plain_text(f"{topic.label}: ", "bold") + description
        table.add_row(*cells, description)
    console.print(table)


def _format_slice_start(view: RunView, day: int) -> str:
    if view.run.fit_options.slice in ("quarter", "year"):
        return format_slice_name(view.run, day)
    return format_day(day, include_year=view.calendar[-1].day - view.calendar[0].day >= _MIN_DAYS_FOR_YEAR)
