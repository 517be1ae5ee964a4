"""The answer files that brabo's scripts wrote. They are read, and never changed."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from jevbench.jsontext import encode, mapping, number, parse
from jevbench.model import Answer
from jevbench.sources.files import LogFile, NoLog
from jevbench.sources.findings import Findings


class FirstRoundAnswer(Answer):
    """With what the first round's report needs to know about the step."""

    ator: str = ""
    chamadas: list[str] = []  # noqa: RUF012
    suspeitas: list[str] = []  # noqa: RUF012
    anterior: str | None = None
    opcoes: int = 0


Line = TypeVar("Line", bound=Answer)


def brabo_cache() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (cache if cache.is_absolute() else Path.home() / ".cache") / "brabo" / "replay-jev"


def read_answer_file(path: Path, kind: type[Line], findings: Findings) -> list[Line]:
    """A torn or damaged line costs only itself, and is noted in `findings`."""
    strict = msgspec.json.Decoder(kind).decode

    def decode(line: bytes) -> Line:
        try:
            return strict(line)
        except msgspec.ValidationError:
            record = mapping(parse(line))
            given = mapping(record.get("probabilidades"))
            record["probabilidades"] = {
                name: value for name, value in given.items() if number(value) == value is not None
            }
            return strict(encode(record))

    file = LogFile(path, findings)
    try:
        lines = [line for _, line in file.decoded(decode)] if path.is_file() else []
    except NoLog as reason:
        if path.stat().st_size:
            findings.skip("damaged answer lines", f"{path} ({reason})")
        return []
    for line, why in file.damage:
        findings.skip("damaged answer lines", f"{path}:{line} ({why})")
    return lines


def by_step(lines: list[Line]) -> dict[str, Line]:
    """A step answered twice counts once: its first good answer."""
    answers = {line.id or "": line for line in lines}
    if len(answers) < len(lines):
        answers |= {line.id or "": line for line in reversed(lines) if line.status == "ok"}
    return answers


def total_cost(lines: list[Line]) -> float:
    return sum(max(0.0, line.custoUsd) for line in lines if line.custoUsd)
