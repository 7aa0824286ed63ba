"""The command line. A command's module imports the library only to run."""

import io
import sys
import warnings
from pkgutil import resolve_name
from typing import Any, NoReturn

import click

from sparsebandit import __version__, progress
from sparsebandit.advice import as_flags
from sparsebandit.errors import SparseBanditError
from sparsebandit.escaping import for_terminal

_COMMANDS = {
    "suggest": "suggest:command",
    "run": "simulate:run_command",
    "info": "info:command",
    "embed": "bases:embed_command",
    "extend": "bases:extend_command",
    "diagnose": "diagnose:command",
    "compare": "simulate:compare_command",
    "campaign": "campaign:command",
    "population": "population:command",
    "build": "build:command",
    "reproduce": "simulate:reproduce_command",
    "datasets": "datasets:command",
    "cache": "bases:cache_command",
}


def _stop(message: object, status: int) -> NoReturn:
    click.echo("\n".join(for_terminal(line) for line in as_flags(message).split("\n")), err=True)
    sys.exit(status)


def _show_warning(message: object, *_: Any, **__: Any) -> None:
    progress.remark(f"Warning: {for_terminal(str(message))}")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(f"{__name__}.{_COMMANDS[cmd_name]}") if cmd_name in _COMMANDS else None

    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # spell out what its encoding lacks, as stderr does
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with progress.shown(), warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except SparseBanditError as error:
            _stop(f"Error: {error}", 2)
        except MemoryError:
            _stop("Error: out of memory. Try a smaller -k, or a smaller job.", 2)
        except KeyboardInterrupt:
            _stop("Interrupted.", 130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="sparsebandit")
def main() -> None:
    """Choose what to try next among a graph's nodes or a table's rows.

    \b
      sparsebandit suggest runs.csv --target yield -n 5
      sparsebandit suggest edges.csv --rewards hits.txt -n 20
      sparsebandit run places

    The first chooses experiments from a table, and the second finds more nodes like the hits listed. The
    third is a demonstration that needs no file, only the `places` extra. Each command has its own --help.
    """
