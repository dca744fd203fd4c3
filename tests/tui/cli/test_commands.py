import csv
import io
import json
import re
import shlex
import sys

import pytest

from topictide.core.storage.runs import find_run, update_run
from topictide.core.tables.registry import TABLES

EXPECTED_COLUMNS = {
    "intake": "reason count",
    "runs": "run method topics posts status seconds",
    "slices": "slice end posts unassigned partial",
    "topics": "slice topic consolidated share words npmi umass",
    "links": "source_slice source slice target score kind",
    "consolidated": "consolidated label theme first last slices share significant words",
    "volumes": "consolidated slice share posts popularity sentiment",
    "themes": "theme slice share posts sentiment",
    "posts": "id time text slice topic consolidated sentiment sentiment_class",
    "sentiment": "date posts scored mean positive neutral negative curve low high velocity acceleration",
    "turning-points": "date kind size words",
    "groups": "group consolidated posts share low high",
    "forecast-errors": "model mae mse rmse mde mape",
    "forecast": "date model actual predicted low high",
}
UNSAFE_TEXT = "=1+1 [/bold] \x1b]0;title\x07 ferry\npier"


@pytest.fixture
def posts_path(weekly_posts, write_posts):
    return write_posts([*weekly_posts(*[{"ferry": 30, "rent": 20}] * 2), ("2024-03-03T00:00:00", UNSAFE_TEXT)])


@pytest.fixture
def study_directory(posts_path, new_study):
    return new_study(posts_path, topics=2).folder


def test_show_help_lists_every_registered_table(topictide):
    sentence = topictide("show", "--help").out.partition("TABLE is ")[2].partition(".")[0]
    # The help may wrap after a hyphen.
    assert re.split(r",\s+|\s+or\s+", re.sub(r"-\s+", "-", sentence)) == list(TABLES)


@pytest.mark.parametrize("table", TABLES)
def test_table_csv_and_json_formats_have_the_same_rows(topictide, study_directory, table, sample_study):
    if table in ("turning-points", "forecast", "forecast-errors"):
        study_directory = sample_study
    else:
        topictide("label", study_directory, 1, "Ferry", "--theme", "Town")
    text = topictide("show", study_directory, table, "--format", "table").out
    header, *rows = csv.reader(io.StringIO(topictide("show", study_directory, table, "--format", "csv").out))
    records = json.loads(topictide("show", study_directory, table, "--format", "json").out)
    assert set(EXPECTED_COLUMNS.get(table, "").split()) <= set(header)
    assert text.splitlines()[0].split() == header
    assert len(rows) == len(records) == len(text.splitlines()) - 1
    assert rows or table in ("dropped", "sweep", "checks")
    for row, record in zip(rows, records, strict=True):
        assert list(record) == header
        assert [cell == "" for cell in row] == [value is None for value in record.values()]


def test_json_preserves_post_text_and_csv_escapes_formulas(topictide, study_directory):
    post = json.loads(topictide("show", study_directory, "posts", "--format", "json").out)[0]
    assert (post["text"], post["time"], post["slice"]) == (UNSAFE_TEXT, "2024-03-03T00:00:00+00:00", "2024-03-03")
    csv_rows = csv.DictReader(io.StringIO(topictide("show", study_directory, "posts", "--format", "csv").out))
    assert next(csv_rows)["text"] == f"'{UNSAFE_TEXT}"


def test_escape_sequences_never_reach_the_terminal(topictide, study_directory, monkeypatch):
    outputs = [
        topictide("label", study_directory, 1, UNSAFE_TEXT).out,
        topictide("run", study_directory, "--topics", 2).out,
    ]
    outputs.append(topictide("show", study_directory, "topics", "--theme", UNSAFE_TEXT, status=1).err)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    outputs += [
        topictide("show", study_directory, "posts", "--format", output_format).out
        for output_format in ("table", "csv", "json")
    ]
    for text in outputs:
        assert "[/bold]" in text
        assert "\x1b" not in text and "\x07" not in text


def test_run_without_study_option_reuses_the_default_directory(topictide, posts_path, data_home):
    first_result = topictide("run", posts_path, "--topics", 2)
    assert "Read 101 records: 101 kept." in first_result.err
    assert first_result.out.startswith("Run 1 · Rolling-ONMF · 2 topics · 2 weeks · 101 posts\n2 consolidated topics")
    assert topictide("run", posts_path, "--topics", 2).out == first_result.out
    (study_directory,) = data_home.glob("topictide/studies/posts0-*")
    assert topictide("status", study_directory).out.splitlines()[0].endswith("finished")


def test_command_suggested_in_an_error_is_shell_quoted_and_runs(topictide, posts_path, write_posts, tmp_path):
    study_directory = tmp_path / "my study"
    new_posts_path = write_posts([("2024-03-20", "ferry pier")], name="more posts.csv")
    topictide("run", posts_path, "--study", study_directory)
    suggested_arguments = shlex.split(
        topictide("run", new_posts_path, "--study", study_directory, status=1).err.partition(": topictide ")[2]
    )
    assert "102 posts" in topictide(*suggested_arguments).out
    assert "Nothing was added" in topictide(*suggested_arguments).err


def test_show_warns_about_an_unfinished_run(topictide, study):
    assert topictide("show", study.folder, "slices").err == ""
    update_run(study.catalogue, find_run(study.catalogue), status="unfinished")
    assert "Run 1 is not finished" in topictide("show", study.folder, "slices").err


def test_label_merges_splits_undoes_and_imports(topictide, study_directory, tmp_path):
    assert "suggested" in topictide("label", study_directory, 1).out
    assert "label     Town\n" in topictide("label", study_directory, 2, "Town", "--merge", 1).out
    assert topictide("label", study_directory, 2, "--split", "2024-03-12").err == "The later part is #3.\n"
    assert topictide("label", study_directory, "--undo").err == "Undid the split of #1.\n"
    sheet = tmp_path / "labels.csv"
    topictide("label", study_directory, "--export", sheet)
    sheet.write_bytes(sheet.read_bytes().replace(b"Town", b"City"))
    assert topictide("label", study_directory, "--import", sheet).err == "Changed 1 topic.\n"
    assert "--force" in topictide("delete", study_directory, "--run", 1, status=1).err
    assert topictide("delete", study_directory, "--run", 1, "--force").err == "Deleted run 1.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "Name the files to load"),
        ("run absent.csv", "absent.csv does not exist"),
        ("run --study DIR --topics many", "--topics must be"),
        ("status nowhere", "nowhere is not a study"),
        ("cancel nowhere", "nowhere is not a study"),
        ("add nowhere posts0.csv", "nowhere is not a study"),
        ("delete DIR --run 7", "There is no run 7"),
        ("label DIR --theme Town", "by its id"),
        ("label DIR 1 --undo", "Give one of"),
        ("label DIR 1 --merge 2 --split soon", "--split must be a day"),
        ("label DIR --import absent.csv", "absent.csv"),
        ("label DIR --export nowhere/labels.csv", "nowhere/labels.csv. "),
    ],
)
def test_invalid_input_prints_one_error_line_and_changes_no_file(
    topictide, study_directory, monkeypatch, arguments, message
):
    monkeypatch.chdir(study_directory.parent)
    state_before = sorted(study_directory.parent.rglob("*")), (study_directory / "study.sqlite").read_bytes()
    result = topictide(*arguments.replace("DIR", study_directory.name).split(), status=1)
    assert message in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert (sorted(study_directory.parent.rglob("*")), (study_directory / "study.sqlite").read_bytes()) == state_before
