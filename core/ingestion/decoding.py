"""Encoding detection, and transcoding of a byte stream to blocks of valid UTF-8."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import charset_normalizer
import polars as pl

from topictide.core.errors import TopictideError
from topictide.core.ingestion.containers import FileContents
from topictide.core.ingestion.sources import NoPostsError

MAX_RECORD_BYTES = 64 << 20

# With every code page as a candidate, English with curly quotes is detected as Baltic or Mac text.
# Without the last three, Japanese, Korean and traditional Chinese are detected as GB18030.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252", "cp932", "cp949", "cp950"]
_SAMPLE_COUNT = 9  # Samples that vote on the encoding.
# A block may have this many undecodable characters, or a tenth of its non-ASCII characters if that is more.
_TOLERATED_ERROR_COUNT = 20
_MAX_LINE_SEARCH_BYTES = 1 << 16
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x19]")
_NON_ASCII_BYTE = re.compile(rb"[\x80-\xff]")
# A sample ends at a space or a line feed, which no candidate encoding uses inside a character.
# It includes the ASCII text after that, which indicates the language.
_SAMPLE_REMAINDER = re.compile(rb"[^\n]{0,400}[^\n ]{0,4000}[\0-\x7f]{0,400}")


def make_record_size_error(file_name: str, line_number: int) -> TopictideError:
    return TopictideError(
        f"{file_name} has a record longer than {MAX_RECORD_BYTES >> 20} MB, from line {line_number:,}. "
        "Save it with one post a line."
    )


def skip_lines(block: bytes, line_count: int) -> int:
    """Return the offset after the first `line_count` lines of `block`, or its length if it has fewer."""
    offset = 0
    for _ in range(line_count):
        offset = block.find(b"\n", offset) + 1 or len(block)
    return offset


class TextDecoder:
    """Transcodes a stream to UTF-8. If `encoding` is None, it is detected from the first non-ASCII block."""

    def __init__(self, contents: FileContents, encoding: str | None, block_bytes: int, notes: list[str]) -> None:
        self.name = contents.name
        # A reader that handles lines split between blocks can unset this, which avoids a copy of each block.
        self.is_line_aligned = True
        self._stream = contents.stream
        self._encoding = encoding
        self._block_bytes = block_bytes
        self._notes = notes

    @property
    def encoding(self) -> str:
        return codecs.lookup(self._encoding or "utf-8").name

    def iter_blocks(self) -> Iterator[bytes]:
        """Yield at least one block, with no byte-order mark and with LF or CRLF line endings.

        A block usually ends at the end of a line, but callers must not rely on that.
        """
        blocks = self._transcode_blocks()
        first_block = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
        if _is_binary(first_block):
            raise self._make_binary_file_error()
        line_ending = re.search(rb"\r*\n|\r", first_block[:_MAX_LINE_SEARCH_BYTES])
        has_unusual_endings = line_ending is not None and line_ending[0] not in (b"\n", b"\r\n")
        for block in chain([first_block], blocks):
            yield re.sub(rb"\r+\n|\r", b"\n", block) if has_unusual_endings else block

    def _transcode_blocks(self) -> Iterator[bytes]:
        decoder = None
        while block := self._stream.read(self._block_bytes):
            if self.is_line_aligned or not block[-1:].isascii():
                block += self._stream.readline(_MAX_LINE_SEARCH_BYTES)
            if self._encoding is None and (not block.isascii() or b"\0" in block[:512]):
                self._encoding = _detect_encoding(block)
                if self.encoding != "utf-8":
                    self._notes.append(f"Text read as {self.encoding}; --encoding overrules that")
            buffered_bytes, _ = decoder.getstate() if decoder else (b"", 0)
            if self.encoding == "utf-8" and not buffered_bytes and _is_valid_utf8(block):
                yield block
                continue
            decoder = decoder or codecs.getincrementaldecoder(self.encoding)("replace")
            yield self._decode_block(block, decoder).encode(errors="replace")

    def _decode_block(self, block: bytes, decoder: codecs.IncrementalDecoder) -> str:
        try:
            text = decoder.decode(block)
        except UnicodeError:
            raise self._make_encoding_error() from None
        error_count = text.count("\ufffd") - block.count("\ufffd".encode())
        if not error_count:
            return text
        non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
        if error_count > max(_TOLERATED_ERROR_COUNT, non_ascii_count // 10):
            if b"\0" in block and not self._notes:
                raise self._make_binary_file_error()
            raise self._make_encoding_error()
        self._notes.append(f"A few bytes that are not {self.encoding} were replaced")
        return text

    def _make_encoding_error(self) -> TopictideError:
        return TopictideError(
            f"{self.name} has text that is not {self.encoding}. Name its encoding with --encoding, or save it as UTF-8."
        )

    def _make_binary_file_error(self) -> NoPostsError:
        return NoPostsError(f"{self.name} is a binary file, not posts. Give a CSV, JSON, Parquet or Excel file.")


def _is_binary(first_block: bytes) -> bool:
    """Return whether the file is a PDF, or more than about 2% of its first 4 kB are control characters."""
    head = first_block[:4096]
    return len(_CONTROL_BYTE.findall(head)) > 2 + len(head) // 50 or head.startswith(b"%PDF")


def _is_valid_utf8(block: bytes) -> bool:
    # polars validates several times as fast as bytes.decode.
    try:
        return block.isascii() or len(pl.Series([block]).cast(pl.String)) == 1
    except pl.exceptions.ComputeError:
        return False


def _detect_encoding(block: bytes) -> str:
    """Return the majority result over samples, since charset_normalizer rejects an encoding for one invalid byte."""
    matches = (
        charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
        for sample in _iter_samples(block)
    )
    votes = Counter(match.encoding for match in matches if match)
    return max(votes, key=lambda encoding: (votes[encoding], encoding == "utf_8"), default="utf_8")


def _iter_samples(block: bytes) -> Iterator[bytes]:
    """Yield non-ASCII lines from across `block`, or prefixes of it if null bytes indicate UTF-16 or UTF-32."""
    if block[:512].count(0) > 4:
        yield from (block[:size] for size in (512, 1024, 2048))
        return
    offset = 0
    for _ in range(_SAMPLE_COUNT):
        match = _NON_ASCII_BYTE.search(block, offset)
        if not match:
            return
        start = max(block.rfind(b"\n", offset, match.start()), match.start() - 80, 0)
        remainder = _SAMPLE_REMAINDER.match(block, match.start())
        stop = remainder.end() if remainder else len(block)
        yield block[start:stop]
        offset = stop + len(block) // (4 * _SAMPLE_COUNT)
