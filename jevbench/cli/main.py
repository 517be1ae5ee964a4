"""The `jevbench` command."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from jevbench import __version__
from jevbench.cli import (
    analise,
    bill,
    catalog,
    compare,
    export,
    hypotheses,
    menu,
    prices,
    psicologo,
    replay,
    report,
    shadow,
    snapshots,
    sql,
    steps,
    vivo,
)
from jevbench.cli.flags import flattened, option
from jevbench.cli.help import CommandsByJob, OptionsInPanels
from jevbench.disk_errors import explaining_disk_errors
from jevbench.errors import JevbenchError
from jevbench.memory import expect_short_lived_data
from jevbench.report.text import printable

COMMANDS: dict[str, Callable[..., None]] = {
    "report": report.report,
    "bill": bill.bill,
    "compare": compare.compare,
    "import": snapshots.import_,
    "catalog": catalog.catalog,
    "snapshots": snapshots.snapshots,
    "remove": snapshots.remove,
    "steps": steps.steps,
    "sql": sql.sql,
    "replay": replay.replay,
    "analyze": analise.analise,
    "menu": menu.menu,
    "prices": prices.prices,
    "export": export.export,
    "shadow": shadow.shadow,
    "live": vivo.vivo,
    "diagnose": psicologo.psicologo,
}
ALIASES = {"analise": "analyze", "vivo": "live", "psicologo": "diagnose"}


def _version(asked: bool) -> None:
    if asked:
        print(f"jevbench {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, option("--version", help="Print the version.", callback=_version, is_eager=True)] = False,
) -> None:
    """Read an agent's logs, and learn what it costs and how to make it cheaper.

    Nothing is uploaded or spent unless you ask for it.

    \b
    Examples:
      jevbench report                      the demo
      jevbench report ~/.claude/projects   your own logs
    """


def application(only: str | None = None) -> typer.Typer:
    """Building a command's options takes time, so a run builds only the command that it names."""
    app = typer.Typer(cls=CommandsByJob, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
    app.callback()(_root)
    for name in [only] if only in (*COMMANDS, *ALIASES) else [*COMMANDS, *ALIASES]:
        assert name
        app.command(name, cls=OptionsInPanels, hidden=name in ALIASES)(flattened(COMMANDS[ALIASES.get(name, name)]))
    app.add_typer(hypotheses.application(), name="hypotheses")
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    # The matrices are small, and extra BLAS threads only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    expect_short_lived_data()
    words = [word for word in (sys.argv[1:] if arguments is None else arguments) if word != "--"]
    try:
        with explaining_disk_errors():
            application(next(iter(words), None))(words, prog_name="jevbench")
    except JevbenchError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)
    finally:
        if arguments is None:
            gc.freeze()  # the process is ending, and Python would first search all its objects for cycles
