"""How often `compare` claims a difference between two random parts of one log, where there is none."""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import jevbench
from benchmarks.inputs import TRACES
from jevbench.arrays import Bools
from jevbench.measure.comparison import NONE, Contrast, Runs, outcome_of

TRIALS = 2000
SHOWN = ("cost", "steps", "time", "success")
# Name: log, grouping, and a price where its model has none.
CORPORA = {
    "mcp browser": ("mcp-claude-code/browser", "folder", ()),
    "mcp browser-search": ("mcp-claude-code/browser-search", "folder", ()),
    "mcp github": ("mcp-claude-code/github", "folder", ()),
    "tau-bench airline": ("tau-bench", "task", "2.5/10"),
    "tau2 opus airline": ("tau2-bench/claude-opus*", "task", ()),
    "moatless": ("moatless", "task", ()),
    "WorkBench": ("large-catalog/workbench*", "task", "3/15"),
}
# Name: the share that goes before, whether whole tasks are dealt, and whether tasks are known.
SPLITS = {
    "halves of runs": (0.5, False, True),
    "the same, tasks unknown": (0.5, False, False),
    "halves of tasks": (0.5, True, True),
    "a tenth of runs": (0.1, False, True),
    "a tenth of tasks": (0.1, True, True),
}


def runs_in(source: str | Path, group_by: str = "task", price: str | tuple[str, ...] = ()) -> Runs:
    """As `compare` sees them."""
    twice = jevbench.compare(source, source, group_by=group_by, price=price).runs
    first = ~twice.is_after
    arrays = {name: values[first] for name, values in vars(twice).items() if name != "values"}
    return Runs(**arrays, values={name: values[first] for name, values in twice.values.items()})


def false_claims(runs: Runs, split: str, trials: int) -> dict[str, float]:
    """By measure, the share of seeded splits in which a change is shown; under "paired", of those that paired."""
    share, whole_tasks, tasks_known = SPLITS[split]
    rng, each_run = np.random.default_rng(0), np.arange(len(runs.group))
    if not tasks_known:
        runs = replace(runs, task=np.full(len(each_run), NONE), group=each_run)
    units = np.unique(runs.group, return_inverse=True)[1] if whole_tasks else each_run
    claims: dict[str, list[bool]] = {}
    for _ in range(trials):
        is_after: Bools = (rng.permutation(units.max() + 1) >= max(2, round(share * (units.max() + 1))))[units]
        outcome = outcome_of(Contrast(replace(runs, is_after=is_after), randomised=share < 0.5), ("", ""))
        claims.setdefault("paired", []).append(outcome.paired)
        for name, found in outcome.changes.items():
            if found:
                claims.setdefault(name, []).append(found.sign != 0)
    return {name: float(np.mean(found)) for name, found in claims.items()}


def print_all(traces: Path, trials: int = TRIALS) -> None:
    print(f"\nDifferences that `compare` claims between random parts of one log, in {trials:,} trials each.\n")
    print(f"| corpus | split | paired | {' | '.join(SHOWN)} |\n|---|---" + "|--:" * 5 + "|")
    for name, (pattern, grouping, price) in CORPORA.items():
        runs = runs_in(str(traces / pattern), grouping, price)
        has_repeats = len(np.unique(runs.group)) < 0.9 * len(runs.group)
        for split in SPLITS if has_repeats else ("halves of runs", "a tenth of runs"):
            found = false_claims(runs, split, trials)
            cells = [f"{found[measure]:.1%}" if measure in found else "–" for measure in SHOWN]
            print(f"| {name} | {split} | {found['paired']:.0%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JEVBENCH_HOME"] = folder
        print_all(Path(sys.argv[1]) if sys.argv[1:] else TRACES)
