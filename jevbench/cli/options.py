"""Every option that commands share, declared once."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from jevbench.analysis.settings import (
    CoverageTargets,
    JevSettings,
    LogSource,
    Period,
    Pricing,
    RouterChoice,
    StepScope,
    checked_ceiling,
)
from jevbench.cli.flags import Flags, option


def _finite(value: float) -> float:
    if not 0 <= value < math.inf:
        raise typer.BadParameter("give a finite amount that is not negative")
    return value


def dollars(*names: str, help: str) -> Any:
    return option(*names, help=help, metavar="USD", callback=_finite)


CEILING = option(
    "--teto-usd",
    "--max-usd",
    help="Ceiling on all that this command has spent in the ledger.",
    metavar="USD",
    callback=checked_ceiling,
)
CHAT_ENDPOINT = option("--chat-endpoint", help="An OpenAI-compatible server. [default: OpenRouter]", metavar="URL")
CONCURRENCY = option("--concurrency", help="Requests in flight.", metavar="N", min=1, max=1024)
KEY_FILE = option("--arquivo-de-chave", "--key-file", help="A file of KEY=value lines.", metavar="FILE")
LEDGER_DIR = option(
    "--saida-dir", "--ledger-dir", help="Another ledger; brabo's answer files in it are read.", metavar="DIR"
)
LIMIT = option("--limite", "--limit", help="Only the N oldest.", metavar="N", min=1)
MAX_TOKENS = option("--max-tokens", help="Longest chat reply; all of it is reserved.", metavar="N", min=1)
POLICY = option("--policy", help="P0 to P8, search or core.", metavar="NAME")
PRICES = option("--price", "--preco", help="US$ per million tokens. Repeatable.", metavar="MODEL=IN/OUT[/READ/WRITE]")
HALF = option("--metade", "--half", help="tuning, validation or both.", metavar="HALF")
BY = option("--by", help="A section for each agent, project, model or day.", metavar="COLUMN")
FIRST_ROUND_FILE = option("--saida", "--answers", help="brabo's first-round answers.", metavar="FILE")

Audit = Annotated[bool, option("--conferir-custo", "--audit-cost", help="Compare the ledger with the bill.")]
By = Annotated[str | None, BY]
Ceiling = Annotated[float, CEILING]
Csv = Annotated[bool, option("--csv", help="Print CSV; text never becomes a formula.")]
Estimate = Annotated[bool, option("--estimar", "--estimate", help="Only say what it would cost. No key, no network.")]
Gate = Annotated[bool, option("--gate", help="Exit 4 unless the result is a yes.")]
OnlyReport = Annotated[
    bool, option("--relatorio", "--so-relatorio", "--report", "--report-only", help="Only report what is recorded.")
]
PolicyName = Annotated[str | None, POLICY]
VariantName = Annotated[str | None, option("--variante", "--variant", help="The state's recipe.", metavar="NAME")]

_READING = {
    "catalogs": option("--catalog", help="Tool lists or TOML: file, folder, glob. Repeatable.", metavar="PATH"),
    "format": option("--format", help="The logs' format. [default: told from content]", metavar="NAME"),
    "group_by": option("--group-by", help="task, execution or folder. [default: task]", metavar="UNIT"),
}
TwoSourceFlags = Annotated[
    LogSource,
    Flags(
        sources=typer.Argument(help="Each a snapshot's name, a log file or a folder.", metavar="BEFORE [AFTER]"),
        **_READING,
    ),
]
SourceFlags = Annotated[
    LogSource,
    Flags(
        sources=typer.Argument(
            help="A snapshot's name, log files or folders, or - for standard input.", metavar="[SOURCE]..."
        ),
        **_READING,
        saved_as=option("--dados-cache", "--snapshot", help="As SOURCE; a database is saved here.", metavar="FILE"),
        database=Flags(
            url=option("--database-url", help="brabo's PostgreSQL.", metavar="URL"),
            container=option("--container", help="The same, through docker exec.", metavar="NAME"),
            user=option("--usuario", "--db-user", help="With --container.", metavar="NAME"),
            name=option("--banco", "--db-name", help="With --container.", metavar="NAME"),
            project=option("--projeto", "--project", help="One brabo project.", metavar="SLUG"),
            refetch=option("--refazer-dados", "--refetch", help="Read the database again."),
        ),
    ),
]
_PERIOD = Flags(
    since=option("--since", help="From this date or date-time.", metavar="WHEN"),
    until=option("--until", help="Through this date, or before this date-time.", metavar="WHEN"),
    timezone=option("--timezone", help="For dates, such as UTC. [default: this machine's]", metavar="ZONE"),
)
_WHERE = option("--where", help="Only steps that meet this condition.", metavar="SQL")
PeriodFlags = Annotated[Period, _PERIOD]
FilterFlags = Annotated[StepScope, Flags(period=_PERIOD, where=_WHERE)]  # for commands that score no router
ScopeFlags = Annotated[
    StepScope,
    Flags(
        period=_PERIOD,
        where=_WHERE,
        base=option("--dados-base", "--base", help="An older snapshot that fixes the split.", metavar="SOURCE"),
        include_narrowed=option("--include-narrowed", help="Score steps that ran under a router."),
        ledger_dir=LEDGER_DIR,
    ),
]
RouterFlags = Annotated[
    RouterChoice,
    Flags(
        router=option("--router", help="jev, local, markov, previous, or an exported file.", metavar="NAME"),
        model=option("--model", help="The decision model. [default: typesafe/jev-1.13]", metavar="ID"),
        endpoint=option("--endpoint", help="The decision server. [default: OpenRouter]", metavar="URL"),
    ),
]
TargetFlags = Annotated[
    CoverageTargets,
    Flags(
        coverage=option("--coverage", help="What P5 to P7 are calibrated for.", metavar="SHARE"),
        min_coverage=option("--min-coverage", help="What a lower bound must reach.", metavar="SHARE"),
    ),
]
PricingFlags = Annotated[
    Pricing,
    Flags(
        prices=PRICES, chat_model=option("--chat-model", help="The chat model, in place of the log's.", metavar="ID")
    ),
]
PriceFlags = Annotated[Pricing, Flags(prices=PRICES)]
JevFlags = Annotated[
    JevSettings,
    Flags(
        limit=LIMIT,
        key_file=KEY_FILE,
        prices=PRICES,
        concurrency=CONCURRENCY,
        timeout_ms=option("--timeout-ms", help="For each request.", metavar="N", min=1),
        repeat=option("--repeat", help="Ask N times, to see answers change.", metavar="N", min=1),
        max_state_bytes=option("--max-state-bytes", help="Larger states are not sent.", metavar="N", min=1),
    ),
]


@dataclass(frozen=True)
class Output:
    json: bool = False
    path: Path | None = None

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower() if self.path else ""


OutputFlags = Annotated[
    Output,
    Flags(
        json=option("--json", help="Print JSON."),
        path=option("--output", "-o", help="Write .md, .html or .json.", metavar="FILE"),
    ),
]
