"""What masking catches, what else it hides, and how fast it is.

    python -m benchmarks.masking [GITLEAKS_TOML]

Secrets are made up from the patterns of detect-secrets and, if its rules file is given, of gitleaks. Ordinary text
is every distinct prompt, reply, call, result and tool description in ../shared/traces.
"""

import importlib
import random
import re
import string
import sys
import time
import tomllib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.inputs import TRACES
from jevbench.jsontext import compact
from jevbench.masking import mask, secrets_in
from jevbench.sources.findings import Findings
from jevbench.sources.reader import read_logs
from jevbench.sources.user_catalogs import UserCatalogs

SAMPLES = 50
LEAK = 8  # a secret has leaked when this many of its characters in a row are left
_PRINTABLE = string.ascii_letters + string.digits + "!#$%&*+-./:=?@^_~"
_CATEGORIES = {"DIGIT": string.digits, "WORD": string.ascii_letters + string.digits + "_", "SPACE": " "}
_GITLEAKS_VALUE = re.compile(r"\[\\x60'\"\\s=\]\{0,5\}(\(.*?\))\(\?:\[\\x60")
_GITLEAKS_END = re.compile(r"\(\?:\[\\x60'\"\\s;\]\|\\\\\[nr\]\|\$\)")
_NO_SECRETS = ("IPPublicDetector",)


@dataclass(frozen=True)
class Kind:
    name: str
    pattern: str
    form: str = "found %s in the output"


class Sampler:
    """Draws text that a pattern matches, each character uniformly. Remembers the runs that were drawn."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)
        self.drawn: list[str] = []

    def sample(self, pattern: str) -> str:
        self.drawn = []
        return self._sequence(importlib.import_module("re._parser").parse(pattern))

    def _sequence(self, nodes: Any) -> str:
        return "".join(self._node(str(operator), value) for operator, value in nodes)

    def _node(self, operator: str, value: Any) -> str:
        if operator == "LITERAL":
            return chr(value)
        if operator == "BRANCH":
            return self._sequence(self._random.choice(value[1]))
        if operator == "SUBPATTERN":
            return self._sequence(value[-1])
        if operator.endswith("REPEAT"):
            least, most, inner = value
            times = self._random.randint(least, most) if most < 2000 else max(least, 32)
            run = "".join(self._sequence(inner) for _ in range(times))
            self.drawn.append(run)
            return run
        if operator in ("IN", "NOT_LITERAL"):
            return self._random.choice(_alphabet(value) if operator == "IN" else string.ascii_letters)
        if operator == "ANY":  # nearly always a host name's dot
            return "."
        return ""  # an anchor or a look-around


def _alphabet(members: Any) -> list[str]:
    letters: set[str] = set()
    for operator, value in members:
        if str(operator) == "RANGE":
            letters.update(map(chr, range(value[0], value[1] + 1)))
        elif str(operator) == "LITERAL":
            letters.add(chr(value))
        elif str(operator) == "CATEGORY":
            letters.update(_CATEGORIES.get(str(value).removeprefix("CATEGORY_"), string.ascii_letters))
    return sorted(set(_PRINTABLE) - letters if str(members[0][0]) == "NEGATE" else letters)


def gitleaks_kinds(path: Path) -> Iterator[Kind]:
    """A rule that needs its issuer's name gets a setting named as the rule is. The others stand bare in a sentence."""
    for rule in tomllib.loads(path.read_text())["rules"]:
        pattern = rule.get("regex", "").replace("[:alnum:]", "A-Za-z0-9").replace(r"\z", "")
        pattern = re.sub(r"\(\?-?i:", "(?:", pattern).replace("(?i)", "").replace("(?P<", "(?P<g")
        if value := _GITLEAKS_VALUE.search(pattern):
            yield Kind(rule["id"], value[1].replace('"', ""), rule["id"].replace("-", "_") + ' = "%s"')
        elif pattern:
            yield Kind(rule["id"], _GITLEAKS_END.sub("", pattern))


def detect_secrets_kinds() -> Iterator[Kind]:
    plugins = importlib.import_module("detect_secrets.core.plugins.util").get_mapping_from_secret_type_to_class()
    for plugin in plugins.values():
        if plugin.__name__ not in _NO_SECRETS:
            for number, pattern in enumerate(getattr(plugin, "denylist", ())):
                body = "-----\n[A-Za-z0-9+/]{64}" if plugin.__name__ == "PrivateKeyDetector" else ""
                yield Kind(f"{plugin.__name__} {number + 1}", pattern.pattern + body)
    for keyword in importlib.import_module("detect_secrets.plugins.keyword").DENYLIST:
        yield Kind(f"keyword {keyword}", "(?:[a-z]{6}[0-9]{2}[a-z]{4}){1}", keyword.replace("?", "") + ' = "%s"')
    yield Kind("high-entropy base64", "[A-Za-z0-9+/]{40}", 'value = "%s"')
    yield Kind("high-entropy hex", "[0-9a-f]{32}", 'value = "%s"')


def caught(kind: Kind) -> float | None:
    """The share of samples of which nothing leaks, plain or inside JSON. None if the pattern holds no secret."""
    sampler, hidden = Sampler(kind.name), []
    for _ in range(SAMPLES):
        text = kind.form % sampler.sample(kind.pattern)
        secret = max(sampler.drawn, key=lambda run: sum(map(str.isalnum, run)), default="")
        if sum(map(str.isalnum, secret)) >= LEAK:
            left = mask(text) + mask(compact({"output": text}))
            hidden.append(not any(secret[at : at + LEAK] in left for at in range(len(secret) - LEAK + 1)))
    return sum(hidden) / len(hidden) if hidden else None


def print_recall(scanner: str, kinds: list[Kind]) -> None:
    shares = {kind.name: share for kind in kinds if (share := caught(kind)) is not None}
    missed = {name: share for name, share in shares.items() if share < 0.9}
    print(f"\n{scanner}: {len(shares)} kinds ({len(kinds) - len(shares)} more hold no random part), {SAMPLES} of each")
    print(f"  values masked: {sum(shares.values()) / len(shares):.1%}")
    print(f"  kinds masked at least 9 times in 10: {len(shares) - len(missed)}")
    print("  the others:", ", ".join(f"{name} ({share:.0%})" for name, share in missed.items()))


def ordinary_texts() -> list[str]:
    files = {path: False for path in sorted(TRACES.glob("*/**/*")) if path.is_file()}
    texts: list[str | None] = []
    for conversation in read_logs(files, UserCatalogs(), Findings()):
        for step in conversation.steps:
            texts += [step.system, step.preamble, step.user, step.text]
            texts += [text for call in step.calls for text in (call.arguments, call.result)]
            texts += [tool.description for tool in step.tools or ()]
    return [text for text in dict.fromkeys(texts) if text]


def print_hidden(texts: list[str]) -> None:
    started = time.process_time()
    changed = [text for text in texts if mask(text) != text]
    seconds, characters = time.process_time() - started, sum(map(len, texts))
    hidden = sum(len({at for span in secrets_in(text) for at in range(span.start, span.end)}) for text in changed)
    print(f"\nOrdinary text: {len(texts):,} texts, {characters / 1e6:.1f} million characters")
    print(f"  texts changed: {len(changed):,} ({len(changed) / len(texts):.2%})")
    print(f"  characters hidden: {hidden:,} ({hidden / characters:.2%})")
    print(f"  speed: {characters / seconds / 1e6:.0f} million characters a second of CPU")


def main() -> None:
    warnings.simplefilter("ignore", FutureWarning)  # about the scanners' patterns
    print_recall("detect-secrets", list(detect_secrets_kinds()))
    for path in sys.argv[1:]:
        print_recall("gitleaks", list(gitleaks_kinds(Path(path))))
    if TRACES.is_dir():
        print_hidden(ordinary_texts())


if __name__ == "__main__":
    main()
