"""Splitting of JSON into unparsed records, whether they are lines, one array, or arrays inside a wrapper object."""

import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictide.core.errors import TopictideError
from topictide.core.ingestion.csv_quoting import Offsets
from topictide.core.ingestion.decoding import MAX_RECORD_BYTES, make_record_size_error, skip_lines
from topictide.core.ingestion.json_brackets import OPEN_ARRAY, OPEN_OBJECT, Brackets, find_brackets
from topictide.core.ingestion.privacy import PRIVATE_CHAT_HEADER

JsonObject = dict[str, Any]
RecordPredicate = Callable[[JsonObject], bool]

# The preamble of a JSON document: comments, a code fence, or the variable assignment of a Twitter archive.
JSON_START = re.compile(rb'(?:\s|(?://|#|```)[^\n]*\n)*+(?:window\.[\w.]+\s*=\s*)?(?=\{\s*["}]|\[\s*[\[{\]])')
OBJECT_LINE = re.compile(rb'^[ \t\x1e]?\{\s*".*\}[ \t,]*\r?$', re.MULTILINE)

_MAX_RECORD_DEPTH = 5  # The deepest level that is searched for objects with the fields of a post.


@dataclass(frozen=True)
class JsonRecords:
    """The records of one block."""

    records: list[bytes]
    line_numbers: NDArray[np.int64]  # From 1. Item numbers, unless the format is JSON Lines.
    format: str
    is_private: list[bool] | None = None  # For each record, if a wrapper can mark records as private.


def split_json(
    file_name: str, first_block: bytes, remaining_blocks: Iterator[bytes], is_record: RecordPredicate
) -> Iterator[JsonRecords]:
    """Detect the structure of a JSON file from `first_block`, and return an iterator over its records.

    `is_record` is true for a post or a page of the Twitter API, and false for a wrapper around posts.
    """
    first_block = _complete_twitter_page(file_name, first_block, remaining_blocks)
    preamble = JSON_START.match(first_block)
    document = first_block[preamble.end() :] if preamble else first_block
    if _is_json_lines(document, is_record, has_valid_start=preamble is not None):
        return _split_lines(file_name, chain([first_block], remaining_blocks))
    depth, post_keys = _locate_posts(document, find_brackets(file_name, document), is_record)
    return _split_document(file_name, chain([document], remaining_blocks), depth, post_keys)


def parse_lenient_json(record: bytes) -> JsonObject | None:
    """Parse an object, accepting NaN, raw tabs, lone surrogates and a trailing comma. Return None on failure."""
    text = record.decode().strip("\ufeff\x1e\x1a, \t\r\n")
    try:
        value = json.loads(text[:-1].rstrip(", \t\r\n") + text[-1:], strict=False, parse_constant=lambda _: None)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def iter_collection_samples(value: Any) -> Iterator[JsonObject]:
    """Yield the first object of each collection in `value`: an array of objects, or a mapping from ids to objects."""
    if isinstance(value, dict):
        if len(value) > 1 and all(isinstance(child, dict) and re.search(r"\d", key) for key, child in value.items()):
            yield next(iter(value.values()))
        for child in value.values():
            yield from iter_collection_samples(child)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield value[0]


def _complete_twitter_page(file_name: str, first_block: bytes, remaining_blocks: Iterator[bytes]) -> bytes:
    """Extend `first_block` to the end of the first Twitter API page, if it starts with one.

    The full texts of retweets are at the end of a page, so the page must not be streamed as a wrapper.
    """
    if not (re.match(rb'\s*(\[\s*)?\{\s*"data"', first_block) and b'"author_id"' in first_block):
        return first_block
    page_depth = 1 if first_block.lstrip().startswith(b"[") else 0
    while len(first_block) < MAX_RECORD_BYTES:
        _, page_ends = find_brackets(file_name, first_block).find_spans(page_depth)
        if len(page_ends):
            break
        continuation = b"".join(islice(remaining_blocks, 4))
        if not continuation:
            break
        first_block += continuation
    return first_block


def _is_json_lines(document: bytes, is_record: RecordPredicate, has_valid_start: bool) -> bool:
    """Return whether each line is one record. Without `has_valid_start`, the first line is a fragment."""
    if has_valid_start:
        object_line = OBJECT_LINE.search(document, 0, skip_lines(document, 3))
        if not (document.startswith(b"{") and object_line and object_line[0].startswith(b"{")):
            return False
    lines = document[: skip_lines(document, 20)].split(b"\n")
    objects = list(filter(None, map(parse_lenient_json, lines)))
    if not objects:
        has_concatenated_objects = re.search(rb"\}\s*\{", lines[0]) is not None
        return not has_valid_start and not has_concatenated_objects
    nested_objects = [nested for parent in objects for nested in iter_collection_samples(parent)]
    if not nested_objects or any(map(is_record, objects)):
        return True
    has_wrapper_lines = len(objects) == 1 or any(map(is_record, nested_objects))
    return not has_wrapper_lines


def _split_lines(file_name: str, blocks: Iterator[bytes]) -> Iterator[JsonRecords]:
    line_number = 1
    incomplete_line = b""
    for block in chain(blocks, [b"\n"]):
        # readlines uses memchr, whereas bytes.split compares one byte at a time.
        lines = io.BytesIO(block).readlines() or [b""]
        lines[0] = incomplete_line + lines[0]
        incomplete_line = b"" if block.endswith(b"\n") else lines.pop()
        has_content = ~np.fromiter(map(bytes.isspace, lines), bool, len(lines))
        if has_content.any():
            records = list(compress(lines, has_content.tolist()))
            yield JsonRecords(records, np.flatnonzero(has_content) + line_number, "JSON Lines")
        line_number += len(lines)
        if len(incomplete_line) > MAX_RECORD_BYTES:
            raise make_record_size_error(file_name, line_number)


def _locate_posts(block: bytes, brackets: Brackets, is_record: RecordPredicate) -> tuple[int, set[str] | None]:
    """Return the depth of the posts and, if they are inside a wrapper, the keys of one post.

    The keys distinguish the wrapper's arrays of posts from its other arrays.
    """
    for depth in range(_MAX_RECORD_DEPTH + 1):
        starts, ends = brackets.find_spans(depth)
        objects = [
            parse_lenient_json(block[start:end])
            for start, end in zip(starts[:200], ends, strict=False)
            if block[start] == OPEN_OBJECT
        ]
        for candidate in objects:
            if candidate and is_record(candidate):
                has_wrapper = depth > 1 or (depth == 1 and block.startswith(b"{"))
                return depth, set(candidate) if has_wrapper else None

    # No field names were recognised, so the posts are the items of the outermost arrays of objects.
    is_object_array = (brackets.characters[:-1] == OPEN_ARRAY) & (brackets.characters[1:] == OPEN_OBJECT)
    if not is_object_array.any():
        return 1 if block.startswith(b"[") else 0, None
    depth = int(brackets.depths[:-1][is_object_array].min()) + 1
    starts, ends = brackets.find_spans(depth)
    if depth <= 1 or not len(ends):
        return depth, None
    # The middle item most likely belongs to the longest array.
    middle = len(ends) // 2
    post = parse_lenient_json(block[starts[middle] : ends[middle]])
    return depth, set(post) if post else None


class _PostArrayFilter:
    """Keeps the records of a wrapper's arrays of posts. An array can span blocks, so its state is retained."""

    def __init__(self, depth: int, post_keys: set[str]) -> None:
        self._depth = depth
        self._post_keys = post_keys
        self._is_post_array: bool | None = None  # None until the current array has an item.
        self._is_private_chat = False

    def select_posts(
        self, block: bytes, brackets: Brackets, records: list[bytes], record_starts: Offsets
    ) -> tuple[list[bytes], list[bool]]:
        """Return the `records` that are posts, and whether each is in a private chat."""
        array_starts, _ = brackets.find_spans(self._depth - 1)
        # The first group continues the last array of the previous block, and may be empty.
        group_bounds = [0, *np.searchsorted(record_starts, array_starts).tolist(), len(records)]
        posts: list[bytes] = []
        is_private: list[bool] = []
        for group_index, (start, stop) in enumerate(pairwise(group_bounds)):
            if group_index > 0:
                self._start_array(block, brackets, array_starts[group_index - 1])
            group = records[start:stop]
            if group and self._is_post_array is None:
                self._is_post_array = any(map(self._has_post_keys, group[:5]))
            if self._is_post_array:
                posts += group
                is_private += [self._is_private_chat] * len(group)
        return posts, is_private

    def _start_array(self, block: bytes, brackets: Brackets, array_start: int) -> None:
        self._is_post_array = None
        # The export of a single chat has its messages at depth 2, and does not mix public and private ones.
        if self._depth > 2:
            bracket_index = brackets.offsets.searchsorted(array_start)
            header_start = brackets.offsets[bracket_index - 1] if bracket_index else 0
            self._is_private_chat = PRIVATE_CHAT_HEADER.search(block, header_start, array_start) is not None

    def _has_post_keys(self, record: bytes) -> bool:
        """Return whether `record` and the sample post share more than half of the smaller set of keys."""
        keys = parse_lenient_json(record) or {}
        return 2 * len(self._post_keys.intersection(keys)) > min(len(self._post_keys), len(keys))


def _split_document(
    file_name: str, blocks: Iterator[bytes], depth: int, post_keys: set[str] | None
) -> Iterator[JsonRecords]:
    """Yield the values at `depth`. With `post_keys`, only those in arrays of objects with similar keys."""
    array_filter = None if post_keys is None else _PostArrayFilter(depth, post_keys)
    item_count = 0
    remainder = b""
    remainder_depth = 0
    for block in blocks:
        block = remainder + block
        brackets = find_brackets(file_name, block, remainder_depth)
        starts, ends = brackets.find_spans(depth)
        records = [block[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=False)]
        is_private = None
        if array_filter:
            records, is_private = array_filter.select_posts(block, brackets, records, starts)
        if records:
            yield JsonRecords(records, np.arange(item_count + 1, item_count + 1 + len(records)), "JSON", is_private)
        item_count += len(records)

        # Everything after the last bracket that is followed by no open record is carried over to the next block.
        is_boundary = (brackets.depths < depth) | ((brackets.depths == depth) & ~brackets.is_opening)
        remainder = block
        if is_boundary.any():
            last_index = np.flatnonzero(is_boundary)[-1]
            remainder = block[brackets.offsets[last_index] + 1 :]
            remainder_depth = int(brackets.depths[last_index] + brackets.is_opening[last_index])
        if remainder_depth < 0 or brackets.depths.min(initial=0) < 0:
            raise _make_unbalanced_error(file_name, item_count)
        if len(remainder) > MAX_RECORD_BYTES:
            raise make_record_size_error(file_name, item_count + 1)
    if remainder_depth != 0 or re.search(rb'[\[{"]', remainder):
        raise _make_unbalanced_error(file_name, item_count)


def _make_unbalanced_error(file_name: str, item_count: int) -> TopictideError:
    return TopictideError(
        f"{file_name} is truncated or is not valid JSON: its brackets and quotes do not match, "
        f"after item {item_count:,}. Export or copy it again."
    )
