import shutil
from random import Random

import pytest

from topictide.core import Study, TopictideError
from topictide.core.pipeline.load import duplicates, segment_writing
from topictide.core.storage.metadata import Metadata


@pytest.fixture
def rows(weekly_posts):
    return weekly_posts(*[{"ferry": 21, "rent": 21}] * 2)


def read_intake_counts(study):
    return dict(study.table("intake").values)


def test_every_record_is_counted_in_exactly_one_category(write_posts, new_study):
    valid_rows = [("2024-03-03 10:00", "ferry pier"), ("2024-03-04 10:00", "ferry pier")]
    study = new_study(
        write_posts([*valid_rows, ("2024-03-03 11:00", "ferry pier"), ("never", ""), ("2024-03-03 09:00", "")])
    )
    assert read_intake_counts(study) == {"read": 5, "malformed": 0, "undated": 1, "empty": 1, "duplicate": 1, "kept": 2}
    assert study.table("dropped")[["reason", "line"]].values.tolist() == [
        ["undated", 5],
        ["empty", 6],
        ["duplicate", 4],
    ]


@pytest.mark.parametrize("is_incremental", [False, True])
def test_earliest_duplicate_is_kept_across_segments_and_partitions(write_posts, new_study, monkeypatch, is_incremental):
    monkeypatch.setattr(segment_writing, "POSTS_PER_SEGMENT", 50)
    monkeypatch.setattr(duplicates, "POSTS_PER_PARTITION", 70)
    random = Random(0)
    rows = [
        (
            f"{10**12 + random.randrange(400)}",
            f"2024-03-0{3 + minute % 3} {minute // 60:02}:{minute % 60:02}",
            f"ferry pier {random.randrange(90)}",
        )
        for minute in random.sample(range(600), 600)
    ]
    earliest_by_id = {}
    earliest_by_text = {}
    for row in sorted(rows, key=lambda row: row[1]):
        earliest_by_id.setdefault(row[0], row)
    for post_id, time, text in earliest_by_id.values():
        earliest_by_text.setdefault((time[:10], text), (post_id, time))
    files = [write_posts(rows[start::6], ("id", "time", "text")) for start in range(6)]
    study = new_study(*files[: 2 if is_incremental else 6], id_column="id")
    if is_incremental:
        study.add(*files)
    posts = study.table("posts")
    assert set(zip(posts["id"], posts["time"].dt.strftime("%F %R"), strict=True)) == set(earliest_by_text.values())
    assert read_intake_counts(study)["kept"] == len(earliest_by_text)
    assert read_intake_counts(study)["duplicate"] == 600 - len(earliest_by_text)


def test_known_inputs_are_skipped_by_checksum_and_run_rejects_new_ones(rows, write_posts, new_study, tmp_path):
    file = write_posts(rows)
    study = new_study(file)
    copy = shutil.copy(file, tmp_path / "copy.csv")
    assert study.run(copy) == 1
    study.add(copy)
    with pytest.raises(TopictideError, match="topictide add"):
        study.run(write_posts(rows[:5]))
    assert read_intake_counts(study)["read"] == 84
    assert file.read_bytes() == copy.read_bytes()


def test_load_options_cannot_change_after_the_first_load(rows, write_posts, new_study):
    study = new_study(write_posts(rows), timezone="Asia/Tokyo")
    assert study.run() == study.run(timezone="asia/tokyo") == 1
    with pytest.raises(TopictideError, match="was loaded with --timezone Asia/Tokyo"):
        study.run(timezone="UTC")


def test_run_is_identified_by_corpus_version_selection_and_fit_options(rows, write_posts, new_study):
    study = new_study(write_posts(rows), topics=2)
    stages = set()
    assert study.run(topics=2, threshold=1, progress=lambda progress: stages.add(progress.stage)) == 1
    assert "fitting" not in stages
    assert len(study.view().chains.members) == 4
    assert [study.run(topics=3), study.run(topics=2, since="2024-03-10"), study.run(topics=2)] == [2, 3, 1]
    study.add(write_posts([("2024-03-20", "ferry pier")]))
    assert study.table("runs")["posts"].tolist() == [85, 84, 42]
    assert [study.run(topics=2), study.run(topics=3)] == [1, 4]


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ("", {}, "is empty"),
        ("time,text\n", {}, "no rows"),
        ("id,text\n1,ferry pier\n", {}, "--time-column"),
        ("time,text\n2024-03-03,ferry\n", {"text_column": "body"}, "body"),
        ("time,text\n2024-03-03,ferry\n", {"language": "xx"}, "--language xx"),
    ],
)
def test_failed_first_load_removes_the_study_directory(tmp_path, new_study, contents, options, message):
    file = tmp_path / "posts.csv"
    file.write_text(contents)
    study = new_study()
    with pytest.raises(TopictideError, match=message):
        study.run(file, **options)
    assert not study.folder.exists()


def test_failed_add_leaves_the_study_unchanged(rows, write_posts, new_study, monkeypatch):
    monkeypatch.setattr(segment_writing, "POSTS_PER_SEGMENT", 5)
    study = new_study(write_posts(rows))
    files = sorted(study.folder.glob("*/*"))
    with pytest.raises(TopictideError, match="no rows"):
        study.add(write_posts(rows[:9]), write_posts(rows[9:20]), write_posts([]))
    assert read_intake_counts(study)["read"] == 84
    assert sorted(study.folder.glob("*/*")) == files


def test_input_directory_may_contain_files_without_posts_and_the_study(rows, write_posts):
    input_directory = write_posts(rows, name="dump/a.csv").parent
    write_posts([], name="dump/quiet_day.csv")
    (input_directory / "query.json").write_text('{"query": "ferry"}')
    study = Study(input_directory / "study")
    assert study.run(input_directory) == study.run(input_directory) == 1
    assert read_intake_counts(study)["read"] == 84
    assert [line.split()[0] for line in Metadata(study.catalogue).skipped_files] == ["query.json", "quiet_day.csv"]
    study.close()


def test_input_directory_without_posts_reports_the_cause(write_posts, new_study):
    with pytest.raises(TopictideError, match="--time-column"):
        new_study(write_posts([("1", "ferry pier")], ("id", "text"), name="dump/a.csv").parent)


def test_study_is_not_created_in_a_non_empty_directory(rows, write_posts, tmp_path):
    with pytest.raises(TopictideError, match="not an empty folder"):
        Study(tmp_path).run(write_posts(rows))
    assert [path.name for path in tmp_path.iterdir()] == ["posts0.csv"]


def test_study_path_with_invalid_utf8_is_rejected(rows, write_posts, tmp_path):
    with pytest.raises(TopictideError, match="Rename it"):
        Study(tmp_path / "caf\udce9").run(write_posts(rows))
