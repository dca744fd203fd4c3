"""Validation and limits of the values of edits."""

from collections.abc import Iterable

from topictide.core.domain.edits import Edit
from topictide.core.errors import TopictideError, is_valid_utf8

# In characters, for each kind of edit whose value is free text.
MAX_TEXT_LENGTHS = {"label": 200, "theme": 200, "note": 5000}
# The number of top words that an edit and a row of a sheet store to identify their topic.
IDENTIFYING_WORD_COUNT = 10


def validate_value(kind: str, value: object) -> str | bool:
    """Return the value of a label, theme, note or junk mark, with its white space normalised."""
    if kind == "junk" and isinstance(value, bool):
        return value
    if kind not in MAX_TEXT_LENGTHS or not isinstance(value, str):
        raise TopictideError(f"Set label, theme or note to text, and junk to True or False; not {kind}={value!r}.")
    if not is_valid_utf8(value):
        raise TopictideError(f"The {kind} is not valid UTF-8. Set the terminal's encoding to UTF-8.")
    text = " ".join(value.split())
    if len(text) > MAX_TEXT_LENGTHS[kind]:
        raise TopictideError(f"A {kind} has at most {MAX_TEXT_LENGTHS[kind]:,} characters, and this has {len(text):,}.")
    return text


def collect_stop_words(edits: Iterable[Edit]) -> list[str]:
    """Return the stop words that the user has added for later runs, sorted."""
    return sorted({edit.value for edit in edits if edit.kind == "stop-word"})
