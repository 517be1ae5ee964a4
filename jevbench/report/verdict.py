"""Whether to route, and why: in plain words, in the terms of the method, and as JSON."""

from dataclasses import asdict

from jevbench.cost.bill import Bill
from jevbench.cost.outlook import Outlook
from jevbench.cost.plan import Action
from jevbench.cost.trial import Outcome, Trial
from jevbench.cost.verdict import DO_NOT_ROUTE, NOT_ENOUGH_DATA, ROUTE, Obstacle, Verdict, Waiting
from jevbench.jsontext import Json
from jevbench.measure.policies import POLICIES
from jevbench.report import numbers
from jevbench.report.advice import combined, how_to_do, idle_servers, notes_for, pastes_of, what_to_do
from jevbench.report.document import Document, Heading, Items, Text
from jevbench.report.money import unpriced_names
from jevbench.report.room import Room
from jevbench.report.wording import HALF_NAMES
from jevbench.routers.answers import Answers

A_ROUTER = "a router (a small model that guesses which tools each call will need)"
TERMS = (
    "Below, a step is one model call, and a group is the runs of one task. Half of the groups, called tuning, are used "
    "to choose; the choice is then tested once on the other half, validation. A range spans the best and worst "
    "assumptions about what a log cannot show. ×0.80 means 80% of the cost that it is set against."
)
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
        "The log does not list the tools on offer, only those that were called: give their definitions with --catalog."
    ),
    Obstacle.NO_CHOICE: "No step has two or more tools to choose from.",
    Obstacle.NO_CALLS: (
        "No step calls a tool. If these runs are typical, the agent needs none; otherwise record some that do."
    ),
    Obstacle.NOTHING_TO_TUNE_ON: (
        "Every step is new to --base, so there is nothing to learn from: give the older logs as a source too."
    ),
    Obstacle.NO_ANSWERS: "No router has answered enough of the steps.",
    Obstacle.NONE_QUALIFIES: "No router that these models allow kept the needed tools often enough.",
}
_OUTCOMES = {
    Outcome.PASSED: "Its saving held on validation, at both ends of its range.",
    Outcome.COSTS_MORE: "That is no saving that holds under the worst assumptions.",
    Outcome.SAVING_UNSURE: "Under the worst assumptions, its saving is so uneven that it may be chance.",
    Outcome.MISSES_TOOLS: "It drops needed tools too often.",
    Outcome.MISSES_NEW_STEPS: "It drops needed tools too often on the new steps.",
    Outcome.NARROWS_LITTLE: "It shortens the list of tools at under half of the steps.",
    Outcome.TOO_FEW_GROUPS: "These runs are too few to be sure of it.",
    Outcome.SIZES_UNKNOWN: (
        "Whether it saves depends on definitions of unknown size: give them with --catalog. "
        "`jevbench catalog` fetches an MCP server's."
    ),
}
_REFUSALS = (
    Outcome.COSTS_MORE,
    Outcome.SAVING_UNSURE,
    Outcome.MISSES_TOOLS,
    Outcome.MISSES_NEW_STEPS,
    Outcome.NARROWS_LITTLE,
)
_HOPELESS = (Obstacle.NOTHING_TO_GAIN, Obstacle.NO_CHOICE, Obstacle.NONE_QUALIFIES)


def add_routing_briefly(document: Document, verdict: Verdict, bill: Bill, outlook: Outlook | None, room: Room) -> None:
    """What was found about a router, unless the summary says that it waits for more data."""
    trial, said = verdict.router, []
    if outlook and trial and trial.outcome is Outcome.PASSED:
        routed, unrouted = numbers.usd(outlook.routed_usd), numbers.usd(outlook.unrouted_usd)
        said.append(f"With the router the bill would be {routed}, and without it {unrouted} at best.")
    elif outlook and trial and trial.outcome in _REFUSALS:
        routed, unrouted = numbers.usd(outlook.routed_usd), numbers.usd(outlook.unrouted_usd)
        said.append(f"Using {A_ROUTER} is not advised.")
        if room.repeats:
            said += [f"The best would make the bill {routed}, against {unrouted} without it.", _OUTCOMES[trial.outcome]]
    for obstacle in verdict.obstacles:
        if obstacle in _HOPELESS:
            said.append(f"Using {A_ROUTER} is not advised. {obstacle_in_words(obstacle, verdict, bill)}")
        elif obstacle is Obstacle.CLIENT and room.has_asides:
            said.append(f"A ready-made client cannot use {A_ROUTER}.")
    document.add(Text(" ".join([*said, *_siblings(verdict)])))


def add_reasons(document: Document, verdict: Verdict, bill: Bill) -> None:
    headline = "No verdict." if Obstacle.ALREADY_ROUTED in verdict.obstacles else _HEADLINES[verdict.decision]
    document.add(Heading("Verdict on routing"), Text(headline, "lead"), Items(_reasons(verdict, bill)))


def as_json(verdict: Verdict, bill: Bill) -> Json:
    plan, agents = verdict.plan, verdict.agents
    actions = sorted(plan.actions, key=lambda action: -action.saving_usd)
    reasons = _reasons(verdict, bill)
    if verdict.clients and not plan.actions and bill.total_usd is not None:
        reasons.append("No setting is shown to be worth changing.")
    reasons += idle_servers(verdict.idle_servers, bill)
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
        "already_routed": Obstacle.ALREADY_ROUTED in verdict.obstacles,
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
        "actions": [_action_as_json(action, agents) for action in actions],
        "waiting": [
            _action_as_json(each.action, agents) | {"more_groups": each.trial.more_groups} for each in verdict.waiting
        ],
    }


def _action_as_json(action: Action, agents: list[str]) -> Json:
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


def _part(action: Action) -> str:
    calls = ""
    if abs(action.calls_per_run) >= 0.005:
        calls = f", with {abs(action.calls_per_run):.2f} {'more' if action.calls_per_run > 0 else 'fewer'} calls a run"
    return f"It saves about {numbers.percent(1 - action.cost_ratio)} ({numbers.usd(action.saving_usd)}){calls}."


def _reasons(verdict: Verdict, bill: Bill) -> list[str]:
    reasons = [obstacle_in_words(obstacle, verdict, bill) for obstacle in verdict.obstacles]
    if verdict.router:
        reasons += _trial(verdict.router, verdict)
    reasons += [f"Left out: {unanswered(answers, 'tuning')}" for answers in verdict.unanswered]
    reasons += [_waiting(waiting, verdict) for waiting in verdict.waiting]
    if verdict.more_groups:
        reasons.append(f"Record about {verdict.more_groups} more groups, that is, runs of different tasks.")
    return reasons + _siblings(verdict)


def _siblings(verdict: Verdict) -> list[str]:
    return [
        f"{model} cannot defer tool definitions until they are needed. {sibling} can, and --chat-model {sibling} "
        "forecasts that."
        for model, sibling in verdict.siblings.items()
    ]


def obstacle_in_words(obstacle: Obstacle, verdict: Verdict, bill: Bill) -> str:
    if obstacle is Obstacle.NO_PRICES:
        names = ", ".join(unpriced_names(bill))
        return f"No price is known for {names}: give --chat-model NAME, or --price MODEL=IN/OUT[/READ/WRITE]."
    if obstacle is Obstacle.NOTHING_TO_GAIN:
        left = "of what the plan leaves" if verdict.plan.actions else "of the bill"
        return f"Even a perfect, free router would save at most {verdict.most_saving:.1%} {left}."
    if obstacle is Obstacle.FEW_GROUPS:
        more = f"record about {verdict.more_groups} more, of different tasks"
        return f"There are too few runs for a router to learn from: {more}."
    return _OBSTACLES[obstacle]


def _trial(trial: Trial, verdict: Verdict) -> list[str]:
    lever = trial.pull.lever
    if trial.outcome is Outcome.UNANSWERED and lever.answers:
        return [unanswered(lever.answers, "validacao")]
    name = f"{lever.policy} ({POLICIES[lever.policy or ''].name})"
    name = f"{lever.answers.name} with {name}" if lever.answers else name
    found = [
        f"The best choice on tuning, {name}, would bring the bill to {numbers.ratio(verdict.router_ratio)} of "
        f"today's, with any other changes of the plan. The best plan with no router makes it "
        f"{numbers.ratio(verdict.rival_ratio)} of today's."
    ]
    if trial.coverage and trial.coverage.value is not None:
        new = "" if trial.coverage_of_new is None else f", and {trial.coverage_of_new:.1%} of the new steps"
        found.append(
            f"It served every call in {trial.coverage.value:.1%} of validation steps (at least "
            f"{trial.coverage.lower:.1%}; {verdict.min_coverage:.0%} is required){new}."
        )
    return [*found, _OUTCOMES[trial.outcome]]


def unanswered(answers: Answers, half: str, name: str | None = None) -> str:
    """With another `name` for the router, it does not name the half either."""
    steps = "steps" if name else f"{HALF_NAMES[half]} steps"
    return (
        f"{name or answers.name} failed, or was not asked, at over 5% of the {steps}: "
        f"run `jevbench analyze --router jev --variant {answers.variant} --half {HALF_NAMES[half]}`."
    )


def _waiting(waiting: Waiting, verdict: Verdict) -> str:
    return (
        f"One more change might save {numbers.usd(waiting.action.saving_usd)}, and is not advised yet: "
        f"{what_to_do(waiting.action, verdict.agents)}. {_OUTCOMES[waiting.trial.outcome]}"
    )
