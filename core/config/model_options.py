"""The options of scoring, training, reading scores and exporting, each declared once."""

from dataclasses import dataclass
from typing import Any

from topictide.core.config.options import (
    Options,
    convert_to_strings,
    declare_choice_option,
    declare_option,
    make_range_parser,
    parse_word_list,
)
from topictide.core.config.run_options import DateRangeOptions
from topictide.core.errors import TopictideError

MODEL_LANGUAGES = ("en", "zh", "other")
PERIOD_UNITS = ("day", "week", "month", "quarter", "year")
# The upper bounds of --degree, for the Bernstein and spline bases.
MAX_POLYNOMIAL_DEGREE = 50
MAX_SPLINE_DEGREE = 120


def _parse_languages(value: Any) -> tuple[str, ...]:
    codes = parse_word_list(value)
    if not set(codes) <= set(MODEL_LANGUAGES):
        raise ValueError("some of " + ", ".join(MODEL_LANGUAGES))
    return codes


def _parse_class_names(value: Any) -> str:
    return ",".join(value) if isinstance(value, list | tuple) else str(value)


def _parse_model_names(value: Any) -> tuple[str, ...]:
    return tuple(convert_to_strings(value))


@dataclass(frozen=True)
class ModelOptions(Options):
    """Which classifier to use."""

    model: str = declare_option(
        "fast", "fast, bert, a classifier's name on the Hugging Face hub, or a folder.", "MODEL"
    )
    classes: str | None = declare_option(
        None, "The model's classes in its own order, if its labels do not name them.", "NAME,NAME", _parse_class_names
    )
    languages: tuple[str, ...] = declare_option(
        (), "The languages that the model knows, if it does not say.", "en,zh,other", _parse_languages
    )


@dataclass(frozen=True)
class ScoreOptions(DateRangeOptions, ModelOptions):
    """Which posts to score, and with which classifier."""

    per_day: int | None = declare_option(
        None, "Score at most this many random posts a day.", "N", make_range_parser(int, 1, 2**32)
    )
    seed: int = declare_option(0, "The same seed draws the same posts.", "N", make_range_parser(int, 0, 2**32 - 1))


@dataclass(frozen=True)
class ScoreViewOptions(Options):
    """Which model's scores a table shows, and how its posts are filtered, grouped and smoothed."""

    model: str | None = declare_option(
        None, "Whose scores to use. The latest complete sentiment model if left out.", "MODEL"
    )
    search: str | None = declare_option(None, "Only posts that hold all these words.", "WORDS")
    by: str | None = declare_option(None, "Split the posts into groups: by a column, or by sentiment.", "COLUMN")
    period: str | None = declare_option(
        None,
        "Report volumes or themes by this period. By slice if left out.",
        "|".join(PERIOD_UNITS),
        lambda value: str(value).lower(),
        PERIOD_UNITS,
    )
    basis: str = declare_choice_option(
        "auto", "The curve's basis; auto is Bernstein unless that would ring.", "auto", "bernstein", "spline"
    )
    degree: int | None = declare_option(
        None,
        "How freely the curve bends. Cross-validated if left out.",
        "N",
        make_range_parser(int, 0, MAX_SPLINE_DEGREE),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.basis == "bernstein" and (self.degree or 0) > MAX_POLYNOMIAL_DEGREE:
            raise TopictideError(
                f"A polynomial's --degree is at most {MAX_POLYNOMIAL_DEGREE}. For more, use --basis spline."
            )


@dataclass(frozen=True)
class ExportOptions(Options):
    """What an export contains, and its file format."""

    format: str = declare_choice_option("csv", "How tables are written.", "csv", "parquet")
    with_text: bool = declare_option(False, "Include the posts' text, authors and other columns.", parse=bool)
    by: str | None = declare_option(None, "The column whose groups are compared. Sentiment if left out.", "COLUMN")
    model: str | None = declare_option(
        None, "Whose scores to use. The latest complete sentiment model if left out.", "MODEL"
    )
    title: str | None = declare_option(None, "The report's title. The input's name if left out.", "TEXT")
    overwrite: bool = declare_option(False, "Replace the files of an earlier export.", parse=bool)


@dataclass(frozen=True)
class LabelledFileOptions(Options):
    """How a labelled file is read."""

    text_column: str | None = declare_option(None, "The column that holds the text. Guessed if left out.", "COLUMN")
    label_column: str | None = declare_option(None, "The column that holds the class. Guessed if left out.", "COLUMN")


@dataclass(frozen=True)
class TrainOptions(LabelledFileOptions):
    """How a classifier is trained."""

    kind: str = declare_choice_option("bert", "bert adapts a pretrained encoder; fast needs no extra.", "bert", "fast")
    encoder: str | None = declare_option(
        None, "A hub name or a folder. Chosen by the posts' language if left out.", "MODEL"
    )
    epochs: int = declare_option(2, "bert: passes over the labelled rows.", "N", make_range_parser(int, 1, 100))
    rank: int | None = declare_option(
        None,
        "bert: the adapter's rank. Chosen by the encoder's width if left out.",
        "N",
        make_range_parser(int, 1, 256),
    )
    pretrain: bool = declare_option(
        False, "bert: first learn to fill in masked words in the study's posts.", parse=bool
    )
    teacher: tuple[str, ...] = declare_option(
        (),
        "Also learn from this model's scores of the study's posts.",
        "MODEL",
        _parse_model_names,
    )
    posts: int = declare_option(
        50_000, "How many random posts of each study to learn from.", "N", make_range_parser(int, 1, 2_000_000)
    )
    held_out: float = declare_option(
        0.1, "The share of the rows that sets the thresholds.", "SHARE", make_range_parser(float, 0.01, 0.5)
    )
    balanced: bool = declare_option(False, "Treat the classes as equally common, whatever their counts.", parse=bool)
    source_column: str | None = declare_option(
        None, "With --balanced, do so within each of this column's values.", "COLUMN"
    )
    seed: int = declare_option(0, "The same seed gives the same model.", "N", make_range_parser(int, 0, 2**32 - 1))
