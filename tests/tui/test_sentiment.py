import re

from topictide.core.storage.checks import read_checks
from topictide.sample_data import get_sample_path


async def test_largest_turning_point_is_explained_and_day_opens_its_posts(study, open_app):
    turning_point = study.table("turning-points").iloc[0]
    async with open_app(study) as driver:
        await driver.press_keys("7")
        await driver.wait_until("between topics")
        assert (
            turning_point["words"].split()[0] in driver.cursor_row
            and f"{turning_point['between']:+.3f}" in driver.screen_text
        )
        await driver.press_keys("right", "enter")
        days = study.table("sentiment").set_index("date")
        await driver.wait_until(f" {days['posts'].shift(-1)[turning_point['date']]:.0f} posts\n")


async def test_degree_keys_change_curve_and_readout_matches_table(study, open_app):
    async with open_app(study) as driver:
        await driver.press_keys("7")
        await driver.wait_until("between topics")
        degree = int(re.search(r"(?:Bernstein|spline) (\d+)", driver.screen_text)[1])
        await driver.press_keys("left_square_bracket", *["shift+left"] * 9)
        lower_degree = int(re.search(r"(?:Bernstein|spline) (\d+)", driver.screen_text)[1])
        assert lower_degree < degree
        assert f"curve {study.table('sentiment', degree=lower_degree)['curve'][0]:.3f}" in driver.screen_text


async def test_series_are_overlaid_and_exported(study, open_app, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with open_app(study, size=(140, 36)) as driver:
        await driver.press_keys("7", "f")
        await driver.submit_text("by group")
        await driver.wait_until("group=hills")
        await driver.press_keys("o")
        await driver.submit_text("party=D")
        assert "party" in driver.error_messages[0]
        await driver.press_keys("ctrl+u")
        await driver.submit_text("ferry")
        await driver.wait_until("“ferry”")
        await driver.press_keys("e", "enter")
        await driver.wait_until("Wrote sentiment.csv")
        await driver.press_keys("e", "enter")
        await driver.wait_until(lambda: any("exists already" in message for message in driver.error_messages))
    assert {line.split(",")[0] for line in (tmp_path / "sentiment.csv").read_text().splitlines()[1:]} == {
        "“ferry”",
        "group=hills",
        "group=harbour",
    }
    assert (tmp_path / "sentiment.png").read_bytes().startswith(b"\x89PNG")


async def test_group_counts_match_table_and_open_their_posts(study, open_app):
    first_row = study.table("groups", by="group").iloc[0]
    async with open_app(study) as driver:
        await driver.press_keys("6", "g", "b")
        await driver.submit_text("group")
        await driver.wait_until(f"{first_row['share']:.1%}")
        await driver.press_keys("enter")
        await driver.wait_until(f" {first_row['posts']} posts\n")


async def test_forecast_errors_match_table_and_insufficient_data_is_reported(study, open_app):
    async with open_app(study) as driver:
        await driver.press_keys("8")
        await driver.wait_until("naive baseline")
        assert f"{study.table('forecast-errors')['rmse'].min():.4f}" in driver.cursor_row
        await driver.press_keys("f")
        await driver.submit_text("whale")
        await driver.wait_until("needs 40 days")


async def test_blind_check_hides_scores_and_saves_each_key(study, open_app):
    async with open_app(study) as driver:
        await driver.press_keys("7", "c")
        await driver.wait_until("0 checked")
        assert not re.search(r"0\.\d\d", driver.screen_text)
        await driver.press_keys("1", "3", "space", "2", "u", "9")
        assert list(read_checks(study.catalogue).values()) == ["negative", "positive", ""]
        await driver.press_keys("enter")
        await driver.wait_until("Agrees on")
        assert "2 posts" in driver.screen_text


async def test_unscored_study_is_scored_from_the_app(new_study, open_app):
    async with open_app(new_study(get_sample_path(), no_sentiment=True, until="2024-03-30")) as driver:
        await driver.press_keys("7")
        await driver.wait_until("No post is scored yet")
        await driver.press_keys("s", "s")
        await driver.wait_until("Turning points")
        await driver.press_keys("5")
        await driver.wait_until("Sentiment: 0.")


async def test_run_comparison_and_sweep_are_displayed(stored_study, open_app):
    async with open_app(stored_study) as driver:
        await driver.press_keys("up")
        await driver.wait_until("automatic K")
        await driver.press_keys("a")
        await driver.wait_until("Sound topics")
        await driver.press_keys("escape", "c")
        await driver.wait_until("Welch")
        assert f"{stored_study.compare(1, 2)['first'][0]:.3f}" in driver.screen_text


async def test_export_form_writes_report(stored_study, open_app, tmp_path):
    async with open_app(stored_study) as driver:
        await driver.press_keys("E", "s", "enter")
        await driver.wait_until("report.html")
    assert "Island ferry" in (tmp_path / "export/report.html").read_text(encoding="utf-8")


async def test_scoring_form_rejects_unavailable_model(stored_study, open_app, monkeypatch):
    monkeypatch.setattr("topictide.core.embeddings.hub.find_spec", lambda _: None)
    async with open_app(stored_study) as driver:
        await driver.press_keys("7", "s", "s")
        await driver.wait_until(lambda: any("bert extra" in message for message in driver.error_messages))
        assert "Start scoring" in driver.screen_text
