"""Writes what was measured to a file: a router for `Router.load`, or a plain list of tools."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jevbench.analysis.costing import Costing
from jevbench.analysis.freezing import freeze
from jevbench.analysis.lineup import RouterLineup, RouterPolicy
from jevbench.analysis.settings import Pricing
from jevbench.cost.forecaster import Forecaster, Pull, Pulls
from jevbench.cost.lever import Lever
from jevbench.errors import JevbenchError, UsageError
from jevbench.jsontext import compact
from jevbench.measure.policies import POLICIES, WHOLE
from jevbench.prices import PriceBook
from jevbench.report import numbers
from jevbench.report.text import inert_json
from jevbench.runtime.asking import MAX_REQUEST_TOKENS
from jevbench.runtime.file import RouterFile
from jevbench.runtime.plan import AgentPlan, Promise
from jevbench.storage import refuse_inside_git, write_private


@dataclass(frozen=True)
class Exported:
    """A router and policy, and the levers that go with them. With no levers, the policy is for every agent."""

    pair: RouterPolicy
    pulls: Pulls = ()


def own_pulls(costing: Costing) -> Pulls:
    """The verdict's plan, for the agents that are the user's own code."""
    is_code = costing.forecaster.workload.agents_where()
    pulls = (Pull.of(pull.lever, pull.mask & is_code) for pull in costing.verdict.plan.pulls)
    return tuple(pull for pull in pulls if pull.agents)


def carried_out(costing: Costing) -> list[Lever]:
    """Those levers of the plan that `Router.prepare` can pull."""
    return [pull.lever for pull in own_pulls(costing) if any(map(pull.lever.instructions, pull.agents))]


def the_plan(costing: Costing, lineup: RouterLineup) -> Exported:
    levers = carried_out(costing)
    if not levers:
        tested = costing.tested
        anyway = tested and f" The best on tuning is --router {tested.answers.router} --policy {tested.policy}."
        raise JevbenchError(
            f"The verdict on {lineup.steps.manifest.name} is {costing.verdict.decision}, and its plan has no change "
            f"that a file can carry out. `jevbench report` says what to do instead.{anyway or ''}"
        )
    lever = max(levers, key=lambda lever: (lever.answers is not None, lever.policy is not None))
    pair = RouterPolicy(lever.answers or lineup.free(router="previous"), lever.policy or WHOLE)
    return Exported(pair, own_pulls(costing))


def with_deferral(costing: Costing, pair: RouterPolicy) -> Exported:
    """A named policy that defers definitions, with the plan's changes to the cache, since it was fitted under them."""
    workload = costing.forecaster.workload
    if not workload.is_priced:
        raise UsageError(f"{pair.policy} is fitted to the bill, so it needs prices: give --chat-model or --price.")
    lever = costing.options.levers(pair.answers).get(pair.policy)
    pull = lever and Pull.of(lever, lever.agents & workload.agents_where())
    if not (pull and pull.agents):
        siblings = sorted({model.sibling for model in workload.abilities if model.sibling and not model.deferral})
        instead = f" {' or '.join(siblings)} can: name it with --chat-model." if siblings else ""
        raise UsageError(f"{pair.policy} needs your own agent, on a model that can defer tool definitions.{instead}")
    return Exported(pair, (*costing.planner.on_the_cache, pull))


def write_names(path: Path, lineup: RouterLineup, exported: Exported) -> None:
    """The tools to offer, or to keep loaded: one agent's as a list, and those of several by agent."""
    pulls, agents = [pull for pull in exported.pulls if pull.lever.policy == exported.pair.policy], lineup.table.agents
    lists = {agents[agent]: pull.lever.tools(agent) for pull in pulls for agent in pull.agents}
    lists = lists or lineup.study.allowlists()
    content = next(iter(lists.values())) if len(lists) == 1 else lists
    write_private(path, inert_json(msgspec.json.format(compact(content))).encode())
    kind = "loaded tools" if POLICIES[exported.pair.policy].defers else "allowlist"
    lineup.steps.observer.notice(f"Wrote the {kind} of {numbers.some(list(lists))} to {path}.")


def _add_plan(file: RouterFile, forecaster: Forecaster, pulls: Pulls) -> None:
    fields: dict[int, dict[str, Any]] = {}
    for pull in pulls:
        for agent in pull.agents:
            fields.setdefault(agent, {}).update(pull.lever.instructions(agent))
    file.plan = {forecaster.workload.table.agents[agent]: AgentPlan(**own) for agent, own in fields.items()}
    among = np.isin(forecaster.cells.agent, list(fields))
    ratio, runs = forecaster.ranged(pulls, among), forecaster.cells.runs[among].sum()
    before, after = forecaster.totals(), forecaster.totals(pulls)
    file.promise = Promise(
        cost_ratio=ratio.value,
        range=ratio.range,
        searches_per_run=float(after.searches[among].sum() / runs),
        calls_per_run=float((after.calls - before.calls)[among].sum() / runs),
    )


def write_router(
    path: Path, lineup: RouterLineup, exported: Exported, pricing: Pricing, costing: Callable[[], Costing]
) -> None:
    pair = exported.pair
    answers, manifest, notice = pair.answers, lineup.steps.manifest, lineup.steps.observer.notice
    price = PriceBook(pricing.prices or ()).find_named(answers.model) if answers.model else None
    file = freeze(lineup.steps.view, lineup.study, lineup.built_in, answers, pair.policy, price)
    if exported.pulls:
        _add_plan(file, costing().forecaster, exported.pulls)
    if file.holds_words and not manifest.synthetic:
        refuse_inside_git(path)
    write_private(path, inert_json(compact(file)).encode() + b"\n")

    agents = numbers.some(list(file.habits))
    what = "the plan" if pair.policy == WHOLE and exported.pulls else pair.name
    notice(f"Wrote {what}, from {manifest.name}, to {path}. It knows the agents: {agents}.")
    notice(f"In your agent: from jevbench import Router; router = Router.load({str(path)!r})")
    if file.holds_words:
        notice("The file holds words from the logs, as its vocabulary. Keep it as private as they are.")
    if answers.tokens is not None and (large := int((answers.tokens > MAX_REQUEST_TOKENS).sum())):
        notice(
            f"{large:,} measured requests were over {MAX_REQUEST_TOKENS:,} tokens; at run time those get every tool."
        )
