from typing import Annotated

import typer

from jevbench.analysis.hints import same_data
from jevbench.cli.flags import option
from jevbench.cli.options import Csv, PricingFlags, ScopeFlags, SourceFlags
from jevbench.errors import UsageError


def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL over the views steps, calls and answers.")],
    source: SourceFlags,
    scope: ScopeFlags,
    pricing: PricingFlags,
    json: Annotated[bool, option("--json", help="Print a JSON array of rows.")] = False,
    csv: Csv = False,
) -> None:
    """Query a snapshot with SQL.

    \b
    Example:
      jevbench sql "SELECT tool, count(*) AS n FROM calls GROUP BY 1 ORDER BY 2 DESC"
    """
    from jevbench.analysis.selection import SelectedSteps
    from jevbench.analysis.sql import run_query
    from jevbench.cli.console import TERMINAL, suggest
    from jevbench.cli.rows import print_csv, print_json, print_table

    if (json and csv) or scope.where:
        raise UsageError("Give one of --json and --csv, and put any condition in the query itself.")
    with run_query(SelectedSteps(source, scope, TERMINAL, pricing), query) as result:
        if json:
            print_json(result)
        elif csv:
            print_csv(result)
        else:
            print_table(result)
    suggest(f"jevbench report{same_data(source, scope, pricing)} --where CONDITION")
