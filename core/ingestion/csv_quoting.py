"""Detection of the row boundaries in a block of CSV.

CSV parsers treat any quote as the start of a quoted cell, so one unmatched quote silently merges rows.
Here a quote opens a cell only if it is at the start of a cell and the next quote is at the end of one.
Every other quote is literal text.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from topictide.core.runtime.simd_bytes import ByteArray, find_byte_positions

Offsets = NDArray[np.intp]  # Ascending byte offsets into a block.

QUOTE = ord('"')
LINE_FEED = ord("\n")
CARRIAGE_RETURN = ord("\r")
TAB = ord("\t")
MAX_QUOTED_CELL_BYTES = 8 << 20


@dataclass(frozen=True)
class CsvRowBoundaries:
    row_ends: Offsets  # The line feed that ends each complete row.
    last_line_indices: NDArray[np.intp]  # Each row's last line, from 0 within the block.
    literal_quotes: Offsets  # Quotes that neither delimit a cell nor are inside a quoted one.
    opening_quotes: Offsets  # One for each quoted cell.
    closing_quotes: Offsets


@dataclass(frozen=True)
class _QuoteRuns:
    """Maximal sequences of consecutive quotes. Each array has shape (run_count,)."""

    starts: Offsets
    lengths: NDArray[np.intp]
    is_at_cell_start: NDArray[np.bool_]
    is_at_cell_end: NDArray[np.bool_]


def find_row_boundaries(block: bytes, separator: int, column_count: int, is_final: bool) -> CsvRowBoundaries:
    """Find the complete rows of `block`, which starts at the start of a row.

    `separator` is a byte value. Unless `is_final`, a quoted cell may continue in the next block.
    """
    data = np.frombuffer(block, np.uint8)[: block.rfind(b"\n") + 1]
    line_feeds = find_byte_positions(data, LINE_FEED)
    quotes = find_byte_positions(data, QUOTE)
    if not len(quotes):
        return CsvRowBoundaries(line_feeds, np.arange(len(line_feeds)), quotes, quotes, quotes)

    # A doubled quote is an escape, so only a run of odd length can open or close a cell.
    runs = _find_quote_runs(data, quotes, separator)
    odd_runs = np.flatnonzero(runs.lengths & 1)
    starts = runs.starts[odd_runs]
    next_starts = np.append(starts, len(data))[1:]
    is_next_at_cell_end = np.append(runs.is_at_cell_end[odd_runs], not is_final)[1:]
    can_open = runs.is_at_cell_start[odd_runs] & is_next_at_cell_end & (next_starts - starts < MAX_QUOTED_CELL_BYTES)
    if separator == TAB:
        # Tab-separated files often use no quoting, so two quotes with whole rows between them are not a pair.
        line_counts = _count_offsets_between(line_feeds, starts, next_starts)
        tab_counts = _count_offsets_between(find_byte_positions(data, TAB), starts, next_starts)
        can_open &= (line_counts == 0) | (tab_counts != line_counts * (column_count - 1))

    # Consecutive runs that could all open a cell alternate between opening and closing one.
    indices = np.arange(len(odd_runs))
    consecutive_counts = indices - np.maximum.accumulate(np.where(can_open, -1, indices))
    is_opening = can_open & (consecutive_counts & 1 == 1)
    opening_quotes = starts[is_opening]
    closing_quotes = next_starts[is_opening]
    literal_quotes = _find_literal_quotes(quotes, runs, odd_runs, is_opening)

    # A line feed ends a row if the last cell that was opened before it has been closed.
    previous_closing_quotes = np.append(-1, closing_quotes)[np.searchsorted(opening_quotes, line_feeds)]
    line_indices = np.flatnonzero(previous_closing_quotes < line_feeds)
    return CsvRowBoundaries(line_feeds[line_indices], line_indices, literal_quotes, opening_quotes, closing_quotes)


def count_cells(block: bytes, boundaries: CsvRowBoundaries, separator: int) -> NDArray[np.intp]:
    """Return the number of cells in each row, with shape (row_count,)."""
    separators = find_byte_positions(np.frombuffer(block, np.uint8), separator)
    counts_in_quoted_cells = _count_offsets_between(separators, boundaries.opening_quotes, boundaries.closing_quotes)
    quoted_cell_counts = np.searchsorted(boundaries.opening_quotes, boundaries.row_ends)
    cumulative_quoted_counts = np.append(0, np.cumsum(counts_in_quoted_cells))[quoted_cell_counts]
    cumulative_counts = np.searchsorted(separators, boundaries.row_ends) - cumulative_quoted_counts
    cell_counts: NDArray[np.intp] = np.diff(cumulative_counts, prepend=0) + 1
    return cell_counts


def _find_quote_runs(data: ByteArray, quotes: Offsets, separator: int) -> _QuoteRuns:
    first_quote_indices = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    lengths = np.diff(first_quote_indices, append=len(quotes))
    starts = quotes[first_quote_indices]
    stops = starts + lengths
    # For a quote at offset 0, index -1 reads the line feed that ends `data`.
    previous_bytes = data[starts - 1]
    next_bytes = data[stops]
    is_at_cell_start = (previous_bytes == separator) | (previous_bytes == LINE_FEED)
    is_at_cell_end = (next_bytes == separator) | (next_bytes == LINE_FEED)
    runs_before_return = np.flatnonzero(next_bytes == CARRIAGE_RETURN)
    is_at_cell_end[runs_before_return] = data[stops[runs_before_return] + 1] == LINE_FEED
    return _QuoteRuns(starts, lengths, is_at_cell_start, is_at_cell_end)


def _find_literal_quotes(
    quotes: Offsets, runs: _QuoteRuns, odd_runs: NDArray[np.intp], is_opening: NDArray[np.bool_]
) -> Offsets:
    """Return the quotes outside quoted cells. `odd_runs` indexes `runs`, and `is_opening` has the same shape."""
    run_count = len(runs.starts)
    closing_runs = np.append(odd_runs, run_count - 1)[1:][is_opening]
    depth_changes = np.zeros(run_count + 1, np.int8)
    depth_changes[odd_runs[is_opening]] = 1
    depth_changes[closing_runs + 1] -= 1
    is_whole_cell = runs.is_at_cell_start & runs.is_at_cell_end & (runs.lengths & 1 == 0)
    is_in_quoted_cell = (np.cumsum(depth_changes[:-1]) > 0) | is_whole_cell
    if is_in_quoted_cell.all():
        return quotes[:0]
    literal_quotes: Offsets = quotes[np.repeat(~is_in_quoted_cell, runs.lengths)]
    return literal_quotes


def _count_offsets_between(offsets: Offsets, starts: Offsets, stops: Offsets) -> NDArray[np.intp]:
    """Return how many of `offsets` are in each interval [start, stop)."""
    counts: NDArray[np.intp] = np.searchsorted(offsets, stops) - np.searchsorted(offsets, starts)
    return counts
