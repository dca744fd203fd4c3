"""The reader for JSON and JSON Lines, which decodes only the fields that are needed."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import msgspec
import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.column_names import has_required_columns, normalise_column_name
from topictide.core.ingestion.decoding import TextDecoder
from topictide.core.ingestion.json_brackets import make_nesting_error
from topictide.core.ingestion.json_fields import (
    FieldPath,
    FieldTree,
    build_field_tree,
    decode_records,
    define_struct_type,
    extract_columns,
)
from topictide.core.ingestion.json_splitting import (
    JsonObject,
    JsonRecords,
    iter_collection_samples,
    parse_lenient_json,
    split_json,
)
from topictide.core.ingestion.platforms import REFERENCES_FIELD, RETWEETED_PREFIX, TWITTER_V2, Platform, detect_platform
from topictide.core.ingestion.privacy import find_private_rows
from topictide.core.ingestion.raw_batch import LINE_COLUMN, MALFORMED_COLUMN, PRIVATE_COLUMN, RawBatch, make_excerpt
from topictide.core.ingestion.twitter_pages import TwitterPageReader, is_twitter_page

# Limits on the records of a block that are parsed in full to discover fields.
_MAX_SAMPLE_RECORDS = 60
_MAX_SAMPLE_BYTES = 100_000
_MAX_FIELD_DEPTH = 4
_MAX_FIELD_COUNT = 200  # Read from a file without a platform mapping. The shallowest are kept.
_MAX_REDUCED_FIELD_COUNT = 16  # A platform's export with at most this many fields keeps its unmapped ones too.
# Keys that msgspec rejects as field names, or that polars would interpret as patterns.
_UNUSABLE_KEY = re.compile(r'[\0-\x1f"\\\ud800-\udfff]|^\^|^\*?$')


def read_json(
    decoder: TextDecoder, first_block: bytes, remaining_blocks: Iterator[bytes], options: LoadOptions
) -> Iterator[RawBatch]:
    """Yield a batch of string columns for each block that completes a record."""
    decoder.is_line_aligned = False
    batch_builder = _BatchBuilder(decoder, options)
    try:
        for block in split_json(decoder.name, first_block, remaining_blocks, partial(_is_record, options=options)):
            yield batch_builder.build_batch(block)
    except RecursionError:
        raise make_nesting_error(decoder.name) from None


class _BatchBuilder:
    """Converts the blocks of one file to batches, and accumulates the fields that it discovers in them."""

    def __init__(self, decoder: TextDecoder, options: LoadOptions) -> None:
        self._decoder = decoder
        self._options = options
        self._paths_by_name: dict[str, FieldPath] = {}
        self._selected_paths: tuple[FieldPath, ...] = ()
        self._mapped_platform: Platform | None = None  # Set if only this platform's mapped fields are read.
        self._page_reader: TwitterPageReader | None = None

    def build_batch(self, block: JsonRecords) -> RawBatch:
        # A platform's fields are known from its mapping; any other file may introduce fields in any block.
        if not (self._page_reader or self._mapped_platform):
            self._discover_fields(_sample_records(block.records))
        if self._page_reader:
            rows = self._replace_audience_fields(self._page_reader.read_tweets(block), TWITTER_V2)
            columns = rows.drop(LINE_COLUMN, MALFORMED_COLUMN, PRIVATE_COLUMN).columns
            return RawBatch(rows, TWITTER_V2.name, columns, self._decoder.encoding)
        rows = _decode_rows(block, self._selected_paths)
        if self._mapped_platform:
            rows = self._replace_audience_fields(rows, self._mapped_platform)
        return RawBatch(rows, block.format, list(self._paths_by_name), self._decoder.encoding)

    def _discover_fields(self, sample: list[JsonObject]) -> None:
        if sample and all(_is_column_oriented(record, self._options) for record in sample):
            raise TopictideError(
                f"{self._decoder.name} lists its values column by column. Save it with one object a post "
                "(in pandas, orient='records'), or as CSV."
            )
        if any(map(is_twitter_page, sample)):
            field_names = [*TWITTER_V2.list_fields(), *_list_specified_columns(self._options)]
            self._page_reader = TwitterPageReader(build_field_tree(map(_parse_field_path, field_names)))
        self._paths_by_name |= {".".join(path): path for record in sample for path in _iter_field_paths(record)}
        platform = detect_platform(self._paths_by_name)
        if platform and platform.text and len(self._paths_by_name) > _MAX_REDUCED_FIELD_COUNT:
            self._mapped_platform = platform
        self._selected_paths = self._select_paths(platform)

    def _select_paths(self, platform: Platform | None) -> tuple[FieldPath, ...]:
        """Return the fields to decode. All mapped fields of `platform` are included, even if no sample had them."""
        specified_names = set(map(normalise_column_name, _list_specified_columns(self._options)))
        paths = [path for name, path in self._paths_by_name.items() if normalise_column_name(name) in specified_names]
        if not self._mapped_platform:
            paths += sorted(self._paths_by_name.values(), key=len)[:_MAX_FIELD_COUNT]
        if platform:
            paths_by_lowercase_name = {name.lower(): path for name, path in self._paths_by_name.items()}
            for name in platform.list_fields():
                paths.append(paths_by_lowercase_name.get(name.lower()) or _parse_field_path(name))
        return tuple(dict.fromkeys(paths))

    def _replace_audience_fields(self, rows: pl.DataFrame, platform: Platform) -> pl.DataFrame:
        """Replace the fields that were read only to detect private posts by `PRIVATE_COLUMN`."""
        audience_fields = [name for name in platform.audience if name not in _list_specified_columns(self._options)]
        return rows.with_columns(find_private_rows(rows).alias(PRIVATE_COLUMN)).drop(audience_fields, strict=False)


def _sample_records(records: Sequence[bytes]) -> list[JsonObject]:
    """Parse evenly spaced records, omitting invalid ones."""
    typical_bytes = 1 + len(records[len(records) // 2])
    sample_size = max(3, min(_MAX_SAMPLE_RECORDS, _MAX_SAMPLE_BYTES // typical_bytes))
    step = max(1, len(records) // sample_size)
    return list(filter(None, map(parse_lenient_json, records[::step])))


def _iter_field_paths(record: JsonObject, parent: FieldPath = ()) -> Iterator[FieldPath]:
    for key, value in record.items():
        if _UNUSABLE_KEY.search(key):
            continue
        if not isinstance(value, dict):
            yield (*parent, key)
        elif len(parent) + 1 < _MAX_FIELD_DEPTH:
            yield from _iter_field_paths(value, (*parent, key))


def _is_column_oriented(record: JsonObject, options: LoadOptions) -> bool:
    """Return whether `record` is a whole table, as pandas writes with orient="columns" or "split"."""
    if not all(isinstance(value, list | dict) for value in record.values()):
        return False
    return has_required_columns(list(record), options) or {"columns", "data"} <= record.keys()


def _is_record(candidate: JsonObject, options: LoadOptions) -> bool:
    """Return whether `candidate` is a post or a page of the Twitter API, rather than a wrapper."""
    names = [".".join(path) for path in _iter_field_paths(candidate)]
    if is_twitter_page(candidate) or detect_platform(names):
        return True
    # A wrapper may have its own date and message, so an object that contains posts must also have an id.
    has_nested_posts = any(has_required_columns(list(nested), options) for nested in iter_collection_samples(candidate))
    own_names = [name for name in names if "." not in name or name in (options.text_column, options.time_column)]
    if not has_required_columns(own_names, options):
        return False
    return not has_nested_posts or "id" in map(normalise_column_name, candidate)


def _list_specified_columns(options: LoadOptions) -> list[str]:
    columns = (
        options.text_column,
        options.time_column,
        options.id_column,
        options.author_column,
        options.sentiment_column,
    )
    return [column for column in columns if column]


def _parse_field_path(column_name: str) -> FieldPath:
    return tuple(column_name.replace(RETWEETED_PREFIX, f"{REFERENCES_FIELD}.").split("."))


@lru_cache(maxsize=32)
def _create_record_decoder(paths: tuple[FieldPath, ...]) -> tuple[FieldTree, msgspec.json.Decoder[Any]]:
    tree = build_field_tree(paths)
    return tree, msgspec.json.Decoder(define_struct_type(tree))


def _decode_rows(block: JsonRecords, paths: tuple[FieldPath, ...]) -> pl.DataFrame:
    tree, decoder = _create_record_decoder(paths)
    structs = decode_records(block.records, decoder)
    excerpts = [None if struct else make_excerpt(record) for struct, record in zip(structs, block.records, strict=True)]
    columns = {column.name: column for column in extract_columns(structs, tree)}
    if block.is_private:
        columns[PRIVATE_COLUMN] = pl.Series(block.is_private)
    columns[LINE_COLUMN] = pl.Series(block.line_numbers)
    columns[MALFORMED_COLUMN] = pl.Series(excerpts, dtype=pl.String)
    return pl.DataFrame(columns)
