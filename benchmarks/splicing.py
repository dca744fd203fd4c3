"""Makes distinct posts at any scale: the start of one real post, sometimes a rare word, and the end of another.

Both come from the same week, so topics still come and go. Every post ends in a link of its own, so none is a duplicate.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks.command import print_table
from benchmarks.corpora import WEEK, load_congress_posts

_POST_BATCH_SIZE = 250_000
_CUT_FRACTIONS = (0.25, 0.5, 0.75)
_AUTHOR_COUNT = 1_000_000
_FIRST_ID = 1_234_000_000_000_000_001
_RARE_WORD_SHARE = 0.3
# Distinct rare words then grow as posts ** 0.87, which is faster than real vocabularies do.
_ZIPF_EXPONENT = 1.15
_SYLLABLES = pl.Series(["".join(letters) for letters in product("bcdfghjklmnprstvwxyz", "aeiou", ("", "n", "r", "s"))])


def generate_spliced_posts(source: pl.DataFrame, post_count: int, seed: int = 0) -> Iterator[pl.DataFrame]:
    """Yield frames of id, time, author and text, sorted by time, with the time distribution of `source`."""
    source = source.sort("time", "text")
    starts, ends = _split_texts(source["text"])
    times = source["time"].dt.epoch("s").to_numpy()
    weeks = source.select(WEEK.dt.epoch("d")).to_series().to_numpy()
    week_starts = np.searchsorted(weeks, weeks)
    week_ends = np.searchsorted(weeks, weeks, side="right")
    rng = np.random.default_rng(seed)
    for first in range(0, post_count, _POST_BATCH_SIZE):
        numbers = np.arange(first, min(post_count, first + _POST_BATCH_SIZE))
        source_positions = numbers * (len(source) / post_count)
        source_indices = source_positions.astype(int)
        fragment_indices = rng.integers(
            week_starts[source_indices] * len(_CUT_FRACTIONS),
            week_ends[source_indices] * len(_CUT_FRACTIONS),
            (2, len(numbers)),
        )
        parts = {
            "id": _FIRST_ID + 2 * numbers,
            "time": np.interp(source_positions, np.arange(len(times)), times).astype(np.int64),
            "author": rng.integers(_AUTHOR_COUNT, size=len(numbers)),
            "start": starts.gather(fragment_indices[0]),
            "rare": _generate_rare_words(rng, len(numbers)),
            "end": ends.gather(fragment_indices[1]),
            "link": numbers + 10**9,
        }
        yield pl.DataFrame(parts).select(
            pl.col("id").cast(pl.String),
            time=pl.from_epoch("time").dt.replace_time_zone("UTC"),
            author=pl.format("user{}", "author"),
            text=pl.format("{}{}{} https://t.co/{}", "start", "rare", "end", "link"),
        )


def _split_texts(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Remove links, and split each text at each of `_CUT_FRACTIONS`, after a space or a Chinese punctuation mark."""
    parts = texts.str.replace_all(r"\s*https?://[!-~]+", "").str.extract_all(r"[^\s，。！？]+[\s，。！？]*")
    cuts = pl.DataFrame({"parts": parts}).join(
        pl.DataFrame({"at": _CUT_FRACTIONS}), how="cross", maintain_order="left_right"
    )
    cut = (pl.col("parts").list.len() * pl.col("at")).cast(pl.Int64)
    halves = cuts.select(start=pl.col("parts").list.head(cut), end=pl.col("parts").list.slice(cut))
    return halves["start"].list.join(""), halves["end"].list.join("")


def _generate_rare_words(rng: np.random.Generator, post_count: int) -> pl.Series:
    """Return for each post either a synthetic word followed by a space, or an empty string."""
    # Ranks start at 100, so that even the most frequent synthetic word is rare.
    ranks = (100 * rng.random(post_count) ** (-1 / (_ZIPF_EXPONENT - 1)) % len(_SYLLABLES) ** 4).astype(np.int64)
    digits = np.unravel_index(ranks, [len(_SYLLABLES)] * 4)
    word = pl.concat_str(*(pl.lit(_SYLLABLES.gather(digit)) for digit in digits[::-1]), pl.lit(" "))
    has_rare_word = pl.Series(rng.random(post_count) < _RARE_WORD_SHARE)
    return pl.select(pl.when(has_rare_word).then(word).otherwise(pl.lit(""))).to_series()


def write_posts(frames: Iterator[pl.DataFrame], path: Path) -> Path:
    """Write Parquet if `path` ends in .parquet, and CSV otherwise."""
    if path.suffix == ".parquet":
        first = next(frames).to_arrow()
        with pq.ParquetWriter(path, first.schema, use_dictionary=False, write_statistics=False) as writer:
            writer.write_table(first)
            for frame in frames:
                writer.write_table(frame.to_arrow())
    else:
        with path.open("wb") as file:
            for number, frame in enumerate(frames):
                frame.write_csv(file, include_header=not number, datetime_format="%Y-%m-%d %H:%M:%S")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posts", type=int, help="how many to make, over the 17 weeks of the COVID window")
    parser.add_argument("file", type=Path, help="a .parquet or .csv file to write")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.posts < 1:
        parser.error("posts must be at least 1")
    start_time = time.perf_counter()
    byte_count = (
        write_posts(generate_spliced_posts(load_congress_posts(), arguments.posts, arguments.seed), arguments.file)
        .stat()
        .st_size
    )
    print_table(
        [
            {
                "posts": f"{arguments.posts:,}",
                "MB": f"{byte_count / 1e6:,.0f}",
                "seconds": f"{time.perf_counter() - start_time:.1f}",
            }
        ]
    )


if __name__ == "__main__":
    main()
