import csv
import os
import re
from random import Random

import pytest
from rich.cells import cell_len

from topictide.tui.palette import LIGHT_THEME


async def test_topic_and_slice_selection_persist_across_tabs(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("3", "right", "right", "right", "slash")
        await driver.submit_text("ferry")
        await driver.press_keys("down", "3")
        week = re.search(r"Week of \d+ \w+ 2024", driver.screen_text)[0]
        for key in "356":
            await driver.press_keys(key)
            assert "Island ferry" in driver.cursor_row
        assert week in driver.screen_text


async def test_topic_post_list_is_exact_searchable_and_exportable(stored_study, open_app, tmp_path):
    async with open_app(stored_study) as driver:
        await driver.press_keys("5", "home", "enter")
        posts = stored_study.table("posts", consolidated=driver.app.workspace.selected_topic.id)
        await driver.wait_until(f" {len(posts)} posts\n")
        await driver.press_keys("slash")
        await driver.submit_text("THE a")
        matches = [text for text in posts["text"] if "the" in text.lower() and "a" in text.lower()]
        assert 0 < len(matches) < len(posts)
        await driver.wait_until(f" {len(matches)} posts\n")
        await driver.press_keys("s", "enter")
    with (tmp_path / "posts.csv").open(encoding="utf-8-sig", newline="") as file:
        assert sorted(row["text"].lstrip("'") for row in csv.DictReader(file)) == sorted(matches)


async def test_trends_band_opens_the_posts_that_it_counts(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("6", "c", "right", "tab", "tab", "end")
        assert "Leisure" in driver.cursor_row
        themes = stored_study.table("themes", theme="Leisure", where="slice=2024-03-10")
        assert f" {themes['posts'].item()} " in driver.cursor_row
        await driver.press_keys("enter")
        await driver.wait_until(f" {themes['posts'].item()} posts\n")


async def test_heatmap_cursor_score_matches_links_table(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("4", *["up"] * 8, *["left"] * 8, "down", "right")
        links = stored_study.table("links", where=["slice=2024-03-10", "source=1", "target=1"])
        assert f"Score {links['score'].item():.2f}  {links['kind'].item()}" in driver.screen_text


async def test_mouse_selects_tabs_and_rows(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.pilot.click(offset=(driver.screen_text.index("Label"), 0))
        await driver.wait_until("labelled")
        line = next(number for number, text in enumerate(driver.screen_text.splitlines()) if "Football" in text)
        await driver.pilot.click(offset=(20, line))
        assert driver.app.workspace.selected_topic.label == "Football"


async def test_command_palette_runs_screen_actions(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("5", "home", "ctrl+p", *"as junk")
        await driver.wait_until("take the mark off")
        await driver.press_keys("enter")
        await driver.wait_until(lambda: stored_study.table("consolidated")["junk"].sum() == 1)


async def test_theme_persists_across_sessions(open_app):
    async with open_app() as driver:
        await driver.press_keys("T")
    async with open_app() as driver:
        assert driver.app.theme == LIGHT_THEME.name


UNSAFE_TEXT = "[/quote] [sic] [@click=app.quit]x[/] \x1b]0;title\x07 \x9b31m \u202e"


async def test_markup_and_escape_sequences_are_sanitised_on_every_screen(
    open_app, new_study, write_posts, weekly_posts
):
    rows = [(time, f"{UNSAFE_TEXT} {text}") for time, text in weekly_posts(*[{"ferry": 30, "rent": 30}] * 4)]
    study = new_study(write_posts([*rows, (UNSAFE_TEXT, "x")], name="[bold]\x1b[2J.csv"), topics=2)
    study.edit().set(1, label=UNSAFE_TEXT, theme=UNSAFE_TEXT, note=UNSAFE_TEXT)
    async with open_app(study, size=(200, 40)) as driver:
        key_sequences = (["1"], ["down", "down", "enter"], ["2"], ["3"], ["enter"], ["4"], ["5"], ["v"], ["5", "m"])
        for keys in (*key_sequences, ["escape", "l"], ["escape", "6"], ["tab", "tab"], ["slash", *"[sic]", "enter"]):
            await driver.press_keys(*keys)
            await driver.wait_until("[/quote] [sic]")
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", driver.screen_text)
        await driver.press_keys("1")
        assert "[bold]\ufffd[2J.csv" in driver.screen_text


@pytest.mark.parametrize(
    ("weeks", "options", "size"),
    [
        ([{"ferry": 40, "rent": 40}, {}, {"ferry": 3}, {"ferry": 40, "match": 40}], {"topics": 3}, (80, 24)),
        ([{"ferry": 40, "rent": 40}], {"slice": "all", "topics": 2}, (200, 60)),
        ([{"ferry": 60, "rent": 60, "match": 60}] * 3, {"slice": "day", "link": "best-match"}, (31, 9)),
    ],
    ids=["a gap and a tiny week", "one slice", "a tiny terminal"],
)
@pytest.mark.parametrize("plain", [False, True], ids=["measured", "plain"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("TOPICTIDE_FUZZ", 1))))
async def test_random_keys_preserve_layout_and_study_invariants(
    open_app, new_study, write_posts, weekly_posts, weeks, options, size, seed, plain, monkeypatch
):
    study = new_study(write_posts(weekly_posts(*weeks)), plain=plain, **options)
    random = Random(seed)
    monkeypatch.chdir(study.folder.parent)
    keys = [
        *"1345634577788ltmxuUvRofwcNgba",
        "left_square_bracket",
        "slash",
        "plus",
        "minus",
        "question_mark",
        "right_square_bracket",
        "tab",
        "end",
    ]
    keys += ["up", "down", "left", "right", "enter", "escape"] * 3
    async with open_app(study, size=size) as driver:
        for key in random.choices(keys, k=150):
            await driver.press_keys(key)
            assert all(cell_len(strip.text) == size[0] for strip in driver.strips)
            if driver.app.active_tab == "Runs":
                await driver.press_keys("3")
    if plain:
        assert study.table("volumes").groupby("slice")["share"].sum().round(6).eq(1).all()
    else:
        view = study.view()
        assert sum(topic.share for topic in view.consolidated) + view.unassigned_share == pytest.approx(1)


async def test_synchronous_worker_result_does_not_reenter_drawing(stored_study, open_app, monkeypatch):
    async def run_synchronously(function, *arguments, **keywords):
        return function(*arguments, **keywords)

    monkeypatch.setattr("asyncio.to_thread", run_synchronously)
    async with open_app(stored_study) as driver:
        for key, expected_text in {"2": "Press 3", "3": "Typical posts", "4": "Threshold", "5": "labelled"}.items():
            await driver.press_keys(key)
            await driver.wait_until(expected_text)
