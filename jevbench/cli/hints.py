"""What goes into the command that a command suggests next."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from jevbench.cli.options import Pricing, Scope, Source

TO_ASK = "to ask, the same command with --router jev in place of --estimar or --conferir-custo"
_MOST_REPEATED = 5


def _quoted(words: Iterable[object]) -> str:
    return "".join(f" {shlex.quote(str(word))}" for word in words)


def flags(given: Mapping[str, Iterable[object]]) -> str:
    """Each flag, once for each of its values that is set."""
    return _quoted(word for flag, values in given.items() for value in values if value for word in (flag, value))


def same_ledger(folder: Path | None) -> str:
    return flags({"--ledger-dir": [folder]})


def same_data(source: Source, scope: Scope, pricing: Pricing | None = None) -> str:
    """The arguments that make another command read what this one did. A bare command would read the demo."""
    pricing = pricing or Pricing()
    given: dict[str, Iterable[object]] = {
        "--snapshot": [source.cache],
        "--database-url": [source.database_url and "URL"],  # it may hold a password
        "--container": [source.container],
        "--project": [source.project],
        "--catalog": source.catalog or (),
        "--format": [source.format],
        "--group-by": [source.group_by],
        "--where": [scope.where],
        "--base": [scope.base],
        "--ledger-dir": [scope.ledger_dir],
        "--price": pricing.price or (),
        "--chat-model": [pricing.chat_model],
    }
    names = source.source or []
    names = names if len(names) <= _MOST_REPEATED else ["SOURCE..."]
    return _quoted(names) + flags(given) + " --include-narrowed" * scope.include_narrowed
