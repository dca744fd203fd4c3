"""The `topictide` command. Each subcommand imports its implementation lazily, to keep start-up fast."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Any

import click

from topictide.core.config.model_options import (
    ExportOptions,
    LabelledFileOptions,
    ModelOptions,
    ScoreOptions,
    ScoreViewOptions,
    TrainOptions,
)
from topictide.core.config.run_options import PER_FILE_OPTION_NAMES, RUN_OPTIONS
from topictide.core.errors import JobCancelledError, TopictideError, translate_os_errors
from topictide.tui.cli.parameters import (
    RUN_NUMBER,
    TOPIC_ID,
    DeclaredOptionsCommand,
    TableCommand,
    complete_table_name,
    detach_option,
    drop_unset_options,
    format_option,
    labelled_argument,
    run_option,
    study_argument,
    threads_option,
)

# The shell's convention for a process that SIGINT ended.
_INTERRUPTED_EXIT_CODE = 130


@click.group(
    invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
)
@click.version_option(package_name="topictide", prog_name="topictide")
@click.pass_context
def topictide(context: click.Context) -> None:
    """What people talked about, week by week. With no command, opens the app."""
    if context.invoked_subcommand is None:
        _launch_app()


def _launch_app(*paths: str, demo: str | None = None) -> None:
    if not sys.stdin.isatty():
        raise TopictideError("The app needs a terminal (over SSH, use ssh -t). Without one, use topictide run.")
    from topictide.tui.app import TopictideApp

    app = TopictideApp(paths, demo)
    app.run()
    sys.exit(app.return_code)


@topictide.command()
@click.option("--language", type=click.Choice(["en", "zh"]), default="en", show_default=True)
def demo(language: str) -> None:
    """Open the app on a synthetic sample, and start its run."""
    _launch_app(demo=language)


@topictide.command("open")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
def open_paths(paths: tuple[str, ...]) -> None:
    """Open the app on a study, or on files to load."""
    from topictide.core.ingestion.sources import find_sources
    from topictide.core.storage.catalogue import Catalogue, is_study

    if is_study(Path(paths[0])):
        Catalogue(Path(paths[0])).close()
    else:
        find_sources(paths)
    _launch_app(*paths)


@topictide.command(cls=DeclaredOptionsCommand, declared_options=RUN_OPTIONS.values())
@click.argument("inputs", metavar="[INPUT]...", nargs=-1, type=click.Path())
@click.option(
    "--study",
    "study_directory",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The study's folder. Made in your data folder if left out.",
)
@click.option(
    "--settings",
    "manifest_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Repeat the run in an export's settings.json.",
)
@detach_option
@threads_option
def run(
    inputs: tuple[str, ...],
    study_directory: Path | None,
    manifest_path: Path | None,
    detach: bool,
    threads: int | None,
    **options: Any,
) -> None:
    """Load and score posts, find and measure topics, summarise. With no input, another run on the study's corpus."""
    from topictide.tui.cli.jobs import start_run

    start_run(inputs, study_directory, drop_unset_options(options), threads, manifest_path, detach=detach)


@topictide.command(cls=DeclaredOptionsCommand, declared_options=[RUN_OPTIONS[name] for name in PER_FILE_OPTION_NAMES])
@study_argument
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path())
@detach_option
@threads_option
def add(study_directory: Path, inputs: tuple[str, ...], detach: bool, threads: int | None, **options: Any) -> None:
    """Add posts to a study, and refit its latest run where they change it."""
    from topictide.core.pipeline.main import JobRequest
    from topictide.tui.cli.jobs import execute_job

    request = JobRequest(str(study_directory), list(inputs), drop_unset_options(options), threads, "add")
    execute_job(request, detach=detach)


@topictide.command()
@study_argument
@click.option("--watch", is_flag=True, help="Follow the job until it ends.")
def status(study_directory: Path, watch: bool) -> None:
    """Show how a study's job and runs stand."""
    from topictide.tui.cli.jobs import print_status

    print_status(study_directory, watch=watch)


@topictide.command()
@study_argument
def cancel(study_directory: Path) -> None:
    """Stop a study's job. Finished slices are kept."""
    from topictide.tui.cli.jobs import cancel_running_job

    cancel_running_job(study_directory)


@topictide.command()
@study_argument
@click.option("--run", "run_number", type=RUN_NUMBER, metavar="N", required=True, help="The run to remove.")
@click.option("--force", is_flag=True, help="Remove it even if no other run holds its labelled topics.")
def delete(study_directory: Path, run_number: int, force: bool) -> None:
    """Remove a run."""
    from topictide.core import Study

    Study(study_directory).delete(run_number, force=force)
    click.echo(f"Deleted run {run_number}.", err=True)


@topictide.command()
@study_argument
@click.argument("run_numbers", metavar="RUN RUN", type=RUN_NUMBER, nargs=2)
@format_option
def compare(study_directory: Path, run_numbers: tuple[int, int], output_format: str) -> None:
    """Set two runs side by side, and list the topics that only one of them found."""
    from topictide.core import Study
    from topictide.tui.cli.summary import print_comparison

    study = Study(study_directory)
    first_number, second_number = run_numbers
    print_comparison(study.view(first_number), study.view(second_number), output_format)


@topictide.command(cls=TableCommand, declared_options=ScoreViewOptions.list_options())
@study_argument
@click.argument("table", shell_complete=complete_table_name)
@run_option
@format_option
@click.option("--consolidated", type=TOPIC_ID, multiple=True, metavar="ID", help="Only this consolidated topic.")
@click.option("--theme", metavar="NAME", help="Only this theme's topics.")
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Only rows, or posts, with this value.")
def show(study_directory: Path, table: str, output_format: str, **options: Any) -> None:
    """Print a table."""
    from topictide.core import Study
    from topictide.tui.cli.tables import show_table

    show_table(Study(study_directory), table, output_format, options)


@topictide.command()
@study_argument
@click.argument("topic_id", metavar="[ID]", type=TOPIC_ID, required=False)
@click.argument("text", required=False)
@run_option
@click.option("--theme", metavar="NAME", help="Put the topic in a theme.")
@click.option("--note", metavar="TEXT", help="Attach a note.")
@click.option("--junk/--no-junk", default=None, help="Mark the topic as junk, or take the mark off.")
@click.option(
    "--merge",
    "merge_ids",
    type=TOPIC_ID,
    multiple=True,
    metavar="ID",
    help="Merge this topic with it. The older id stays.",
)
@click.option("--split", "split_day", metavar="DAY", help="Make this day's slice and those after it another topic.")
@click.option("--stop-word", "stop_words", metavar="WORD", multiple=True, help="Leave a word out of later runs.")
@click.option("--undo", is_flag=True, help="Undo the latest edit.")
@click.option("--redo", is_flag=True, help="Redo the edit that was last undone.")
@click.option("--import", "import_path", type=click.Path(), metavar="FILE", help="Read labels from a CSV or xlsx file.")
@click.option(
    "--export", "export_path", type=click.Path(), metavar="FILE", help="Write labels to a new CSV or xlsx file."
)
@click.option("--encoding", metavar="NAME", help="The encoding of an imported CSV file that is not UTF-8.")
def label(study_directory: Path, run: int | None, **arguments: Any) -> None:
    """Label a consolidated topic. With an ID alone, show it with suggested labels. Empty TEXT clears a label."""
    from topictide.core import Study
    from topictide.tui.cli.labels import LabelArguments, execute_label_command

    execute_label_command(Study(study_directory), LabelArguments(run_number=run, **arguments))


@topictide.command(cls=DeclaredOptionsCommand, declared_options=ScoreOptions.list_options())
@study_argument
@detach_option
@threads_option
def score(study_directory: Path, detach: bool, threads: int | None, **options: Any) -> None:
    """Score a study's posts. It can be stopped, and never scores a post twice."""
    from topictide.tui.cli.classifiers import score_study

    score_study(study_directory, drop_unset_options(options), threads, detach=detach)


@topictide.command(cls=DeclaredOptionsCommand, declared_options=TrainOptions.list_options())
@labelled_argument
@click.option(
    "--out", "output_directory", type=click.Path(), metavar="FOLDER", required=True, help="The new model's folder."
)
@click.option("--study", type=click.Path(), metavar="DIR", multiple=True, help="Posts for --pretrain or --teacher.")
@threads_option
def train(labelled_path: str, output_directory: str, **options: Any) -> None:
    """Train a classifier on a file of texts and classes, or on the posts that you checked in a study."""
    from topictide.tui.cli.classifiers import train_model

    train_model(labelled_path, output_directory, drop_unset_options(options))


@topictide.command(
    cls=DeclaredOptionsCommand, declared_options=[*ModelOptions.list_options(), *LabelledFileOptions.list_options()]
)
@labelled_argument
@format_option
@threads_option
def evaluate(labelled_path: str, output_format: str, **options: Any) -> None:
    """Judge a model on a file of texts and classes, or on the posts that you checked in a study."""
    from topictide.tui.cli.classifiers import evaluate_model

    evaluate_model(labelled_path, output_format, drop_unset_options(options))


@topictide.command(cls=DeclaredOptionsCommand, declared_options=ExportOptions.list_options())
@study_argument
@click.argument("output_directory", metavar="OUT", type=click.Path())
@run_option
def export(study_directory: Path, output_directory: str, **options: Any) -> None:
    """Write a run's tables, figures, report and settings to the folder OUT."""
    from topictide.core import Study
    from topictide.tui.cli.progress import print_messages, show_progress

    with show_progress() as report_progress:
        remarks = Study(study_directory).export(
            output_directory, progress=report_progress, **drop_unset_options(options)
        )
    print_messages(
        *remarks,
        f"Wrote {Path(output_directory, 'report.html')}, with the tables, the figures and the settings beside it.",
    )


@topictide.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script. In ~/.bashrc, add eval "$(topictide completion bash)"."""
    from click.shell_completion import shell_complete

    shell_complete(topictide, {}, "topictide", "_TOPICTIDE_COMPLETE", f"{shell}_source")


def _skip_final_collection() -> None:
    """Skip the garbage collection at interpreter exit."""
    # triton, which torch may import, would list its uncollected objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # The libraries allocate many long-lived objects, and frequent collections that scan them slow every command.
    gc.set_threshold(50_000)
    atexit.register(_skip_final_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A server's locale may lack the characters of posts and sparklines.
        sys.stdout.reconfigure(errors="replace")
    try:
        with translate_os_errors():
            topictide(prog_name="topictide")
    except TopictideError as error:
        from topictide.tui.sanitizing import sanitize_text

        sys.stderr.write(sanitize_text(str(error)) + "\n")
        sys.exit(_INTERRUPTED_EXIT_CODE if isinstance(error, JobCancelledError) else 1)
