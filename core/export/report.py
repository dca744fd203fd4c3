"""The self-contained HTML report, rendered from `templates/report.html`. It contains no post text and no script."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import polars as pl
from jinja2 import Environment, StrictUndefined, Template

from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.topic_activity import find_peak_day
from topictide.core.analysis.trends import select_visible_topics
from topictide.core.analysis.warnings import list_run_warnings
from topictide.core.domain.calendar import convert_day_to_date
from topictide.core.export.sentiment_figures import MAX_MARKED_TURNING_POINTS
from topictide.core.export.style import FigureDefinition, get_topic_colour, replace_unprintable_characters

_MAX_UNLABELLED_TOPICS = 30
_MAX_TURNING_POINTS = 15
_MAX_GROUPS = 6
_MAX_TOPICS_PER_GROUP = 5


class _Column(NamedTuple):
    title: str
    # How the template renders the cells. The values of a "topic" column are consolidated topic ids.
    kind: Literal["text", "nowrap", "number", "topic", "code"] = "text"
    format_spec: str = ""

    def format_value(self, value: Any) -> str:
        return "" if value is None else format(value, self.format_spec)


class _Table(NamedTuple):
    columns: list[_Column]
    rows: list[list[Any]]


class _EmbeddedFigure(NamedTuple):
    caption: str
    svg_base64: str


def render_report(
    *,
    title: str,
    view: RunView,
    post_count_by_day: Mapping[int, int],
    tables: Mapping[str, pl.DataFrame],
    figures: Sequence[tuple[FigureDefinition, bytes]],
    methods_text: str,
    manifest: Mapping[str, Any],
    rerun_command: str,
) -> str:
    """Return the report's HTML.

    `tables` are keyed by their registered names, and a section whose table is missing is omitted. `figures` pairs each
    definition with its SVG. `manifest` is the content of `settings.json`.
    """
    embedded_figures = {
        definition.name: _EmbeddedFigure(definition.caption, b64encode(svg).decode()) for definition, svg in figures
    }
    intake_columns = [_Column("Records", "nowrap"), _Column("Count", "number", ",")]
    return _load_template().render(
        title=title,
        post_count=view.run.post_count,
        topic_count=len(view.consolidated),
        is_measured=view.run.is_measured,
        has_slices=len(view.slices) > 1,
        unassigned_share=f"{view.unassigned_share:.1%}",
        warnings=list_run_warnings(view),
        first_date=convert_day_to_date(min(post_count_by_day)),
        last_date=convert_day_to_date(max(post_count_by_day)),
        method_title=view.run.fit_options.title,
        figures=embedded_figures,
        topics_table=_build_topics_table(view, tables["consolidated"]),
        turning_points_table=_build_turning_points_table(tables.get("turning-points")),
        groups_table=_build_groups_table(tables.get("groups")),
        forecast_errors_table=_build_forecast_errors_table(tables.get("forecast-errors")),
        intake_table=_build_table(intake_columns, tables["intake"].rows()),
        inputs_table=_build_inputs_table(manifest),
        methods_text=methods_text,
        rerun_command=rerun_command,
        get_topic_colour=get_topic_colour,
    )


def _load_template() -> Template:
    environment = Environment(
        autoescape=True, finalize=_sanitize_value, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["thousands"] = "{:,}".format
    source = files("topictide.core.export").joinpath("templates", "report.html").read_text(encoding="utf-8")
    return environment.from_string(source)


def _sanitize_value(value: object) -> object:
    """Replace the control characters of a value before Jinja escapes it. A macro's output is already HTML."""
    if hasattr(value, "__html__"):
        return value
    return replace_unprintable_characters(str(value))


def _build_table(columns: Sequence[_Column], rows: Iterable[Sequence[Any]]) -> _Table:
    """Return the table without the columns in which every value is None or empty."""
    rows = list(rows)
    indices = [index for index in range(len(columns)) if any(row[index] not in (None, "") for row in rows)]
    return _Table([columns[index] for index in indices], [[row[index] for index in indices] for row in rows])


def _build_topics_table(view: RunView, consolidated: pl.DataFrame) -> _Table:
    """List every labelled topic, and then the largest unlabelled ones."""
    is_measured = view.run.is_measured
    has_timeline = not is_measured or len(view.slices) > 1
    columns = [
        _Column("Topic", "topic"),
        _Column("Label"),
        _Column("Theme"),
        _Column("Peak" if is_measured else "From", "nowrap"),
        _Column("Active slices" if is_measured else "Slices", "number", ","),
        _Column("Share", "number", ".1%"),
        _Column("Mood", "number", ".2f"),
        _Column("Stable", "number", ".0%"),
        _Column("Words"),
    ]
    topics = sorted(select_visible_topics(view), key=lambda topic: -topic.post_count)
    labelled_topics = [topic for topic in topics if topic.label]
    unlabelled_topics = [topic for topic in topics if not topic.label]
    day_by_topic = {topic: find_peak_day(view, topic) if is_measured else topic.first_day for topic in topics}
    record_by_id = {record["consolidated"]: record for record in consolidated.iter_rows(named=True)}
    rows = (
        (
            topic.id,
            topic.label,
            topic.theme,
            convert_day_to_date(day_by_topic[topic]) if has_timeline else None,
            topic.active_slice_count if has_timeline else None,
            topic.share,
            record_by_id[topic.id]["sentiment"],
            record_by_id[topic.id]["stability"],
            topic.format_words(10),
        )
        for topic in labelled_topics + unlabelled_topics[:_MAX_UNLABELLED_TOPICS]
    )
    return _build_table(columns, rows)


def _build_turning_points_table(turning_points: pl.DataFrame | None) -> _Table | None:
    """List the largest turning points. Those that the sentiment figure marks have their number."""
    if turning_points is None:
        return None
    columns = [
        _Column("", "number", "d"),
        _Column("Date", "nowrap"),
        _Column("Kind", "nowrap"),
        _Column("Change", "number", "+.3f"),
        _Column("Between topics", "number", "+.3f"),
        _Column("Within", "number", "+.3f"),
        _Column("Words"),
    ]
    records = turning_points.head(_MAX_TURNING_POINTS)["date", "kind", "change", "between", "within", "words"].rows()
    rows = (
        (number if number <= MAX_MARKED_TURNING_POINTS else None, *record) for number, record in enumerate(records, 1)
    )
    return _build_table(columns, rows)


def _build_groups_table(groups: pl.DataFrame | None) -> _Table | None:
    if groups is None:
        return None
    columns = [
        _Column("Group"),
        _Column("Topic", "topic"),
        _Column("Label or words"),
        _Column("Posts", "number", ","),
        _Column("Share", "number", ".1%"),
        _Column("95% interval", "nowrap"),
    ]
    rows = (
        (
            record["group"] if index == 0 else "",
            record["consolidated"],
            record["label"] or record["words"],
            record["posts"],
            record["share"],
            f"{record['low']:.1%} to {record['high']:.1%}",
        )
        for group in groups.partition_by("group")[:_MAX_GROUPS]
        for index, record in enumerate(group.head(_MAX_TOPICS_PER_GROUP).iter_rows(named=True))
    )
    return _build_table(columns, rows)


def _build_forecast_errors_table(errors: pl.DataFrame | None) -> _Table | None:
    if errors is None:
        return None
    columns = [
        _Column("Model", "nowrap"),
        *(_Column(title, "number", ".4f") for title in ("MAE", "MSE", "RMSE", "MdE")),
        _Column("MAPE", "number", ".1%"),
    ]
    return _build_table(columns, errors.sort("rmse").rows())


def _build_inputs_table(manifest: Mapping[str, Any]) -> _Table:
    columns = [_Column("Input"), _Column("Bytes", "number", ","), _Column("SHA-256", "code")]
    return _build_table(columns, ((file["path"], file["bytes"], file["sha256"] or "") for file in manifest["inputs"]))
