"""Committed files and their directory entries are synced to disk."""

import os
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Reads the paths of descriptors from /proc")


@pytest.fixture
def synced_entries(monkeypatch):
    """The paths whose directory was synced while they were in it, and the inodes of the files that were synced."""
    paths = set()
    inodes = set()

    def record_sync(descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        if path.is_dir():
            paths.update(path.iterdir())
        inodes.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record_sync)
    return paths, inodes


def test_sqlite_syncs_the_directory_after_a_commit(study):
    synchronous_extra = 3
    assert study.catalogue.value("PRAGMA synchronous") == synchronous_extra


def test_every_file_of_a_study_and_an_export_is_synced(synced_entries, new_study, write_posts, weekly_posts, tmp_path):
    study = new_study(write_posts(weekly_posts({"ferry": 30, "rent": 30})), topics=2)
    sheet_path = tmp_path / "labels.csv"
    output_directory = tmp_path / "out"
    study.export_labels(sheet_path)
    study.export(output_directory)
    paths, inodes = synced_entries
    stored_files = [path for name in ("corpus", "runs", "scores") for path in (study.folder / name).iterdir()]
    assert {*stored_files, study.folder, study.folder / "runs", sheet_path, output_directory} <= paths
    assert {path.stat().st_ino for path in (*stored_files, sheet_path, *output_directory.rglob("*"))} <= inodes
