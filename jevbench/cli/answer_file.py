"""The first-round report from brabo's answer file alone, which describes its own steps."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from jevbench.arrays import NOTHING
from jevbench.cli.workbench import Workbench
from jevbench.family import load_family
from jevbench.measure.study import Study
from jevbench.providers.endpoint import DEFAULT_MODEL
from jevbench.report import numbers
from jevbench.report.document import Document, Items, Text
from jevbench.report.first_round import first_round
from jevbench.report.sheet import Sheet
from jevbench.report.snapshot import left_out
from jevbench.routers.answers import from_records
from jevbench.routers.brabo_answers import FirstRoundAnswer, by_step, read_answer_file
from jevbench.snapshot.library import DEMO
from jevbench.snapshot.table import Calls, Catalogs, Steps, Table, Usage
from jevbench.sources.findings import Findings


def report_on_file(path: Path, bench: Workbench, was_named: bool) -> Document | None:
    """None when the current snapshot is the better source, or the file is not what the user means."""
    findings = Findings()
    lines = list(by_step(read_answer_file(path, FirstRoundAnswer, findings)).values())
    is_meant = was_named or bench.manifest.name == DEMO
    if not lines or not is_meant or all(line.id in bench.view.row_of for line in lines):
        return None
    table = _table(lines)
    answers = from_records("original", dict(enumerate(lines)), len(table), table.tools, DEFAULT_MODEL)
    document = Document(f"jevbench replay: {path.name}")
    document.data["snapshot"] = {"name": path.name, "steps": len(table), "groups": int(table.steps.group.max()) + 1}
    document.add(Text(f"{len(table):,} answers, with no snapshot: each agent in each session counts as a group."))
    document.add(Items(left_out(findings)))
    document.note(numbers.LEGEND)
    first_round(Sheet(document, Study(table)), [answers], load_family("brabo").segments)
    return document


def _table(lines: list[FirstRoundAnswer]) -> Table:
    named = {name for line in lines for name in (*line.chamadas, line.anterior) if name is not None}
    named.update(line.escolha for line in lines if line.escolha)
    # The file gives each catalog's size but not its tools, so the columns only need to be as many.
    sizes, catalog = np.unique([line.opcoes - 1 for line in lines], return_inverse=True)
    tools = sorted(named) + [f"tool {number}" for number in range(sizes.max() - len(named))]
    column = {name: position for position, name in enumerate(tools)}
    offered = np.arange(len(tools)) < sizes[:, None]
    agents, agent = np.unique([line.ator for line in lines], return_inverse=True)
    group = np.unique([(line.id or "").rpartition(":")[0] for line in lines], return_inverse=True)[1]
    previous = np.array([NOTHING if line.anterior is None else column[line.anterior] for line in lines])
    zeros, no = np.zeros(len(lines), int), np.zeros(len(lines), bool)
    clean = np.array([not line.suspeitas for line in lines])
    called = np.array([column[name] for line in lines for name in line.chamadas], int)
    step, plain = np.repeat(np.arange(len(lines)), [len(line.chamadas) for line in lines]), np.zeros(len(called), bool)
    none, unflagged = np.zeros_like(offered), np.zeros(len(sizes), bool)
    return Table(
        tools,
        agents.tolist(),
        [""],
        Catalogs([], offered, np.zeros(offered.shape), none, none, unflagged, unflagged),
        Steps(np.arange(len(lines)), agent, group, group, group, zeros, catalog, previous, previous, no, clean, no),
        Calls(step, called, plain, plain),
        Usage(*[zeros] * len(fields(Usage))),
    )
