"""Extraction of selected fields from JSON records as string columns.

msgspec skips other fields without constructing them, which is several times as fast as polars or pyarrow on tweets.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import polars as pl

from topictide.core.ingestion.json_splitting import parse_lenient_json
from topictide.core.ingestion.platforms import REFERENCES_FIELD, RETWEETED_PREFIX

FieldPath = tuple[str, ...]  # The keys from a record to one of its values.
FieldTree = dict[str, "FieldTree"]  # Field paths merged by prefix. A leaf is an empty dict.


def build_field_tree(paths: Iterable[FieldPath]) -> FieldTree:
    tree: FieldTree = {}
    for path in paths:
        subtree = tree
        for key in path:
            subtree = subtree.setdefault(key, {})
    # The type distinguishes a retweet from a quote or a reply.
    if tree.get(REFERENCES_FIELD):
        tree[REFERENCES_FIELD]["type"] = {}
    return tree


def define_struct_type(tree: FieldTree) -> Any:
    """Return a msgspec struct type with the fields of `tree`, any of which may be missing or of an unexpected type."""
    fields = []
    for index, (key, subtree) in enumerate(tree.items()):
        field_type: Any = Any
        if subtree:
            struct_type = define_struct_type(subtree)
            list_type = list[struct_type] if key == REFERENCES_FIELD else list  # type: ignore[valid-type]
            field_type = struct_type | list_type | str | float | bool | None
        fields.append((_get_attribute_name(index), field_type, msgspec.field(default=None, name=key)))
    return msgspec.defstruct("Record", fields, gc=False)


def decode_records(records: list[bytes], decoder: msgspec.json.Decoder[Any]) -> list[Any]:
    """Return a struct for each record, or None for a record that is not a JSON object."""
    structs: list[Any] = []
    remaining_records = iter(records)
    while len(structs) < len(records):
        try:
            # After an error, extend() has kept the earlier results and the iterator is past the invalid record.
            structs.extend(map(decoder.decode, remaining_records))
        except msgspec.DecodeError, UnicodeError:
            structs.append(_decode_invalid_record(records[len(structs)], decoder))
    return structs


def extract_columns(structs: list[Any], tree: FieldTree, prefix: str = "") -> Iterator[pl.Series]:
    """Yield a string column for each leaf of `tree` that is set in any struct. Its name is `prefix` + dotted path."""
    for index, (key, subtree) in enumerate(tree.items()):
        attribute = _get_attribute_name(index)
        values = [getattr(struct, attribute, None) for struct in structs]
        # any() is a fast path: it usually stops at the first value.
        if not any(values) and values.count(None) == len(values):
            continue
        if key == REFERENCES_FIELD and subtree:
            type_attribute = _get_attribute_name(list(subtree).index("type"))
            retweeted = [_find_retweeted(references, type_attribute) if references else None for references in values]
            yield from extract_columns(retweeted, subtree, RETWEETED_PREFIX)
        elif subtree:
            yield from extract_columns(values, subtree, f"{prefix}{key}.")
        else:
            yield _build_string_column(prefix + key, values)


def _get_attribute_name(field_index: int) -> str:
    """Name a struct attribute by its index, since a JSON key need not be a Python identifier."""
    return f"field{field_index}"


def _decode_invalid_record(record: bytes, decoder: msgspec.json.Decoder[Any]) -> Any:
    try:
        return decoder.decode(json.dumps(parse_lenient_json(record), ensure_ascii=False).encode(errors="replace"))
    except msgspec.DecodeError:
        return None


def _find_retweeted(references: Any, type_attribute: str) -> Any:
    if isinstance(references, list):
        for reference in references:
            if getattr(reference, type_attribute) == "retweeted":
                return reference
    return None


def _build_string_column(name: str, values: list[Any]) -> pl.Series:
    value_types = set(map(type, values)) - {type(None)}
    if value_types == {str}:
        return pl.Series(name, values, pl.String)
    if value_types <= {str, int}:
        return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
    return pl.Series(name, [_format_value(value) for value in values], pl.String)


def _format_value(value: Any) -> str | None:
    if isinstance(value, list):
        # Chat exports store formatted text as a list of strings and {"text": ...} objects.
        fragments = (item.get("text") if isinstance(item, dict) else item for item in value)
        return " ".join(fragment.strip() for fragment in fragments if isinstance(fragment, str))
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None or isinstance(value, dict) else str(value)
