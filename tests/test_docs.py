"""The manual's commands and Python examples work. Each page runs in a directory with the files that it refers to."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

from benchmarks.terminal import Terminal
from topictide.core import Study
from topictide.core.tables.registry import TABLES
from topictide.sample_data import get_sample_path
from topictide.tui.cli.main import topictide as commands

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
EXAMPLES = {
    name: blocks
    for name, page in PAGES.items()
    if (blocks := re.findall(r"^```(sh|python)\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch, topictide, write_posts, stance_rows):
    monkeypatch.chdir(tmp_path)
    posts = pl.read_csv(get_sample_path(), infer_schema=False).filter(pl.col("time") < "2024-04-28")
    posts.filter(pl.col("time") < "2024-04-21").write_csv("posts.csv")
    posts.filter(pl.col("time") > "2024-04-21").write_csv("later.csv")
    write_posts(stance_rows[:240], ("text", "label"), "labelled.csv")
    write_posts(stance_rows[240:], ("text", "label"), "test.csv")
    if "--study my-study" not in PAGES[page] and "Study(" not in PAGES[page]:
        with Study("my-study") as study:
            study.run("posts.csv")
    namespace = {}
    example_count = 0
    for language, block in EXAMPLES[page]:
        if language == "python":
            exec(block, namespace)
            example_count += 1
            continue
        for line in block.splitlines():
            if line.startswith("topictide"):
                run_example_command(shlex.split(line, comments=True)[1:], topictide)
                example_count += 1
    assert example_count


def run_example_command(arguments, run_command):
    opens_app = not arguments or arguments[0] in ("open", "demo")
    if opens_app:
        with Terminal("-m", "topictide.tui.cli", *arguments, size=(100, 30)) as terminal:
            terminal.wait_for_text("help")
    elif "bert" not in arguments or find_spec("peft"):
        run_command(*arguments)


def test_every_command_option_and_table_is_documented():
    manual = "".join(PAGES.values())
    flags = {
        flag
        for command in commands.commands.values()
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("-")
    }
    expected_terms = [*(f"topictide {name}" for name in commands.commands), *flags, *(f"`{name}`" for name in TABLES)]
    assert [term for term in expected_terms if term not in manual] == []


def list_heading_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_relative_links_resolve():
    for name, page in PAGES.items():
        directory = ROOT if name == "README.md" else ROOT / "docs"
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page):
            path = directory / (target or name)
            assert path.is_file(), (name, target)
            assert not anchor or anchor in list_heading_anchors(path), (name, anchor)


@pytest.mark.parametrize(
    ("prefix", "expected"), [("sc", "score"), ("show study turn", "turning-points"), ("run --method sl", "sliding")]
)
def test_shell_completes_commands_tables_and_choices(prefix, expected, monkeypatch, topictide):
    assert "complete -o nosort -F _topictide_completion topictide" in topictide("completion", "bash").out
    monkeypatch.setenv("_TOPICTIDE_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"topictide {prefix}")
    monkeypatch.setenv("COMP_CWORD", str(len(prefix.split())))
    assert topictide().out.split() == [f"plain,{expected}"]
