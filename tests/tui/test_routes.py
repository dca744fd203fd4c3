import subprocess
import sys

from topictide.tui import routes
from topictide.tui.base import navigation
from topictide.tui.screens.corpus import CorpusScreen


def test_every_route_type_has_a_screen():
    route_types = {value for name, value in vars(navigation).items() if name.endswith("Route") and name != "Route"}
    assert set(routes._ROUTE_LOADERS) == route_types


def test_first_screens_import_no_numerical_library():
    code = "import sys, topictide.tui.app, topictide.tui.screens.start, topictide.tui.screens.runs; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8", check=True).stdout
    assert not {"numba", "numpy", "polars"} & set(output.split())


async def test_registered_tab_gets_a_key_and_a_help_entry(stored_study, open_app, monkeypatch):
    monkeypatch.setattr(routes, "TABS", [*routes.TABS, routes.Tab("Extra", CorpusScreen)])
    async with open_app(stored_study, size=(140, 50)) as driver:
        await driver.press_keys("9")
        assert "9 Extra" in driver.screen_text and "Intake" in driver.screen_text
        await driver.press_keys("question_mark")
        assert "Go to Extra" in driver.screen_text
