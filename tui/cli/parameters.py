"""The click parameters and command classes that several commands share."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from topictide.core.config.options import Option
from topictide.core.config.run_options import RUN_OPTION_GROUPS

RUN_NUMBER = click.IntRange(1, 2**31)
TOPIC_ID = click.IntRange(1, 2**62)

study_argument = click.argument("study_directory", metavar="DIR", type=click.Path(path_type=Path))
labelled_argument = click.argument("labelled_path", metavar="LABELLED", type=click.Path())
threads_option = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="The most cores to use. All if left out."
)
detach_option = click.option("--detach", is_flag=True, help="Leave the job running in the background.")
run_option = click.option("--run", type=RUN_NUMBER, metavar="N", help="The run to use. The latest if left out.")
format_option = click.option(
    "--format", "output_format", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True
)


class DeclaredOptionsCommand(click.Command):
    """A command with one click option for each of `declared_options`, which come from `core.config`."""

    def __init__(self, *args: Any, declared_options: Iterable[Option], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += map(_build_click_option, declared_options)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the options of `run` in one section per option group, and those of other commands in one section."""
        groups = RUN_OPTION_GROUPS if self.name == "run" else {}
        title_by_option_name = {
            option.name: title for title, group in groups.items() for option in group.list_options()
        }
        records_by_title: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *groups)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                records_by_title[title_by_option_name.get(parameter.name or "", "Options")].append(record)
        for title, records in records_by_title.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


class TableCommand(DeclaredOptionsCommand):
    """A command whose help lists the registered tables. The registry is imported only when that help is shown."""

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(ctx, formatter)
        *names, last_name = _list_table_names()
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(f"TABLE is {', '.join(names)} or {last_name}.")


def drop_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the options that the user omitted, for which click passes None, False or ()."""
    return {name: value for name, value in options.items() if value is not None and value is not False and value != ()}


def complete_table_name(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list[str]:
    return [name for name in _list_table_names() if name.startswith(prefix)]


def _list_table_names() -> list[str]:
    from topictide.core.tables.registry import TABLES

    return list(TABLES)


def _build_click_option(option: Option) -> click.Option:
    help_text = option.help
    if option.metavar and option.default not in (None, ()):
        help_text += f" [default: {option.default}]"
    complete = _make_completer(option.choices)
    if option.default is False:
        return click.Option([option.flag], help=help_text, shell_complete=complete, is_flag=True)
    return click.Option(
        [option.flag], help=help_text, shell_complete=complete, metavar=option.metavar, multiple=option.is_repeatable
    )


def _make_completer(choices: Sequence[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda _context, _parameter, prefix: [choice for choice in choices if choice.startswith(prefix)]
