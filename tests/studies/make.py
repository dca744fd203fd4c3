"""Stores a small study of synthetic posts in the current format. Run it once for each new format version."""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl

from topictide.core import Study
from topictide.core.storage.catalogue import CATALOGUE_FILE_NAME
from topictide.core.storage.checks import SENTIMENT_SCHEME, save_check
from topictide.core.storage.migrations import FORMAT_VERSION
from topictide.sample_data import get_sample_path

TABLES = (
    "intake",
    "runs",
    "slices",
    "topics",
    "consolidated",
    "labels",
    "volumes",
    "themes",
    "sentiment",
    "models",
    "checks",
    "sweep",
)
SUBJECT_PATTERN = (
    "(?i)ferry|island|rovers|goal|landlord|rent|whale|flu\\b|mayor|election|sewage|union|garden|allotment|regatta"
)


def fit_runs(study):
    posts = pl.read_csv(get_sample_path(), infer_schema=False)
    posts = posts.filter(pl.col("time") < "2024-05-12", pl.col("text").str.contains(SUBJECT_PATTERN)).gather_every(2)
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "synthetic.csv")
        posts.write_csv(path)
        study.run(path, topics="auto", slice="month")
        study.run(topics=8, stability=2)


def edit_best_match(study, word, **attributes):
    topic = study.view().search_topics(word)[0][0]
    study.edit().set(topic.id, **attributes)


def remove_local_state(study_directory):
    """Remove this machine's paths, the cache and the job's files."""
    with closing(sqlite3.connect(study_directory / CATALOGUE_FILE_NAME, isolation_level=None)) as connection:
        connection.executescript("UPDATE inputs SET path = 'synthetic.csv'; VACUUM;")
    shutil.rmtree(study_directory / "cache", ignore_errors=True)
    for path in study_directory.glob("job.*"):
        path.unlink()


def main():
    format_directory = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    if format_directory.exists():
        sys.exit(f"{format_directory} exists. It represents studies that users already have, so it must not change.")
    with Study(format_directory / "synthetic") as study:
        fit_runs(study)
        save_check(study.catalogue, SENTIMENT_SCHEME, 5, "neutral")
        edit_best_match(study, "ferry", label="Island ferry", theme="Transport")
        edit_best_match(study, "rovers", label="Football", theme="Leisure")
        edit_best_match(study, "garden", theme="Leisure", note="Allotments too")
        for name in TABLES:
            study.table(name).to_csv(format_directory / f"{name}.csv", index=False)
    remove_local_state(study.folder)


if __name__ == "__main__":
    main()
