"""The colours of consolidated topics, shared by the app and the figures, as indices into the 256-colour palette."""

# Adjacent entries differ in both hue and lightness, since topics with consecutive ids are often stacked together.
# fmt: off
DARK_TOPIC_COLOURS = (
    74, 215, 71, 168, 141, 186, 37, 173, 111, 149, 175, 31, 221, 97, 79, 203, 153, 136, 213, 66, 217, 69, 157,
)
LIGHT_TOPIC_COLOURS = (
    32, 208, 28, 162, 98, 142, 30, 130, 69, 70, 132, 24, 178, 55, 36, 160, 67, 94, 170, 23, 174, 26, 35,
)
# fmt: on

_FIRST_CUBE_INDEX = 16


def convert_colour_to_hex(colour_index: int) -> str:
    """Return "#rrggbb" for an index from 16 to 231, which is the palette's 6 x 6 x 6 colour cube."""
    cube_index = colour_index - _FIRST_CUBE_INDEX
    levels = (cube_index // 36 % 6, cube_index // 6 % 6, cube_index % 6)
    channels = (55 + 40 * level if level else 0 for level in levels)
    return "#" + "".join(f"{channel:02x}" for channel in channels)
