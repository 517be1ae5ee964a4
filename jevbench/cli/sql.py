from typing import Annotated

import typer

from jevbench.cli.hints import same_data
from jevbench.cli.options import Routing, Scope, Source, option
from jevbench.errors import UsageError


def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL over the views steps, calls and answers.")],
    source: Source,
    scope: Scope,
    json: Annotated[bool, option("--json", help="Print a JSON array of rows.")] = False,
    csv: Annotated[bool, option("--csv", help="Print CSV; text never becomes a formula.")] = False,
) -> None:
    """Query a snapshot with SQL.

    \b
    Example:
      jevbench sql "SELECT tool, count(*) AS n FROM calls GROUP BY 1 ORDER BY 2 DESC"
    """
    from jevbench.cli.console import suggest
    from jevbench.cli.rows import answer_rows, print_rows
    from jevbench.cli.workbench import Workbench
    from jevbench.snapshot.query import connect

    if (json and csv) or scope.where:
        raise UsageError("Give one of --json and --csv, and put any condition in the query itself.")
    bench = Workbench(source, scope, Routing())
    bench.announce()
    with connect(bench.view, answer_rows(bench) if "answers" in query.lower() else None) as database:
        if not database.extract_statements(query):
            raise UsageError('The query is empty. Try: jevbench sql "SELECT count(*) FROM steps".')
        print_rows(database.execute(query), "json" if json else "csv" if csv else "table")
    suggest(f"jevbench report{same_data(source, scope)} --where CONDITION")
