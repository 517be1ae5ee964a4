"""The verdict and its plan, in words and as JSON."""

from dataclasses import asdict

from jevbench.cost.bill import Bill
from jevbench.cost.plan import Action, Plan
from jevbench.cost.trial import Outcome, Trial
from jevbench.cost.verdict import DO_NOT_ROUTE, NOT_ENOUGH_DATA, ROUTE, Obstacle, Verdict, Waiting
from jevbench.jsontext import Json
from jevbench.measure.policies import POLICIES
from jevbench.report import numbers
from jevbench.report.advice import combined, how_to_do, idle_servers, notes_for, pastes_of, what_to_do
from jevbench.report.document import Document, Items, Text
from jevbench.report.money import unpriced_names
from jevbench.routers.answers import Answers

_HEADLINES = {
    ROUTE: "Route.",
    DO_NOT_ROUTE: "Do not route.",
    NOT_ENOUGH_DATA: "Not enough data to say whether to route.",
}
_OBSTACLES = {
    Obstacle.ALREADY_ROUTED: (
        "A replay cannot judge the router that made its log. `jevbench compare LOG --router FILE` says what it did, "
        "against a holdout, and `jevbench compare BEFORE AFTER` against older logs. For a new plan, choose runs "
        "without it: --where \"arm IS DISTINCT FROM 'routed'\"."
    ),
    Obstacle.CLIENT: "These logs are from a ready-made client, which cannot run a router.",
    Obstacle.NO_CATALOG: (
        "The log does not list the tools on offer, and a catalog inferred from calls flatters any router: "
        "give the definitions with --catalog."
    ),
    Obstacle.NO_CHOICE: "No step has two or more tools to choose from.",
    Obstacle.NO_CALLS: (
        "No step calls a tool. If these runs are typical, the agent needs none; otherwise record some that do."
    ),
    Obstacle.NOTHING_TO_TUNE_ON: (
        "Every step is new to --dados-base, so there is nothing to tune on: give the older logs as a source too."
    ),
    Obstacle.NO_ANSWERS: "No router has answered enough of the tuning steps.",
    Obstacle.FEW_GROUPS: "There are too few runs for a router to learn from.",
    Obstacle.NONE_QUALIFIES: "On tuning, no router that these models allow kept the needed tools on its menus.",
}
_OUTCOMES = {
    Outcome.PASSED: "Its saving held on validation, at both ends of its range.",
    Outcome.COSTS_MORE: "That is no saving that holds at the unfavourable end of its range.",
    Outcome.MISSES_TOOLS: "It drops needed tools too often.",
    Outcome.MISSES_NEW_STEPS: "It drops needed tools too often on the new steps.",
    Outcome.NARROWS_LITTLE: "It narrows under half of the steps.",
    Outcome.TOO_FEW_GROUPS: "These runs are too few to be sure of it.",
    Outcome.SIZES_UNKNOWN: (
        "Whether it saves depends on definitions of unknown size: give them with --catalog. "
        "`jevbench catalog` fetches an MCP server's."
    ),
}


def add_verdict(document: Document, verdict: Verdict, bill: Bill) -> Json:
    plan, agents = verdict.plan, verdict.agents
    reasons = _reasons(verdict, bill)
    actions = sorted(plan.actions, key=lambda action: -action.saving_usd)
    steps = [f"{what_to_do(action, agents)}. {_part(action)} {how_to_do(action, files=False)}" for action in actions]
    is_routed = Obstacle.ALREADY_ROUTED in verdict.obstacles
    headline = "No verdict: a router is already at work in these runs." if is_routed else _HEADLINES[verdict.decision]
    document.add(Text(headline, "lead"), Text(" ".join(reasons)))
    if actions:
        document.add(Text(_saving(plan, bill)), Items(steps, numbered=True))
    for paste in combined(plan.actions):
        document.add(Text(paste.where), *map(Text, paste.lines.split("\n")))
    for note in notes_for(verdict.clients):
        document.note(note)
    lever = verdict.router.pull.lever if verdict.router else None
    answers = lever.answers if lever else None
    tested = lever and {
        "router": answers and answers.router,
        "variant": answers and answers.variant,
        "policy": lever.policy,
    }
    routed = tested if tested and verdict.decision == ROUTE else {}
    return {
        "decision": verdict.decision,
        "already_routed": is_routed,
        "router": routed.get("router"),
        "policy": routed.get("policy"),
        "reasons": reasons + [f"{what_to_do(action, agents)}. {_part(action)}" for action in actions],
        "missing": verdict.missing,
        "more_groups": verdict.more_groups,
        "tested": tested,
        "plan": {
            "cost_ratio": plan.cost_ratio,
            "range": plan.range,
            "saving_usd": plan.saving_usd,
            "calls_per_run": plan.calls_per_run,
            "searches_per_run": plan.searches_per_run,
            "actions": [action.action for action in actions],
            "paste": list(map(asdict, combined(plan.actions))),
        },
        "idle_servers": verdict.idle_servers,
        "notes": notes_for(verdict.clients),
        "actions": [_as_json(action, agents) for action in actions],
        "waiting": [
            _as_json(each.action, agents) | {"more_groups": each.trial.more_groups} for each in verdict.waiting
        ],
    }


def _as_json(action: Action, agents: list[str]) -> Json:
    return {
        "action": action.action,
        "text": what_to_do(action, agents),
        "cost_ratio": action.cost_ratio,
        "saving_usd": action.saving_usd,
        "calls_per_run": action.calls_per_run,
        "agents": action.agents,
        "tools": list(dict.fromkeys(name for names in action.tools.values() for name in names)),
        "how": how_to_do(action),
        "paste": list(map(asdict, pastes_of(action))),
    }


def _saving(plan: Plan, bill: Bill) -> str:
    low, high = plan.range
    return (
        f"The plan saves about {numbers.percent(1 - plan.cost_ratio)} ({numbers.usd(plan.saving_usd)} of "
        f"{numbers.usd(bill.priced_usd)}), with a range of {numbers.percent(1 - high)} to {numbers.percent(1 - low)}:"
    )


def _part(action: Action) -> str:
    calls = ""
    if abs(action.calls_per_run) >= 0.005:
        calls = f", with {abs(action.calls_per_run):.2f} {'more' if action.calls_per_run > 0 else 'fewer'} calls a run"
    return f"It saves about {numbers.percent(1 - action.cost_ratio)} ({numbers.usd(action.saving_usd)}){calls}."


def _reasons(verdict: Verdict, bill: Bill) -> list[str]:
    reasons = [_obstacle(obstacle, verdict, bill) for obstacle in verdict.obstacles]
    if verdict.router:
        reasons += _trial(verdict.router, verdict)
    reasons += [f"Left out: {_unanswered(answers, 'tuning')}" for answers in verdict.unanswered]
    if verdict.clients and not verdict.plan.actions and bill.total_usd is not None:
        reasons.append("No setting is shown to be worth changing.")
    reasons += idle_servers(verdict.idle_servers, bill)
    reasons += [_waiting(waiting, verdict) for waiting in verdict.waiting[:1]]
    if verdict.more_groups:
        reasons.append(f"Record about {verdict.more_groups} more groups, that is, runs of different tasks.")
    reasons += [
        f"{model} cannot defer tool definitions. {sibling} can, and --chat-model {sibling} forecasts that."
        for model, sibling in verdict.siblings.items()
    ]
    return reasons


def _obstacle(obstacle: Obstacle, verdict: Verdict, bill: Bill) -> str:
    if obstacle is Obstacle.NO_PRICES:
        names = ", ".join(unpriced_names(bill))
        return f"No price is known for {names}: give --chat-model NAME, or --price MODEL=IN/OUT[/READ/WRITE]."
    if obstacle is Obstacle.NOTHING_TO_GAIN:
        left = "of what the plan leaves" if verdict.plan.actions else "of the bill"
        return f"Even a perfect, free router would save at most {verdict.most_saving:.1%} {left}."
    return _OBSTACLES[obstacle]


def _trial(trial: Trial, verdict: Verdict) -> list[str]:
    lever = trial.pull.lever
    if trial.outcome is Outcome.UNANSWERED and lever.answers:
        return [_unanswered(lever.answers, "validacao")]
    name = f"{lever.policy} ({POLICIES[lever.policy or ''].name})"
    name = f"{lever.answers.name} with {name}" if lever.answers else name
    found = [
        f"The best choice on tuning, {name}, would bring the bill to {numbers.ratio(verdict.router_ratio)} of "
        f"today's, against {numbers.ratio(verdict.rival_ratio)} with no router."
    ]
    if trial.coverage and trial.coverage.value is not None:
        new = "" if trial.coverage_of_new is None else f", and {trial.coverage_of_new:.1%} of the new steps"
        found.append(
            f"It served every call in {trial.coverage.value:.1%} of validation steps (at least "
            f"{trial.coverage.lower:.1%}; {verdict.min_coverage:.0%} is required){new}."
        )
    return [*found, _OUTCOMES[trial.outcome]]


def _unanswered(answers: Answers, half: str) -> str:
    return (
        f"{answers.name} failed, or was not asked, at over 5% of the {half} steps: "
        f"run `jevbench analise --router jev --variante {answers.variant} --metade {half}`."
    )


def _waiting(waiting: Waiting, verdict: Verdict) -> str:
    return (
        f"One more change might save {numbers.usd(waiting.action.saving_usd)}, and is not advised yet: "
        f"{what_to_do(waiting.action, verdict.agents)}. {_OUTCOMES[waiting.trial.outcome]}"
    )
