"""The policies that cut tools from the menu, P1 to P7, with the safeguards that keep a request valid."""

import math
from collections.abc import Collection
from functools import partial

from jevbench.measure.policies import ALLOWLIST
from jevbench.model import NO_TOOL
from jevbench.runtime.asking import RESERVED_NAME, Asker
from jevbench.runtime.catalog import Catalog
from jevbench.runtime.chooser import Chooser, Situation
from jevbench.runtime.history import History
from jevbench.runtime.safeguards import CODE, bound_reason
from jevbench.runtime.shapes import NotUnderstood
from jevbench.runtime.turn import Turn

_NO_SEARCH = "some tools are deferred, and none is named like a tool search; name the one that loads them in always="
_STREAMED = "send cannot repeat a stream whose menu lacked a tool; to narrow it, use prepare and should_repeat"


def require_search(turn: Turn, catalog: Catalog) -> None:
    if catalog.lacks_search and turn.pinned.isdisjoint(catalog.loaded):
        raise NotUnderstood(_NO_SEARCH)


class Narrower:
    def __init__(self, chooser: Chooser, asker: Asker | None) -> None:
        self._chooser, self._asker = chooser, asker

    def begin(self, turn: Turn, catalog: Catalog, history: History, dropped: Collection[str], by_policy: bool) -> None:
        """Asks the router unless something already settles the menu. Without `by_policy`, only `dropped` go."""
        watch, decision, safeguards = turn.watch, turn.decision, turn.watch.safeguards
        decision.asked = True
        watch.settled = is_fixed = not by_policy or self._chooser.file.policy == ALLOWLIST
        turn.swaps_menu = not is_fixed
        if NO_TOOL in catalog.names:
            raise NotUnderstood(RESERVED_NAME)
        require_search(turn, catalog)
        if history.trouble:
            if not (is_fixed and safeguards.bindings.is_bound(watch.caller)):
                raise NotUnderstood(history.trouble)
            # A fixed list needs no history, and here the whole catalog would be a change that is refused.
            safeguards.warn(f"The tool router kept its allowlist: {history.trouble}")
        needed = catalog.needed_by(turn.pinned | turn.choice.names | history.referenced)
        watch.exclusive, watch.prompt = turn.choice.exclusive, history.prompts[-1]
        safeguards.bindings.note_offer(watch.prompt, watch.offer)

        earlier = safeguards.bindings.earlier_offer(watch.caller, history)
        held = set(catalog.names).difference(earlier.cut) if earlier and earlier.cut else None
        if not is_fixed and (earlier or safeguards.bindings.is_bound(watch.caller)):
            self._keep_menu(turn, catalog, held, needed)
        elif held or not by_policy:
            self._offer(turn, catalog, held or set(catalog.names).difference(dropped), needed)
        elif not is_fixed and turn.request.cannot_repeat:
            decision.asked = False
            turn.fall_back(CODE, _STREAMED)
        elif unread := safeguards.unread_replies.get(watch.caller):
            turn.fall_back(CODE, unread)
        else:
            situation = self._chooser.situation(turn.agent, history.steps, history.prompts, catalog)
            decision.previous_tool = situation.previous
            if self._asker:
                self._asker.ask(turn, situation)
            turn.finish = partial(self._choose, turn, catalog, situation, dropped, needed)

    def _keep_menu(self, turn: Turn, catalog: Catalog, held: set[str] | None, needed: set[str]) -> None:
        """Thinking may be bound to the tool list, so the policy has no say."""
        turn.decision.asked = False
        if held:
            turn.watch.settled, turn.consequence = True, "kept a conversation's narrow menu"
            self._offer(turn, catalog, held, needed)
        turn.fall_back(CODE, bound_reason(turn.watch.caller))

    def _choose(
        self, turn: Turn, catalog: Catalog, situation: Situation, dropped: Collection[str], needed: set[str]
    ) -> None:
        kept = self._chooser.decide(situation, self._asker.answer(turn) if self._asker else None, turn.decision)
        if not turn.decision.fallback:
            self._offer(turn, catalog, kept.difference(dropped), needed)

    def _offer(self, turn: Turn, catalog: Catalog, kept: set[str], needed: set[str]) -> None:
        """As in a replay, an empty menu is the whole catalog."""
        decision = turn.decision
        if (kept | needed).isdisjoint(catalog.names):
            return
        turn.offer(catalog, kept | needed)
        decision._sticky.update(dict.fromkeys(needed, math.inf))
        if decision.applied:
            turn.watch.offer.cut = frozenset(decision.menu_before).difference(decision.menu_after)
