"""Declaration and validation of options, and their conversion back to command-line arguments."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from topictide.core.config.arguments import convert_to_builtin
from topictide.core.errors import TopictideError, is_valid_utf8

# Converts text or a Python value. Its ValueError's message completes the sentence "--flag must be ...".
OptionParser = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    """The declaration of one option: its name, default, help text and parser."""

    name: str
    default: Any
    help: str
    metavar: str
    parse: OptionParser
    choices: tuple[str, ...]

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def is_repeatable(self) -> bool:
        return isinstance(self.default, tuple)

    def validate_value(self, value: Any) -> Any:
        """Return `value` parsed, or raise a TopictideError that names the flag."""
        value = convert_to_builtin(value)
        try:
            if not all(map(is_valid_utf8, convert_to_strings(value))):
                raise ValueError("valid UTF-8")
            if self.choices and str(value).lower() not in self.choices:
                raise ValueError("one of " + ", ".join(self.choices))
            return self.parse(value)
        except ValueError as error:
            raise TopictideError(f"{self.flag} must be {error}, not '{value}'.") from None


def declare_option(
    default: Any,
    help: str,
    metavar: str = "",
    parse:
    # Converts text or a Python value. Its ValueError's message completes the sentence "--flag must be ...".
    OptionParser = str,
    choices: tuple[str, ...] = (),
) -> Any:
    """Return a dataclass field for a subclass of `Options`."""
    return field(default=default, metadata={"help": help, "metavar": metavar, "parse": parse, "choices": choices})


def declare_choice_option(default: str, help: str, *choices: str) -> Any:
    """Return a field that accepts one of the lower-case `choices`, in any letter case."""
    return declare_option(default, help, "|".join(choices), lambda value: str(value).lower(), choices)


def make_range_parser(number_type: type[int] | type[float], low: float, high: float) -> OptionParser:
    """Return a parser for numbers from `low` to `high`, inclusive."""
    noun = "whole number" if number_type is int else "number"

    def parse_number(value: Any) -> float:
        try:
            number = number_type(str(value))
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            raise ValueError(f"a {noun} from {low:,} to {high:,}")
        return number

    return parse_number


def convert_to_strings(value: Any) -> list[str]:
    """Return the items of a list, tuple or set as strings. Any other value counts as one item."""
    if isinstance(value, list | tuple | set):
        return [str(item) for item in value]
    return [str(value)]


def parse_word_list(value: Any) -> tuple[str, ...]:
    """Split `value` at whitespace, commas and semicolons, and return its distinct lower-case words, sorted."""
    text = " ".join(convert_to_strings(value)).lower()
    return tuple(sorted(set(re.findall(r"[^\s,;，、]+", text))))


def reject_unknown_options(values: Mapping[str, Any], known_names: Collection[str]) -> None:
    if unknown_names := sorted(values.keys() - set(known_names)):
        raise TopictideError(f"There is no option {unknown_names[0]}. The options are {', '.join(known_names)}.")


@dataclass(frozen=True)
class Options:
    """The base class of immutable option groups. Construction validates and normalises every value."""

    def __post_init__(self) -> None:
        for option in self.list_options():
            value = convert_to_builtin(getattr(self, option.name))
            is_default = value is None or value == option.default
            normalised_value = option.default if is_default else option.validate_value(value)
            # A frozen dataclass has no other way to normalise its fields during construction.
            object.__setattr__(self, option.name, normalised_value)

    @classmethod
    def list_options(cls) -> list[Option]:
        return [
            Option(option_field.name, option_field.default, **option_field.metadata) for option_field in fields(cls)
        ]

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Build this group from `values`, ignoring keys that are not its options."""
        return cls(
            **{
                option_field.name: values[option_field.name]
                for option_field in fields(cls)
                if option_field.name in values
            }
        )

    @classmethod
    def from_mapping_strict(cls, values: Mapping[str, Any]) -> Self:
        """Build this group from `values`, and raise a TopictideError for a key that is not one of its options."""
        reject_unknown_options(values, [option_field.name for option_field in fields(cls)])
        return cls.from_mapping(values)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_arguments(self) -> Iterator[str]:
        """Yield the command-line arguments that reproduce these options, omitting defaults."""
        for option in self.list_options():
            value = getattr(self, option.name)
            if value == option.default:
                continue
            if value is True:
                yield option.flag
            elif option.parse is parse_word_list:
                yield f"{option.flag}={','.join(value)}"
            else:
                yield from (f"{option.flag}={item}" for item in convert_to_strings(value))
