import re

import pytest

from topictide.core.storage.runs import find_run
from topictide.sample_data import get_sample_path
from topictide.tui.formatting import format_period_name
from topictide.tui.screens import trends as trends_screen


async def count_band_posts(driver):
    """Return the selected band's count in the legend, and the length of the list that Enter opens."""
    legend_count = re.search(r"([\d,]+)( \d\.\d\d)?\s*$", driver.cursor_row)[1]
    await driver.press_keys("enter")
    await driver.wait_until(lambda: driver.app.screen.TITLE == "Posts" and "so far" not in driver.screen_text)
    listed_count = driver.app.screen.get_row_count()
    await driver.press_keys("escape")
    return int(legend_count.replace(",", "")), listed_count


@pytest.mark.parametrize(("period_keys", "title"), [([], "Week of"), (["p"], "March 2024")])
async def test_enter_lists_the_posts_that_a_band_counts(study, open_app, period_keys, title):
    async with open_app(study, size=(80, 24)) as driver:
        await driver.press_keys("6", "c", "right", *period_keys, "home")
        if period_keys:
            await driver.press_keys("left")
        await driver.wait_until(title)
        for name in ("other topics", "no topic", "#"):
            assert name in driver.cursor_row
            legend_count, listed_count = await count_band_posts(driver)
            assert legend_count == listed_count > 0
            await driver.press_keys("down")


async def test_only_the_largest_topics_have_bands_and_the_shares_sum_to_one(study, open_app, monkeypatch):
    monkeypatch.setattr(trends_screen, "_MAX_SUBJECT_BANDS", 3)
    async with open_app(study, size=(80, 24)) as driver:
        await driver.press_keys("6")
        legend = "\n".join(line[44:] for line in driver.screen_text.splitlines()[3:])
    lasting_topics = study.table("consolidated").query("significant and active_slices >= 4")
    assert set(map(int, re.findall(r"#(\d+)", legend))) == set(lasting_topics.nlargest(3, "posts")["consolidated"])
    assert sum(map(float, re.findall(r"([\d.]+)%", legend))) == pytest.approx(100, abs=0.3)


async def test_run_of_one_slice_opens_by_a_period_and_p_cycles_it(new_study, open_app):
    study = new_study(get_sample_path(), slice="all")
    assert find_run(study.catalogue).slice_count == 1
    async with open_app(study, size=(80, 24)) as driver:
        await driver.press_keys("6")
        await driver.wait_until("Week of 3 Mar 2024")
        await driver.press_keys("right")
        assert "Week of 10 Mar 2024" in driver.screen_text
        for title in ("March 2024", "Q1 2024", "  2024 ·", "All posts", "Sun 10 Mar 2024"):
            await driver.press_keys("p")
            await driver.wait_until(title)


@pytest.mark.parametrize(("unit", "expected"), [("quarter", "Q4 2019"), ("year", "2019"), ("month", "October 2019")])
def test_period_names(unit, expected):
    assert format_period_name(unit, 18170) == expected
