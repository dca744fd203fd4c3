"""The implementation of `topictide label`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from topictide.core import Study, TopictideError
from topictide.core.domain.calendar import convert_day_to_date
from topictide.tui.formatting import format_count
from topictide.tui.sanitizing import sanitize_line

if TYPE_CHECKING:
    from topictide.core.analysis.run_view import RunView


@dataclass(frozen=True)
class LabelArguments:
    """The parsed arguments and options of `topictide label`."""

    topic_id: int | None
    text: str | None
    run_number: int | None
    theme: str | None
    note: str | None
    junk: bool | None
    merge_ids: tuple[int, ...]
    split_day: str | None
    stop_words: tuple[str, ...]
    undo: bool
    redo: bool
    import_path: str | None
    export_path: str | None
    encoding: str | None

    @property
    def attributes(self) -> dict[str, str | bool]:
        """The topic attributes to set, as keyword arguments of `Editor.set`."""
        values = {"label": self.text, "theme": self.theme, "note": self.note, "junk": self.junk}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def has_topic_edits(self) -> bool:
        return bool(self.merge_ids or self.split_day is not None or self.attributes)


def execute_label_command(study: Study, arguments: LabelArguments) -> None:
    _validate_arguments(arguments)
    if arguments.undo:
        _print_message(f"Undid the {study.undo()}.")
    elif arguments.redo:
        _print_message(f"Redid the {study.redo()}.")
    elif arguments.import_path:
        remarks: list[str] = []
        editor = study.edit(arguments.run_number)
        changed_count = editor.import_sheet(arguments.import_path, encoding=arguments.encoding, remarks=remarks)
        for message in (*remarks, f"Changed {format_count(changed_count, 'topic')}."):
            _print_message(message)
    elif arguments.export_path:
        study.export_labels(arguments.export_path, arguments.run_number)
        _print_message(f"Wrote {arguments.export_path}.")
    elif arguments.topic_id:
        view, topic_id = _edit_topic(study, arguments.topic_id, arguments)
        _print_topic(view, topic_id, include_suggestions=not arguments.has_topic_edits)
    for word in arguments.stop_words:
        study.edit(arguments.run_number).stop_word(word)
        _print_message(f"Later runs leave out '{word}'.")


def _validate_arguments(arguments: LabelArguments) -> None:
    if arguments.topic_id is None and (arguments.attributes or arguments.merge_ids or arguments.split_day):
        raise TopictideError("Name the consolidated topic by its id: topictide label DIR ID ...")
    exclusive_arguments = (
        arguments.topic_id,
        arguments.stop_words,
        arguments.undo,
        arguments.redo,
        arguments.import_path,
        arguments.export_path,
    )
    if sum(map(bool, exclusive_arguments)) != 1:
        raise TopictideError("Give one of: a consolidated topic's id, --stop-word, --undo, --redo, --import, --export.")
    if arguments.encoding and not arguments.import_path:
        raise TopictideError("--encoding describes a sheet. Name it with --import.")


def _edit_topic(study: Study, topic_id: int, arguments: LabelArguments) -> tuple[RunView, int]:
    """Merge, split and set attributes in one transaction. Return the updated view and the edited topic's id."""
    editor = study.edit(arguments.run_number)
    split_message = ""
    with study.catalogue.transaction(writing=arguments.has_topic_edits):
        if arguments.merge_ids:
            editor.merge(topic_id, arguments.merge_ids)
        if arguments.split_day is not None:
            # Resolve the id first: after the split, an id that was merged away may belong to the later part.
            topic_id = editor.view.find_topic(topic_id).id
            editor.split(topic_id, arguments.split_day)
            split_edit = editor.view.edits[-1]
            split_message = f"The later part is #{editor.view.find_topic(split_edit.value[0]).id}."
        if arguments.attributes:
            editor.set(topic_id, **arguments.attributes)
    if split_message:
        _print_message(split_message)
    return editor.view, topic_id


def _print_topic(view: RunView, topic_id: int, *, include_suggestions: bool) -> None:
    topic = view.find_topic(topic_id)
    first_date = convert_day_to_date(topic.first_day)
    last_date = convert_day_to_date(topic.last_day)
    fields = {
        "id": str(topic.id),
        "label": " | ".join(topic.get_values("label")),
        "theme": topic.theme,
        "note": topic.note,
        "junk": "true" if topic.junk else "",
        "slices": f"{topic.slice_count}, from {first_date} to {last_date}",
        "words": topic.format_words(10),
    }
    if include_suggestions:
        from topictide.core.analysis.label_suggestions import suggest_labels

        fields["suggested"] = " | ".join(suggest_labels(view, topic))
    click.echo("\n".join(f"{name:<10}{sanitize_line(value)}" for name, value in fields.items() if value))


def _print_message(message: str) -> None:
    click.echo(sanitize_line(message), err=True)
