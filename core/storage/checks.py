"""Blind checks: classes that the user assigned to posts without seeing the model's prediction.

A scheme is the set of classes that a check uses: `SENTIMENT_SCHEME`, or the name of a model with custom classes.
"""

from topictide.core.storage.catalogue import Catalogue

SENTIMENT_SCHEME = "sentiment"


def read_checks(catalogue: Catalogue, scheme: str = SENTIMENT_SCHEME) -> dict[int, str]:
    """Return the class name by post number, oldest check first. It is empty for a skipped post."""
    return dict(catalogue.query("SELECT post, class FROM checks WHERE scheme = ? ORDER BY rowid", scheme))


def list_check_schemes(catalogue: Catalogue) -> list[str]:
    """Return the schemes that have checks, the most recently used first."""
    return [name for (name,) in catalogue.query("SELECT scheme FROM checks GROUP BY scheme ORDER BY max(rowid) DESC")]


def save_check(catalogue: Catalogue, scheme: str, post_number: int, class_name: str | None) -> None:
    """Store a check, or delete it if `class_name` is None."""
    if class_name is None:
        catalogue.query("DELETE FROM checks WHERE scheme = ? AND post = ?", scheme, post_number)
    else:
        catalogue.insert("checks (scheme, post, class)", [(scheme, post_number, class_name)])
