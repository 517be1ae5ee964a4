"""An action in words: what to do, and how in that user's client. The words are in catalogs/advice.toml."""

import json
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from string import Template

from jevbench.cost.bill import Bill
from jevbench.cost.clients import clients, is_subagent
from jevbench.cost.plan import Action
from jevbench.jsontext import Json
from jevbench.report import numbers
from jevbench.report.pastes import Edit, Paste, SettingsFile, edits_of, pastes_for
from jevbench.storage import shipped

_EXAMPLES = {"request": "json", "code": "python"}
_LONGEST_TITLE = 110  # characters


@dataclass(frozen=True)
class Advice:
    agents: list[str]
    title: str  # the same without names
    text: str
    names: list[str]
    names_are: str  # a label for them
    how: str  # what else a user must know; may be empty
    pastes: list[Paste]
    edits: list[Edit] = field(repr=False)  # what the pastes for a client's files are made from


@cache
def _catalog() -> Json:
    return tomllib.loads(shipped("catalogs", "advice.toml").read_text("utf-8"))


@cache
def _files() -> dict[str, SettingsFile]:
    return {name: SettingsFile(**table) for name, table in _catalog()["files"].items()}


def _words(action: str, audience: str, for_subagents: bool) -> Json:
    general: Json = _catalog()[action]
    general = _catalog().get(general.get("like", ""), {}) | general
    own: Json = general.get(audience, {})
    if audience in clients():
        general = {part: words for part, words in general.items() if part not in _EXAMPLES}
    return general | own | (own.get("subagents", {}) if for_subagents else {})


def advice_for(action: Action) -> list[Advice]:
    """One for each set of agents that must do the same thing. A client's agents share its settings."""
    groups: dict[tuple[str, bool, tuple[str, ...]], list[str]] = {}
    for agent, names in action.tools.items():
        audience = action.audiences[agent]
        apart = is_subagent(agent) and "subagents" in _words(action.action, audience, False)
        groups.setdefault((audience, apart, () if audience in clients() else tuple(names)), []).append(agent)
    found: list[Advice] = []
    for (audience, apart, _), agents in groups.items():
        advice = _filled(_words(action.action, audience, apart), action, audience, agents)
        words = advice.text, advice.how, advice.pastes
        if same := next((other for other in found if (other.text, other.how, other.pastes) == words), None):
            same.agents.extend(agents)
        else:
            found.append(advice)
    return found


def _filled(words: Json, action: Action, audience: str, agents: list[str]) -> Advice:
    names = list(dict.fromkeys(name for agent in agents for name in action.tools[agent]))
    client = clients().get(audience)
    facts = {
        "names": ", ".join(names) or "none",
        "count": len(names),
        "s": "" if len(names) == 1 else "s",
        "is_are": "is" if len(names) == 1 else "are",
        "features": "; ".join(dict.fromkeys(filter(None, map(client.feature_of, names)))) if client else "",
    }
    edits = [
        edit
        for file, settings in words.get("set", {}).items()
        for edit in edits_of(_files()[file], settings, names, action.servers)
    ]
    # A file that knows several agents does nothing for a request that names none. One example serves them all.
    agent = json.dumps(next(name for name in action.tools if action.audiences[name] == audience), ensure_ascii=False)
    examples = [
        Paste(language=language, lines=Template(words[part]).substitute(agent=agent))
        for part, language in _EXAMPLES.items()
        if part in words
    ]
    text, how = (Template(words.get(part, "")).substitute(facts) for part in ("text", "how"))
    return Advice(
        agents=agents,
        title=words.get("title", text),
        text=text,
        names=names,
        names_are=words.get("names_are", ""),
        how=how,
        pastes=[*examples, *pastes_for(edits)],
        edits=edits,
    )


def what_to_do(action: Action, every_agent: list[str]) -> str:
    return _for_whom([(advice.text, advice.agents) for advice in advice_for(action)], action, every_agent)


def title_of(action: Action, every_agent: list[str]) -> str:
    """`what_to_do` where that is short; else without its lists of names."""
    if len(whole := what_to_do(action, every_agent)) <= _LONGEST_TITLE:
        return whole
    agents_by_title: dict[str, list[str]] = {}
    for advice in advice_for(action):
        agents_by_title.setdefault(advice.title, []).extend(advice.agents)
    return _for_whom(agents_by_title.items(), action, every_agent)


def _for_whom(texts: Iterable[tuple[str, list[str]]], action: Action, every_agent: list[str]) -> str:
    """Names each text's agents, unless it is for all of them, or for all that share a client's setting."""
    found = []
    for text, agents in texts:
        family = action.audiences[agents[0]]
        is_plain, whom = sorted(agents) == sorted(every_agent), ", ".join(agents)
        if family in clients():
            is_plain, whom = all(agent.partition("/")[0] == family for agent in every_agent), family
        found.append(text if is_plain else f"{text} (for {whom})")
    return "; ".join(found) + (f" ({', '.join(action.models)})" if action.models else "")


def how_to_do(action: Action) -> str:
    ways = []
    for advice in advice_for(action):
        ways += [advice.how, *(paste.lines for paste in advice.pastes if not paste.file)]
    ways += [f"{paste.where}\n{paste.lines}" for paste in combined([action])]
    return "\n".join(filter(None, dict.fromkeys(ways)))


def pastes_of(action: Action) -> list[Paste]:
    examples = (paste for advice in advice_for(action) for paste in advice.pastes if not paste.file)
    return [*dict.fromkeys(examples), *combined([action])]


def combined(actions: Iterable[Action]) -> list[Paste]:
    """All of these actions' settings, as one block for each file, or for each server's entry in it."""
    return pastes_for(edit for action in actions for advice in advice_for(action) for edit in advice.edits)


def notes_for(families: Sequence[str]) -> list[str]:
    """What the users of these clients should know of every figure."""
    return [_catalog()["notes"][family] for family in families]


def idle_servers(names: Sequence[str], bill: Bill) -> list[str]:
    """A sentence on what these servers cost, the dearest first; nothing if there are none."""
    if not names or not bill.priced_usd:
        return []
    found = []
    for name in names:
        tools = [tool for tool in bill.tools if tool.server == name]
        loaded, deferred = sum(tool.definition for tool in tools), sum(tool.deferred for tool in tools)
        size = numbers.counted(len(tools), "deferred tool" if deferred and not loaded else "tool")
        cost = f"about {numbers.usd(loaded + deferred)}, {numbers.percent((loaded + deferred) / bill.priced_usd, 1)}"
        found.append((loaded + deferred, f"{name} ({size}: {cost} of the bill)"))
    listed = ", ".join(words for _, words in sorted(found, reverse=True))
    return [f"{'MCP server' if len(names) == 1 else 'MCP servers'} never used: {listed}."]
