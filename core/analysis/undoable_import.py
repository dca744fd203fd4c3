"""Importing a label sheet as one step that the caller can undo."""

from typing import NamedTuple

from topictide.core.analysis.editor import Editor
from topictide.core.storage.metadata import Metadata


class SheetImportResult(NamedTuple):
    step: int | None  # the undo step; None if nothing changed
    changed_topic_count: int
    remarks: list[str]  # one for each row that was not applied as it stands


def import_sheet_as_step(editor: Editor, path: str) -> SheetImportResult:
    """Import the sheet at `path`. The enclosing transaction ensures that the step is not another process's."""
    catalogue = editor.view.catalogue
    remarks: list[str] = []
    with catalogue.transaction():
        previous_step = Metadata(catalogue).last_edit_step
        changed_topic_count = editor.import_sheet(path, remarks=remarks)
        step = Metadata(catalogue).last_edit_step
    return SheetImportResult(step if step != previous_step else None, changed_topic_count, remarks)
