import csv
import os
import shutil
import sys
from datetime import datetime, timedelta
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest

from topictide.core import Study
from topictide.sample_data import get_sample_path
from topictide.tui.cli.main import main


@pytest.fixture(autouse=True)
def data_home(tmp_path_factory, monkeypatch):
    """Redirects the user's data directory, which holds default studies and the list of recent ones."""
    directory = tmp_path_factory.mktemp("data-home")
    monkeypatch.setenv("XDG_DATA_HOME", str(directory))
    return directory


@pytest.fixture(scope="session")
def sample_study(tmp_path_factory):
    """The directory of a study with one default run on the English sample. Tests that modify it use `study`."""
    study = Study(tmp_path_factory.mktemp("sample") / "study")
    study.run(get_sample_path())
    study.close()
    return study.folder


@pytest.fixture
def study(sample_study, tmp_path):
    """A private copy of `sample_study`, as a `Study`."""
    copy = Study(shutil.copytree(sample_study, tmp_path / "study"))
    yield copy
    copy.close()


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real corpora. Skips the test if there is none."""
    if not (directory := os.environ.get("TOPICTIDE_DATA")):
        pytest.skip("TOPICTIDE_DATA does not name the directory of real corpora")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def subjects():
    """Disjoint vocabularies by subject, for generating posts whose true topics are known."""
    return {
        "ferry": "ferry pier island crew boat deck harbour sailing",
        "rent": "rent flat lease tenant landlord deposit boiler eviction",
        "match": "match goal striker keeper league referee stadium penalty",
        "garden": "garden seed compost tulip shed hedge soil orchard",
    }


@pytest.fixture
def weekly_posts(subjects):
    """Generates (time, text) rows from one {subject: post_count} for each week, starting on Sunday 3 March 2024."""

    def generate_rows(*weeks):
        rows = []
        for week, counts in enumerate(weeks):
            for name, post_count in counts.items():
                random = Random(f"{week}{name}")
                words = subjects[name].split()
                for number in range(post_count):
                    time = datetime(2024, 3, 3) + timedelta(7 * week + number % 7, random.randrange(86_400))
                    rows.append((time.isoformat(), f"{' '.join(random.sample(words, 6))} {number}"))
        return rows

    return generate_rows


@pytest.fixture
def write_posts(tmp_path):
    """Writes rows to a new CSV file, and returns its path."""
    numbers = count()

    def write_csv(rows, columns=("time", "text"), name=None):
        path = tmp_path / (name or f"posts{next(numbers)}.csv")
        path.parent.mkdir(exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *rows])
        return path

    return write_csv


@pytest.fixture
def new_study(tmp_path):
    """Creates a `Study` in a new directory, and runs it if given inputs."""
    studies = []

    def create_study(*inputs, **options):
        study = Study(tmp_path / f"study{len(studies)}")
        studies.append(study)
        if inputs:
            study.run(*inputs, **options)
        return study

    yield create_study
    for study in studies:
        study.close()


@pytest.fixture(scope="session")
def fitted_tables():
    """Reads a study's results as CSV lines. `ids=False` renumbers consolidated topics by first appearance."""

    def read_fitted_tables(study, *, ids=True):
        tables = {name: study.table(name) for name in ("slices", "topics", "links", "posts")}
        tables["posts"] = tables["posts"].sort_values(["time", "text"]).drop(columns="consolidated")
        if not ids:
            tables["topics"]["consolidated"] = tables["topics"]["consolidated"].factorize()[0]
        return {name: table.to_csv(index=False).splitlines() for name, table in tables.items()}

    return read_fitted_tables


@pytest.fixture
def topictide(monkeypatch, capsys):
    """Runs the command line in this process, asserts its exit `status`, and returns its `out` and `err`."""

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["topictide", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        assert exit_info.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run_command


@pytest.fixture(scope="session")
def extra():
    """Skips a test that needs the bert extra, and with it the model hub."""
    if not find_spec("onnxruntime") or not find_spec("peft"):
        pytest.skip("The bert extra is not installed")


@pytest.fixture(scope="session")
def stance_rows():
    """Synthetic (text, class) rows in which one word determines the class."""
    cue_words = {
        "for": "support back welcome endorse",
        "against": "oppose reject fight resist",
        "unsure": "ponder weigh study",
    }
    random = Random(0)
    nouns = ["ferry", "pier", "rent", "hotel", "bridge", "tax", "school", "market"]
    return [
        (f"we {random.choice(words.split())} the {' and the '.join(random.sample(nouns, 2))} plan {number}", name)
        for number in range(100)
        for name, words in cue_words.items()
    ]
