"""Prints steps in time order, though a snapshot holds them conversation by conversation."""

import sys
import tempfile

import numpy as np

from jevbench.arrays import Ints
from jevbench.cli.workbench import Workbench
from jevbench.jsontext import Json, encode
from jevbench.measure.study import Menus
from jevbench.report.text import printable
from jevbench.state.variants import Variant


def print_steps(bench: Workbench, rows: Ints, variant: Variant | None, menus: Menus | None, as_json: bool) -> None:
    view, snapshot = bench.view, bench.view.snapshot
    groups, halves, previous = (view.steps[name].to_list() for name in ("group", "half", "previous_tool"))
    located = snapshot.states(rows, variant) if variant else ((place, None) for place in snapshot.steps(rows))
    spans = np.zeros((len(view.steps), 2), int)
    sys.stdout.flush()
    with tempfile.TemporaryFile() as spool:
        for place, state in located:
            step, row = place.step, place.row
            record: Json = {
                "id": step.id,
                "agent": place.conversation.agent,
                "labels": step.labels,
                "suspicions": list(dict.fromkeys(filter(None, (call.suspicion for call in step.calls)))),
                "group": groups[row],
                "half": halves[row],
                "previous_tool": previous[row],
                "eligible": halves[row] is not None,
                "calls": [{"tool": call.tool, "class": call.shell_class} for call in step.calls],
            }
            if variant:
                record["state"] = state if record["eligible"] else None
            if menus:
                kept = menus.names(int(np.searchsorted(bench.table.steps.row, row)))
                record["menu"] = [tool.name for tool in step.tools or () if tool.name in kept]
            line = (encode(record) if as_json else _plain(record)) + b"\n"
            spans[row] = spool.tell(), len(line)
            spool.write(line)
        for start, length in spans[rows].tolist():
            spool.seek(start)
            sys.stdout.buffer.write(spool.read(length))
    sys.stdout.buffer.flush()


def _plain(record: Json) -> bytes:
    cells = [record["id"], record["agent"], record["half"] or "-", "+".join(record["labels"]) or "(no tool)"]
    cells += [",".join(record["menu"])] if "menu" in record else []
    return "\t".join(map(printable, cells)).encode()
