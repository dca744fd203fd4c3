"""A study stored in any released format opens with all its data."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

from topictide.core import Study
from topictide.core.storage.migrations import FORMAT_VERSION

STUDIES_DIRECTORY = Path(__file__).with_name("studies")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored_study(request, tmp_path):
    """A copy of each format's study, and the directory of its expected tables."""
    format_directory = STUDIES_DIRECTORY / f"format-{request.param}"
    study = Study(shutil.copytree(format_directory / "synthetic", tmp_path / "study"))
    yield study, format_directory
    study.close()


def test_tables_equal_the_stored_csv_files(stored_study):
    study, format_directory = stored_study
    table_paths = sorted(format_directory.glob("*.csv"))
    assert table_paths
    for path in table_paths:
        # A run's options are those that differ from the defaults, which can change between releases.
        expected = pd.read_csv(path).drop(columns="options", errors="ignore")
        actual = pd.read_csv(io.StringIO(study.table(path.stem).to_csv(index=False)))
        pd.testing.assert_frame_equal(actual[expected.columns], expected)


def test_posts_are_readable_and_a_new_run_inherits_the_labels(stored_study):
    study, _ = stored_study
    assert len(study.table("posts")) == study.table("slices")["posts"].sum()
    study.run(topics=8, seed=1)
    assert study.table("posts")["sentiment"].notna().mean() > 0.99
    assert "ferry" in study.table("consolidated").set_index("label").loc["Island ferry", "words"].split()
