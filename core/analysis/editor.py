"""The public API for editing labels, themes, notes, merges and splits."""

import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path

from topictide.core.analysis.edit_builder import EditBuilder
from topictide.core.analysis.run_view import RunView
from topictide.core.config.arguments import convert_to_builtin, parse_date, parse_ids
from topictide.core.config.paths import expand_user_path
from topictide.core.config.run_options import RUN_OPTIONS
from topictide.core.domain.calendar import convert_date_to_day, convert_day_to_date
from topictide.core.domain.edits import Edit
from topictide.core.errors import TopictideError, is_valid_utf8, translate_os_errors
from topictide.core.labels.edits import validate_value
from topictide.core.storage.anchors import allocate_topic_ids
from topictide.core.storage.edits import read_edit_numbers, record_edits
from topictide.core.storage.runs import find_run


def _parse_day(day: object) -> int:
    if isinstance(day_number := convert_to_builtin(day), int):
        return day_number
    try:
        return convert_date_to_day(parse_date(day))
    except ValueError:
        raise TopictideError(f"--split must be a day written as 2020-03-01, not '{day}'.") from None


class Editor:
    """Edits the run of `view`. A method commits its edit before it returns the number of the undo step.

    An edit replaces only values that were in `view` or that this editor set, so concurrent edits are kept.
    """

    def __init__(self, view: RunView) -> None:
        self._view = view
        self._catalogue = view.catalogue
        self._is_view_outdated = False
        self._seen_edit_numbers = {edit.number for edit in view.edits}

    @property
    def view(self) -> RunView:
        """The run with this editor's edits applied."""
        if self._is_view_outdated:
            self._view = RunView(self._catalogue, self._view.run.number, self._view)
            self._is_view_outdated = False
        return self._view

    def _record_step(self, edits: Sequence[Edit]) -> int:
        if not edits:
            raise TopictideError("Nothing was given to change.")
        step = record_edits(self._catalogue, edits)
        self._seen_edit_numbers.update(read_edit_numbers(self._catalogue, step))
        self._is_view_outdated = True
        return step

    def set(self, id: int, **values: str | bool) -> int:
        """Set a label, theme, note or junk mark. Empty text clears one."""
        topic = self.view.find_topic(id)
        builder = EditBuilder(self.view)
        for kind, value in values.items():
            covers = [
                number
                for number in self.view.attributes.find_replaced_edit_numbers(topic.ids, kind)
                if number in self._seen_edit_numbers
            ]
            builder.set_value(topic, kind, validate_value(kind, convert_to_builtin(value)), covers)
        return self._record_step(builder.edits)

    def merge(self, id: int, others: int | Iterable[int]) -> int:
        """Merge the consolidated topics `others` with `id`. The result keeps the oldest id."""
        topic = self.view.find_topic(id)
        other_ids = parse_ids(others)
        for other_id in other_ids:
            if self.view.find_topic(other_id) is topic:
                raise TopictideError(f"#{id} and #{other_id} are one consolidated topic already.")
        return self._record_step([Edit("merge", topic.id, self.view.find_topic(other_id).id) for other_id in other_ids])

    def split(self, id: int, day: date | str | int) -> int:
        """Move the slice that contains `day`, and all later ones, to a new consolidated topic.

        `day` is a date, a date in ISO 8601, or a number of days since 1970-01-01.
        """
        topic = self.view.find_topic(id)
        run = self.view.run
        day = _parse_day(day)
        later_topics = [member for member in topic.topics if self.view.slice_by_day[member.day].last_day >= day]
        if topic.slice_count == 1:
            raise TopictideError(f"#{id} lives in one slice, so it cannot be split.")
        if not 0 < len(later_topics) < len(topic.topics):
            first_date = convert_day_to_date(topic.first_day)
            last_date = convert_day_to_date(topic.last_day)
            raise TopictideError(f"Split #{id} at a slice after {first_date} and no later than {last_date}.")
        with self._catalogue.transaction():
            if find_run(self._catalogue, run.number).corpus_version != run.corpus_version:
                raise TopictideError(
                    f"Posts were added to run {run.number} meanwhile. Look at #{id} again, then split it."
                )
            (later_id,) = allocate_topic_ids(self._catalogue, run.number, [later_topics[0].key])
            return self._record_step([Edit("split", topic.id, [later_id, later_topics[0].day])])

    def stop_word(self, word: str) -> int:
        """Exclude `word` from the vocabulary of later runs."""
        if not is_valid_utf8(word) or not re.fullmatch(r"[^\s,;，、/]+", word.strip()):
            raise TopictideError(f"'{word}' is not one word. Give stop words one at a time.")
        return self._record_step([Edit("stop-word", 0, word.strip().lower())])

    def import_sheet(self, path: str | Path, *, encoding: str | None = None, remarks: list[str] | None = None) -> int:
        """Apply the changes in a CSV or xlsx file as one step, and return how many topics changed.

        Rows that were not applied unchanged are described in `remarks` or, without that list, in a warning.
        """
        from topictide.core.analysis.sheet_import import SheetImport
        from topictide.core.labels.sheets import read_sheet

        with translate_os_errors():
            sheet = read_sheet(expand_user_path(path), encoding and RUN_OPTIONS["encoding"].validate_value(encoding))
        with self._catalogue.transaction():
            # The sheet, and not this editor's view, says which edits the user has seen.
            self._is_view_outdated = True
            sheet_import = SheetImport(self.view, sheet)
            if sheet_import.edits:
                sheet_import.save_baselines(self._record_step(sheet_import.edits))
        if remarks is not None:
            remarks += sheet_import.remarks
        elif sheet_import.remarks:
            warnings.warn("\n".join(sheet_import.remarks), stacklevel=2)
        return len(sheet_import.changed_ids)
