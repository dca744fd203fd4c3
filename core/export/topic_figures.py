"""Figures of topics: volume, evolution, stacked shares, continuity and the sweep of --topics auto."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.periods import PeriodCounts
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.topic_activity import list_active_days
from topictide.core.analysis.trends import Trends, select_band_members
from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.domain.records import Slice, Topic
from topictide.core.export.style import (
    FIGURE_WIDTH_INCHES,
    GREY,
    LIGHT_GREY,
    TEXT_COLOUR,
    FigureDefinition,
    configure_date_axis,
    convert_days_to_datetimes,
    format_percent_tick,
    get_topic_colour,
    truncate_text,
)

_MAX_BANDS = 14
_NO_TOPIC_COLOUR = "#bcbcbc"
_OTHER_TOPICS_COLOUR = "#eeeeee"
_SLICE_TOPIC_WORD_COUNT = 4
_MAX_CONTINUITY_ROWS = 30
_MAX_TITLE_WIDTH = 34
_BAND_HATCHES = ("", "////", "", "||||", "", "\\\\\\\\")
_REPEATED_COLOUR_HATCH = "xxxx"
_TAG_OUTLINE = [patheffects.withStroke(linewidth=2, foreground="white")]
# As fractions of the axes: the thinnest band that has a tag, and the (x, y) distance that separates two tags.
_MIN_TAGGED_THICKNESS = 0.02
_MIN_TAG_DISTANCE = (0.09, 0.045)
_SWEEP_MEASURE_TITLES = {
    "npmi": "Coherence, NPMI",
    "stability": "Stability",
    "perplexity": "Perplexity",
    "sound_topic_count": "Sound topics",
}


class _Band(NamedTuple):
    """One layer of a stacked figure: a consolidated topic, a theme, or the posts with no topic."""

    colour: str
    tag: str  # written on the band, because there are too many bands to identify by colour alone
    legend_label: str
    is_hatchable: bool = True


class _SweepRow(NamedTuple):
    """The columns of the sweep table."""

    slice_date: Any
    topic_count: int
    npmi: float | None
    stability: float | None
    perplexity: float | None
    sound_topic_count: int
    is_chosen: bool


def format_topic_title(topic: ConsolidatedTopic, width: int = _MAX_TITLE_WIDTH) -> str:
    return truncate_text(f"#{topic.id} {topic.name}", width)


def _format_slice_topic_title(view: RunView, topic: Topic, width: int) -> str:
    """Return the name of a chain's member's owner. Otherwise return the owner's id, if any, and the topic's words."""
    owner = view.get_owner(topic)
    if owner and not view.run.is_measured:
        return format_topic_title(owner, width)
    words = " ".join(topic.get_top_words(_SLICE_TOPIC_WORD_COUNT))
    return truncate_text(f"#{owner.id} {words}" if owner else words, width)


def define_volume_figure(post_count_by_day: dict[int, int]) -> FigureDefinition:
    def draw_figure() -> Figure:
        figure = Figure((FIGURE_WIDTH_INCHES, 2.2))
        axes = figure.subplots()
        day_edges = np.arange(min(post_count_by_day), max(post_count_by_day) + 2)
        post_counts = [post_count_by_day.get(day, 0) for day in day_edges[:-1]]
        axes.stairs(post_counts, convert_days_to_datetimes(day_edges), fill=True, color=get_topic_colour(0))
        axes.set(title="Posts a day")
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        configure_date_axis(axes)
        return figure

    return FigureDefinition("volume", "The number of posts on each day.", draw_figure)


def define_evolution_figure(view: RunView, before: Slice, after: Slice) -> FigureDefinition:
    """Define a heatmap of evolution scores, with the topics of `before` as rows and those of `after` as columns."""
    threshold = view.run.link_options.threshold

    def draw_figure() -> Figure:
        figure = Figure((FIGURE_WIDTH_INCHES, 6.2))
        axes = figure.subplots()
        scores = view.chains.compute_scores(before, after)
        image = axes.imshow(scores, cmap="Blues", vmin=0, vmax=max(0.5, scores.max()))
        for row, column in np.argwhere(scores > threshold):
            axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, edgecolor=TEXT_COLOUR, linewidth=0.7))
        font_size = min(7, 230 / max(scores.shape))
        row_labels = [_format_slice_topic_title(view, topic, 28) for topic in before.topics]
        column_labels = [_format_slice_topic_title(view, topic, 28) for topic in after.topics]
        axes.set_yticks(range(len(row_labels)), row_labels, fontsize=font_size)
        axes.set_xticks(range(len(column_labels)), column_labels, fontsize=font_size, rotation=90)
        axes.set(
            ylabel=f"From {convert_day_to_date(before.day)}",
            xlabel=f"From {convert_day_to_date(after.day)}",
            title="Evolution scores",
        )
        figure.colorbar(image, shrink=0.5, label="Jaccard index of the top words")
        return figure

    caption = f"Evolution scores of two adjacent slices. Outlined pairs are above {threshold:g}."
    if view.run.is_measured and view.is_consolidated:
        caption += " Each topic has its own words, after the consolidated topic that holds most of its typical posts."
    return FigureDefinition("evolution", caption, draw_figure)


def define_stacked_figure(
    view: RunView, kind: str, *, use_counts: bool = False, period_counts: PeriodCounts | None = None
) -> FigureDefinition | None:
    """Define stacked areas of the largest bands' shares or, with `use_counts`, post counts. None if there is no band.

    `kind` is "Lasting", "Short-lived" or "Themes". The time axis has the periods of `period_counts`, or else slices.
    """
    members = select_band_members(view, kind)
    if not members:
        return None
    candidates = Trends(view, members, period_counts)
    by_peak = view.run.is_measured and kind == "Short-lived"
    band_indices = candidates.find_largest_series(_MAX_BANDS, range(len(candidates.periods)), by_peak=by_peak)
    trends = Trends(view, [members[index] for index in band_indices], period_counts)
    unit = period_counts.unit if period_counts else "slice"
    # In a measured run with one slice, every topic is lasting.
    adjective = "" if view.run.is_measured and len(view.slices) == 1 else kind.lower()
    has_themes = kind == "Themes"
    bands = []
    for number, index in enumerate(band_indices, 1):
        topic = members[index][0]
        if has_themes:
            legend_label = truncate_text(f"{number} {topic.theme}", _MAX_TITLE_WIDTH)
            bands.append(_Band(get_topic_colour(index), str(number), legend_label))
        else:
            bands.append(_Band(get_topic_colour(topic.id), f"#{topic.id}", format_topic_title(topic)))
    if trends.are_shares_of_posts:
        bands.append(_Band(_NO_TOPIC_COLOUR, "", "no topic", is_hatchable=False))
        bands.append(_Band(_OTHER_TOPICS_COLOUR, "", "other topics", is_hatchable=False))

    def draw_figure() -> Figure:
        figure = Figure((FIGURE_WIDTH_INCHES, 3.6))
        axes = figure.subplots()
        values = (trends.post_counts if use_counts else trends.shares)[: len(bands)]
        # Interpolation suits lasting topics. A short-lived one needs the full width of its slice.
        legend_handles, y_max = _draw_bands(axes, trends, bands, values, allow_interpolation=kind != "Short-lived")
        title = kind if has_themes else f"{adjective} topics".strip().capitalize()
        axes.set(title=title, ylabel="Posts" if use_counts else f"Share of the {unit}")
        axes.yaxis.set_major_formatter("{x:,.0f}" if use_counts else format_percent_tick)
        axes.set_ylim(0, 1.03 * y_max)
        configure_date_axis(axes)
        axes.legend(handles=legend_handles[::-1], loc="upper left", bbox_to_anchor=(1, 1), fontsize=7)
        return figure

    name = "themes" if has_themes else f"topics-{kind.lower()}"
    subject = "themes" if has_themes else f"{adjective} consolidated topics".strip()
    if len(members) > len(band_indices):
        subject = f"{len(band_indices)} largest {subject}"
    caption = f"The {subject}, stacked in the legend's order."
    if trends.are_shares_of_posts:
        caption += f" Above them are the posts with no topic. Other topics have the rest of each {unit}'s posts,"
        caption += " and may extend beyond the top."
    if (trends.has_data & ~trends.is_full).any() and trends.are_shares_of_posts:
        caption += f" A {unit} with very few posts is blank."
    return FigureDefinition(name, caption, draw_figure)


def _draw_bands(
    axes: Any, trends: Trends, bands: list[_Band], values: Any, *, allow_interpolation: bool
) -> tuple[list[Patch], float]:
    """Stack `values`, with shape (band_count, period_count).

    Return the legend handles, and the height of the stack without "other topics".
    """
    # A slice with a handful of posts has one topic with a share of 100%, which would dominate the scale.
    has_data = trends.is_full
    values = np.where(has_data, values, np.nan)
    slice_edges = np.array([[period.first, period.last + 1] for period in trends.periods], float)
    slice_centres = slice_edges.mean(axis=1)
    # A slice between two gaps would have no width if it were one point.
    is_isolated = has_data & ~np.append(False, has_data[:-1]) & ~np.append(has_data[1:], False)
    interpolate = allow_interpolation and not is_isolated.any()
    x_values = slice_centres if interpolate else slice_edges.ravel()
    points_per_slice = 1 if interpolate else 2
    x_range = np.ptp(x_values)
    x_fractions = (slice_centres - x_values[0]) / x_range
    # At either end of the axis, an interpolated band has space for only half of its tag.
    edge_factors = np.where(interpolate & (np.abs(x_fractions - 0.5) > 0.45), 0.3, 1)
    band_tops = values.cumsum(axis=0)
    y_max = max(float(np.nanmax(band_tops[: trends.other_row])), 1e-9)

    legend_handles = []
    used_positions: list[Any] = []
    for index, (band, heights, tops) in enumerate(zip(bands, values, band_tops, strict=True)):
        hatch = _BAND_HATCHES[index % len(_BAND_HATCHES)]
        if not hatch and any(band.colour == lower_band.colour for lower_band in bands[:index]):
            hatch = _REPEATED_COLOUR_HATCH
        if not band.is_hatchable:
            hatch = ""
        style: dict[str, Any] = {"facecolor": band.colour, "edgecolor": "white", "linewidth": 0.4, "hatch": hatch}
        axes.fill_between(x_values, (tops - heights).repeat(points_per_slice), tops.repeat(points_per_slice), **style)
        legend_handles.append(Patch(label=band.legend_label, **style))

        y_centres = tops - heights / 2
        positions = np.array([x_fractions, y_centres / y_max]).T
        tag_index = _find_tag_position(positions, heights / y_max * edge_factors, used_positions)
        if band.tag and tag_index is not None:
            used_positions.append(positions[tag_index])
            x = np.clip(slice_centres[tag_index], x_values[0] + 0.03 * x_range, x_values[-1] - 0.03 * x_range)
            y = y_centres[tag_index]
            axes.text(x, y, band.tag, ha="center", va="center", fontsize=6.5, path_effects=_TAG_OUTLINE)
    return legend_handles, y_max


def _find_tag_position(positions: Any, thicknesses: Any, used_positions: list[Any]) -> int | None:
    """Return the index of the band's thickest position that is clear of `used_positions`, or None.

    `positions` has shape (slice_count, 2) and `thicknesses` (slice_count,), in fractions of the axes and NaN in a gap.
    """
    for index in np.argsort(-np.nan_to_num(thicknesses), kind="stable"):
        if not thicknesses[index] > _MIN_TAGGED_THICKNESS:
            return None
        if all((np.abs(positions[index] - used) > _MIN_TAG_DISTANCE).any() for used in used_positions):
            return int(index)
    return None


def define_continuity_figure(view: RunView) -> FigureDefinition | None:
    """Define a dot plot of the longest topics' popularity per slice, beside bars of their active slice counts."""
    topics = [members[0] for members in select_band_members(view, "Continuity")][:_MAX_CONTINUITY_ROWS]
    if not topics:
        return None

    def draw_figure() -> Figure:
        figure = Figure((FIGURE_WIDTH_INCHES, 1.2 + 0.17 * len(topics)))
        dot_axes, bar_axes = figure.subplots(1, 2, sharey=True, width_ratios=(5, 1))
        unit_area = min(22, (300 / len(view.calendar)) ** 2)
        for row, topic in enumerate(topics):
            popularity_by_day = view.compute_popularity(topic)
            if view.run.is_measured:
                active_slices = [view.slice_by_day[day] for day in list_active_days(view, topic)]
                starts = [time_slice.day for time_slice in active_slices]
                widths = [time_slice.last_day + 1 - time_slice.day for time_slice in active_slices]
                # Centred on the first day, as the dots are.
                ranges = [(start - width / 2, width) for start, width in zip(starts, widths, strict=True)]
                dot_axes.broken_barh(ranges, (row - 0.35, 0.7), color=LIGHT_GREY, linewidth=0, zorder=0)
            else:
                dot_axes.plot([topic.first_day, topic.last_day], [row, row], color=LIGHT_GREY, linewidth=1, zorder=0)
            areas = unit_area * np.array(list(popularity_by_day.values()))
            dot_axes.scatter(
                list(popularity_by_day), [row] * len(areas), areas, get_topic_colour(topic.id), linewidths=0
            )
        bars = bar_axes.barh(range(len(topics)), [topic.active_slice_count for topic in topics], 0.6, color=GREY)
        bar_axes.bar_label(bars, padding=2, fontsize=6.5)
        bar_axes.set(title="Continuity", xlabel="Active slices" if view.run.is_measured else "Slices")
        bar_axes.tick_params(left=False)
        bar_axes.xaxis.set_major_locator(ticker.MaxNLocator(2, integer=True))
        dot_axes.set_yticks(range(len(topics)), [format_topic_title(topic) for topic in topics], fontsize=7)
        dot_axes.set(title="Popularity", ylim=(len(topics) - 0.4, -0.6))
        configure_date_axis(dot_axes)
        dot_axes.margins(x=0.02)
        return figure

    caption = (
        "The longest consolidated topics. A dot's area is the topic's popularity in that slice: how many topics "
        "continue it, split from it or were merged into it. Continuity is the number of slices in which it appears."
    )
    if view.run.is_measured:
        caption = (
            "The longest consolidated topics. Continuity is the number of slices, shaded grey, in which a topic has at "
            "least a quarter of its peak share. A dot's area is its popularity in that slice: how many of the slice's "
            "own topics belong to it, split from it or were merged into it."
        )
    return FigureDefinition("continuity", caption, draw_figure)


def define_sweep_figure(rows: Sequence[Sequence[Any]]) -> FigureDefinition | None:
    """Define one plot per measure against the topic count. `rows` are those of the sweep table."""
    if not rows:
        return None
    trials = [_SweepRow(*row) for row in rows]

    def draw_figure() -> Figure:
        measures = [measure for measure in _SWEEP_MEASURE_TITLES if getattr(trials[0], measure) is not None]

        def get_coordinates(selected_trials: list[_SweepRow], measure: str) -> tuple[list[int], list[float]]:
            topic_counts = [trial.topic_count for trial in selected_trials]
            return topic_counts, [getattr(trial, measure) for trial in selected_trials]

        trials_by_slice: dict[Any, list[_SweepRow]] = {}
        for trial in trials:
            trials_by_slice.setdefault(trial.slice_date, []).append(trial)
        chosen_trials = [trial for trial in trials if trial.is_chosen]

        figure = Figure((FIGURE_WIDTH_INCHES, 2.2))
        for axes, measure in zip(figure.subplots(1, len(measures)), measures, strict=True):
            for slice_trials in trials_by_slice.values():
                axes.plot(*get_coordinates(slice_trials, measure), color=GREY, linewidth=0.5, alpha=0.6)
            axes.scatter(*get_coordinates(chosen_trials, measure), 10, get_topic_colour(0), zorder=3)
            axes.set(title=_SWEEP_MEASURE_TITLES[measure], xlabel="Topics")
        return figure

    caption = "The numbers of topics that were tried. Each line is a slice, and its dot the choice."
    return FigureDefinition("sweep", caption, draw_figure)
