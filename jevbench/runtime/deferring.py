"""The policies that defer definitions: which tools leave the prompt's start, and which are appended where."""

from collections.abc import Collection
from functools import lru_cache, partial

from jevbench.abilities import abilities_of
from jevbench.jsontext import mapping
from jevbench.measure.policies import Deferral
from jevbench.runtime.catalog import Catalog
from jevbench.runtime.history import History
from jevbench.runtime.narrowing import require_search
from jevbench.runtime.preloading import Preloader, Progress
from jevbench.runtime.safeguards import CODE
from jevbench.runtime.shapes import NotUnderstood
from jevbench.runtime.turn import Request, Turn

_APIS = {
    "anthropic": (("anthropic", "litellm"), "Anthropic's Messages API (/v1/messages)"),
    "openai": (("responses",), "OpenAI's Responses API (/v1/responses)"),
}
_NEEDS_PREPARE = (
    "this file defers definitions, which a list of tools cannot do; pass each request through Router.prepare"
)
_UNKNOWN_CHAIN = (
    "the response that this request continues is not known to this process; "
    "give each reply to decision.record, or send the whole history"
)


def obstacle_to_deferral(request: Request) -> str | None:
    if request.only_menu:
        return _NEEDS_PREPARE
    model, abilities = request.chat_model, abilities_of(request.chat_model or "")
    if abilities.deferral is None:
        if abilities.sibling:
            return f"{model} cannot defer definitions; {abilities.sibling} can"
        return f"the model {model!r} is not known to defer definitions; if it is an alias, pass its name as chat_model="
    apis, title = _APIS[abilities.deferral]
    return None if request.api in (None, *apis) else f"{model} defers definitions only on {title}"


def defer(
    turn: Turn, catalog: Catalog, history: History, deferral: Deferral, dropped: Collection[str], preloader: Preloader
) -> None:
    """No failure past this point changes the tools, since that would cost the cache, and any bound thinking."""
    request, decision = turn.request, turn.decision
    if obstacle := obstacle_to_deferral(request):
        raise NotUnderstood(obstacle)
    require_search(turn, catalog)
    turn.watch.settled = True
    loaded = catalog.meant_by(turn.pinned | turn.choice.names)
    if cut := set(dropped).difference(catalog.needed_by(loaded | history.referenced)):
        turn.offer(catalog, catalog.places.keys() - cut)
        cut.difference_update(decision.menu_after)  # one may stay for its cache mark
    turn.deferred, in_order = _deferred(catalog, frozenset([*deferral.core, *loaded, *cut]))
    decision.deferred = list(in_order)
    if not decision.deferred:
        return
    decision.applied, turn.consequence = True, "appended no tool"
    if deferral.threshold is None:
        return
    if request.is_tail:
        turn.fall_back(CODE, _UNKNOWN_CHAIN)
        return
    # With a budget for thinking, a turn that does not open with a thinking block is served with thinking off.
    waits_for_results = mapping(request.thinking).get("type") == "enabled"
    progress = preloader.begin(turn, catalog, history, deferral, waits_for_results)
    turn.finish = partial(_insert, turn, history, progress, preloader)


@lru_cache(maxsize=64)
def _deferred(catalog: Catalog, exempt: frozenset[str]) -> tuple[frozenset[str], tuple[str, ...]]:
    """As a set, and in the catalog's order."""
    deferred = catalog.deferrable - exempt
    return deferred, tuple(name for name in catalog.names if name in deferred)


def _insert(turn: Turn, history: History, progress: Progress, preloader: Preloader) -> None:
    decision, deferred = turn.decision, turn.deferred
    preloader.finish(turn, progress)
    for insertion in progress.insertions:
        if deferred.issuperset(insertion.tools):
            decision.insertions.append(insertion)
        # A tool that has left the list, or is loaded for now, may not be referred to.
        elif tools := tuple(name for name in insertion.tools if name in deferred):
            decision.insertions.append(insertion._replace(tools=tools))
    if decision.insertions and decision.insertions[-1].step == len(history.steps) - 1:
        decision.appended = list(decision.insertions[-1].tools)
    elif not decision.fallback and (reason := history.trouble or progress.held_back):
        turn.fall_back(CODE, reason)
