"""The cost model's figures on public logs. Every bill here is a forecast: no provider is called."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import TRACES
from jevbench.analysis.costing import Costing
from jevbench.analysis.pricing import priced_workload
from jevbench.analysis.settings import Pricing
from jevbench.cost.options import check_cache
from jevbench.measure.policies import CORE, PRELOAD, SEARCH
from jevbench.measure.study import Study
from jevbench.prices import PriceBook
from jevbench.routers.builtin import BuiltIn
from jevbench.snapshot.importer import Logs, import_logs
from jevbench.snapshot.load import View
from jevbench.snapshot.store import Snapshot
from jevbench.state.variants import CONVERSATION

SPLITS = 10
SONNET = Pricing(chat_model="claude-sonnet-4-5")
# Name: log, catalogs, grouping.
CORPORA = {
    "LiveMCPBench": ("large-catalog/livemcpbench*", ["livemcpbench"], "task"),
    "WorkBench": ("large-catalog/workbench*", [], "task"),
    "tau2 sonnet airline": ("tau2-bench/claude-sonnet*", ["airline"], "task"),
    "tau2 retail": ("tau2-bench/*retail*", ["retail"], "task"),
    "tau2 opus airline": ("tau2-bench/claude-opus*", ["airline"], "task"),
    "moatless": ("moatless", [], "task"),
    "mcp browser": ("mcp-claude-code/browser", ["chrome-devtools"], "folder"),
    "mcp github": ("mcp-claude-code/github", ["github", "chrome-devtools"], "folder"),
}
AS_SONNET = ("LiveMCPBench", "WorkBench", "tau2 sonnet airline", "tau2 retail")
WITH_CACHE_COUNTS = ("tau2 opus airline", "moatless", "mcp browser", "mcp github")


def load(traces: Path, scratch: Path, name: str) -> Snapshot:
    pattern, catalogs, grouping = CORPORA[name]
    logs = Logs([str(traces / pattern)], [traces / "catalogs" / f"{each}.json" for each in catalogs], None, grouping)
    return import_logs(logs, name, scratch / "bills" / name)


def costing_of(snapshot: Snapshot, split: int, pricing: Pricing) -> Costing:
    table = View(snapshot, salt=f"split-{split}").table
    local = BuiltIn(snapshot, table).answers("local", CONVERSATION)
    return Costing(Study(table), pricing, lambda: [[local]], min_coverage=0.9, only_paid=False)


def print_deferral(name: str, snapshot: Snapshot, pricing: Pricing) -> None:
    """Against the bill with the plan's cache, so that turning the cache on is not counted as a saving."""
    options, plans, advised = [], [], []
    for split in range(SPLITS):
        costing = costing_of(snapshot, split, pricing)
        found = {option.policy: option for option in costing.options.of(costing.best[0])}
        shown = [found[policy] for policy in (SEARCH, CORE, PRELOAD)]
        options.append([(each.after_cache.value, each.after_cache.range[1], each.searches_per_run) for each in shown])
        forecaster, plan = costing.forecaster, costing.verdict.plan
        plans.append(forecaster.ratio(plan.pulls, forecaster.cells.testing, against=costing.planner.on_the_cache))
        advised += [pull.lever.policy for pull in plan.pulls if pull.lever.policy]
    cells = [f"×{value:.3f} (to {worst:.2f}); {searches:.2f}" for value, worst, searches in np.mean(options, 0)]
    times = ", ".join(f"{policy} {advised.count(policy)}" for policy in sorted(set(advised))) or "none"
    print(f"| {name} | {' | '.join(cells)} | ×{np.mean(plans):.3f} (×{max(plans):.3f}) | {times} |", flush=True)


def print_all(traces: Path, scratch: Path) -> None:
    snapshots = {name: load(traces, scratch, name) for name in CORPORA}
    print("\n| corpus | recorded | simulated | error | with tuning's misses | error |\n|---" + "|--:" * 5 + "|")
    for name in WITH_CACHE_COUNTS:
        check = check_cache(priced_workload(View(snapshots[name]).table, Pricing(), PriceBook()))
        cells = [f"{share:.1%} | {100 * (share - check.recorded):+.1f}" for share in (check.simulated, check.predicted)]
        print(f"| {name} | {check.recorded:.1%} | {' | '.join(cells)} |")

    print(f"\nCost (to its unfavourable end); searches a run. Validation, mean of {SPLITS} splits.\n")
    print("| corpus | search | core | P8 | the plan (worst split) | advised, times |\n|---" + "|--:" * 4 + "|---|")
    for name in AS_SONNET:
        print_deferral(name, snapshots[name], SONNET)
    print_deferral("mcp browser", snapshots["mcp browser"], Pricing())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JEVBENCH_HOME"] = folder
        print_all(Path(sys.argv[1]) if sys.argv[1:] else TRACES, Path(folder))
