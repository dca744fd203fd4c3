"""Conversion of a file's rows to post records, each either valid or marked with a fault."""

import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.column_names import UNNAMED_COLUMN_PREFIX, normalise_column_name
from topictide.core.ingestion.column_roles import ColumnRoles, extract_time_of_day, strip_midnight
from topictide.core.ingestion.dates import UTC_DATETIME, DateParser
from topictide.core.ingestion.markup import clean_text, nullify_blanks
from topictide.core.ingestion.platforms import FieldNames
from topictide.core.ingestion.post_ids import clean_ids, compute_duplicate_keys, compute_file_scope, has_post_level_ids
from topictide.core.ingestion.privacy import find_private_rows
from topictide.core.ingestion.raw_batch import (
    EXCERPT_LENGTH,
    INTERNAL_COLUMNS,
    LINE_COLUMN,
    MALFORMED_COLUMN,
    SHORT_ROW_COLUMN,
)
from topictide.core.ingestion.time_zones import ZONE_OFFSETS

RECORD_SCHEMA = pl.Schema(
    {
        "fault": pl.String(),  # "private", "malformed", "undated" or "empty"; null for a valid post.
        "detail": pl.String(),  # An excerpt of a faulty record.
        "line": pl.Int64(),
        "time": UTC_DATETIME,
        "text": pl.String(),
        "id": pl.String(),
        "author": pl.String(),
        "key": pl.String(),  # Records with equal non-null keys are duplicates.
    }
)
ROW_EXCERPT_SEPARATOR = " · in the row: "  # In an undated record's detail, between the raw time and the row.

# An extra column with one of these names is renamed, since output tables use them.
_RESERVED_NAMES = {*RECORD_SCHEMA, "post", "file", "day", "slice", "topic", "consolidated", "sentiment_class"}
_RETWEET_MARKER = r"^(?:RT |(?:转发微博|轉發微博)? ?//)@(?<author>[\w-]+)[:：]"
# Longer values are prose or embedded JSON, which are not useful for grouping.
_MAX_EXTRA_MEAN_BYTES = 100


class PostBuilder:
    """Builds the records of one file part in batches. Decisions about its ids and columns carry over between them."""

    def __init__(self, file_name: str, roles: ColumnRoles, options: LoadOptions, notes: list[str]) -> None:
        self._file_name = file_name
        self._roles = roles
        self._mapping = roles.mapping
        self._notes = notes
        is_utc_column = normalise_column_name(roles.mapping.time[0]).endswith(("utc", "gmt"))
        self.date_parser = DateParser(file_name, options, "UTC" if is_utc_column else options.timezone, notes)
        self._include_private = options.include_private
        self._key_scope: str | None = None  # None until the first batch.
        self._has_post_level_ids = True
        self._has_original_ids = False  # Whether the id column of a retweet holds the id of its original.
        self._is_extra_by_column: dict[str, bool] = {}

    def build_records(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return a record for each of `rows` except stream notices: `RECORD_SCHEMA`, then the extra columns."""
        rows = self._drop_notices(rows)
        raw_times = self.extract_raw_times(rows)
        times = self.date_parser.parse_times(raw_times)
        posts = pl.DataFrame({"line": rows[LINE_COLUMN], "time": times, **self._extract_contents(rows)})
        posts, retweet_indices = _unwrap_retweets(posts)
        keys = self._compute_keys(posts, rows)
        posts = posts.with_columns(key=self._assign_retweet_keys(keys, posts, rows, retweet_indices))
        fault_columns = self._classify_faults(rows, posts, raw_times)
        records = pl.DataFrame([*fault_columns, *posts, *self._extract_extra_columns(rows)])
        return records if self._include_private else _redact_private(records, find_private_rows(rows))

    def extract_raw_times(self, rows: pl.DataFrame) -> pl.Series:
        """Return each row's unparsed time, with its date, time-of-day and offset columns combined."""
        time_fields = self._mapping.time
        is_temporal = len(time_fields) == 1 and rows.schema.get(time_fields[0]) in (pl.Datetime, pl.Date)
        if is_temporal and not self._roles.time_of_day:
            return rows[time_fields[0]]
        if self._roles.has_date_parts:
            year, month, day = (_get_strings(rows, field).str.strip_suffix(".0") for field in time_fields)
            times = year + "-" + month + "-" + day
        else:
            times = _coalesce_fields(rows, time_fields)
        if self._roles.time_of_day:
            time_of_day = extract_time_of_day(pl.lit(_coalesce_fields(rows, self._roles.time_of_day))).fill_null("")
            times = pl.select(pl.concat_str(strip_midnight(pl.lit(times)), time_of_day, separator=" ")).to_series()
        if self._mapping.zone:
            times = _append_offsets(times, _coalesce_fields(rows, self._mapping.zone))
        return times

    def _drop_notices(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Remove the deletion and rate-limit notices that a platform's stream contains between posts."""
        mapping = self._mapping
        is_delimited = SHORT_ROW_COLUMN in rows.columns
        if not mapping.signatures or is_delimited or not _coalesce_fields(rows, mapping.time).has_nulls():
            return rows
        fields = [MALFORMED_COLUMN, *mapping.text, *mapping.title, *mapping.time, *mapping.id]
        post_rows = rows.filter(pl.any_horizontal(_get_strings(rows, field).is_not_null() for field in fields))
        if len(post_rows) < len(rows):
            self._notes.append("Passed over notices that are not posts")
        return post_rows

    def _extract_contents(self, rows: pl.DataFrame) -> dict[str, pl.Series]:
        """Return the text, id and author columns. A retweet has those of its original, if the row includes them."""
        mapping = self._mapping
        texts = _coalesce_fields(rows, mapping.text)
        ids = _coalesce_fields(rows, mapping.id)
        authors = _coalesce_fields(rows, mapping.author)
        if mapping.original_prefix:
            original_texts = _coalesce_fields(rows, self._get_original_fields(mapping.text))
            original_ids = _coalesce_fields(rows, self._get_original_fields(mapping.id))
            author_fields = mapping.original_author + self._get_original_fields(mapping.author)
            is_retweet = original_ids.is_not_null() | original_texts.is_not_null()
            texts = original_texts.fill_null(texts)
            ids = original_ids.fill_null(ids)
            authors = _coalesce_fields(rows, author_fields).zip_with(is_retweet, authors)
        texts = clean_text(texts, mapping.is_html, mapping.has_escaped_line_breaks)
        if mapping.title:
            titles = clean_text(_coalesce_fields(rows, mapping.title))
            texts = (titles + "\n\n" + texts).fill_null(titles).fill_null(texts)
        return {"text": texts, "id": clean_ids(ids), "author": nullify_blanks(authors, ["", "[deleted]"])}

    def _get_original_fields(self, fields: FieldNames) -> FieldNames:
        return tuple(self._mapping.original_prefix + field for field in fields)

    def _compute_keys(self, posts: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
        mapping = self._mapping
        if self._key_scope is None:
            self._key_scope = compute_file_scope(posts) if self._roles.is_id_guessed else ""
            if self._roles.is_id_guessed and not has_post_level_ids(posts):
                self._has_post_level_ids = False
                self._notes.append(f"Different posts share values of {mapping.id[0]}, so it marks no duplicates")
        if not (mapping.id and self._has_post_level_ids):
            return _create_null_strings(len(rows))
        keys = compute_duplicate_keys(posts["id"], posts["text"], self._key_scope)
        if mapping.title and mapping.signatures:
            # Reddit's submissions and comments have separate id sequences.
            is_submission = _coalesce_fields(rows, mapping.title).is_not_null()
            keys = ("t3_" + keys).zip_with(is_submission, keys)
        return keys

    def _assign_retweet_keys(
        self, keys: pl.Series, posts: pl.DataFrame, rows: pl.DataFrame, retweet_indices: pl.Series
    ) -> pl.Series:
        """Use the text as the key of each retweet in `retweet_indices` that lacks the id of its original."""
        if not len(retweet_indices) or self._has_original_ids:
            return keys
        if self._mapping.original_prefix:
            original_ids = _coalesce_fields(rows, self._get_original_fields(self._mapping.id))
            retweet_indices = retweet_indices.filter(original_ids[retweet_indices].is_null())
        else:
            non_retweet_keys = keys.clone().scatter(retweet_indices, None)
            if keys[retweet_indices].is_in(non_retweet_keys.implode()).any():
                self._has_original_ids = True
                return keys
        return keys.scatter(retweet_indices, posts["text"][retweet_indices])

    def _classify_faults(self, rows: pl.DataFrame, posts: pl.DataFrame, raw_times: pl.Series) -> list[pl.Series]:
        """Return the fault and detail columns."""
        faults = _create_null_strings(len(rows)).alias("fault")
        details = _create_null_strings(len(rows)).alias("detail")
        excerpts = _get_strings(rows, MALFORMED_COLUMN)
        if posts["time"].has_nulls() or posts["text"].has_nulls() or excerpts.count():
            indices = (posts["time"].is_null() | posts["text"].is_null() | excerpts.is_not_null()).arg_true()
            descriptions = self._describe_faults(rows[indices], raw_times[indices], posts["time"][indices].is_null())
            faults = faults.scatter(indices, descriptions["fault"])
            details = details.scatter(indices, descriptions["detail"])
        return [faults, details]

    def _describe_faults(self, rows: pl.DataFrame, raw_times: pl.Series, is_undated: pl.Series) -> pl.DataFrame:
        """Return the fault and detail of `rows`, which are all faulty. The first applicable fault is used."""
        raw_times = raw_times.cast(pl.String)
        excerpts = _get_strings(rows, MALFORMED_COLUMN)
        is_short = _get_strings(rows, SHORT_ROW_COLUMN) == "true"
        is_malformed = excerpts.is_not_null() | self._mark_repeated_headers(rows) | is_short
        fault = pl.when(is_malformed).then(pl.lit("malformed")).when(is_undated).then(pl.lit("undated"))

        cells = [_get_strings(rows, name) for name in rows.columns[:20] if name not in INTERNAL_COLUMNS]
        joined_cells = pl.concat_str(cells or [raw_times], separator=", ", ignore_nulls=True)
        time_and_cells = pl.lit(raw_times).str.head(EXCERPT_LENGTH // 3) + ROW_EXCERPT_SEPARATOR + joined_cells
        raw_texts = _coalesce_fields(rows, self._mapping.text)
        detail = pl.when(is_malformed).then(excerpts).when(is_undated).then(time_and_cells).otherwise(raw_texts)
        return pl.select(
            fault=fault.otherwise(pl.lit("empty")), detail=pl.coalesce(detail, joined_cells).str.head(EXCERPT_LENGTH)
        )

    def _mark_repeated_headers(self, rows: pl.DataFrame) -> pl.Series:
        """Return whether each row is a header, as in concatenated files. Raise if its text column has moved."""
        time_column = self._mapping.time[-1]
        text_column = (self._mapping.text or self._mapping.title)[-1]
        time_cells, text_cells = (
            _get_strings(rows, column).str.strip_chars(' \ufeff"').str.to_lowercase()
            for column in (time_column, text_column)
        )
        column_names = [name.lower() for name in rows.columns]
        is_header = time_cells.is_in(column_names) & text_cells.is_in(column_names)
        is_reordered = is_header & (text_cells != text_column.lower())
        if is_reordered.any():
            line_number = rows[LINE_COLUMN].filter(is_reordered)[0]
            raise TopictideError(
                f"{self._file_name} has a second header at line {line_number:,}, with its columns in "
                "another order. Give the files that were joined separately."
            )
        return is_header

    def _extract_extra_columns(self, rows: pl.DataFrame) -> list[pl.Series]:
        """Return the platform's extras and the columns of short values that have no role, as strings."""
        mapping = self._mapping
        used_columns = {*mapping.text, *mapping.title, *mapping.time, *mapping.id, *mapping.author}
        used_columns |= {*self._roles.time_of_day, *INTERNAL_COLUMNS, *mapping.extras.values()}
        extras = {}
        for name, field in mapping.extras.items():
            extras[name] = _coalesce_fields(rows, (mapping.original_prefix + field, field))
        for column in rows.columns:
            if column in used_columns or (mapping.original_prefix and column.startswith(mapping.original_prefix)):
                continue
            values = _get_strings(rows, column)
            if column not in self._is_extra_by_column and values.count():
                self._is_extra_by_column[column] = _is_extra_column(column, values)
            if self._is_extra_by_column.get(column):
                name = column
                while name in _RESERVED_NAMES or name in extras:
                    name += "_column"
                extras[name] = values
        return [nullify_blanks(values, [""]).alias(name) for name, values in extras.items()]


def _is_extra_column(name: str, values: pl.Series) -> bool:
    # An unnamed first column is a row index.
    if name == f"{UNNAMED_COLUMN_PREFIX}1":
        return False
    lengths = values.drop_nulls().head(1000).str.len_bytes()
    return lengths.sum() <= _MAX_EXTRA_MEAN_BYTES * len(lengths)


def _append_offsets(times: pl.Series, zones: pl.Series) -> pl.Series:
    """Append offsets such as +0530 from `zones` to those `times` that do not end in a known zone abbreviation."""
    # twint records the offset at the time of collection, so a known abbreviation is more reliable.
    has_known_zone = times.str.extract(r" (\pL+)$").is_in(list(ZONE_OFFSETS)).fill_null(False)
    offsets = zones.str.extract(r"^([+-]?[0-9]{3,4})$").cast(pl.Int32)
    signs = pl.select(pl.when(offsets < 0).then(pl.lit("-")).otherwise(pl.lit("+"))).to_series()
    local_times = times.str.extract(r"^(.*:[0-9]{2})(?: \pL.*)?$")
    offset_times = local_times + signs + offsets.abs().cast(pl.String).str.zfill(4)
    return offset_times.zip_with(~has_known_zone & offset_times.is_not_null(), times)


def _redact_private(records: pl.DataFrame, is_private: pl.Series) -> pl.DataFrame:
    """Keep only the line number of a private record, so that none of it is stored even as an example."""
    if not is_private.any():
        return records
    return records.with_columns(
        pl.when(~is_private).then(pl.exclude("fault", "line")).name.keep(),
        fault=pl.when(is_private).then(pl.lit("private")).otherwise("fault"),
    )


def _unwrap_retweets(posts: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Split texts such as "RT @author: text" into author and text. Return the posts and the indices of those rows."""
    indices = posts["text"].str.contains(_RETWEET_MARKER).arg_true()
    if not len(indices):
        return posts, indices
    groups = posts["text"][indices].str.extract_groups(f"{_RETWEET_MARKER}(?<text>(?s:.*))").struct.unnest()
    columns = [posts[group.name].scatter(indices, nullify_blanks(group, [""])) for group in groups]
    return posts.with_columns(columns), indices


def _create_null_strings(length: int) -> pl.Series:
    return pl.Series(dtype=pl.String).clear(length)


def _get_strings(rows: pl.DataFrame, column: str) -> pl.Series:
    """Return `column` as strings, or nulls if `rows` does not have it."""
    if column not in rows:
        return _create_null_strings(len(rows))
    return rows[column].cast(pl.String, strict=False)


def _coalesce_fields(rows: pl.DataFrame, fields: FieldNames) -> pl.Series:
    """Return each row's first non-empty value among `fields`, as a string."""
    columns = [field for field in fields if field in rows.columns]
    if not columns:
        return _create_null_strings(len(rows))
    values = _get_strings(rows, columns[-1])
    for column in reversed(columns[:-1]):
        preferred_values = _get_strings(rows, column)
        values = preferred_values.zip_with((preferred_values != "").fill_null(False), values)
    return values
