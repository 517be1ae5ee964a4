"""What goes into the command that a command suggests next."""

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from jevbench.analysis.settings import LogSource, Pricing, StepScope

TO_ASK = "to ask, the same command with --router jev in place of --estimate or --audit-cost"
_MOST_REPEATED = 5
_SHELL_PIPE = re.compile(r"/(dev|proc/self)/fd/\d+")


def _quoted(words: Iterable[object]) -> str:
    """A pipe that the shell made is gone with this command, so a placeholder stands for it."""
    return "".join(" FILE" if _SHELL_PIPE.fullmatch(word) else f" {shlex.quote(word)}" for word in map(str, words))


def flags(given: Mapping[str, Iterable[object]]) -> str:
    """Each flag, once for each of its values that is set."""
    text = ""
    for flag, values in given.items():
        text += "".join(_quoted([flag, value]) for value in values if value)
    return text


def same_ledger(folder: Path | None) -> str:
    return flags({"--ledger-dir": [folder]})


def same_data(source: LogSource, scope: StepScope, pricing: Pricing | None = None) -> str:
    """The arguments that make another command read what this one did. A bare command would read the demo."""
    pricing, names = pricing or Pricing(), source.sources or []
    given: dict[str, Iterable[object]] = {
        "--snapshot": [source.saved_as],
        "--database-url": [source.database.url and "URL"],  # it may hold a password
        "--container": [source.database.container],
        "--project": [source.database.project],
        "--catalog": source.catalogs or (),
        "--format": [source.format],
        "--group-by": [source.group_by],
        "--since": [scope.period.since],
        "--until": [scope.period.until],
        "--timezone": [scope.period.timezone],
        "--where": [scope.where],
        "--base": [scope.base],
        "--ledger-dir": [scope.ledger_dir],
        "--price": pricing.prices or (),
        "--chat-model": [pricing.chat_model],
    }
    text = _quoted(names if len(names) <= _MOST_REPEATED else ["SOURCE..."]) + flags(given)
    return f"{text} --include-narrowed" if scope.include_narrowed else text
