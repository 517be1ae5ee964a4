"""Policy P8 for a live conversation: what was appended before each earlier step, and what to append now.

Every request must repeat the insertions of the one before. So a free router's are worked out from the history, a step
at a time, and a paid router's come from the ledger.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from jevbench.errors import JevbenchError
from jevbench.jsontext import Json, compact
from jevbench.measure.policies import Deferral, preload_scores
from jevbench.model import Conversation, Step, Toolset
from jevbench.routers.answers import Answers, from_records
from jevbench.routers.previous import Previous
from jevbench.routers.protocol import LiveStep
from jevbench.runtime.asking import Asker
from jevbench.runtime.catalog import Catalog, size_of
from jevbench.runtime.chooser import Chooser, previous_tool
from jevbench.runtime.decision import Insertion
from jevbench.runtime.history import History, Lead
from jevbench.runtime.memory import Recent
from jevbench.runtime.safeguards import INFRA
from jevbench.runtime.threads import Thread
from jevbench.runtime.turn import Turn
from jevbench.state.builder import StateBuilder
from jevbench.state.variants import VARIANTS

if TYPE_CHECKING:  # it loads the ledger, which a free router does not need
    from jevbench.runtime.offers import KeptOffers

_REMEMBERED_STEPS = 20_000
_NO_BYTES = np.zeros(1, np.float32)
_THINKS_FIRST = 'with thinking of type "enabled", a tool is appended only after a result, or the turn would not think'

_Needs = dict[str, float]  # by tool: the chance that the run is about to call it


@dataclass(frozen=True, eq=False)
class _Scorer:
    """One agent's tools, sorted by name as in a replay."""

    names: list[str]
    answers: Callable[[LiveStep], Answers]
    known: str  # the names of those that the file knows
    serial: object = field(default_factory=object)  # stands for it in a key, without keeping it alive

    def candidates(self, answers: Answers, threshold: float | None) -> _Needs:
        """The tools that would reach the threshold if their definitions weighed nothing."""
        need = (answers.need or answers.probabilities)()[0]
        columns = (preload_scores(need, _NO_BYTES) >= np.float32(threshold)).nonzero()[0]
        return dict(zip(map(self.names.__getitem__, columns.tolist()), need[columns].tolist(), strict=True))


def _reaching(needs: _Needs, threshold: float | None, tools: list[Any], catalog: Catalog) -> tuple[str, ...]:
    if not needs:
        return ()
    sizes = np.array([size_of(name, tools, catalog) for name in needs], np.float32)  # None becomes NaN
    scores = preload_scores(np.array(list(needs.values()), np.float32), sizes)
    return tuple(compress(needs, (scores >= np.float32(threshold)).tolist()))


class Progress:
    """One conversation's steps so far, the one about to be made included."""

    def __init__(self, chooser: Chooser, agent: str, deferral: Deferral, waits_for_results: bool) -> None:
        self.deferral, self.waits_for_results = deferral, waits_for_results
        self.steps: list[Step] = []
        self.lead = Lead(0, None)
        self.insertions: list[Insertion] = []
        self.held_back: str | None = None  # why the last step did not get what it was offered
        self.scorer: _Scorer | None = None
        self.key: str | None = None  # of the last step, while a decision server is asked about it
        self.link = b""  # a digest of what the last step was sent, without results, which agents trim
        self._loaded: set[str] = set()
        self._waiting: dict[str, None] = {}
        variant = VARIANTS[chooser.file.variant].unmasked()
        self._builder = StateBuilder(Conversation(agent=agent, steps=self.steps), variant, chooser.file.family)

    def is_continued_by(self, history: History, waits_for_results: bool) -> bool:
        """A new list of tools changes no earlier step. But others may open alike, with tools of their own."""
        is_own = len(self.steps) > 1
        is_same_step = history.leads[len(self.steps) - 1] == self.lead
        return is_own and is_same_step and waits_for_results == self.waits_for_results

    def enter(self, history: History, known: set[str]) -> None:
        """Move on to the history's next step."""
        index = len(self.steps)
        step, lead = history.steps[index], history.leads[index]
        if index:
            self._take_reply(history.steps[index - 1], known)
        if lead.compacted:
            self._loaded.clear()
        self._loaded |= lead.named
        self.steps.append(replace(step, text="", calls=[]))  # as it stood before its reply
        self.lead = lead

    def _take_reply(self, step: Step, known: set[str]) -> None:
        if step.compacted and not self.lead.compacted:
            self._loaded.clear()
        self._loaded.update(call.tool for call in step.calls)
        # The router learned from runs without the provider's search, so its calls would only mislead.
        calls = [call for call in step.calls if call.tool in known or not call.tool.startswith("tool_search")]
        self.steps[-1] = step if len(calls) == len(step.calls) else replace(step, calls=calls)

    def lacks(self, tool: str) -> bool:
        return tool not in self._loaded and tool not in self.deferral.core

    def offer(self, tools: tuple[str, ...]) -> None:
        """What cannot be appended before this step waits for the next."""
        lead, wanted = self.lead, list(filter(self.lacks, (*self._waiting, *tools)))
        self._waiting = dict.fromkeys(wanted)
        obstacle = lead.obstacle or (_THINKS_FIRST if self.waits_for_results and lead.opens_turn else None)
        self.held_back = obstacle if wanted else None
        if wanted and not obstacle:
            self.insertions.append(Insertion(len(self.steps) - 1, lead.position, tuple(self._waiting)))
            self._loaded.update(wanted)
            self._waiting = {}

    def state(self) -> Json:
        return self._builder.state(len(self.steps) - 1)

    def digest(self) -> str:
        """Call it once for each step. It is the same in every process."""
        before = [(step.text, [(c.id, c.tool, c.arguments) for c in step.calls]) for step in self.steps[-2:-1]]
        self.link = hashlib.sha256(self.link + compact([before, self.steps[-1].user]).encode()).digest()
        return self.link.hex()


class Preloader:
    def __init__(self, chooser: Chooser, asker: Asker | None, kept: "KeptOffers | None") -> None:
        self._chooser, self._file, self._asker, self._kept = chooser, chooser.file, asker, kept
        self._known = self._file.known_tools
        self._scorer = lru_cache(maxsize=64)(self._make_scorer)
        self._progress: WeakKeyDictionary[Thread, Progress] = WeakKeyDictionary()
        # For an agent that trims old results, so that its history is read afresh at every step.
        self._needs: Recent[tuple[object, int], _Needs] = Recent(_REMEMBERED_STEPS)

    def _make_scorer(self, agent: str, catalog: Catalog) -> _Scorer:
        """A free router sees only the tools that its file knows, so that a new one changes no earlier insertion."""
        known = tuple(tool for tool in catalog.tools if tool.name in self._known)
        tools: Toolset = tuple(sorted(catalog.tools if self._asker else known, key=lambda tool: tool.name))
        answers = (self._chooser.live if tools else Previous().live)(agent, self._file.as_measured(tools))
        return _Scorer([tool.name for tool in tools], answers, compact(sorted(tool.name for tool in known)))

    def begin(
        self, turn: Turn, catalog: Catalog, history: History, deferral: Deferral, waits_for_results: bool
    ) -> Progress:
        """Catches up with the history, and asks a paid router about its last step."""
        assert turn.thread
        scorer, progress = self._scorer(turn.agent, catalog), self._progress.pop(turn.thread, None)
        if progress is None or not progress.is_continued_by(history, waits_for_results):
            progress = Progress(self._chooser, turn.agent, deferral, waits_for_results)
        progress.scorer = scorer
        while len(progress.steps) < len(history.steps):
            progress.enter(history, self._known)
            if not progress.lead.is_read or not scorer.names:
                progress.offer(())
            elif self._asker:
                self._recall_or_ask(turn, catalog, progress, is_last=len(progress.steps) == len(history.steps))
            else:
                needs = self._free_needs(progress, scorer)
                needs = {name: needs[name] for name in filter(progress.lacks, needs)}
                progress.offer(_reaching(needs, deferral.threshold, turn.tools, catalog))
        turn.decision.asked, turn.decision.previous_tool = progress.lead.is_read, previous_tool(progress.steps)
        return progress

    def _free_needs(self, progress: Progress, scorer: _Scorer) -> _Needs:
        previous = previous_tool(progress.steps)
        state = progress.state() if self._file.free_router.reads_states else {}
        # No free router reads the system prompt, which may hold a time.
        key = scorer.serial, hash(compact([previous, state | {"contexto": None}]))
        needs = self._needs.get(key)
        if needs is None:
            answers = scorer.answers(LiveStep(self._file.variant, previous, lambda: state))
            self._needs.put(key, needs := scorer.candidates(answers, progress.deferral.threshold))
        return needs

    def _recall_or_ask(self, turn: Turn, catalog: Catalog, progress: Progress, is_last: bool) -> None:
        """Nothing is bought for an earlier step: with no entry in the ledger, nothing was appended before it."""
        assert self._asker and self._kept and progress.scorer
        # Only an opening can be another conversation's too.
        opening = [progress.scorer.known, turn.request.conversation] if len(progress.steps) == 1 else None
        key = compact([self._asker.model, turn.agent, progress.deferral, progress.digest(), opening])
        if turn.decision.fallback:  # the ledger has just failed, and each further try could wait as long
            progress.offer(())
            return
        try:
            kept = self._kept.find(key) if is_last else self._kept.settle(key, (), None, None)
        except JevbenchError as error:
            turn.fall_back(INFRA, str(error))
            progress.offer(())
            return
        if kept is None:
            progress.key = key
            self._asker.ask(turn, self._chooser.situation(turn.agent, list(progress.steps), [], catalog))
            return
        progress.offer(kept.tools)
        if is_last and kept.fallback:
            turn.fall_back(kept.origin or INFRA, kept.fallback)

    def finish(self, turn: Turn, progress: Progress) -> None:
        assert turn.thread
        if progress.key is not None:
            progress.offer(self._bought_offers(turn, progress, progress.key))
            progress.key = None
        self._progress[turn.thread] = progress

    def _bought_offers(self, turn: Turn, progress: Progress, key: str) -> tuple[str, ...]:
        """Only what the ledger holds is appended, since another process could not know of anything else."""
        assert self._asker and self._kept and progress.scorer and turn.catalog
        decision, answer = turn.decision, self._asker.answer(turn)
        answers = from_records(self._file.variant, {0: answer}, 1, progress.scorer.names)
        threshold = progress.deferral.threshold
        tools = _reaching(progress.scorer.candidates(answers, threshold), threshold, turn.tools, turn.catalog)
        if answer.status == "ok":
            decision.choice, decision.confidence = answer.choice, answer.confidence
        try:
            return self._kept.settle(key, tools, decision.fallback, decision.fallback_origin).tools
        except JevbenchError as error:
            turn.fall_back(INFRA, str(error))
            return ()
