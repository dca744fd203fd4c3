import csv
import io
import re
import shutil
import zipfile

import pandas as pd
import pytest

from topictide.core import Study, TopictideError

LABELS = ['=Café, "quoted"; text', "渡轮 ferry", "'+1 für Straße"]


@pytest.fixture
def sheet(small_study, tmp_path):
    for id, label in enumerate(LABELS, 1):
        small_study.edit().set(id, label=label, theme="Économie", junk=id == 2)
    small_study.export_labels(path := tmp_path / "labels.csv")
    return path


@pytest.fixture
def other_study(small_study, tmp_path, new_study, plain):
    """The same topics in another study, under other ids."""
    study = new_study(tmp_path / "posts0.csv", topics=2, plain=plain, threshold=1)
    study.delete(1)
    study.run(topics=2, plain=plain)
    return study


def get_cells_by_words(study):
    return study.table("labels").set_index("words")[["label", "theme", "note", "junk"]].to_csv()


def edit_cells(path, cells_by_id):
    table = pd.read_csv(path, dtype=str, keep_default_na=False).set_index("consolidated")
    for id, cells in cells_by_id.items():
        table.loc[str(id), list(cells)] = list(cells.values())
    table.to_csv(path, encoding="utf-8-sig")


def rewrite_csv(path, encoding, delimiter, boolean_spellings=("TRUE", "FALSE")):
    replacements = dict(zip(("true", "false"), boolean_spellings, strict=True))
    rows = csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig")))
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([replacements.get(cell, cell) for cell in row] for row in rows)


@pytest.mark.parametrize("csv_format", [("utf-8-sig", ","), ("utf-8", ";", ("WAHR", "FALSCH")), ("utf-16", "\t")])
def test_labels_round_trip_through_a_spreadsheet(small_study, other_study, sheet, csv_format):
    before = small_study.table("labels").to_csv()
    rewrite_csv(sheet, *csv_format)
    assert small_study.edit().import_sheet(sheet) == 0
    assert small_study.table("labels").to_csv() == before
    assert other_study.edit().import_sheet(sheet) == 3
    assert get_cells_by_words(other_study) == get_cells_by_words(small_study)
    other_study.undo()
    assert other_study.table("labels")["label"].isna().all()


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "ascii"])
def test_lossy_encoding_does_not_corrupt_labels(small_study, sheet, encoding):
    rewrite_csv(sheet, encoding, ",")
    remarks = []
    assert small_study.edit().import_sheet(sheet, encoding=encoding, remarks=remarks) == 0
    assert any("“?? ferry” is “渡轮 ferry” with characters lost" in remark for remark in remarks)


def test_utf8_decoded_as_cp1252_does_not_corrupt_labels(small_study, sheet):
    sheet.write_text(sheet.read_text(encoding="utf-8-sig").replace("É", "Ã‰"), encoding="utf-8-sig")
    with pytest.warns(UserWarning, match="characters lost"):
        assert small_study.edit().import_sheet(sheet) == 0


@pytest.mark.parametrize(
    ("encoding", "label"), [("cp1250", "Połów ryb"), ("cp1252", "Café crème"), ("gb18030", "渡轮")]
)
def test_a_legacy_encoding_is_never_guessed(small_study, tmp_path, topictide, encoding, label):
    small_study.edit().set(1, label="Stored")
    (path := tmp_path / "new.csv").write_bytes(f"consolidated;label\r\n1;{label}\r\n".encode(encoding))
    assert "line 2: the text is not UTF-8" in topictide("label", small_study.folder, "--import", path, status=1).err
    assert small_study.view().find_topic(1).label == "Stored"
    topictide("label", small_study.folder, "--import", path, "--encoding", encoding)
    assert small_study.view().find_topic(1).get_values("label") == [label]


def test_a_workbook_keeps_text_as_text(small_study, other_study, sheet, tmp_path):
    small_study.edit().set(1, note="https://example.org/9/11")
    small_study.export_labels(path := tmp_path / "labels.xlsx")
    with zipfile.ZipFile(path) as workbook:
        assert not re.search(b"<f>|<hyperlink", workbook.read("xl/worksheets/sheet1.xml"))
    assert small_study.edit().import_sheet(path) == 0
    assert other_study.edit().import_sheet(path) == 3
    assert get_cells_by_words(other_study) == get_cells_by_words(small_study)


def test_an_unedited_sheet_reverts_nothing(small_study, sheet):
    small_study.edit().set(1, label="Final", theme="")
    small_study.edit().set(2, junk=False)
    small_study.edit().set(3, junk=True)
    before = small_study.table("labels").to_csv()
    assert small_study.edit().import_sheet(sheet) == 0
    assert small_study.table("labels").to_csv() == before


def test_an_export_without_baselines_reverts_nothing(small_study, sheet):
    pd.read_csv(sheet).drop(columns="baseline", errors="ignore").to_csv(sheet, index=False)
    small_study.edit().set(1, label="Final")
    small_study.edit().set(3, junk=True)
    with pytest.warns(UserWarning, match="The label of #1 was kept"):
        assert small_study.edit().import_sheet(sheet) == 0


def test_a_cell_that_changed_on_both_sides_keeps_both_values(small_study, sheet):
    small_study.edit().set(1, label="In the study")
    edit_cells(sheet, {1: {"label": "In the sheet"}, 2: {"junk": "false"}, 3: {"label": "Only in the sheet"}})
    with pytest.warns(UserWarning, match="Both are kept"):
        assert small_study.edit().import_sheet(sheet) == 3
    view = small_study.view()
    assert view.find_topic(1).get_values("label") == ["In the study", "In the sheet"]
    assert (view.find_topic(2).junk, view.find_topic(3).get_values("label")) == (False, ["Only in the sheet"])


def test_one_sheet_can_be_edited_and_imported_repeatedly(small_study, sheet):
    for label in ("Second", "Third", LABELS[1]):
        edit_cells(sheet, {2: {"label": label}})
        assert small_study.edit().import_sheet(sheet) == 1
        assert small_study.view().find_topic(2).get_values("label") == [label]
    small_study.edit().set(2, label="Final")
    assert small_study.edit().import_sheet(sheet) == 0


def test_an_undone_import_can_be_repeated(small_study, sheet):
    edit_cells(sheet, {3: {"label": "Second"}})
    small_study.edit().import_sheet(sheet)
    small_study.undo()
    assert small_study.edit().import_sheet(sheet) == 1


def test_two_copies_of_one_sheet_do_not_overwrite_each_other(small_study, sheet, tmp_path):
    for name in ("First", "Second"):
        edit_cells(copy := shutil.copy(sheet, tmp_path / f"{name}.csv"), {3: {"label": name}})
        small_study.edit().import_sheet(copy, remarks=[])
    assert small_study.view().find_topic(3).get_values("label") == ["First", "Second"]


def test_labels_from_a_copy_of_the_study_are_imported(small_study, tmp_path):
    with Study(shutil.copytree(small_study.folder, tmp_path / "copy")) as copy:
        copy.edit().set(1, label="From the copy")
        copy.export_labels(path := tmp_path / "copy.csv")
    small_study.edit().set(2, label="From here")
    assert small_study.edit().import_sheet(path) == 1
    assert small_study.table("labels")["label"].tolist()[:2] == ["From the copy", "From here"]


def test_rows_of_another_study_are_applied_suggested_or_listed_by_their_words(
    small_study, topic_ids, tmp_path, subjects
):
    (path := tmp_path / "other.csv").write_text(
        "consolidated,label,words\n"
        f"{topic_ids[0]},Unrelated,ferry abortion rights women health access court roe protect choice\n"
        f"{topic_ids[1]},Football,{subjects['match']}\n"
        "77,Housing,rent flat lease tenant mortgage council estate homeless\n"
    )
    for expected_count in (1, 0):
        remarks = []
        assert small_study.edit().import_sheet(path, remarks=remarks) == expected_count
        view = small_study.view()
        assert [view.find_topic(id).label for id in topic_ids] == ["", "", "Football"]
        assert [view.get_suggestions(view.find_topic(id)) for id in topic_ids] == [[], ["Housing"], []]
        assert [remark.split(" fit")[0] for remark in remarks] == ["Line 2: “Unrelated”", "Line 4: “Housing” may"]
    small_study.undo()
    assert small_study.table("labels")[["label", "suggested"]].isna().all(axis=None)


def test_export_escapes_formulas_and_overwrites_nothing(small_study, sheet):
    assert "\"'=Café" in sheet.read_text(encoding="utf-8")
    with pytest.raises(TopictideError, match="exists already"):
        small_study.export_labels(sheet)


def test_import_normalises_theme_spelling_and_ignores_empty_cells(small_study, sheet):
    sheet.write_text("consolidated,label,theme\n1,,Town\n3,,town\n")
    small_study.edit().import_sheet(sheet)
    assert [(topic.label, topic.theme) for topic in small_study.view().consolidated][::2] == [
        (label, "Town") for label in LABELS[::2]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("consolidated,label\n1,Fine\n99,Lost\n", "line 3: Run 1 has no consolidated topic 99"),
        ("consolidated,label\n1,Fine\nabc,Lost\n", "line 3: 'abc'"),
        ("consolidated,junk\n1,maybe\n", "true or false"),
        (f"consolidated,label\n1,Fine\n2,{'x' * 201}\n", "line 3: A label has at most"),
        ("id,name\n1,Fine\n", "column named consolidated"),
    ],
)
def test_invalid_sheet_changes_nothing(small_study, tmp_path, text, message):
    (path := tmp_path / "bad.csv").write_text(text)
    with pytest.raises(TopictideError, match=message):
        small_study.edit().import_sheet(path)
    assert small_study.view().edits == []


def test_change_to_a_topic_of_another_run_raises_an_error(small_study, sheet):
    small_study.run(topics=2, plain=True, seed=1, threshold=1)
    assert small_study.edit().import_sheet(sheet) == 0
    sheet.write_text("consolidated,label\n1,Changed\n")
    with pytest.raises(TopictideError, match="--run"):
        small_study.edit().import_sheet(sheet)
    assert small_study.edit(1).import_sheet(sheet) == 1
