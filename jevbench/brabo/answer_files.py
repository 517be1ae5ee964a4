"""The answer files that brabo's scripts wrote. They are read, and never changed."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self, TypeVar

import msgspec
import numpy as np

from jevbench.arrays import Bools
from jevbench.errors import UsageError
from jevbench.jsontext import Json, embedded, encode, mapping, number, parse
from jevbench.masking import mask
from jevbench.model import Answer, Step
from jevbench.snapshot.format import Manifest
from jevbench.snapshot.load import View
from jevbench.snapshot.table import Table
from jevbench.sources.files import LogFile, NoLog
from jevbench.sources.findings import Findings
from jevbench.state.variants import REPLAY_VARIANTS

FIRST_ROUND_VARIANT = "original"


class FirstRoundAnswer(Answer):
    """With what the first round's report needs to know about the step."""

    ator: str = ""
    chamadas: list[str] = []  # noqa: RUF012
    suspeitas: list[str] = []  # noqa: RUF012
    anterior: str | None = None
    opcoes: int = 0


Line = TypeVar("Line", bound=Answer)


class AnswerFiles:
    """The default model's answers, one file a variant. Every answer file in `folder` counts towards what was spent."""

    def __init__(self, by_variant: dict[str, Path], folder: Path | None = None) -> None:
        self.findings = Findings()
        self._paths = {variant: path for variant, path in by_variant.items() if path.is_file() or path.is_fifo()}
        self._folder = folder
        self._costs: dict[Path, float] = {}

    @classmethod
    def for_snapshot(cls, manifest: Manifest, folder: Path | None) -> Self:
        """Those in `folder`; with none, and for brabo's logs, those where its scripts keep them."""
        if folder is None and not is_brabo(manifest):
            return cls({})
        folder = folder or _scripts_folder() / "v2"
        return cls({variant.name: folder / f"{variant.name}.jsonl" for variant in REPLAY_VARIANTS}, folder)

    @classmethod
    def of_first_round(cls, path: Path) -> Self:
        return cls({FIRST_ROUND_VARIANT: path})

    @property
    def variants(self) -> list[str]:
        return list(self._paths)

    @property
    def spent(self) -> float:
        others = [*self._folder.glob("*.jsonl"), *self._folder.glob("*.descartado")] if self._folder else []
        for path in {*self._paths.values(), *others} - self._costs.keys():
            self._lines(path)
        return math.fsum(self._costs.values())

    def answers(self, variant: str) -> dict[str, Answer]:
        """By step id."""
        return by_step(self._lines(self._paths[variant])) if variant in self._paths else {}

    def answered_steps(self, variant: str) -> set[str]:
        return {step for step, answer in self.answers(variant).items() if answer.status == "ok"}

    def costs_by_generation(self) -> dict[str, float]:
        costs: dict[str, float] = {}
        for variant in self._paths:
            answers = self.answers(variant).values()
            costs |= {answer.generation: answer.cost_usd or 0.0 for answer in answers if answer.generation}
        return costs

    def _lines(self, path: Path) -> list[Answer]:
        findings = Findings() if path in self._costs else self.findings  # damage is counted once
        lines = read_answer_file(path, Answer, findings)
        self._costs[path] = sum(max(0.0, line.cost_usd) for line in lines if line.cost_usd)
        return lines


def is_brabo(manifest: Manifest) -> bool:
    return "brabo" in manifest.families


def _scripts_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (cache if cache.is_absolute() else Path.home() / ".cache") / "brabo" / "replay-jev"


def first_round_file() -> Path:
    return _scripts_folder() / "respostas.jsonl"


def first_round_steps(path: Path | None, view: View, table: Table) -> Bools | None:
    """Which of the table's steps the first round asked about; None if it asked about none of the view's."""
    if not is_brabo(view.snapshot.manifest):
        return None
    lines = read_answer_file(path or first_round_file(), Answer, Findings())
    rows = [view.row_of[line.id] for line in lines if line.id in view.row_of]
    return np.isin(table.steps.row, rows) if rows else None


def read_answer_file(path: Path, kind: type[Line], findings: Findings) -> list[Line]:
    """A torn or damaged line costs only itself, and is noted in `findings`."""
    if path.is_fifo():  # else its answers would be taken as missing, and bought again
        raise UsageError(f"{path} is a pipe, and an answer file is read more than once. Give the file itself.")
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


def error_record(
    step: Step, *, agent: str, shells: Mapping[str, str], choice: str | None, confidence: float, state: Json
) -> Json:
    """A line of `--dump-erros`, under the keys that the scripts wrote."""
    commands = []
    for call in step.calls:
        if call.tool in shells:
            commands.append(mapping(embedded(mask(call.arguments))).get(shells[call.tool]))
    return {
        "id": step.id,
        "ator": agent,
        "rotulos": step.labels,
        "comandos": commands,
        "escolha": choice,
        "confianca": confidence,
        "texto": mask(step.text),
        "estado": state,
    }
