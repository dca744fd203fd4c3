"""The edit log. Rows are never deleted: undo and redo only change the state of a step, which is a group of edits.

A step is `done`, `undone`, or `abandoned` if another step was recorded while it was undone.
"""

import json
from collections.abc import Iterable

from topictide.core.domain.edits import Edit
from topictide.core.errors import TopictideError
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.metadata import Metadata


def read_edits(catalogue: Catalogue, *, include_undone: bool = False) -> list[Edit]:
    """Return the edits in the order in which they were made."""
    rows = catalogue.query(
        "SELECT kind, consolidated, value, covers, words, edit FROM edits WHERE state = 'done' OR ? ORDER BY edit",
        include_undone,
    )
    return [
        Edit(kind, topic_id, json.loads(value), json.loads(covers), words, number)
        for kind, topic_id, value, covers, words, number in rows
    ]


def is_step_in_effect(catalogue: Catalogue, step: int) -> bool:
    return bool(catalogue.value("SELECT 1 FROM edits WHERE step = ? AND state = 'done'", step))


def record_edits(catalogue: Catalogue, edits: Iterable[Edit]) -> int:
    """Commit `edits` as one step of the undo history, and return the step's number."""
    with catalogue.transaction():
        step = Metadata(catalogue).allocate_edit_step()
        catalogue.query("UPDATE edits SET state = 'abandoned' WHERE state = 'undone'")
        rows = (
            (step, edit.kind, edit.consolidated, json.dumps(edit.value), json.dumps(edit.covers), edit.words, "done")
            for edit in edits
        )
        catalogue.insert("edits (step, kind, consolidated, value, covers, words, state)", rows)
    return step


def read_edit_numbers(catalogue: Catalogue, step: int) -> list[int]:
    return [number for (number,) in catalogue.query("SELECT edit FROM edits WHERE step = ?", step)]


def undo_step(catalogue: Catalogue, step: int | None = None) -> str:
    """Undo `step`, by default the latest that is in effect, and return a description of it."""
    with catalogue.transaction():
        step = step or catalogue.value("SELECT max(step) FROM edits WHERE state = 'done'")
        _set_step_state(catalogue, step, "undone", action="undo")
        return _describe_step(catalogue, step)


def redo_step(catalogue: Catalogue, step: int | None = None) -> str:
    """Redo `step`, by default the earliest that is undone, and return a description of it."""
    with catalogue.transaction():
        step = step or catalogue.value("SELECT min(step) FROM edits WHERE state = 'undone'")
        _set_step_state(catalogue, step, "done", action="redo")
        return _describe_step(catalogue, step)


def _set_step_state(catalogue: Catalogue, step: int | None, state: str, *, action: str) -> None:
    if not catalogue.value("SELECT 1 FROM edits WHERE step = ?", step):
        raise TopictideError(f"There is nothing to {action}.")
    catalogue.query("UPDATE edits SET state = ? WHERE step = ?", state, step)


def _describe_step(catalogue: Catalogue, step: int | None) -> str:
    rows = catalogue.query("SELECT DISTINCT kind, consolidated FROM edits WHERE step = ? ORDER BY edit", step)
    topic_ids = {topic_id for _, topic_id in rows}
    if len(topic_ids) > 1:
        return f"{len(rows)} edits"
    (topic_id,) = topic_ids
    kinds = " and ".join(kind.replace("-", " ") for kind, _ in rows)
    return f"{kinds} of #{topic_id}" if topic_id else kinds
