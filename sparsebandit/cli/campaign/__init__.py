"""`sparsebandit campaign`"""

import re
from typing import Any

import click

from sparsebandit.cli.campaign import lifecycle, reports, trials
from sparsebandit.errors import SparseBanditError

_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S*(?=@)|(password=)\S*")


def _without_passwords(message: object) -> str:
    return _PASSWORD.sub(r"\1\2***", str(message))


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """A URL given in the wrong place would be quoted whole, as a file or as an unexpected argument."""
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(_without_passwords(error.format_message()), error.ctx) from None
        except SparseBanditError as error:
            raise SparseBanditError(_without_passwords(error)) from None


command = _InOrderOfUse(
    "campaign",
    [
        lifecycle.init,
        *(trials.ask, trials.tell, trials.fail, trials.withdraw, trials.expire),
        *(reports.status, reports.top, reports.explain, reports.report, reports.export),
        *(lifecycle.rebase, lifecycle.copy),
    ],
    help="""Run live trials: ask for nodes now, tell rewards later.

    \b
      sparsebandit campaign init c.db --basis g.basis --no-repeat --holdout 0.1
      sparsebandit campaign ask c.db -n 20 --key monday -o monday.csv
      sparsebandit campaign tell c.db monday.csv     # with the rewards filled in
      sparsebandit campaign report c.db --html report.html
    """,
)
