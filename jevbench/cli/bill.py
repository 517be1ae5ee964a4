from typing import Annotated

from jevbench.analysis.hints import same_data
from jevbench.cli.flags import option
from jevbench.cli.options import Csv, FilterFlags, OutputFlags, PricingFlags, SourceFlags
from jevbench.errors import UsageError

_BY = "day, project, model, agent, session, server, tool, content or miss. [default: day]"


def bill(
    source: SourceFlags,
    scope: FilterFlags,
    pricing: PricingFlags,
    output: OutputFlags,
    by: Annotated[str | None, option("--by", help=_BY, metavar="COLUMN")] = None,
    full: Annotated[bool, option("--full", help="Every line of a long table.")] = False,
    csv: Csv = False,
) -> None:
    """What the logged calls cost, as one table. Free, offline.

    \b
    Examples:
      jevbench bill ~/.claude/projects
      jevbench bill ~/.claude/projects --by server --since 2026-03-01
      jevbench bill logs/ --by session --csv
    """
    from jevbench.analysis.billing import BillTable, check_column
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.cli.console import TERMINAL, check_output, notice, show, suggest, write_csv
    from jevbench.report.bill import csv_rows
    from jevbench.report.document import Text

    if csv and (output.json or output.path):
        raise UsageError("--csv prints to standard output, and goes with neither --json nor --output.")
    check_column(by)
    check_output(output)
    table = BillTable(SelectedSteps(source, scope, TERMINAL, pricing), pricing, by)
    document = table.document(full=full)
    if csv:
        write_csv(csv_rows(table.breakdown))
        notice(" ".join(block.text for block in document.blocks if isinstance(block, Text) and block.tone != "note"))
    else:
        show(document, output)
    data = same_data(source, scope, pricing)
    suggest(f"jevbench report{data}" if by else f"jevbench bill{data} --by content")
