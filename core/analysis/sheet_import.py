"""The three-way merge of a sheet of labels into a study: the sheet now, the sheet as exported, and the study now."""

import hashlib
import os
from collections import defaultdict

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.edit_builder import EditBuilder
from topictide.core.analysis.run_view import RunView
from topictide.core.domain.edits import Edit
from topictide.core.errors import TopictideError
from topictide.core.labels.baseline import compute_checksum, compute_edit_checksum
from topictide.core.labels.edits import IDENTIFYING_WORD_COUNT
from topictide.core.labels.sheets import Sheet, SheetRow, is_garbled_copy
from topictide.core.labels.word_matching import WordMatch, match_by_words
from topictide.core.storage.anchors import add_candidates
from topictide.core.storage.edits import is_step_in_effect, read_edits
from topictide.core.storage.metadata import Metadata, SheetImportRecord


class SheetImport:
    """Computes `edits` and `remarks`. The caller holds a write transaction, and records the edits within it."""

    def __init__(self, view: RunView, sheet: Sheet) -> None:
        self._view = view
        self._sheet = sheet
        self._builder = EditBuilder(view)
        self.edits = self._builder.edits
        self.remarks: list[str] = []
        self.changed_ids: set[int] = set()

        history = read_edits(view.catalogue, include_undone=True)
        self._edit_checksums = {edit.number: compute_edit_checksum(edit) for edit in history}
        self._history_by_id = defaultdict(list)
        for edit in history:
            self._history_by_id[edit.consolidated].append(edit)
        self._recorded_values = {
            (edit.kind, edit.value, edit.words) for edit in view.edits if isinstance(edit.value, str)
        }

        # A file that was imported before has a newer baseline than its own column gives.
        self._path_digest = hashlib.sha256(os.fsencode(sheet.path.resolve())).hexdigest()[:16]
        self._imports = [
            record
            for record in Metadata(view.catalogue).read_sheet_imports(self._path_digest)
            if is_step_in_effect(view.catalogue, record.step)
        ]
        self._imported_checksums: dict[str, str] = {
            key: value for record in self._imports for key, value in record.cell_checksums.items()
        }
        self._new_checksums: dict[str, str] = {}

        topic_words = {topic.id: set(topic.format_words(IDENTIFYING_WORD_COUNT).split()) for topic in view.consolidated}
        matches = match_by_words([set(_get_legible_words(row)) for row in sheet.rows], topic_words)
        for row, match in zip(sheet.rows, matches, strict=True):
            self._import_row(row, match)

    def save_baselines(self, step: int) -> None:
        """Remember the imported cells, so that the next import of this file applies only what changed since."""
        records = [*self._imports, SheetImportRecord(step, self._new_checksums)]
        Metadata(self._view.catalogue).save_sheet_imports(self._path_digest, records)

    def _import_row(self, row: SheetRow, match: WordMatch | None) -> None:
        topic = self._find_by_id(row)
        if topic is None and match and match.is_certain:
            topic = self._view.by_id[match.topic_id]
        values = {kind: value for kind, value in row.values.items() if not self._is_stale(row, kind, topic)}
        if topic:
            for kind, value in values.items():
                self._import_cell(row, topic, kind, value)
            return
        if not any(values.values()):
            return
        run_number = self._view.run.number
        if not row.baseline and not _get_legible_words(row):
            raise TopictideError(
                f"{self._sheet.path}, line {row.line}: Run {run_number} has no consolidated topic {row.consolidated}. "
                "If the sheet is from another run, name it with --run. Nothing was imported."
            )
        description = next((f"“{value}”" for value in values.values() if isinstance(value, str)), "The junk mark")
        if match and values.keys() != {"junk"}:
            self._add_suggestion(row, match, values)
            self._add_remark(row, f"{description} may fit #{match.topic_id}, and is only suggested for it.")
        else:
            self._add_remark(row, f"{description} fits no topic of run {run_number} for sure, and was not imported.")

    def _is_from_this_study(self, row: SheetRow) -> bool:
        """Whether this study's log holds the edit that was the topic's latest when the row was exported."""
        return bool(row.baseline and self._edit_checksums.get(row.baseline.edit_number) == row.baseline.edit_checksum)

    def _find_by_id(self, row: SheetRow) -> ConsolidatedTopic | None:
        """Return the topic with the row's id, if there is evidence that the id means the same in this study."""
        topic = self._view.by_id.get(row.consolidated)
        if topic is None or self._is_from_this_study(row):
            return topic
        words = topic.format_words(IDENTIFYING_WORD_COUNT)
        if row.baseline:
            return topic if row.baseline.words_checksum == compute_checksum(words) else None
        row_words = _get_legible_words(row)
        return topic if row_words == words.split()[: len(row_words)] and len(row_words) != 1 else None

    def _get_baseline_checksum(self, row: SheetRow, kind: str) -> str | None:
        if not row.baseline:
            return None
        return self._imported_checksums.get(_get_cell_key(row, kind), row.baseline.cell_checksums[kind])

    def _is_stale(self, row: SheetRow, kind: str, topic: ConsolidatedTopic | None) -> bool:
        """Whether the cell only repeats what this study holds or once held, and so must not replace newer work."""
        value = row.values[kind]
        baseline_checksum = self._get_baseline_checksum(row, kind)
        ids = topic.ids if topic else [row.consolidated]
        known_values = [edit.value for id in ids for edit in self._history_by_id[id] if edit.kind == kind]
        current_value = getattr(topic, kind) if topic else None
        if value == current_value:
            return True
        if baseline_checksum == compute_checksum(value):
            is_imported = _get_cell_key(row, kind) in self._imported_checksums
            is_known = topic is not None and value in known_values
            return not value or is_imported or is_known or self._is_from_this_study(row)
        if isinstance(value, str):
            for stored in (*known_values, current_value or ""):
                if is_garbled_copy(value, stored, may_be_lossy=self._sheet.may_be_lossy):
                    self._add_remark(
                        row, f"“{value}” is “{stored}” with characters lost in saving, and was not imported."
                    )
                    return True
        if topic and not row.baseline and row.words is not None and (value is False or value in known_values):
            self._add_remark(row, f"The {kind} of #{topic.id} was kept: without a baseline, the sheet's may be older.")
            return True
        return False

    def _import_cell(self, row: SheetRow, topic: ConsolidatedTopic, kind: str, value: str | bool) -> None:
        if kind == "theme":
            value = self._builder.normalise_theme(topic, str(value))
            if value == topic.theme:
                return
        attributes = self._view.attributes
        unseen_edits = [
            edit
            for edit in attributes.find_active_edits(topic.ids, kind)
            if edit.value and edit.value != value and not self._was_seen(row, topic, edit)
        ]
        if kind == "junk":
            if value and self._get_baseline_checksum(row, kind) == compute_checksum(True) and topic.label:
                self._add_remark(
                    row, f"#{topic.id} is junk in the sheet's study. It has a label here, and was not marked."
                )
                return
        elif unseen_edits:
            if value in topic.get_values(kind):
                return
            self._add_remark(
                row, f"#{topic.id} also has the {kind} “{unseen_edits[0].value}” in the study. Both are kept."
            )
        kept_numbers = {edit.number for edit in unseen_edits if kind != "junk"}
        covers = [
            number for number in attributes.find_replaced_edit_numbers(topic.ids, kind) if number not in kept_numbers
        ]
        self._builder.set_value(topic, kind, value, covers)
        self._new_checksums[_get_cell_key(row, kind)] = compute_checksum(value)
        self.changed_ids.add(topic.id)

    def _was_seen(self, row: SheetRow, topic: ConsolidatedTopic, edit: Edit) -> bool:
        """Whether the sheet showed the edit's value, so that changing the cell was meant to replace it."""
        if not row.baseline:
            # A sheet without words was typed for this study as it is. Any other is an export of unknown age.
            return row.words is None
        checksum = self._get_baseline_checksum(row, edit.kind)
        if edit.kind == "note" and checksum == compute_checksum(topic.note):
            return True
        is_cell_edited = checksum != compute_checksum(row.values[edit.kind])
        is_listed = edit.kind == "label" and edit.value in row.colliding.split(" | ")
        return checksum == compute_checksum(edit.value) or (is_cell_edited and is_listed)

    def _add_suggestion(self, row: SheetRow, match: WordMatch, values: dict[str, str | bool]) -> None:
        """Store the values under a new id that no topic has, and make that id a candidate for the matched topic."""
        catalogue = self._view.catalogue
        words = " ".join(_get_legible_words(row))
        texts = {kind: value for kind, value in values.items() if kind != "junk"}
        if all((kind, value, words) in self._recorded_values for kind, value in texts.items()):
            return
        (new_id,) = Metadata(catalogue).allocate_consolidated_ids()
        self.edits += [Edit(kind, new_id, value, (), words) for kind, value in texts.items()]
        first_topic = self._view.by_id[match.topic_id].topics[0]
        add_candidates(catalogue, self._view.run.number, [(first_topic.key, new_id, match.overlap)])

    def _add_remark(self, row: SheetRow, message: str) -> None:
        self.remarks.append(f"Line {row.line}: {message}")


def _get_legible_words(row: SheetRow) -> list[str]:
    """Return the row's top words, without those that a narrow code page has turned into question marks."""
    return [word for word in (row.words or "").split()[:IDENTIFYING_WORD_COUNT] if "?" not in word]


def _get_cell_key(row: SheetRow, kind: str) -> str:
    return f"{row.consolidated} {kind} {compute_checksum(row.baseline)}"
