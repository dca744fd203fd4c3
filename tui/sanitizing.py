"""Sanitising users' text for a terminal. All text that came from a file or the keyboard must pass through here."""

import re

from rich.style import Style
from rich.text import Text

# Control characters can start escape sequences, direction overrides reorder the line,
# and lone surrogates cannot be encoded.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_BREAKS_AND_TABS = re.compile(r"[\t\n\r]+")


def sanitize_text(text: str) -> str:
    """Replace unsafe characters with U+FFFD. Line breaks and tabs are kept."""
    return _UNSAFE_CHARACTERS.sub("\ufffd", text.replace("\r\n", "\n"))


def sanitize_line(text: object) -> str:
    """Like `sanitize_text`, but each run of line breaks and tabs becomes one space."""
    return sanitize_text(_LINE_BREAKS_AND_TABS.sub(" ", str(text)))


def make_plain_text(text: object, style: str | Style = "") -> Text:
    """Return `text` as one sanitised line that Rich does not parse as markup."""
    return Text(sanitize_line(text), style)
