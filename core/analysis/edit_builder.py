"""Construction of the edits that set a topic's label, theme, note or junk mark."""

from collections.abc import Sequence

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.run_view import RunView
from topictide.core.domain.edits import Edit
from topictide.core.labels.edits import IDENTIFYING_WORD_COUNT


class EditBuilder:
    """Collects the edits of one step of the undo history."""

    def __init__(self, view: RunView) -> None:
        self.edits: list[Edit] = []
        self._view = view
        self._new_theme_spellings: dict[str, str] = {}

    def normalise_theme(self, topic: ConsolidatedTopic, theme: str) -> str:
        """Return the spelling that the theme has already, unless `topic` is its only member and is respelling it."""
        spellings = {name.casefold(): name for name, members in self._view.themes.items() if members != [topic]}
        return self._new_theme_spellings.setdefault(theme.casefold(), spellings.get(theme.casefold(), theme))

    def set_value(self, topic: ConsolidatedTopic, kind: str, value: str | bool, covers: Sequence[int]) -> None:
        """`covers` are the numbers of the edits that this one replaces."""
        ids = {topic.id}
        if kind == "theme":
            value = self.normalise_theme(topic, str(value))
        elif kind == "junk" and value:
            # A mark counts only for the ids that carry it.
            ids |= {edit.consolidated for edit in self._view.attributes.find_classifications(topic.ids)}
        self.edits += [Edit(kind, id, value, covers, topic.format_words(IDENTIFYING_WORD_COUNT)) for id in sorted(ids)]
