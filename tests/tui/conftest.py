import asyncio
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from topictide.core import Study
from topictide.tui.app import TopictideApp
from topictide.tui.base.screen import BaseScreen

# These limits only end a hang. No test asserts a duration.
WORKER_TIMEOUT_SECONDS = 120
MAX_POLL_COUNT = 2500


class AppDriver:
    """Sends keys to the app, and reads its screen."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    async def press_keys(self, *keys):
        await self.pilot.press(*keys)
        await self.wait_for_idle()

    async def submit_text(self, text):
        await self.press_keys(*text, "enter")

    async def wait_for_idle(self):
        await self.pilot.pause(0)
        if self.app.write_queue.is_busy:
            await asyncio.wait_for(self.app.write_queue.join(), WORKER_TIMEOUT_SECONDS)
            await self.pilot.pause(0)
        if isinstance(self.app.screen, BaseScreen):
            await asyncio.wait_for(self.app.screen.wait_for_workers(), WORKER_TIMEOUT_SECONDS)
        await self.pilot.pause(0)

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen_text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def cursor_row(self):
        return next(line for line in self.screen_text.splitlines()[1:] if "▶ " in line and "◀" not in line)

    @property
    def error_messages(self):
        return [notification.message for notification in self.app._notifications]

    async def wait_until(self, expected):
        """Wait until the screen contains the string `expected`, or the callable `expected` returns true."""
        for _ in range(MAX_POLL_COUNT):
            await self.wait_for_idle()
            is_satisfied = expected in self.screen_text if isinstance(expected, str) else expected()
            if is_satisfied:
                return
            await asyncio.sleep(0.02)
        pytest.fail(f"Timed out waiting for {expected!r}:\n{self.screen_text}\n{self.error_messages}")


@pytest.fixture
def open_app():
    @asynccontextmanager
    async def run_app(*studies_or_paths, demo=None, size=(100, 30)):
        paths = [str(source.folder if isinstance(source, Study) else source) for source in studies_or_paths]
        # App.run sets this task factory, but App.run_test does not.
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        async with TopictideApp(paths, demo).run_test(size=size) as pilot:
            driver = AppDriver(pilot)
            await driver.wait_until(lambda: not pilot.app.workspace or pilot.app.workspace.is_ready)
            yield driver

    return run_app


@pytest.fixture
def stored_study(tmp_path, monkeypatch):
    """A copy of the stored study: ten weeks and eight topics, the same on every machine."""
    monkeypatch.chdir(tmp_path)
    study = Study(shutil.copytree(Path(__file__).parents[1] / "studies/format-2/synthetic", "synthetic"))
    yield study
    study.close()
