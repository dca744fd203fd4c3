"""The commands that score, train and evaluate."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topictide.core.classification.model_cards import UnnamedClassesError, resolve_model
from topictide.core.config.model_options import ScoreOptions
from topictide.core.errors import format_shell_command
from topictide.core.jobs.detached import configure_native_libraries
from topictide.core.pipeline.main import JobRequest
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.scores import INPUT_SCORER_NAME
from topictide.tui.cli.jobs import execute_job
from topictide.tui.cli.progress import ignore_hangup, print_messages, show_progress
from topictide.tui.formatting import format_count
from topictide.tui.sanitizing import sanitize_line

if TYPE_CHECKING:
    from topictide.core.classification.agreement import Agreement


def score_study(study_directory: Path, options: dict[str, Any], thread_count: int | None, *, detach: bool) -> None:
    """Implement `topictide score`."""
    ignore_hangup()
    # The study and the model are validated here and not in the job, so that a detached job fails immediately.
    Catalogue(study_directory).close()
    if options.get("model") != INPUT_SCORER_NAME:
        _call_with_class_prompt(options, lambda: resolve_model(ScoreOptions.from_mapping_strict(options)))
    execute_job(JobRequest(str(study_directory), [], options, thread_count, "score"), detach=detach)


def train_model(labelled_path: str, output_directory: str, options: dict[str, Any]) -> None:
    """Implement `topictide train`."""
    ignore_hangup()
    configure_native_libraries(options.get("threads"))
    from topictide.core import train

    with show_progress() as report_progress:
        agreement = train(labelled_path, output_directory, progress=report_progress, **options)
    _print_agreement(agreement, "table", "held-out row")
    print_messages("Those rows also set the thresholds, so the figures are a little high.")
    print_messages(f"Score a study with it: {format_shell_command('score', 'DIR', '--model', output_directory)}")


def evaluate_model(labelled_path: str, output_format: str, options: dict[str, Any]) -> None:
    """Implement `topictide evaluate`."""
    configure_native_libraries(options.get("threads"))
    from topictide.core import evaluate

    def print_evaluation() -> None:
        with show_progress() as report_progress:
            agreement = evaluate(labelled_path, progress=report_progress, **options)
        print_messages(f"The model is {options.get('model', 'fast')}.")
        _print_agreement(agreement, output_format, "row")
        if agreement.is_training_data:
            print_messages("It was trained on these very rows, so the figures are too high. Judge it on others.")

    _call_with_class_prompt(options, print_evaluation)


def _call_with_class_prompt(options: dict[str, Any], function: Callable[[], object]) -> None:
    """Call `function`. If the model's classes are unnamed, prompt for `options["classes"]` and call it again."""
    try:
        function()
    except UnnamedClassesError as error:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise
        print_messages(
            "The model's labels do not say which is which. Type positive, neutral, negative, or a name of your own."
        )
        options["classes"] = [click.prompt(sanitize_line(label), err=True) for label in error.labels]
        function()


def _print_agreement(agreement: Agreement, output_format: str, row_noun: str) -> None:
    from topictide.tui.cli.tables import print_table

    table = agreement.table()
    if output_format == "table":
        click.echo(
            f"Macro-recall {agreement.macro_recall:.1%}, macro-F1 {agreement.macro_f1:.1%} and accuracy "
            f"{agreement.accuracy:.1%}, on {format_count(int(agreement.row_counts.sum()), row_noun)}.\n"
        )
        # The sentence above replaces the last row, which has the macro-averages.
        table = table[:-1]
    print_table([table], output_format)
    if unscored_count := int(agreement.confusion_matrix[:, -1].sum()):
        print_messages(
            f"Counted as misses: {format_count(unscored_count, 'row')} in a language that the model does not know."
        )
