"""The style that all figures share, and rendering a figure to SVG and PNG."""

import io
import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib import dates, font_manager
from matplotlib.figure import Figure

from topictide.core.config.palette import LIGHT_TOPIC_COLOURS, convert_colour_to_hex

FIGURE_WIDTH_INCHES = 7.2  # the text width of a printed page
GREY = "#6c6c6c"
LIGHT_GREY = "#e4e4e4"
TEXT_COLOUR = "#1c1c1c"
POSITIVE_COLOUR = convert_colour_to_hex(25)
NEGATIVE_COLOUR = convert_colour_to_hex(166)
# One per series, so that lines can be distinguished without colour.
LINE_STYLES = ("-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)), (0, (9, 2)), (0, (3, 1, 1, 1, 1, 1)))
MISSING_FONT_WARNING = (
    "No installed font has some characters in the figures, so they show as boxes. For Chinese, install Noto Sans CJK "
    "(on Debian and Ubuntu: apt install fonts-noto-cjk), and export again."
)

# In order of preference.
_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "Droid Sans Fallback",
)
_RC_PARAMS: dict[Any, Any] = {
    # Users' text must not be parsed as TeX.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    "hatch.linewidth": 0.5,
    "figure.constrained_layout.use": True,
    # Glyphs are stored as outlines, so that the file looks the same where the font is missing.
    "svg.fonttype": "path",
    "svg.hashsalt": "topictide",
}
_PNG_DPI = 220
# matplotlib's rcParams are global to the process.
_rc_params_lock = threading.Lock()


class FigureDefinition(NamedTuple):
    """A figure that has not been drawn yet. `render_figure` calls `draw` with the shared style applied."""

    name: str  # the stem of its files
    caption: str
    draw: Callable[[], Figure]


class RenderedFigure(NamedTuple):
    files: dict[str, bytes]  # by suffix
    has_missing_glyphs: bool


def get_topic_colour(topic_id: int) -> str:
    """Return the topic's colour in the app's light theme, as "#rrggbb"."""
    return convert_colour_to_hex(LIGHT_TOPIC_COLOURS[topic_id % len(LIGHT_TOPIC_COLOURS)])


def convert_days_to_datetimes(days: Any) -> Any:
    """Convert a day number since 1970-01-01, or an array of them, to datetime64."""
    return np.asarray(days).astype("datetime64[D]")


def configure_date_axis(axes: Any) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    # Each list has one format per tick level: years, months, days, hours, minutes and seconds.
    formatter = dates.ConciseDateFormatter(
        locator,
        formats=["%Y", "%b", "%d %b", "%d %b", "%d %b", "%d %b"],
        zero_formats=["", "%Y", "%d %b", "%d %b", "%d %b", "%d %b"],
        offset_formats=["", "%Y", "%Y", "%Y", "%Y", "%Y"],
    )
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(formatter)
    axes.margins(x=0)


def format_percent_tick(value: float, _position: object) -> str:
    return f"{100 * value:g}%"


def replace_unprintable_characters(text: str) -> str:
    """Replace each control or otherwise unprintable character with a space."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def truncate_text(text: str, width: int) -> str:
    """Return `text` as one line of at most `width` columns, where a CJK character takes two."""
    text = " ".join(replace_unprintable_characters(text).split())
    end_columns = np.cumsum([2 if ord(character) > 0x2E7F else 1 for character in text])
    if not text or end_columns[-1] <= width:
        return text
    return text[: end_columns.searchsorted(width - 1, "right")].rstrip() + "…"


def _find_chinese_font() -> str | None:
    installed_names = font_manager.get_font_names()
    return next((name for name in _CHINESE_FONTS if name in installed_names), None)


@cache
def _find_font_families() -> list[str]:
    if not _find_chinese_font():
        # matplotlib caches its font list on disk, and would miss a font installed after `MISSING_FONT_WARNING`.
        cached_paths = {font.fname for font in font_manager.fontManager.ttflist}
        for path in set(font_manager.findSystemFonts()) - cached_paths:
            with suppress(OSError, RuntimeError, ValueError):
                font_manager.fontManager.addfont(path)
    chinese_font = _find_chinese_font()
    return ["DejaVu Sans", chinese_font] if chinese_font else ["DejaVu Sans"]


@contextmanager
def _apply_style() -> Iterator[None]:
    # A Chinese font may have no bold face, for which matplotlib would log a warning at every title.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with _rc_params_lock, mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(_RC_PARAMS | {"font.family": _find_font_families()})
        yield


def render_figure(definition: FigureDefinition, suffixes: Sequence[str] = ("svg", "png")) -> RenderedFigure:
    """Draw the figure once, and encode it in each of the formats `suffixes`."""
    files = {}
    with _apply_style(), warnings.catch_warnings(record=True, action="always") as caught_warnings:
        figure = definition.draw()
        for suffix in suffixes:
            # Without a date, the same figure always gives the same bytes.
            metadata = {"Date": None} if suffix == "svg" else None
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix, dpi=_PNG_DPI, metadata=metadata)
            files[suffix] = buffer.getvalue()
            # Later formats reuse the layout, which takes half of the rendering time.
            figure.set_layout_engine("none")
    has_missing_glyphs = any("missing from" in str(warning.message) for warning in caught_warnings or ())
    return RenderedFigure(files, has_missing_glyphs)
