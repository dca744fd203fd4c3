"""Themes and styles. Every colour is in the 256-colour palette, so terminals without true colour render the same."""

from dataclasses import dataclass
from functools import cache

from rich.color import Color
from rich.style import Style
from textual.theme import Theme

from topictide.core.config.palette import DARK_TOPIC_COLOURS, LIGHT_TOPIC_COLOURS

DARK_THEME = Theme(
    "tide-dark",
    primary="#5fafd7",
    accent="#ffaf5f",
    foreground="#dadada",
    background="#121212",
    surface="#1c1c1c",
    panel="#262626",
    error="#ff8787",
    dark=True,
)
LIGHT_THEME = Theme(
    "tide-light",
    primary="#005f87",
    accent="#af5f00",
    foreground="#1c1c1c",
    background="#ffffff",
    surface="#eeeeee",
    panel="#e4e4e4",
    error="#af0000",
    dark=False,
)

BOLD = Style(bold=True)
# Replaces a colour ramp under NO_COLOR, from the lowest value to the highest.
SHADE_GLYPHS = "·░▒▓█"

_DARK_RAMP_COLOURS = (234, 236, 17, 54, 90, 126, 162, 168, 204, 209, 215, 221, 229)
_LIGHT_RAMP_COLOURS = (255, 195, 153, 117, 111, 75, 69, 33, 27, 26, 20, 19, 17)


@cache
def get_colour_style(foreground: int | None, background: int | None = None) -> Style:
    """Return the style for two indices into the 256-colour palette. None leaves that colour unset."""
    return Style.from_color(
        None if foreground is None else Color.from_ansi(foreground),
        None if background is None else Color.from_ansi(background),
    )


@dataclass(frozen=True)
class Palette:
    """The styles of one theme. Integers are indices into the 256-colour palette."""

    has_colour: bool  # False under NO_COLOR, where glyphs replace colours
    muted: Style
    rule: Style  # separators and axes
    key: Style  # key bindings
    accent: Style
    success: Style
    error: Style
    cursor: Style  # the background of the selected row
    active_tab: Style
    highlight: Style  # search matches and selected markers
    band: Style  # the background of a confidence band
    negative: Style
    positive: Style
    topic_colours: tuple[int, ...]
    ramp_colours: tuple[int, ...]  # the heatmap's scale, from the lowest score to the highest
    other_colour: int  # the "other" band of a stacked chart
    marker_colour: int  # the hatching of the selected band
    ramp_marker_colour: int  # the heatmap's cursor

    def get_topic_colour(self, topic_id: int) -> int:
        return self.topic_colours[topic_id % len(self.topic_colours)]

    def get_topic_style(self, topic_id: int) -> Style:
        return get_colour_style(self.get_topic_colour(topic_id))

    def get_series_style(self, series_index: int) -> Style:
        return self.get_topic_style(series_index) + BOLD

    def get_polarity_style(self, is_positive: bool) -> Style:
        """Return blue or orange, which colour-blind users can distinguish."""
        return self.positive if is_positive else self.negative


@cache
def get_palette(is_dark: bool, has_colour: bool) -> Palette:
    def select_style(dark_colour: int, light_colour: int) -> Style:
        return get_colour_style(dark_colour if is_dark else light_colour)

    accent = select_style(215, 130)
    return Palette(
        has_colour=has_colour,
        muted=select_style(246, 242),
        rule=select_style(239, 250),
        key=select_style(74, 24) + BOLD,
        accent=accent,
        success=select_style(114, 28),
        error=select_style(210, 124),
        cursor=get_colour_style(None, 237 if is_dark else 254),
        active_tab=(get_colour_style(233, 74) if is_dark else get_colour_style(231, 24)) + BOLD,
        highlight=accent + BOLD if has_colour else Style(bold=True, underline=True),
        band=get_colour_style(None, 236 if is_dark else 254),
        negative=select_style(209, 166),
        positive=select_style(117, 25),
        topic_colours=DARK_TOPIC_COLOURS if is_dark else LIGHT_TOPIC_COLOURS,
        ramp_colours=_DARK_RAMP_COLOURS if is_dark else _LIGHT_RAMP_COLOURS,
        other_colour=236 if is_dark else 253,
        marker_colour=231 if is_dark else 16,
        ramp_marker_colour=51 if is_dark else 202,
    )
