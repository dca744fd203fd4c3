"""Command-line code that the benchmarks share: selecting cases by name, and printing results as Markdown."""

import argparse
from collections.abc import Collection, Iterable, Mapping


def parse_case_arguments(parser: argparse.ArgumentParser, cases: Collection[str]) -> argparse.Namespace:
    """Add a positional argument for the names of `cases`, and parse the command line. The default is all cases."""
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}; all if left out")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join(cases)}")
    arguments.cases = arguments.cases or list(cases)
    return arguments


def print_table(rows: Iterable[Mapping[str, object]]) -> None:
    """Print each row as soon as it is produced. The keys of the first row are the columns."""
    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            _print_row(columns)
            _print_row(["---"] * len(columns))
        _print_row([row.get(column, "") for column in columns])
    print()


def _print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
