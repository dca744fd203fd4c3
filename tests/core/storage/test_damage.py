import pytest

from topictide.core import TopictideError
from topictide.core.storage.migrations import FORMAT_VERSION


def test_study_contains_only_portable_file_formats(study):
    assert {path.suffix for path in study.folder.rglob("*.*")} <= {".sqlite", ".npy", ".parquet", ".json", ".lock"}


def test_newer_format_is_rejected_and_not_modified(study):
    study.catalogue.query(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    study.close()
    original_bytes = (study.folder / "study.sqlite").read_bytes()
    for operation in (study.view, study.run):
        with pytest.raises(TopictideError, match="newer topictide"):
            operation()
    assert (study.folder / "study.sqlite").read_bytes() == original_bytes


@pytest.mark.parametrize("kept_fraction", [0, 0.5])
@pytest.mark.parametrize(
    "pattern",
    [
        "study.sqlite",
        "*.posts.npy",
        "*.subjects.npy",
        "*.posts.parquet",
        "*.index.npy",
        "*.words.npy",
        "*.kept.npy",
        "*.spellings.parquet",
    ],
)
def test_truncated_file_is_reported_and_no_file_is_deleted(study, pattern, kept_fraction):
    original_files = set(study.folder.glob("*/*"))
    path = next(study.folder.rglob(pattern))
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(TopictideError, match=f"{path.name} is missing or damaged"):
        if "posts" in pattern or "subjects" in pattern:
            study.table("posts")
        else:
            study.run(since="2024-06-23")
    assert set(study.folder.glob("*/*")) == original_files


def test_cleanup_keeps_files_without_a_generated_name(study):
    (study.folder / "runs/notes").mkdir()
    (study.folder / "runs/notes.txt").write_text("mine")
    study.delete(1)
    assert sorted(path.name for path in study.folder.glob("runs/*")) == ["notes", "notes.txt"]


def test_failed_transaction_is_rolled_back(study):
    with pytest.raises(ZeroDivisionError), study.catalogue.transaction():
        study.edit().set(1, label="Ferry")
        raise ZeroDivisionError
    assert study.view().edits == []
