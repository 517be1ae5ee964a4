"""The shadow test: from recorded histories, does the chat model choose the same with a menu as with every tool?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from jevbench.arrays import Bools, Ints
from jevbench.errors import JevbenchError
from jevbench.family import Family
from jevbench.jsontext import compact
from jevbench.masking import mask_values
from jevbench.measure.equivalence import RULES, Serving
from jevbench.measure.intervals import MIN_DEGREES_OF_FREEDOM, Difference, Rate
from jevbench.measure.scores.card import Scorecard
from jevbench.measure.study import MOST_GAPS, Menus
from jevbench.providers.chat import Completion, chat_body
from jevbench.shell import CLASSES, READ, WRITE, class_of_call
from jevbench.snapshot.store import Snapshot
from jevbench.snapshot.table import BOTH, Calls, Table
from jevbench.sources.history import history_before
from jevbench.sources.tools import openai_definition

FEWEST_EXECUTIONS = 40
WHOLE, AGAIN, MENU = ARMS = "whole", "again", "menu"

Made = list[tuple[str, str | None]]  # a reply's calls: tool and shell class
Replies = dict[str, dict[int, Made]]  # by arm, then by step


@dataclass(frozen=True)
class Question:
    position: int  # in the table
    arm: str
    body: bytes
    tools: list[str]
    family: Family

    @property
    def repeat(self) -> int:
        return int(self.arm == AGAIN)


@dataclass(frozen=True)
class ShadowScores:
    steps: int  # in the sample
    missing: int  # failed or unasked
    executions: int
    with_menu: Rate
    with_itself: Rate
    difference: Difference | None
    texts_caused: int  # text replies under the menu, where every tool got a call
    required: float

    @property
    def lacks_replies(self) -> bool:
        return self.missing > MOST_GAPS * self.steps

    @property
    def decision(self) -> str:
        if self.lacks_replies or self.executions < FEWEST_EXECUTIONS or self.with_menu.df < MIN_DEGREES_OF_FREEDOM:
            return "not_enough_data"
        return "pass" if self.with_menu.lower >= self.required else "fail"


def require_schemas(table: Table) -> Bools:
    """The steps whose every tool has a schema. Without one, the model would be asked a different question."""
    described = [all(tool.parameters for tool in tools) for tools in table.catalogs.toolsets]
    usable: Bools = np.array(described)[table.steps.catalog]
    if not usable.any():
        raise JevbenchError(
            "The shadow test needs a log with the messages and every tool's schema, and this one lacks schemas. "
            "Give them with --catalog, or use a request log."
        )
    return usable


def sample(table: Table, menus: Menus, steps: int) -> Ints:
    """Narrowed steps, dealt evenly over groups, then executions. From validation alone when it has enough."""
    narrowed = menus.restricted & require_schemas(table)
    pool = np.flatnonzero(narrowed & table.half("validacao"))
    if len(pool) < steps or len(np.unique(table.steps.execution[pool])) < FEWEST_EXECUTIONS:
        pool = np.flatnonzero(narrowed & table.half(BOTH))
    if not len(pool):
        raise JevbenchError("That policy narrows no step here, so there is nothing to test. Try another --policy.")
    pool = np.random.default_rng(0).permutation(pool)
    for unit in (table.steps.execution, table.steps.group):
        by_unit = np.argsort(unit[pool], kind="stable")
        turn = np.empty(len(pool), int)
        turn[by_unit] = np.arange(len(pool)) - np.searchsorted(unit[pool][by_unit], unit[pool][by_unit])
        pool = pool[np.argsort(turn, kind="stable")]
    return np.sort(pool[:steps])


def questions(
    snapshot: Snapshot, table: Table, menus: Menus, steps: Ints, model: str, max_tokens: int
) -> Iterator[Question]:
    masked_definition = cache(lambda tool: mask_values(openai_definition(tool)))  # every request repeats them
    for position, place in zip(steps.tolist(), snapshot.steps(table.steps.row[steps]), strict=True):
        messages = mask_values(history_before(place.conversation.steps, place.index))
        whole, kept = place.step.tools or (), menus.names(position)
        for arm in ARMS:
            tools = [masked_definition(tool) for tool in whole if arm != MENU or tool.name in kept]
            body = chat_body(model, messages, tools, max_tokens, {})
            yield Question(position, arm, body, [tool.name for tool in whole], snapshot.family(place.conversation))


def calls_made(reply: Completion, family: Family) -> Made:
    return [
        (tool, class_of_call(compact(arguments), family.shells[tool]) if tool in family.shells else None)
        for _, tool, arguments in reply.calls
    ]


def agreement(table: Table, first: dict[int, Made], second: dict[int, Made]) -> tuple[Bools, Bools]:
    """Where a tool of the second reply serves a call of the first, or neither calls any; and where both exist."""
    both = np.zeros(len(table), bool)
    both[list(first.keys() & second.keys())] = True
    made = [
        (step, table.column[tool], kind) for step in sorted(first) for tool, kind in first[step] if tool in table.column
    ]
    step, tool = (np.array([call[field] for call in made], int) for field in (0, 1))
    reads, writes = (np.array([call[2] == CLASSES[kind] for call in made], bool) for kind in (READ, WRITE))
    used = np.zeros(table.offered.shape, bool)
    for position, calls in second.items():
        used[position, [table.column[name] for name, _ in calls if name in table.column]] = True
    agrees = Serving(
        replace(table, calls=Calls(step, tool, reads, writes, np.zeros(len(step)))), RULES["equivalence"]
    ).some_call(used)
    agrees[[position for position in np.flatnonzero(both).tolist() if not first[position] and not second[position]]] = (
        True
    )
    return agrees, both


def score(card: Scorecard, steps: int, replies: Replies, required: float) -> ShadowScores:
    """Agreement of the menu's reply with the whole catalog's, beside the model's agreement with itself."""
    table = card.study.table
    with_menu, compared = agreement(table, replies[WHOLE], replies[MENU])
    with_itself, repeated = agreement(table, replies[WHOLE], replies[AGAIN])
    return ShadowScores(
        steps=steps,
        missing=steps - int(compared.sum()),
        executions=len(np.unique(table.steps.execution[compared])),
        with_menu=card.rate("agreement", with_menu, compared),
        with_itself=card.rate("self_agreement", with_itself, repeated),
        difference=card.difference("agreement_difference", with_menu, with_itself, compared & repeated, "itself"),
        texts_caused=sum(not made and bool(replies[WHOLE].get(step)) for step, made in replies[MENU].items()),
        required=required,
    )
