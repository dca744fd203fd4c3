"""No sequence of edits, imports and runs loses a label, or changes one that the user did not edit."""

import itertools
from contextlib import suppress
from random import Random

import pandas as pd
import pytest

from topictide.core import TopictideError

STEP_COUNT = 40
EDITS = ("set_label", "set_label", "set_label", "merge_topics", "split_topic", "toggle_junk", "undo_step")
OPERATIONS = (
    *EDITS,
    "export_sheet",
    "import_unedited_sheet",
    "import_edited_sheet",
    "relink_run",
    "add_posts",
    "fit_run",
)


class LabelModel:
    """Applies random operations to a study, and tracks the labels that it must contain."""

    def __init__(self, study, seed, directory, subjects, create_posts, plain_choices):
        self.study = study
        self.random = Random(seed)
        self.directory = directory
        self.subjects = subjects
        self.create_posts = create_posts
        self.counter = itertools.count()
        self.plain_choices = plain_choices
        self.options = {"topics": 2, "plain": plain_choices[0]}
        self.sheets = []
        self.subjects_by_label = {}
        self.expected_labels = set()
        self.junk_labels = set()  # those that a topic had, or was given, while the user had it marked as junk
        self.undo_stack = []

    def choose_topic(self):
        return self.random.choice(self.study.view().consolidated)

    def find_subjects(self, topic):
        words = {word for slice_topic in topic.topics for word in slice_topic.get_top_words(8)}
        return {name for name, subject_words in self.subjects.items() if words & set(subject_words.split())}

    def create_label(self, subjects):
        label = f"Label {next(self.counter)}"
        self.subjects_by_label[label] = subjects
        return label

    def record_step(self, added=(), replaced=()):
        self.undo_stack.append(self.expected_labels)
        self.expected_labels = self.expected_labels - set(replaced) | set(added)

    def set_label(self):
        topic = self.choose_topic()
        label = self.create_label(self.find_subjects(topic))
        self.study.edit().set(topic.id, label=label)
        self.record_step([label], topic.get_values("label"))
        self.record_junk_label(label)

    def record_junk_label(self, label):
        view = self.study.view()
        for topic in view.consolidated:
            if label in topic.get_values("label") and view.attributes.get_values(topic.ids, "junk"):
                self.junk_labels.add(label)

    def merge_topics(self):
        with suppress(TopictideError):
            self.study.edit().merge(self.choose_topic().id, [self.choose_topic().id])
            self.record_step()

    def split_topic(self):
        topic = self.choose_topic()
        if topic.slice_count > 1:
            self.study.edit().split(topic.id, self.random.choice(list(topic.volumes)[1:]))
            # The user's split of a merged topic leaves its id, and so its label, with whichever subject came first.
            for label in self.study.view().attributes.get_values([topic.id], "label"):
                self.subjects_by_label[label] |= self.find_subjects(topic)
            self.record_step()

    def toggle_junk(self):
        topic = self.choose_topic()
        self.study.edit().set(topic.id, junk=not topic.junk)
        assert self.study.view().find_topic(topic.id).junk != topic.junk
        self.junk_labels.update(topic.get_values("label"))
        self.record_step()

    def undo_step(self):
        if self.undo_stack:
            self.study.undo()
            self.expected_labels = self.undo_stack.pop()

    def export_sheet(self):
        path = self.directory / f"sheet{next(self.counter)}.csv"
        self.sheets.append(path)
        self.study.export_labels(path)

    def import_unedited_sheet(self):
        if self.sheets:
            before = self.study.table("labels")
            assert self.study.edit().import_sheet(self.random.choice(self.sheets)) == 0
            assert self.study.table("labels").equals(before)

    def import_edited_sheet(self):
        if not self.sheets:
            return
        table = pd.read_csv(self.random.choice(self.sheets), dtype=str, keep_default_na=False)
        row = self.random.randrange(len(table))
        replaced = [table.loc[row, "label"], *table.loc[row, "colliding"].split(" | ")]
        table.loc[row, "label"] = label = self.create_label(set(self.subjects))
        table.to_csv(path := self.directory / f"edited{next(self.counter)}.csv", index=False)
        remarks = []
        self.study.edit().import_sheet(path, remarks=remarks)
        if not any("was not imported" in remark for remark in remarks):
            self.record_step([label], replaced)
            self.record_junk_label(label)

    def relink_run(self):
        self.study.run(**self.options, threshold=self.random.choice([0.2, 1]))

    def add_posts(self):
        subject = self.random.choice(["ferry", "match", "garden"])
        self.study.add(self.create_posts(self.random.randrange(6), subject, next(self.counter)))

    def fit_run(self):
        variants = [{}, {"since": "2024-03-17"}, {"until": "2024-03-16"}, {"slice": "all", "topics": 4}]
        self.options = {"topics": 2, "seed": self.random.randrange(3)} | self.random.choice(variants)
        self.options["plain"] = self.random.choice(self.plain_choices)
        self.study.run(**self.options)

    def check_invariants(self):
        table = self.study.table("labels").fillna({"label": "", "colliding": ""})
        visible = {*table["label"], *(label for cell in table["colliding"] for label in cell.split(" | "))} - {""}
        assert self.expected_labels <= visible <= self.subjects_by_label.keys()
        view = self.study.view()
        assert sum(len(topic.topics) for topic in view.consolidated) == sum(
            len(time_slice.member_topics) for time_slice in view.slices
        )
        for topic in view.consolidated:
            for label in set(topic.get_values("label")) & self.expected_labels:
                assert self.subjects_by_label[label] & self.find_subjects(topic), label
                assert not topic.junk or label in self.junk_labels, label


@pytest.mark.parametrize("seed", [*range(8), 32, 34, 52, 66, 68])
def test_random_sequences_keep_every_label(small_study, seed, tmp_path, subjects, weekly_posts, write_posts, plain):
    def create_posts(week, subject, number):
        return write_posts((time, f"{text} {number}") for time, text in weekly_posts(*[{}] * week, {subject: 30}))

    # With an odd seed, later runs are of both kinds.
    plain_choices = [plain, not plain] if seed % 2 else [plain]
    model = LabelModel(small_study, seed, tmp_path, subjects, create_posts, plain_choices)
    history = []
    for _ in range(STEP_COUNT):
        operation = model.random.choice(OPERATIONS)
        history.append(operation)
        try:
            getattr(model, operation)()
            model.check_invariants()
        except AssertionError as error:
            error.add_note(" ".join(history))
            raise
