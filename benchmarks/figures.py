"""`make figures`: the statistical figures in the docs. The corpora are read from ../shared/traces, or from ARGS."""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import bills, comparisons, needs
from benchmarks.inputs import TRACES
from benchmarks.simulations import false_route_rate, interval_coverage
from jevbench.measure.intervals import runs_for_non_inferiority, steps_to_show
from jevbench.measure.study import Study
from jevbench.routers.builtin import BUILT_IN, BuiltIn
from jevbench.snapshot.importer import Logs, import_logs
from jevbench.snapshot.load import View
from jevbench.snapshot.store import Snapshot
from jevbench.state.variants import CONVERSATION

SPLITS = 20
# Name: log, catalogs, grouping.
DESIGNED_ON = {
    "tau-bench airline": ("tau-bench", ["airline"], "task"),
    "tau2 opus airline": ("tau2-bench/claude-opus*", ["airline"], "task"),
    "moatless": ("moatless", [], "task"),
    "mcp browser": ("mcp-claude-code/browser", ["chrome-devtools"], "folder"),
}
OTHERS = {
    "mcp github": ("mcp-claude-code/github", ["github", "chrome-devtools"], "folder"),
    "tau2 sonnet airline": ("tau2-bench/claude-sonnet*", ["airline"], "task"),
    "tau2 retail": ("tau2-bench/*retail*", ["retail"], "task"),
    "tau2 telecom": ("tau2-bench/*telecom*", ["telecom"], "task"),
    "LiveMCPBench": ("large-catalog/livemcpbench*", ["livemcpbench"], "task"),
    "WorkBench": ("large-catalog/workbench*", [], "task"),
}


def scores(snapshot: Snapshot, split: int, shuffled: bool = False) -> list[float]:
    """Strict rule, validation steps with a tool: top-1 of the three routers and of the commonest tool, then P5."""
    table = View(snapshot, salt=f"split-{split}").table
    if shuffled:
        table = table.take(table.n_calls <= 1)
        table = replace(
            table, calls=replace(table.calls, tool=np.random.default_rng(split).permutation(table.calls.tool))
        )
    study, built_in = Study(table), BuiltIn(snapshot, table)
    among, answers = study.with_tool("validacao"), [built_in.answers(name, CONVERSATION) for name in BUILT_IN]
    commonest = np.bincount(table.calls.tool[table.half("tuning")[table.calls.step]]).argmax()
    hits = [study.top1(found, "strict") for found in answers] + [
        study.serving["strict"].by(np.full(len(table), commonest))
    ]
    menus = study.menus(answers[0], "P5")
    return [float(values[among].mean()) for values in (*hits, menus.covered("strict"), menus.size, table.catalog_size)]


def print_row(name: str, figures: np.ndarray) -> None:
    print(
        f"| {name} | "
        + " | ".join([*(f"{share:.1%}" for share in figures[:5]), *(f"{size:.2f}" for size in figures[5:])])
        + " |",
        flush=True,
    )


def corpora(traces: Path, scratch: Path) -> None:
    def load(name: str, folder: str) -> Snapshot:
        pattern, catalogs, grouping = (DESIGNED_ON | OTHERS)[name]
        logs = Logs(
            [str(traces / pattern)], [traces / "catalogs" / f"{catalog}.json" for catalog in catalogs], None, grouping
        )
        return import_logs(logs, name, scratch / folder / name)

    snapshots = {name: load(name, "plain") for name in DESIGNED_ON | OTHERS}
    print(f"\nMean of {SPLITS} splits.\n")
    print("| corpus | local | markov | previous | commonest tool | P5 coverage | P5 tools | catalog |")
    print("|---" + "|--:" * 7 + "|")
    means = {
        name: np.mean([scores(snapshot, split) for split in range(SPLITS)], 0) for name, snapshot in snapshots.items()
    }
    for name in DESIGNED_ON:
        print_row(name, means[name])
    print_row("**mean of those four**", np.mean([means[name] for name in DESIGNED_ON], 0))
    shuffled = [
        scores(snapshot, split, shuffled=True)
        for snapshot in (load(name, "shuffled") for name in DESIGNED_ON)
        for split in range(5)
    ]
    print_row("the same, labels shuffled (5 splits)", np.mean(shuffled, 0))
    for name in OTHERS:
        print_row(name, means[name])
    needs.print_curves({name: snapshot for name, snapshot in snapshots.items() if name != "moatless"}, SPLITS)


def main() -> None:
    grouped, wilson = interval_coverage(trials=2000)
    for name, found in (("group-aware", grouped), ("Wilson", wilson)):
        print(f"{name} interval covers {np.mean(found):.1%} on average, {min(found):.1%} at worst")
    sizes = steps_to_show(0.94, 0.9), *(runs_for_non_inferiority(0.8, margin) for margin in (0.05, 0.1))
    print("sample sizes:", *sizes)
    print(f"`route` at a true coverage of 89.5%: {false_route_rate(0.895, trials=1000):.1%} of 1,000 trials")
    traces = Path(sys.argv[1]) if sys.argv[1:] else TRACES
    if not traces.is_dir():
        sys.exit(f"The corpora are not in {traces}, so their figures were skipped.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JEVBENCH_HOME"] = scratch
        corpora(traces, Path(scratch))
        bills.print_all(traces, Path(scratch))
        comparisons.print_all(traces)


if __name__ == "__main__":
    main()
