import csv
import json
import os
import re
import shutil
from html.parser import HTMLParser

import pandas as pd
import pytest

from topictide.core import Study, TopictideError
from topictide.core.export import style, topic_figures
from topictide.core.export.methods_text import build_methods_text
from topictide.core.tables.registry import TABLES
from topictide.sample_data import get_sample_path

LABELS = ["=1+1", "<b>bold</b><script>alert(1)</script>", r"$5 to $6 \frac{", "_渡轮"]
FIGURE_NAMES = (
    "volume evolution topics-lasting topics-short-lived themes continuity sentiment group-curves group-words forecast"
)


class ReportParser(HTMLParser):
    """Collects a report's tag names, text nodes and referenced URLs."""

    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.urls = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.urls += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def labelled_study(sample_study, tmp_path_factory):
    with Study(shutil.copytree(sample_study, tmp_path_factory.mktemp("labelled") / "study")) as study:
        for topic, label in zip(study.view().largest_topics, LABELS, strict=False):
            study.edit().set(topic.id, label=label, theme=label)
        yield study


@pytest.fixture(scope="module")
def export_directory(labelled_study, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export") / "out"
    labelled_study.export(directory, by="group", title="<i>Port</i> Merrow")
    return directory


@pytest.fixture
def small_study(new_study, write_posts, weekly_posts):
    rows = [(*row, "someone", "a note") for row in weekly_posts({"ferry": 30, "rent": 30})]
    rows.append(("", "ferry undated secret", "", ""))
    return new_study(write_posts(rows, ("time", "text", "author", "remark")), topics=2)


def test_export_writes_every_table_and_figure(labelled_study, export_directory):
    assert {path.stem for path in export_directory.glob("tables/*.csv")} == {*TABLES, "group-sentiment"}
    expected_file_names = {f"{name}.{suffix}" for name in FIGURE_NAMES.split() for suffix in ("svg", "png")}
    assert {path.name for path in export_directory.glob("figures/*")} == expected_file_names
    exported_scores = pd.read_csv(export_directory / "tables/volumes.csv")["sentiment"].tolist()
    assert exported_scores == pytest.approx(labelled_study.table("volumes")["sentiment"].tolist(), nan_ok=True)


def test_csv_has_a_byte_order_mark_and_escapes_formulas(export_directory):
    assert (export_directory / "tables/labels.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (export_directory / "tables/consolidated.csv").open(encoding="utf-8-sig") as file:
        assert {row["label"] for row in csv.DictReader(file)} == {"", "'=1+1", *LABELS[1:]}


def test_report_escapes_markup_and_embeds_every_figure(export_directory):
    report = ReportParser(export_directory / "report.html")
    assert {*LABELS, "<i>Port</i> Merrow"} <= set(report.texts)
    assert not report.tags & {"b", "script", "link"}
    assert len(report.urls) == len(FIGURE_NAMES.split())
    assert all(url.startswith("data:") for url in report.urls)


def test_report_replaces_control_characters_and_omits_empty_sections(small_study, tmp_path):
    small_study.export(tmp_path / "out", title="Port\x1b\u202eMerrow {{ 1 + 1 }}")
    report = ReportParser(tmp_path / "out/report.html")
    assert "Port  Merrow {{ 1 + 1 }}" in report.texts
    assert "Topics" in report.texts
    assert "Forecast" not in report.texts


def test_figures_do_not_parse_labels_as_tex(labelled_study):
    definition = topic_figures.define_stacked_figure(labelled_study.view(), "Themes")
    figures = []

    def draw_and_record_figure():
        figures.append(definition.draw())
        return figures[0]

    style.render_figure(definition._replace(draw=draw_and_record_figure), ["svg"])
    texts = figures[0].axes[0].get_legend().get_texts()
    assert [text.get_text() for text in texts[:2]] == ["other topics", "no topic"]
    assert len(texts[2:]) == len(LABELS)
    assert not any(text.get_parse_math() for text in texts)
    assert any(LABELS[2] in text.get_text() for text in texts)


@pytest.mark.parametrize(
    ("day_count", "expected_labels"), [(70, ["01 May", "15 May", "01 Jun"]), (150, ["May", "Jun", "Jul"])]
)
def test_date_axis_labels_days_or_months_with_the_year_as_offset(day_count, expected_labels):
    figure = topic_figures.define_volume_figure(dict.fromkeys(range(18380, 18380 + day_count), 1)).draw()
    figure.draw_without_rendering()
    axis = figure.axes[0].xaxis
    assert [label.get_text() for label in axis.get_ticklabels()[:3]] == expected_labels
    assert axis.get_offset_text().get_text() == "2020"


def test_rendering_detects_a_missing_chinese_font(labelled_study, monkeypatch):
    monkeypatch.setattr(style, "_find_font_families", lambda: ["DejaVu Sans"])
    chinese_figure = topic_figures.define_stacked_figure(labelled_study.view(), "Themes")
    assert style.render_figure(chinese_figure, ["png"]).has_missing_glyphs
    assert not style.render_figure(topic_figures.define_volume_figure({1: 2, 3: 4}), ["png"]).has_missing_glyphs


def test_post_text_and_authors_are_exported_only_with_text(small_study, tmp_path):
    remarks = small_study.export(tmp_path / "default")
    assert len(remarks) == 2
    assert remarks[0].startswith("The run has only 60 posts")
    assert remarks[1].startswith("Left out forecast-errors, forecast. A forecast needs 40 days")
    text_paths = [path for path in (tmp_path / "default").rglob("*.*") if path.suffix != ".png"]
    exported_text = "".join(path.read_text(encoding="utf-8") for path in text_paths)
    post_texts = small_study.table("posts")["text"].tolist()
    assert not any(text in exported_text for text in (*post_texts, "undated secret", "someone", "a note"))
    assert sorted(pd.read_csv(tmp_path / "default/tables/posts.csv")["line"]) == list(range(2, 62))

    small_study.export(tmp_path / "full", with_text=True, format="parquet")
    assert pd.read_parquet(tmp_path / "full/tables/posts.parquet")["text"].tolist() == post_texts


def test_overwriting_is_opt_in_and_a_failed_export_changes_no_file(small_study, tmp_path, monkeypatch):
    output_directory = tmp_path / "out"
    conflicting_path = output_directory / "figures/volume.png"
    conflicting_path.parent.mkdir(parents=True)
    conflicting_path.write_text("mine")
    (output_directory / "notes.txt").write_text("notes")
    paths_before = set(tmp_path.rglob("*"))
    with pytest.raises(TopictideError, match=r"volume\.png exists already"):
        small_study.export(output_directory)
    with monkeypatch.context() as patch:
        patch.setattr("topictide.core.export.bundle.render_report", lambda **_: 1 / 0)
        for directory in (output_directory, tmp_path / "new"):
            with pytest.raises(ZeroDivisionError):
                small_study.export(directory, overwrite=True)
    assert set(tmp_path.rglob("*")) == paths_before
    assert conflicting_path.read_text() == "mine"

    small_study.export(output_directory, overwrite=True)
    assert conflicting_path.read_bytes().startswith(b"\x89PNG")
    assert (output_directory / "notes.txt").read_text() == "notes"


def test_run_of_one_slice_exports_its_stack_by_period(new_study, tmp_path):
    new_study(get_sample_path(), slice="all").export(tmp_path / "out")
    report_text = "".join(ReportParser(tmp_path / "out/report.html").texts)
    assert "the posts with no topic. Other topics have the rest of each week's posts" in report_text


def test_methods_text_describes_chinese_segmentation(write_posts, new_study):
    view = new_study(write_posts([("2024-03-04", f"渡轮晚点 {number}") for number in range(9)])).view()
    assert "Chinese was split into words" in build_methods_text(view, None, None, "1")


def test_settings_reproduce_the_run_and_appear_in_the_methods_text(new_study, tmp_path, topictide, fitted_tables):
    path = shutil.copy(get_sample_path(), tmp_path)
    options = {
        "method": "sliding",
        "topics": 9,
        "until": "2024-03-23",
        "where": "sentiment=negative",
        "stop_words": "ferry",
    }
    study = new_study(path, timezone="Europe/Paris", threshold=0.25, seed=3, **options)
    study.export(tmp_path / "out")
    settings_path = tmp_path / "out/settings.json"
    reproduced_study = new_study()
    topictide("run", "--settings", settings_path, "--study", reproduced_study.folder)
    assert fitted_tables(reproduced_study) == fitted_tables(study)
    assert json.loads(settings_path.read_text())["versions"]["topictide"] in topictide("--version").out
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert re.search(
        r"sentiment=negative.*Europe/Paris.*9 topics a slice by Sliding.*seed was 3.*exceeded 0\.25", report
    )
    assert "Chinese was split" not in report
    shutil.copy(get_sample_path("zh"), path)
    assert (
        "has changed since"
        in topictide("run", "--settings", settings_path, "--study", tmp_path / "third", status=1).err
    )
    assert "not a settings.json" in topictide("run", "--settings", tmp_path / "out/report.html", status=1).err


@pytest.mark.parametrize("options", [{}, {"with_text": True}])
def test_exported_files_contain_no_local_path(small_study, tmp_path, options):
    output_directory = tmp_path / "out"
    small_study.export(output_directory, **options)
    assert pd.read_csv(output_directory / "tables/dropped.csv")["file"].tolist() == ["posts0.csv"]
    files = [path for path in output_directory.rglob("*") if path.is_file()]
    assert [path.name for path in files if tmp_path.name.encode() in path.read_bytes()] == []


def test_settings_locate_an_input_outside_the_export_directory(small_study, tmp_path, new_study):
    output_directory = tmp_path / "far/away/out"
    small_study.export(output_directory)
    reproduced_study = new_study()
    reproduced_study.run(settings=output_directory / "settings.json")
    assert reproduced_study.table("topics").equals(small_study.table("topics"))


def test_staging_directory_of_another_host_is_removed_only_after_the_timeout(small_study, tmp_path):
    # No local process has this id, which is above Linux's limit.
    recent, abandoned = (tmp_path / f".topictide-export-9999999-{name}" for name in ("a" * 16, "b" * 16))
    recent.mkdir()
    abandoned.mkdir()
    os.utime(abandoned, (0, 0))
    small_study.export(tmp_path / "out")
    assert (recent.exists(), abandoned.exists()) == (True, False)
