"""What to read and how to judge it. `--help` imports this, so it loads nothing heavy."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from jevbench.brabo.settings import BraboDatabase
from jevbench.errors import UsageError, unknown_name

_HALVES = {"tuning": "tuning", "validacao": "validacao", "validation": "validacao", "ambas": "ambas", "both": "ambas"}


@dataclass(frozen=True)
class LogSource:
    """A snapshot's name, or logs and how to read them. With nothing set, it is the current snapshot."""

    sources: list[str] | None = None
    catalogs: list[Path] | None = None
    format: str | None = None
    group_by: str | None = None
    saved_as: str | None = None  # one more source; a database is exported to it
    database: BraboDatabase = field(default_factory=BraboDatabase)

    @property
    def names(self) -> list[str]:
        names = list(self.sources or ())
        return [*names, self.saved_as] if self.saved_as else names

    @property
    def is_given(self) -> bool:
        return bool(self.names) or self.database.is_given


@dataclass(frozen=True)
class Period:
    """Each end is an ISO date or date-time. The zone is for days, and for ends that name none."""

    since: str | None = None
    until: str | None = None
    timezone: str | None = None


@dataclass(frozen=True)
class StepScope:
    """Which steps count, how they are split, and where the answers paid for are kept."""

    where: str | None = None
    base: str | None = None
    include_narrowed: bool = False
    ledger_dir: Path | None = None
    period: Period = Period()


@dataclass(frozen=True)
class RouterChoice:
    router: str | None = None  # a router's name, or an exported file
    model: str | None = None
    endpoint: str | None = None

    @property
    def wants_jev(self) -> bool:
        return self.router == "jev" or (self.router is None and bool(self.model or self.endpoint))


@dataclass(frozen=True)
class CoverageTargets:
    coverage: float = 0.95  # what thresholds are calibrated for
    min_coverage: float = 0.9  # what a lower bound must reach

    def __post_init__(self) -> None:
        for flag, share in (("--coverage", self.coverage), ("--min-coverage", self.min_coverage)):
            if not 0 < share <= 1:
                raise UsageError(f"{flag} takes a share above 0 and up to 1, such as 0.95.")


@dataclass(frozen=True)
class Pricing:
    prices: list[str] | None = None  # each as MODEL=IN/OUT[/READ/WRITE]
    chat_model: str | None = None


@dataclass(frozen=True)
class JevSettings:
    """How a decision server is asked."""

    limit: int | None = None
    key_file: Path | None = None
    prices: list[str] | None = None
    concurrency: int = 16
    timeout_ms: int = 10_000
    repeat: int = 1
    max_state_bytes: int = 32_000


@dataclass(frozen=True)
class VariantRequest:
    """What `analise` tries and shows."""

    variants: str | None = None  # names with commas, or `all`
    half: str = "tuning"
    final: str | None = None  # the variant to show in detail
    dump: Path | None = None  # where to write its errors
    first_round: Path | None = None  # brabo's answer file, to score the steps that it has not seen apart
    by: str | None = None


def half_named(name: str) -> str:
    if name not in _HALVES:
        raise unknown_name("half", name, _HALVES)
    return _HALVES[name]


def checked_ceiling(usd: float) -> float:
    """No spend ever compares as over NaN or infinity."""
    if not 0 < usd < math.inf:
        raise UsageError("--max-usd (--teto-usd) takes a finite amount above 0.")
    return usd
