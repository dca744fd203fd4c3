"""Reading a sheet of labels from a CSV file or a workbook."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from topictide.core.config.arguments import parse_id
from topictide.core.errors import TopictideError
from topictide.core.labels.baseline import FIELDS, Baseline, parse_baseline
from topictide.core.labels.edits import validate_value

# A spreadsheet reads a cell with this prefix as a formula, so the export escapes it with an apostrophe.
FORMULA_START = r"'*[=+\-@\t\r]"
# Excel spells Booleans in the language of its menus.
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "x", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "n", "0", "falsch", "faux", "falso", "onwaar"), False),
}
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HEADER_DELIMITER = re.compile(
    r"""(?:.*[,;\t])??\s*"?consolidated"?\s*([,;\t])|.*([,;\t])\s*"?consolidated"?\s*$""", re.IGNORECASE
)
_MAX_FILE_BYTES = 50 << 20

type _NumberedCells = tuple[int, Sequence[str]]


class SheetRow(NamedTuple):
    line: int
    consolidated: int
    values: dict[str, str | bool]  # an empty cell is left out, so that it erases nothing
    colliding: str
    words: str | None  # None if the sheet has no such column
    baseline: Baseline | None


class Sheet(NamedTuple):
    path: Path
    rows: list[SheetRow]
    may_be_lossy: bool  # whether its encoding may have replaced characters that it lacks


def read_sheet(path: Path, encoding: str | None = None) -> Sheet:
    """A CSV file is UTF-8, unless `encoding` or a byte-order mark names another encoding."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise TopictideError(f"{path} is not a sheet of labels: it is larger than {_MAX_FILE_BYTES >> 20} MB.")
    content = path.read_bytes()
    if content.startswith(_WORKBOOK_SIGNATURES):
        return Sheet(path, _parse_rows(path, _read_workbook(path, content)), may_be_lossy=False)
    rows = _parse_rows(path, _read_csv(path, _decode_text(path, content, encoding)))
    return Sheet(path, rows, may_be_lossy=encoding is not None or content.isascii())


def _decode_text(path: Path, content: bytes, encoding: str | None) -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = encoding or ("utf-16" if is_utf16 else "utf-8")
    try:
        return content.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise TopictideError(
            f"{path}, line {line}: the text is not {encoding.upper()}. Save the sheet as xlsx or as CSV UTF-8, "
            "or name its encoding with --encoding. Nothing was imported."
        ) from None


def _read_csv(path: Path, text: str) -> Iterator[_NumberedCells]:
    """Yield the rows from the header on."""
    lines = io.StringIO(text, newline="").readlines()
    for header_index, line in enumerate(lines):
        if match := _HEADER_DELIMITER.match(line):
            delimiter = match[1] or match[2]
            reader = csv.reader(lines[header_index:], delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    unescaped = [re.sub(f"^'(?={FORMULA_START})", "", cell.strip()) for cell in cells]
                    yield header_index + reader.line_num, unescaped
            except csv.Error as error:
                line_number = header_index + reader.line_num
                raise TopictideError(f"{path}, line {line_number}: {error}. Save it again as CSV.") from None
            return


def _read_workbook(path: Path, content: bytes) -> Iterator[_NumberedCells]:
    """Yield the rows from the header on, of the first worksheet that has a header."""
    import fastexcel

    try:
        workbook = fastexcel.read_excel(content)
        for name in workbook.sheet_names:
            worksheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            rows = [[(cell or "").strip() for cell in row] for row in worksheet.rows()]
            for header_index, cells in enumerate(rows):
                if "consolidated" in map(str.lower, cells):
                    yield from enumerate(rows[header_index:], header_index + 1)
                    return
    except fastexcel.FastExcelError:
        raise TopictideError(f"{path} is damaged, has a password or is not a workbook. Save it as xlsx.") from None


def _parse_rows(path: Path, numbered_rows: Iterator[_NumberedCells]) -> list[SheetRow]:
    _, header = next(numbered_rows, (0, ()))
    names = [name.lower() for name in header]
    if set(FIELDS).isdisjoint(names):
        raise TopictideError(f"{path} needs a column named consolidated, and one of {', '.join(FIELDS)}.")
    rows = []
    for line, cells in numbered_rows:
        try:
            if any(cells):
                rows.append(_parse_row(line, dict(zip(names, cells, strict=False))))
        except TopictideError as error:
            raise TopictideError(f"{path}, line {line}: {error} Nothing was imported.") from None
    return rows


def _parse_row(line: int, cells: dict[str, str]) -> SheetRow:
    id = parse_id(cells.get("consolidated", ""))
    values = {field: validate_value(field, cells[field]) for field in FIELDS if field != "junk" and cells.get(field)}
    if junk := cells.get("junk"):
        if junk.lower() not in _BOOLEANS:
            raise TopictideError(f"junk must be true or false, not '{junk}'.")
        values["junk"] = _BOOLEANS[junk.lower()]
    baseline = parse_baseline(cells.get("baseline", ""))
    return SheetRow(line, id, values, cells.get("colliding", ""), cells.get("words"), baseline)


def is_garbled_copy(cell: str, stored: str, *, may_be_lossy: bool) -> bool:
    """Whether `cell` is `stored` after a spreadsheet misread its UTF-8, or saved it in a narrower code page."""
    if stored.isascii() or cell == stored:
        return False
    if cell == " ".join(stored.encode().decode("cp1252", "replace").split()):
        return True
    if not may_be_lossy:
        return False
    # A character that the code page lacks becomes a question mark, two for an emoji, or its unaccented letter.
    pattern = ""
    for character in stored:
        if character.isascii():
            pattern += re.escape(character)
        elif ord(character) > 0xFFFF:
            pattern += rf"(?>{character}|\?\??)"
        elif unicodedata.name(character, "").startswith("LATIN") or not character.isalpha():
            pattern += f"[{character} -~]"
        else:
            pattern += f"[{character}?]"
    return re.fullmatch(pattern, cell) is not None
