"""Replay of the edit log: merges and splits over a run's chains, and the attributes of each id."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from topictide.core.domain.calendar import TopicKey
from topictide.core.domain.edits import Edit
from topictide.core.domain.records import Slice, Topic
from topictide.core.labels.edits import MAX_TEXT_LENGTHS


@dataclass(eq=False, slots=True)
class TopicGroup:
    """Topics in chronological order, and all ids that are anchored at them, in ascending order."""

    topics: list[Topic]
    ids: list[int]


def apply_merges_and_splits(
    chains: Sequence[list[Topic]],
    chain_index_by_topic: Mapping[TopicKey, int],
    anchors: Mapping[int, TopicKey],
    edits: Sequence[Edit],
    slices: Iterable[Slice],
) -> list[TopicGroup]:
    """Return the groups that result from applying the merges and splits of `edits` to `chains`, in order of id.

    `edits` are in the order in which they were made. `anchors` maps each id to its topic, in ascending order of id.
    """
    grouping = _Grouping(chains, chain_index_by_topic, anchors, slices)
    merged_pairs = {frozenset((edit.consolidated, edit.value)) for edit in edits if edit.kind == "merge"}
    for edit in edits:
        if edit.kind == "merge":
            grouping.apply_merge(edit.consolidated, edit.value)
        elif edit.kind == "split":
            later_id, day = edit.value
            is_merged_again = frozenset((edit.consolidated, later_id)) in merged_pairs
            grouping.apply_split(edit.consolidated, later_id, day, is_merged_again=is_merged_again)
    groups = {group for group in grouping.group_by_id.values() if group.topics}
    return sorted(groups, key=lambda group: group.ids[0])


class _Grouping:
    """The groups of a run while edits are replayed. An id whose side of a split the run lacks has an empty group."""

    def __init__(
        self,
        chains: Sequence[list[Topic]],
        chain_index_by_topic: Mapping[TopicKey, int],
        anchors: Mapping[int, TopicKey],
        slices: Iterable[Slice],
    ) -> None:
        groups = [TopicGroup(chain, []) for chain in chains]
        self.group_by_id = {
            id: groups[chain_index_by_topic[key]] for id, key in anchors.items() if key in chain_index_by_topic
        }
        for id, group in self.group_by_id.items():
            group.ids.append(id)
        self._anchor_days = {id: day for id, (day, _) in anchors.items()}
        self._split_pairs: list[set[int]] = []
        self._last_days = {time_slice.day: time_slice.last_day for time_slice in slices}

    def _assign_group(self, topics: Iterable[Topic], ids: Iterable[int]) -> None:
        group = TopicGroup(sorted(topics, key=lambda topic: topic.key), sorted(ids))
        self.group_by_id |= dict.fromkeys(group.ids, group)

    def apply_merge(self, first_id: int, second_id: int) -> None:
        first = self.group_by_id.get(first_id)
        second = self.group_by_id.get(second_id)
        if not first or not second or first is second:
            return
        # A side of a split that the run lacks can only rejoin its other side.
        if (first.topics and second.topics) or {first_id, second_id} in self._split_pairs:
            self._assign_group(first.topics + second.topics, first.ids + second.ids)

    def apply_split(self, earlier_id: int, later_id: int, day: int, *, is_merged_again: bool) -> None:
        """Confine `earlier_id` to the slices before `day`, and `later_id` to the rest.

        The cut is by date and not by anchor, since the run may have inherited only one of the two ids.
        """
        sides = (earlier_id, later_id)
        if self.group_by_id.keys().isdisjoint(sides):
            return
        self._split_pairs.append(set(sides))
        for id, other_id in (sides, sides[::-1]):
            if id not in self.group_by_id:
                group = self.group_by_id[other_id]
                self._assign_group(group.topics, [*group.ids, id])
                self._anchor_days[id] = day if id == later_id else day - 1
        for id in sides:
            self._cut_group(self.group_by_id[id], earlier_id, later_id, day, is_merged_again=is_merged_again)

    def _cut_group(self, group: TopicGroup, earlier_id: int, later_id: int, day: int, *, is_merged_again: bool) -> None:
        earlier_topics = [topic for topic in group.topics if topic.day < day]
        later_topics = group.topics[len(earlier_topics) :]
        other_ids = [id for id in group.ids if id not in (earlier_id, later_id)]
        earlier_ids = [id for id in other_ids if not later_topics or (earlier_topics and self._anchor_days[id] < day)]
        later_ids = [id for id in other_ids if id not in earlier_ids]
        # A slice that contains `day`, as the one slice of --slice all does, belongs to neither side.
        is_straddling = bool(earlier_topics) and self._last_days[earlier_topics[0].day] >= day and not is_merged_again
        if earlier_id in group.ids:
            if is_straddling and earlier_ids:
                self._assign_group([], [earlier_id])
            else:
                earlier_ids.append(earlier_id)
        if later_id in group.ids:
            later_ids.append(later_id)
        for topics, ids, side_id in ((earlier_topics, earlier_ids, earlier_id), (later_topics, later_ids, later_id)):
            if not ids:
                # The id of this side is in another chain, which these topics join.
                side_group = self.group_by_id[side_id]
                self._assign_group(topics + side_group.topics, side_group.ids)
            else:
                self._assign_group(topics, ids)


class TopicAttributes:
    """Labels, themes, notes and junk marks, by id."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self.edits_by_id: dict[int, list[Edit]] = defaultdict(list)
        self._merges: list[Edit] = []
        for edit in edits:
            self.edits_by_id[edit.consolidated].append(edit)
            if edit.kind == "merge":
                self._merges.append(edit)

    def find_active_edits(self, ids: Iterable[int], kind: str) -> list[Edit]:
        """Return the edits of `kind` on `ids` that no other such edit replaces. More than one is a conflict."""
        edits = [edit for id in ids for edit in self.edits_by_id.get(id, ()) if edit.kind == kind]
        replaced_numbers = {number for edit in edits for number in edit.covers}
        return [edit for edit in edits if edit.number not in replaced_numbers]

    def get_values(self, ids: Sequence[int], kind: str) -> list[str]:
        """Return the distinct active values of `kind`, in order of id. Those of parts marked as junk come last."""
        edits = [edit for edit in self.find_active_edits(ids, kind) if edit.value]
        if len(edits) > 1:
            marks = self._find_junk_marks(ids)
            edits.sort(key=lambda edit: self._is_marked(edit, marks))
        return list(dict.fromkeys(edit.value for edit in edits))

    def is_junk(self, ids: Sequence[int]) -> bool:
        """Whether junk marks apply to every label and theme, so that linked junk cannot hide labelled work."""
        marks = self._find_junk_marks(ids)
        return bool(marks) and all(self._is_marked(edit, marks) for edit in self.find_classifications(ids))

    def find_classifications(self, ids: Sequence[int]) -> list[Edit]:
        """Return the active labels and themes."""
        return [edit for kind in ("label", "theme") for edit in self.find_active_edits(ids, kind) if edit.value]

    def _find_junk_marks(self, ids: Sequence[int]) -> list[Edit]:
        return [mark for mark in self.find_active_edits(ids, "junk") if mark.value]

    def _is_marked(self, edit: Edit, marks: Iterable[Edit]) -> bool:
        """Whether a mark is on the edit's id, or was made after the edit on a topic that this id was merged into."""
        for mark in marks:
            marked_ids = {mark.consolidated}
            if edit.number < mark.number:
                for merge in reversed(self._merges):
                    if merge.number < mark.number and not marked_ids.isdisjoint((merge.consolidated, merge.value)):
                        marked_ids |= {merge.consolidated, merge.value}
            if edit.consolidated in marked_ids:
                return True
        return False

    def find_annotated_ids(self) -> set[int]:
        """Return the ids that have a label, a theme or a note."""
        return {id for id in self.edits_by_id if any(self.get_values([id], kind) for kind in MAX_TEXT_LENGTHS)}

    def find_replaced_edit_numbers(self, ids: Iterable[int], kind: str) -> list[int]:
        """Return the value of `covers` for a new edit of `kind` on `ids`.

        Edits that are already replaced are included, since their replacement may later move to another topic.
        """
        return [edit.number for id in ids for edit in self.edits_by_id.get(id, ()) if edit.kind == kind]
