"""Missed steps with their log text, for a file of errors and for diagnosis."""

from pathlib import Path

import numpy as np

from jevbench.analysis.lineup import RouterLineup
from jevbench.arrays import RESERVED
from jevbench.brabo.answer_files import error_record
from jevbench.model import NO_TOOL
from jevbench.report.render import as_json_line
from jevbench.routers.answers import Answers
from jevbench.state.variants import VARIANTS
from jevbench.storage import replacing


def dump_errors(path: Path, lineup: RouterLineup, answers: Answers, half: str) -> None:
    """One JSON line for each step at which the router's first choice was wrong."""
    table, snapshot = lineup.table, lineup.steps.view.snapshot
    steps = np.flatnonzero(table.half(half) & answers.ok & ~lineup.study.top1(answers))
    names = {RESERVED: NO_TOOL} | dict(enumerate(table.tools))
    with replacing(path) as file:
        states = snapshot.states(table.steps.row[steps], VARIANTS[answers.variant])
        for position, (place, state) in zip(steps, states, strict=True):
            record = error_record(
                place.step,
                agent=place.conversation.agent,
                shells=snapshot.family(place.conversation).shells,
                choice=names.get(answers.choice[position]),
                confidence=float(answers.confidence[position]),
                state=state,
            )
            file.write(as_json_line(record))
    lineup.steps.observer.notice(f"Wrote {len(steps):,} misses to {path}.")


def menus_that_missed(lineup: RouterLineup) -> dict[str, str]:
    """By step id, the menu with which Jev's recorded answer, under P3, missed that step."""
    if not (routers := lineup.from_jev()):
        return {}
    study, ids = lineup.study, lineup.steps.view.steps["id"]
    menus = study.menus(study.best_variant(routers[0]), "P3")
    return {
        ids[int(study.table.steps.row[step])]: ", ".join(menus.names(step))
        for step in np.flatnonzero(menus.missed).tolist()
    }
