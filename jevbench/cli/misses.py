"""Missed steps with their log text, for --dump-erros and the HTML explorer."""

import json
from pathlib import Path

import numpy as np

from jevbench.arrays import RESERVED, Bools
from jevbench.cli.console import notice
from jevbench.cli.workbench import Workbench
from jevbench.jsontext import embedded, encode, mapping
from jevbench.masking import mask
from jevbench.measure.misses import miss_causes
from jevbench.model import NO_TOOL, Answer
from jevbench.report.document import Document, Explorer, Heading, Miss
from jevbench.routers.answers import Answers
from jevbench.routers.brabo_answers import brabo_cache, read_answer_file
from jevbench.snapshot.table import Table
from jevbench.sources.findings import Findings
from jevbench.state.variants import VARIANTS
from jevbench.storage import replacing

_MOST_EXPLORED = 500


def first_round_steps(path: Path | None, bench: Workbench, table: Table) -> Bools | None:
    lines = read_answer_file(path or brabo_cache() / "respostas.jsonl", Answer, Findings()) if bench.is_brabo else []
    rows = [bench.view.row_of[line.id] for line in lines if line.id in bench.view.row_of]
    return np.isin(table.steps.row, rows) if rows else None


def dump_errors(path: Path, bench: Workbench, answers: Answers, half: str) -> None:
    table, snapshot = bench.table, bench.view.snapshot
    steps = np.flatnonzero(table.half(half) & answers.ok & ~bench.study.top1(answers))
    names = {RESERVED: NO_TOOL} | dict(enumerate(table.tools))
    with replacing(path) as file:
        states = snapshot.states(table.steps.row[steps], VARIANTS[answers.variant])
        for position, (place, state) in zip(steps, states, strict=True):
            step, shells = place.step, snapshot.family(place.conversation).shells
            commands = [
                mapping(embedded(mask(call.arguments))).get(shells[call.tool])
                for call in step.calls
                if call.tool in shells
            ]
            record = {
                "id": step.id,
                "ator": place.conversation.agent,
                "rotulos": step.labels,
                "comandos": commands,
                "escolha": names.get(answers.choice[position]),
                "confianca": float(answers.confidence[position]),
                "texto": mask(step.text),
                "estado": state,
            }
            file.write(encode(record) + b"\n")
    notice(f"Wrote {len(steps):,} misses to {path}.")


def add_explorer(document: Document, bench: Workbench, answers: Answers, policy: str) -> None:
    study, table = bench.study, bench.table
    menus, causes = study.menus(answers, policy), miss_causes(study, answers)
    missed = np.flatnonzero(study.with_tool("ambas") & ~menus.fully_covered["equivalence"])
    steps = missed[:: -(-len(missed) // _MOST_EXPLORED) or 1]
    states = bench.view.snapshot.states(table.steps.row[steps], VARIANTS[answers.variant])
    misses = [
        Miss(
            place.step.id,
            place.conversation.agent,
            next((cause for cause, fits in causes.items() if fits[position]), "second call").replace("_", " "),
            place.step.labels,
            list(menus.names(position)),
            json.dumps(state, ensure_ascii=False, indent=1),
        )
        for position, (place, state) in zip(steps, states, strict=True)
    ]
    document.holds_log_text = True
    document.add(
        Heading(f"Steps that {answers.name} with {policy} missed ({len(steps):,} of {len(missed):,})"), Explorer(misses)
    )
