"""Write the screenshots in this directory, from a run on the synthetic sample: python docs/screenshots.py"""

import asyncio
import os
import tempfile
from pathlib import Path

from topictide.core import Study
from topictide.sample_data import get_sample_path
from topictide.tui.app import TopictideApp

LABELS_BY_WORD = {
    "rovers": ("Football", "Leisure"),
    "landlord": ("Rents", "Housing"),
    "headteacher": ("Schools", "Services"),
    "nurses": ("Hospital waits", "Services"),
    "ferry": ("Island ferry", "Transport"),
    "hustings": ("Mayoral election", "Politics"),
    "regatta": ("Regatta", "Leisure"),
    "seawall": ("The storm", "Weather"),
}
KEYS_BY_SCREENSHOT = {
    "label": ["5", "home", "o", "o", "o", "down", "down", "l", "tab"],
    "evolution": ["escape", "4", *["right_square_bracket"] * 3, "n", "n"],
    "trends": ["6", "tab", "down"],
    "sentiment": ["7", "down", "up"],
    "forecast": ["8"],
}


async def take_screenshots(study: Study) -> None:
    app = TopictideApp([str(study.folder)])
    async with app.run_test(size=(110, 32)) as pilot:
        await pilot.pause(2)
        for name, keys in KEYS_BY_SCREENSHOT.items():
            for key in keys:
                await pilot.press(key)
                await pilot.pause(0.2)
                await app.screen.wait_for_workers()
            title = "topictide, on synthetic posts"
            Path(__file__).with_name(f"{name}.svg").write_text(app.export_screenshot(title=title, simplify=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ["XDG_DATA_HOME"] = data_directory
        study = Study(Path(data_directory, "synthetic-demo"))
        study.run(get_sample_path())
        for word, (label, theme) in LABELS_BY_WORD.items():
            topic, _ = study.view().search_topics(word)[0]
            study.edit().set(topic.id, label=label, theme=theme)
        asyncio.run(take_screenshots(study))
