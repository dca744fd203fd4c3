"""Removal of the HTML tags, entities and escapes that exports add to a post's text."""

import ast
import html
from html.entities import html5

import polars as pl

# Re-exported text is escaped repeatedly. The semicolon is required, since "&copy=1" is part of a URL.
_ENTITY = r"&(?:amp;)*(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"
_BREAK_TAG = r"(?i)<br\s*/?>|</(?:p|div|li|blockquote|h[1-6])>"
_ANY_TAG = "<[^>]*>"
# Only well-formed, common tags are removed from plain text, so that "a <b and c> d" is preserved.
_TAG_NAMES = "a|b|i|u|p|em|strong|span|div|img|ul|ol|li|blockquote|h[1-6]"
_COMMON_TAG = rf"""(?i)</?(?:{_TAG_NAMES})(?:\s+[\w-]+=(?:"[^"]*"|'[^']*'))*\s*/?>"""
_MISSING_TEXTS = ["", "[deleted]", "[removed]", "[deleted by user]", "[ Removed by Reddit ]"]
# The repr of bytes, which a Python script writes to CSV for text.encode("utf-8").
_BYTE_ESCAPE = r"\\[\\'nrt]|\\x[0-9a-f]{2}"
_BYTES_LITERAL = rf"""^b(?:'(?:[ -&(-\[\]-~]|{_BYTE_ESCAPE})*'|"(?:[ !#-\[\]-~]|{_BYTE_ESCAPE})*")$"""


def clean_text(texts: pl.Series, is_html: bool = False, has_escaped_line_breaks: bool = False) -> pl.Series:
    """Return `texts` without markup. A text that is blank or a deletion placeholder becomes null."""
    texts = _decode_bytes_literals(texts)
    indices = texts.str.contains(r"[&<\r\\]" if has_escaped_line_breaks else r"[&<\r]").arg_true()
    if len(indices):
        texts = texts.clone().scatter(indices, _remove_markup(texts[indices], is_html, has_escaped_line_breaks))
    return nullify_blanks(texts, _MISSING_TEXTS)


def nullify_blanks(values: pl.Series, blanks: list[str]) -> pl.Series:
    """Strip whitespace from `values`, and replace those in `blanks` by null."""
    values = values.str.strip_chars()
    is_blank = values.is_in(blanks)
    return values.scatter(is_blank.arg_true(), None) if is_blank.any() else values


def _decode_bytes_literals(texts: pl.Series) -> pl.Series:
    if not texts.head(20).str.contains(_BYTES_LITERAL).any():
        return texts
    indices = texts.str.contains(_BYTES_LITERAL).arg_true()
    decoded_texts = [ast.literal_eval(literal).decode(errors="replace") for literal in texts[indices]]
    return texts.clone().scatter(indices, decoded_texts)


def _remove_markup(texts: pl.Series, is_html: bool, has_escaped_line_breaks: bool) -> pl.Series:
    if texts.str.contains("<", literal=True).any():
        texts = texts.str.replace_all(_BREAK_TAG, "\n").str.replace_all(_ANY_TAG if is_html else _COMMON_TAG, "")
    replacements = {"\r\n": "\n"}
    if has_escaped_line_breaks:
        replacements["\\n"] = "\n"
    for entity in texts.str.extract_all(_ENTITY).explode().drop_nulls().unique():
        replacements[entity] = _decode_entity(entity)
    # Longest first, so that "&amp;lt;" takes precedence over "&amp;".
    patterns = sorted(replacements, key=len, reverse=True)
    return texts.str.replace_many(patterns, [replacements[pattern] for pattern in patterns], leftmost=True)


def _decode_entity(entity: str) -> str:
    while entity.startswith("&amp;") and entity != "&amp;":
        entity = "&" + entity.removeprefix("&amp;")
    if entity.startswith("&#"):
        return html.unescape(entity)
    return html5.get(entity.removeprefix("&"), entity)
