"""Opening of zipped and compressed files. A container is identified by its magic bytes, never by its file name."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from topictide.core.errors import TopictideError
from topictide.core.ingestion.sources import MAX_LISTED_FILES, NoPostsError, get_name_skip_reason

MAX_COMPRESSION_LAYERS = 3

_Decompressor = Callable[[IO[bytes]], Any]

_HEAD_BYTES = 512
_DECOMPRESSORS_BY_MAGIC: dict[bytes | tuple[bytes, ...], _Decompressor] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    # Reddit's dumps use a 2 GB window, which zstd rejects by default. pzstd starts with a skippable frame.
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): partial(
        zstd.open, options={zstd.DecompressionParameter.window_log_max: 31}
    ),
}
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_CORRUPTION_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
# A zip with one of these members is an xlsx, xlsb or ods workbook.
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@dataclass(frozen=True)
class FileContents:
    """The decompressed bytes of a file, or of one member of a zip."""

    name: str  # For messages.
    stream: IO[bytes]
    head: bytes  # The first bytes of `stream`, which have not been consumed.
    get_bytes_read: Callable[[], int]  # Returns the offset in the file on disk.
    is_packed: bool  # Whether `stream` is compressed or a zip member, rather than the file itself.


@contextmanager
def translate_read_errors(file_name: str) -> Iterator[None]:
    """Re-raise I/O and decompression errors as a `TopictideError` that names `file_name`."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise TopictideError(
            f"{file_name} cannot be opened: {error.strerror}. Check the path and its permissions."
        ) from None
    except _CORRUPTION_ERRORS as error:
        raise TopictideError(f"{file_name} is truncated or damaged ({error}). Download or copy it again.") from None


def list_members(path: Path, notes: list[str]) -> list[str | None]:
    """Return the zip members that may contain posts, or [None] for any other file. Skipped members go in `notes`."""
    with path.open("rb") as file:
        if file.read(4) not in _ZIP_MAGICS:
            return [None]
        try:
            members = zipfile.ZipFile(file).infolist()
        except zipfile.BadZipFile:
            raise zipfile.BadZipFile("its list of contents is missing") from None
    names = sorted({member.filename for member in members if member.file_size})
    if _WORKBOOK_MEMBERS.intersection(names):
        return [None]
    skipped_names = {name for name in names if get_name_skip_reason(PurePosixPath(name))}
    if skipped_names:
        listing = ", ".join(sorted(skipped_names)[:MAX_LISTED_FILES])
        if len(skipped_names) > MAX_LISTED_FILES:
            listing += f" and {len(skipped_names) - MAX_LISTED_FILES:,} more"
        notes.append(f"Skipped {listing} in the zip")
    if len(skipped_names) == len(names):
        raise NoPostsError(f"{path.name} holds no files of posts. Zip CSV, JSON, Parquet or Excel files.")
    return [name for name in names if name not in skipped_names]


@contextmanager
def open_contents(path: Path, member: str | None) -> Iterator[FileContents]:
    """Open `path`, or its zip member `member`, and decompress every layer."""
    name = path.name if member is None else f"{member} in {path.name}"
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        stream: Any = file
        if member is not None:
            try:
                stream = stack.enter_context(zipfile.ZipFile(file).open(member))
            except RuntimeError:
                raise TopictideError(f"{name} has a password or an unusual compression. Unzip it first.") from None
        for _ in range(MAX_COMPRESSION_LAYERS + 1):
            if stream is not file:
                stream = stack.enter_context(io.BufferedReader(stream))
            head = stream.peek(_HEAD_BYTES)[:_HEAD_BYTES]
            decompress = _find_decompressor(head)
            if decompress is None:
                break
            stream = decompress(stream)
        else:
            raise TopictideError(
                f"{name} is compressed more than {MAX_COMPRESSION_LAYERS} times over. Unpack it first."
            )
        if head[257:262] == b"ustar" or head.startswith((b"7z\xbc\xaf", b"Rar!\x1a")):
            raise TopictideError(f"{name} is a tar, 7z or rar archive. Unpack it and give the folder.")
        yield FileContents(name, stream, head, file.tell, is_packed=stream is not file)


def _find_decompressor(head: bytes) -> _Decompressor | None:
    for magic, decompressor in _DECOMPRESSORS_BY_MAGIC.items():
        if head.startswith(magic):
            return decompressor
    return None
