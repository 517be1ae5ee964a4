"""Between a study and a router file: freezing what was measured, and scoring a frozen router on other logs."""

from dataclasses import replace
from typing import cast

import numpy as np
import polars as pl

from jevbench.arrays import any_in_row
from jevbench.errors import UsageError
from jevbench.family import Family
from jevbench.masking import mask
from jevbench.measure.policies import POLICIES, PRELOAD
from jevbench.measure.study import Frozen, Study
from jevbench.prices import Price
from jevbench.routers.answers import Answers
from jevbench.routers.builtin import BuiltIn, answers_of
from jevbench.routers.free import FREE_ROUTERS
from jevbench.routers.local import Local
from jevbench.routers.protocol import Replay
from jevbench.routers.shortlist import BY_WORDS, is_too_large
from jevbench.runtime.file import FORMAT, AgentHabits, RouterFile, group_digest
from jevbench.snapshot.load import View
from jevbench.snapshot.table import TUNING, UNSCORED, VALIDATION, Table
from jevbench.state.variants import CONVERSATION, VARIANTS, Variant

_BUILT_FROM_MESSAGES_ALONE = ("produto", "conversa")


def _digests(view: View, table: Table) -> list[pl.Series]:
    """Two for each step: of its group's name, and of its run's content, which a copy under another id shares."""
    return [
        marks.replace_strict(
            {mark: group_digest(mark) for mark in marks.drop_nulls().unique()}, default=None, return_dtype=pl.String
        )
        for marks in view.marks(of_every_run=True)[table.steps.row]
    ]


def freeze(
    view: View, study: Study, built_in: BuiltIn, answers: Answers, policy: str, price: Price | None
) -> RouterFile:
    table, variant, manifest = study.table, VARIANTS[answers.variant], view.snapshot.manifest
    family = manifest.families[manifest.catalogs[np.bincount(table.steps.catalog).argmax()].family]
    router = answers.router if POLICIES[policy].routed else "previous"
    rebuildable = variant.name in _BUILT_FROM_MESSAGES_ALONE or not (variant.actions or family.kickoffs)
    if (router == "jev" or FREE_ROUTERS[router].reads_states) and not rebuildable:
        raise UsageError(
            f"The variant {variant.name} uses facts that an agent's raw messages do not hold, so it cannot be "
            "exported. Measure and export --variant production instead."
        )
    file = RouterFile(FORMAT, "previous", policy, variant.name, _run_time_facts(family))
    file.router, file.threshold, file.habits = router, study.menus(answers, policy).threshold, _habits(study)
    in_tuning = pl.concat(digests.filter(table.half("tuning")) for digests in _digests(view, table))
    file.tuning_groups = sorted(in_tuning.drop_nulls().unique())
    if router == "jev":
        file.model, file.endpoint, file.price = answers.model, answers.server, price
        if any(map(is_too_large, table.catalogs.toolsets)):
            file.shortlister = cast(Local, built_in.learned("local", CONVERSATION))
    elif router != "previous":
        file.learned = built_in.learned(router, variant)
    if file.holds_words:
        texts = {(tool.name, tool.description and mask(tool.description)) for tool in manifest.tools}
        names = [name for name, _ in texts]
        file.descriptions = dict(sorted((name, text) for name, text in texts if names.count(name) == 1))
    return file


def _run_time_facts(family: Family) -> Family:
    kept = ("shells", "readers", "writers", "test_commands", "injected", "declared_catalogs")
    return Family(family.wording, **{name: getattr(family, name) for name in kept})


def _habits(study: Study) -> dict[str, AgentHabits]:
    table, (habits, _) = study.table, study.habits

    def by_name(values: np.ndarray) -> dict[str, float]:
        return {table.tools[column]: float(values[column]) for column in np.flatnonzero(values)}

    rows = enumerate(table.agents, table.n_folds * len(table.agents))
    return {
        agent: AgentHabits(by_name(habits.step_share[row]), by_name(habits.group_share[row]), list(known))
        for row, agent in rows
        if (known := by_name(habits.known_to_agent[row]))
    }


def unseen_as_validation(file: RouterFile, view: View, table: Table) -> Table:
    """Every group is new to a frozen router, except those that it learned from."""
    by_name, by_content = (digests.is_in(file.tuning_groups).fill_null(False) for digests in _digests(view, table))
    learned_from = np.isin(table.steps.group, table.steps.group[(by_name | by_content).to_numpy()])
    half = np.where(table.steps.half == UNSCORED, UNSCORED, np.where(learned_from, TUNING, VALIDATION))
    return replace(table, steps=replace(table.steps, half=half))


def frozen_policy(file: RouterFile, table: Table) -> Frozen:
    deferrals = {agent: plan.deferral for agent, plan in (file.plan or {}).items() if plan.deferral}
    return Frozen(file.policy, file.threshold, file.habits_for(table.agents, table.tools), deferrals)


def frozen_answers(file: RouterFile, view: View, table: Table) -> Answers:
    """For the free routers; a decision server's answers come from the ledger."""
    if file.policy == PRELOAD:
        table = _with_only(file.known_tools, table)
    return answers_of(file.free_router, _replay(file, view, table, VARIANTS[file.variant]))


def _with_only(known: set[str], table: Table) -> Table:
    """A live P8 scores no tool that is new to its file. A catalog of nothing else stays, since none may be empty."""
    catalogs, is_known = table.catalogs, np.isin(table.tools, list(known))
    has_known = any_in_row(catalogs.offered & is_known)
    toolsets = [tuple(tool for tool in tools if tool.name in known) or tools for tools in catalogs.toolsets]
    offered = catalogs.offered & (is_known | ~has_known[:, None])
    return replace(table, catalogs=replace(catalogs, toolsets=toolsets, offered=offered))


def frozen_ranking(file: RouterFile, view: View, table: Table) -> Answers:
    """What the file's shortlists are made from."""
    return answers_of(file.shortlister or BY_WORDS, _replay(file, view, table, CONVERSATION))


def _replay(file: RouterFile, view: View, table: Table, variant: Variant) -> Replay:
    return Replay(view.snapshot, table, variant, list(map(file.as_measured, table.catalogs.toolsets)))
