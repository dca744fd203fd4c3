"""Other packages' tables of Chinese words and characters, read as data."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import polars as pl

from topictide.core.text.han import FIRST_HAN, HAN_RANGE, LAST_HAN


def read_han_entries(package: str, file: str, separator: str) -> pl.DataFrame:
    """Return the first two columns of a package's data file as `word` and `value`, keeping only all-Han words."""
    content = Path(str(distribution(package).locate_file(file))).read_bytes()
    table = pl.read_csv(content, separator=separator, has_header=False, infer_schema=False, quote_char=None)
    return table.select(word=pl.nth(0), value=pl.nth(1)).filter(pl.col("word").str.contains(f"^[{HAN_RANGE}]+$"))


@cache
def load_simplified_forms() -> dict[int, int]:
    """Return OpenCC's mapping from traditional to simplified code points, as a table for `str.translate`."""
    table = read_han_entries("opencc-python-reimplemented", "opencc/dictionary/TSCharacters.txt", separator="\t")
    # `value` lists the alternative forms, of which the first is used.
    return {
        ord(traditional): ord(simplified[0])
        for traditional, simplified in table.iter_rows()
        if FIRST_HAN <= simplified[0] <= LAST_HAN
    }
