"""What brabo's engine tells an agent, rebuilt from events: it logs neither system prompts nor kickoff messages."""

from bisect import bisect_right
from itertools import accumulate
from string import Template

from jevbench.family import Family, Kickoff, matches
from jevbench.jsontext import mapping, mappings
from jevbench.sources.brabo_data import BraboData, EventRow


def _later(first: EventRow, second: EventRow) -> EventRow:
    return second if second.seq > first.seq else first


class Timeline:
    """Finds the event with the highest `seq` at or before an instant, though clocks may disagree with `seq`."""

    def __init__(self, events: list[EventRow]) -> None:
        by_time = sorted(events, key=lambda event: event.em)
        self._instants = [event.em for event in by_time]
        self._latest = list(accumulate(by_time, _later))

    def latest(self, instant: str) -> EventRow | None:
        position = bisect_right(self._instants, instant)
        return self._latest[position - 1] if position else None


class Timelines:
    """A session's events, by type and optionally by actor or by the agent that the payload names."""

    def __init__(self, events: list[EventRow]) -> None:
        self._events: dict[tuple[str, str, object], list[EventRow]] = {}
        self._built: dict[tuple[str, str, object], Timeline] = {}
        for event in events:
            if event.tipo.startswith(("dev.", "chat.")):
                named = str(mapping(event.payload).get("agentId"))
                for by, value in (("", None), ("actor", event.ator), ("kind", event.atorTipo), ("named", named)):
                    self._events.setdefault((event.tipo, by, value), []).append(event)

    def of(self, kind: str, by: str = "", value: str | None = None) -> Timeline:
        key = (kind, by, value)
        if key not in self._built:
            self._built[key] = Timeline(self._events.get(key, []))
        return self._built[key]


class Prompts:
    def __init__(self, data: BraboData, family: Family) -> None:
        self._family = family
        self._instructions = {(row.projetoId, row.ator): row.conteudo for row in data.instrucoes}
        self._tasks = {row.id: row for row in data.tarefas}
        self._stories = {row.id: row for row in data.historias}
        self._modules = {row.projetoId: mappings(row.modulos) for row in data.modulos}

    def instruction(self, project: str | None, agent: str) -> str | None:
        return self._instructions.get((project or "", agent))

    def system(self, project: str | None, agent: str) -> str:
        identity = self._family.identities.get(agent)
        if identity is None:
            identity = Template(self._family.wording.identity).safe_substitute(agent=agent)
        instruction = self.instruction(project, agent)
        return f"{identity}\n\n{instruction}" if instruction else identity

    def task_timeline(self, timelines: Timelines, agent: str) -> Timeline | None:
        """Where the agent's request comes from, when it is not the user."""
        if self._family.has_role(agent, "own_task"):
            return timelines.of("dev.working", "named", agent)
        return timelines.of("dev.working") if self._family.has_role(agent, "any_task") else None

    def task_request(self, event: EventRow | None) -> str:
        title = mapping(event.payload).get("taskTitle") if event else None
        wording = self._family.wording
        return Template(wording.task).safe_substitute(task=title) if isinstance(title, str) else wording.no_task

    def kickoff_rule(self, agent: str) -> Kickoff | None:
        return next((rule for rule in self._family.kickoffs.values() if matches(agent, rule.agents)), None)

    def kickoff(self, rule: Kickoff, project: str | None, event: EventRow | None) -> str | None:
        modules = [
            Template(rule.module).safe_substitute({"stack": "?", "responsibility": "?"} | module)
            for module in self._modules.get(project or "", [])
        ]
        facts = {"modules": "\n".join(modules) or rule.no_modules}
        if rule.task_event:
            task = self._tasks.get(str(mapping(event.payload).get("taskId"))) if event else None
            if task is None:
                return None
            story = self._stories.get(task.storyId or "")
            rules = [*(story.rf or ()), *(story.rnf or ())] if story else []
            numbered = "\n".join(f"{position}. {text}" for position, text in enumerate(rules, 1))
            facts |= {"task": task.title, "story": story.title if story else "?", "rules": numbered}
        return Template(rule.template).safe_substitute(facts)
