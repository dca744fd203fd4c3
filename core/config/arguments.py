"""Conversion of the values that Python callers pass: NumPy scalars, pandas and polars objects, and dates."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from typing import Any

from topictide.core.errors import TopictideError


def convert_to_builtin(value: Any) -> Any:
    """Return a NumPy scalar as a Python scalar, and an array, Series or Index as a list. Other values pass through."""
    if isinstance(value, Mapping):
        return {key: convert_to_builtin(item) for key, item in value.items()}
    if type(value).__name__ == "datetime64":
        # With nanosecond precision, tolist returns an integer.
        return value.astype("datetime64[us]").tolist()
    for method_name in ("tolist", "to_list"):
        if hasattr(value, method_name):
            return getattr(value, method_name)()
    return value


def parse_id(value: Any, noun: str = "consolidated topic's id") -> int:
    """Accept 3, 3.0 (pandas' type for an integer column with missing values), "3", "#3" and their NumPy forms."""
    if match := re.fullmatch(r"#?(\d{1,18})(?:[.,]0+)?", str(convert_to_builtin(value)).strip()):
        return int(match[1])
    raise TopictideError(f"'{value}' is not a {noun}.")


def parse_ids(values: Any) -> list[int]:
    """Accept one id, or any iterable of ids."""
    values = convert_to_builtin(values)
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    return [parse_id(value) for value in values]


def parse_date(value: Any) -> date:
    """Accept a date, a datetime at midnight, or either in ISO 8601. Raise ValueError for anything else."""
    timestamp = datetime.fromisoformat(str(convert_to_builtin(value)).strip())
    if timestamp.time() != time():
        raise ValueError(f"{value} has a time of day")
    return timestamp.date()
