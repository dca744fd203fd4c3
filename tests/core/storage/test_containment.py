"""A study from someone else cannot make the product write, delete or export anything outside it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from topictide.core import Study, TopictideError


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "pattern",
    [
        "cache",
        "vectors",
        "job.log",
        "job.cancel",
        "job.lock",
        "runs",
        "scores/*",
        "corpus/*.posts.parquet",
        "study.sqlite",
    ],
)
def test_symbolic_link_is_rejected_and_its_target_is_unchanged(study, tmp_path, topictide, pattern):
    outside_directory = tmp_path / "outside"
    outside_directory.mkdir()
    link = next(study.folder.glob(pattern), study.folder / pattern)
    target = outside_directory / link.name
    if link.exists():
        shutil.move(link, target)
    elif pattern in ("cache", "vectors"):
        target.mkdir()
    else:
        target.write_text("the user's own file")
    link.symlink_to(target)
    original_contents = read_tree(outside_directory)
    for command, *arguments in (
        ("show", "forecast"),
        ("run", "--seed", 1, "--detach"),
        ("score",),
        ("label", 1, "Changed"),
        ("delete", "--run", 1),
        ("export", tmp_path / "out", "--with-text"),
    ):
        assert "is a symbolic link" in topictide(command, study.folder, *arguments, status=1).err
    assert read_tree(outside_directory) == original_contents


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE facts SET value = '\"../../outside/' || trim(value, '\"') || '\"' WHERE name = 'kept_mask'",
        "UPDATE segments SET name = '../../outside/' || name",
        "UPDATE measurements SET name = '../../outside/' || name",
        "UPDATE scorers SET files = '../../outside/' || files",
    ],
)
def test_path_traversal_in_a_stored_file_name_is_rejected(study, tmp_path, statement):
    for name in ("corpus", "runs", "scores"):
        shutil.copytree(study.folder / name, tmp_path / "outside", dirs_exist_ok=True)
    with closing(sqlite3.connect(study.folder / "study.sqlite")) as connection, connection:
        connection.execute(statement)
    with pytest.raises(TopictideError, match="damaged"):
        study.run(until="2024-03-09")
        study.table("posts", run=1)


def test_journal_with_a_super_journal_trailer_is_rejected(study):
    (study.folder / "study.sqlite-journal").write_bytes(bytes(512) + bytes.fromhex("d9d505f920a163d7"))
    with pytest.raises(TopictideError, match="names another file"):
        Study(study.folder).table("runs")


def test_export_does_not_write_through_a_symlinked_subdirectory(study, tmp_path):
    for name in ("outside", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "out/tables").symlink_to(tmp_path / "outside")
    study.run(until="2024-03-09")
    with pytest.raises(TopictideError, match="It is a link"):
        study.export(tmp_path / "out", overwrite=True)
    assert read_tree(tmp_path / "outside") == {}
