"""Every shared option, declared once. A command takes them as small settings objects."""

import inspect
import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from jevbench.errors import unknown_name

_HALVES = {"tuning": "tuning", "validacao": "validacao", "validation": "validacao", "ambas": "ambas", "both": "ambas"}


def option(*names: str, help: str, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **settings)


def _finite(value: float | None) -> float | None:
    if value is not None and not (0 <= value < math.inf):
        raise typer.BadParameter("give a finite amount that is not negative")
    return value


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise typer.BadParameter("give a finite amount above 0")
    return value


def _share(value: float) -> float:
    if not 0 < value <= 1:
        raise typer.BadParameter("give a share above 0 and up to 1, such as 0.95")
    return value


def half_named(name: str) -> str:
    if name not in _HALVES:
        raise unknown_name("half", name, _HALVES)
    return _HALVES[name]


def dollars(*names: str, help: str) -> Any:
    return option(*names, help=help, metavar="USD", callback=_finite)


Ceiling = Annotated[
    float,
    option(
        "--teto-usd",
        "--max-usd",
        help="Ceiling on all that this command has spent in the ledger.",
        metavar="USD",
        callback=_positive,
    ),
]
Estimate = Annotated[bool, option("--estimar", "--estimate", help="Only say what it would cost. No key, no network.")]
OnlyReport = Annotated[
    bool, option("--relatorio", "--so-relatorio", "--report", "--report-only", help="Only report what is recorded.")
]
Limit = Annotated[int | None, option("--limite", "--limit", help="Only the N oldest.", metavar="N", min=1)]
Half = Annotated[
    str, option("--metade", "--half", help="tuning, validacao (validation) or ambas (both).", metavar="HALF")
]
VariantName = Annotated[str | None, option("--variante", "--variant", help="The state's recipe.", metavar="NAME")]
PolicyName = Annotated[str | None, option("--policy", help="P0 to P7.", metavar="NAME")]
Concurrency = Annotated[int, option("--concurrency", help="Requests in flight.", metavar="N", min=1, max=1024)]
KeyFile = Annotated[
    Path | None, option("--arquivo-de-chave", "--key-file", help="A file of KEY=value lines.", metavar="FILE")
]
Prices = Annotated[
    list[str] | None,
    option("--price", "--preco", help="US$ per million tokens. Repeatable.", metavar="MODEL=IN/OUT[/READ/WRITE]"),
]
ChatModel = Annotated[str | None, option("--chat-model", help="The chat model, in place of the log's.", metavar="ID")]
ChatEndpoint = Annotated[
    str | None, option("--chat-endpoint", help="An OpenAI-compatible server. [default: OpenRouter]", metavar="URL")
]
MaxTokens = Annotated[
    int, option("--max-tokens", help="Longest chat reply; all of it is reserved.", metavar="N", min=1)
]
LedgerDir = Annotated[
    Path | None,
    option("--saida-dir", "--ledger-dir", help="Another ledger; brabo's answer files in it are read.", metavar="DIR"),
]
FirstRoundFile = Annotated[
    Path | None, option("--saida", "--answers", help="brabo's first-round answers.", metavar="FILE")
]
Model = Annotated[str | None, option("--model", help="The decision model. [default: typesafe/jev-1.13]", metavar="ID")]
EndpointUrl = Annotated[
    str | None, option("--endpoint", help="The decision server. [default: OpenRouter]", metavar="URL")
]
Gate = Annotated[bool, option("--gate", help="Exit 4 unless the result is a yes.")]


@dataclass
class Source:
    source: Annotated[
        list[str] | None,
        typer.Argument(help="A snapshot's name, log files or folders, or - for standard input.", metavar="[SOURCE]..."),
    ] = None
    catalog: Annotated[
        list[Path] | None,
        option("--catalog", help="Tool definitions, catalogo.json or TOML. Repeatable.", metavar="FILE"),
    ] = None
    format: Annotated[
        str | None, option("--format", help="The logs' format. [default: told from content]", metavar="NAME")
    ] = None
    group_by: Annotated[
        str | None, option("--group-by", help="task, execution or folder. [default: task]", metavar="UNIT")
    ] = None
    cache: Annotated[
        str | None, option("--dados-cache", "--snapshot", help="As SOURCE; a database is saved here.", metavar="FILE")
    ] = None
    database_url: Annotated[str | None, option("--database-url", help="brabo's PostgreSQL.", metavar="URL")] = None
    container: Annotated[str | None, option("--container", help="The same, through docker exec.", metavar="NAME")] = (
        None
    )
    user: Annotated[str, option("--usuario", "--db-user", help="With --container.", metavar="NAME")] = "brabo"
    database: Annotated[str, option("--banco", "--db-name", help="With --container.", metavar="NAME")] = "brabo"
    project: Annotated[str | None, option("--projeto", "--project", help="One brabo project.", metavar="SLUG")] = None
    refetch: Annotated[bool, option("--refazer-dados", "--refetch", help="Read the database again.")] = False


@dataclass
class Scope:
    where: Annotated[str | None, option("--where", help="Only steps that meet this condition.", metavar="SQL")] = None
    base: Annotated[
        str | None, option("--dados-base", "--base", help="An older snapshot that fixes the split.", metavar="SOURCE")
    ] = None
    include_narrowed: Annotated[bool, option("--include-narrowed", help="Score steps that ran under a router.")] = False
    ledger_dir: LedgerDir = None


@dataclass
class Routing:
    router: Annotated[
        str | None, option("--router", help="jev, local, markov, previous, or an exported file.", metavar="NAME")
    ] = None
    model: Model = None
    endpoint: EndpointUrl = None


@dataclass
class Targets:
    coverage: Annotated[
        float, option("--coverage", help="What P5 to P7 are calibrated for.", metavar="SHARE", callback=_share)
    ] = 0.95
    min_coverage: Annotated[
        float, option("--min-coverage", help="What a lower bound must reach.", metavar="SHARE", callback=_share)
    ] = 0.9


@dataclass
class Pricing:
    price: Prices = None
    chat_model: ChatModel = None


@dataclass
class Asking:
    estimate: Estimate = False
    only_report: OnlyReport = False
    audit: Annotated[bool, option("--conferir-custo", "--audit-cost", help="Compare the ledger with the bill.")] = False
    limit: Limit = None
    key_file: KeyFile = None
    price: Prices = None
    concurrency: Concurrency = 16
    timeout_ms: Annotated[int, option("--timeout-ms", help="For each request.", metavar="N", min=1)] = 10_000
    repeat: Annotated[int, option("--repeat", help="Ask N times, to see answers change.", metavar="N", min=1)] = 1
    max_state_bytes: Annotated[
        int, option("--max-state-bytes", help="Larger states are not sent.", metavar="N", min=1)
    ] = 32_000


@dataclass
class Output:
    json: Annotated[bool, option("--json", help="Print JSON.")] = False
    output: Annotated[Path | None, option("--output", "-o", help="Write .md, .html or .json.", metavar="FILE")] = None


By = Annotated[str | None, option("--by", help="One report per agent, project, model or day.", metavar="COLUMN")]


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer a settings object's fields as the command's own parameters."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation for name, parameter in declared.items() if is_dataclass(parameter.annotation)
    }
    parameters = [parameter for name, parameter in declared.items() if name not in groups]
    for group in groups.values():
        assert all(field.default is not MISSING for field in fields(group))
        parameters += inspect.signature(group).parameters.values()

    @wraps(command)
    def run(**values: Any) -> None:
        built = {name: group(**{f.name: values.pop(f.name) for f in fields(group)}) for name, group in groups.items()}
        command(**values, **built)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return run
