"""The first-round report from brabo's answer file alone, which describes its own steps."""

from collections.abc import Container
from dataclasses import fields
from pathlib import Path

import numpy as np

from jevbench.arrays import NOTHING
from jevbench.brabo.answer_files import FIRST_ROUND_VARIANT, FirstRoundAnswer, by_step, read_answer_file
from jevbench.brabo.first_round import score_first_round
from jevbench.brabo.tables import add_first_round
from jevbench.family import load_family
from jevbench.measure.scores.card import Scorecard
from jevbench.measure.study import Study
from jevbench.providers.endpoint import DEFAULT_MODEL
from jevbench.report import numbers
from jevbench.report.document import Document, Items, Text
from jevbench.report.snapshot import left_out
from jevbench.routers.answers import from_records
from jevbench.snapshot.table import Calls, Catalogs, Steps, Table, Usage
from jevbench.sources.findings import Findings


def report_on_file_alone(path: Path, known_steps: Container[str | None]) -> Document | None:
    """None if the file has no answers beyond `known_steps`, which a snapshot describes better."""
    findings = Findings()
    lines = list(by_step(read_answer_file(path, FirstRoundAnswer, findings)).values())
    if all(line.id in known_steps for line in lines):
        return None
    table = _table(lines)
    answers = from_records(FIRST_ROUND_VARIANT, dict(enumerate(lines)), len(table), table.tools, DEFAULT_MODEL)
    document, card = Document(f"jevbench replay: {path.name}"), Scorecard(Study(table))
    document.data["snapshot"] = {"name": path.name, "steps": len(table), "groups": int(table.steps.group.max()) + 1}
    document.data["results"] = card.rows
    document.add(Text(f"{len(table):,} answers, with no snapshot: each agent in each session counts as a group."))
    document.add(Items(left_out(findings)))
    document.note(numbers.LEGEND)
    add_first_round(document, score_first_round(card, answers, load_family("brabo").segments))
    return document


def _table(lines: list[FirstRoundAnswer]) -> Table:
    named = {name for line in lines for name in (*line.chamadas, line.anterior) if name is not None}
    named.update(line.choice for line in lines if line.choice)
    # The file gives each catalog's size but not its tools, so the columns only need to be as many.
    sizes, catalog = np.unique([line.opcoes - 1 for line in lines], return_inverse=True)
    tools = sorted(named) + [f"tool {number}" for number in range(sizes.max() - len(named))]
    column = {name: position for position, name in enumerate(tools)}
    offered = np.arange(len(tools)) < sizes[:, None]
    agents, agent = np.unique([line.ator for line in lines], return_inverse=True)
    group = np.unique([(line.id or "").rpartition(":")[0] for line in lines], return_inverse=True)[1]
    previous = np.array([NOTHING if line.anterior is None else column[line.anterior] for line in lines])
    called = np.array([column[name] for line in lines for name in line.chamadas], int)
    zeros = np.zeros(len(lines), int)
    catalogs = Catalogs(
        toolsets=[],
        offered=offered,
        tokens=np.zeros(offered.shape),
        readers=np.zeros_like(offered),
        writers=np.zeros_like(offered),
        inferred=np.zeros(len(sizes), bool),
        declared=np.zeros(len(sizes), bool),
    )
    steps = Steps(
        row=np.arange(len(lines)),
        agent=agent,
        conversation=group,
        execution=group,
        group=group,
        half=zeros,
        catalog=catalog,
        previous=previous,
        previous_in_conversation=previous,
        after_text=np.zeros(len(lines), bool),
        clean=np.array([not line.suspeitas for line in lines]),
        input_missing=np.zeros(len(lines), bool),
    )
    calls = Calls(
        step=np.repeat(np.arange(len(lines)), [len(line.chamadas) for line in lines]),
        tool=called,
        reads=np.zeros(len(called), bool),
        writes=np.zeros(len(called), bool),
        result_chars=np.zeros(len(called)),
    )
    usage = Usage(*[zeros] * len(fields(Usage)))
    return Table(
        tools=tools, agents=agents.tolist(), models=[""], catalogs=catalogs, steps=steps, calls=calls, usage=usage
    )
