"""The first screen: what the runs cost, what to do, how sure that is, and how. It explains each term."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from jevbench.cost.bill import Bill
from jevbench.cost.lever import Lever
from jevbench.cost.outlook import Footing, Outlook
from jevbench.cost.plan import Action
from jevbench.cost.trial import Outcome, Trial
from jevbench.cost.verdict import Obstacle, Verdict
from jevbench.report import numbers
from jevbench.report.advice import advice_for, combined, pastes_of, title_of
from jevbench.report.document import Bar, Bars, Document, Heading, Items, Prose, Text, Tile, Tiles, Todo, Todos
from jevbench.report.room import WHOLE, Room
from jevbench.report.verdict import A_ROUTER, obstacle_in_words, unanswered

_MEANINGS = {
    "router": "A router is a small model that guesses which tools each call will need.",
    "tool search": "With tool search, the model looks up a tool when it needs it.",
}
_OF_A_ROUTER = (Obstacle.NOTHING_TO_TUNE_ON, Obstacle.NO_ANSWERS, Obstacle.FEW_GROUPS)
_OF_THE_TOOLS = (Obstacle.NO_CATALOG, Obstacle.NO_CALLS)
_WANTS_DATA = (Outcome.TOO_FEW_GROUPS, Outcome.SIZES_UNKNOWN, Outcome.UNANSWERED)
_HOW_MANY = {1: "One change", 2: "Two changes", 3: "Three changes", 4: "Four changes"}
_MOSTLY = 0.5
_LINE = 80  # characters
_ROUTER_FILE = "router.json"


@dataclass(frozen=True)
class Summary:
    verdict: Verdict
    bill: Bill
    outlook: Outlook | None  # None without prices
    runs: int
    steps: int
    days: tuple[str, str] | None  # the first and the last
    clock: Callable[[float], datetime]  # in the report's time zone
    condition: str | None  # which steps are used, if not all are
    chat_model: str | None  # that the runs were repriced for
    export_command: str | None
    exported: list[Lever]  # those that the command's file carries out


def add_summary(document: Document, summary: Summary, room: Room) -> None:
    verdict, outlook, waiting = summary.verdict, summary.outlook, _not_yet(summary)
    document.add(Text(_cost(summary), "lead"), Text(_gain(summary, bool(waiting)), "lead"))
    if summary.condition:
        document.note(f"Only the steps {summary.condition} are counted.")
    for obstacle in verdict.obstacles:
        if obstacle in (Obstacle.NO_PRICES, Obstacle.ALREADY_ROUTED):
            document.add(Text(obstacle_in_words(obstacle, verdict, summary.bill)))
    if outlook and verdict.plan.actions:
        document.add(_tiles(summary, outlook), Heading("What to do"), _todos(verdict), _waterfall(summary, outlook))
        document.add(Heading("How sure this is"), Text(" ".join(_how_sure(summary, outlook))))
        _add_how(document, summary, room)
    if waiting:
        document.add(Heading("Not advised yet"), Items(waiting))
    for each in verdict.waiting[:1] if room is WHOLE else ():
        document.add(
            *(room.names(advice.names_are, advice.names) for advice in advice_for(each.action) if advice.names_are)
        )


def _cost(summary: Summary) -> str:
    bill = summary.bill
    runs = "This run" if summary.runs == 1 else f"These {summary.runs:,} runs"
    when = ""
    if summary.days:
        first, last = summary.days
        when = f", on {first}" if first == last else f", from {first} to {last}"
    if not bill.priced_usd:
        cost = "cost nothing" if bill.total_usd == 0 else "at an unknown cost"
        return f"{runs} made {numbers.counted(summary.steps, 'model call')}{when}, {cost}."
    usd = numbers.usd(bill.priced_usd)
    if bill.unpriced:
        usd = f"at least {usd}"
    elif bill.estimated_steps_share > _MOSTLY or bill.estimated_hits:
        usd = f"an estimated {usd}"
    if summary.chat_model:
        return f"{runs}{when and when + ','} would cost {usd} on {summary.chat_model}: a hypothetical bill."
    return f"{runs} cost {usd}{when}." if when else f"{runs} cost {usd}. The log has no dates."


def _gain(summary: Summary, is_waiting: bool) -> str:
    plan, obstacles = summary.verdict.plan, summary.verdict.obstacles
    if Obstacle.ALREADY_ROUTED in obstacles:
        return f"No verdict: {A_ROUTER} is already at work in these runs."
    if Obstacle.NO_PRICES in obstacles:
        return "Without prices, no saving can be forecast."
    if plan.actions:
        changes = _HOW_MANY.get(len(plan.actions), f"{len(plan.actions)} changes")
        return f"{changes} would save about {numbers.usd(plan.saving_usd)} of that ({_saved(plan.cost_ratio)})."
    if is_waiting:
        return "No change can be advised yet."
    return "No change to the cache or the tools would save enough to be worth making."


def _saved(cost_ratio: float) -> str:
    return numbers.share(1 - cost_ratio)


def _tiles(summary: Summary, outlook: Outlook) -> Tiles:
    bill, plan = summary.bill, summary.verdict.plan
    basis = "at list prices"
    if summary.chat_model or bill.estimated_steps_share > _MOSTLY or bill.estimated_hits:
        basis = "hypothetical" if summary.chat_model else "estimated"
    calls = f"added to today's {outlook.calls_per_run:,.1f}"
    return Tiles(
        [
            Tile("Today's bill", numbers.usd(bill.priced_usd), basis),
            Tile("With the plan", numbers.usd(outlook.plan.usd), "a forecast, for the same runs"),
            Tile("Saving", numbers.usd(plan.saving_usd), f"{_saved(plan.cost_ratio)} of today's bill", "good"),
            Tile("Extra model calls a run", numbers.signed(plan.calls_per_run), calls),
        ]
    )


def _explained(title: str, known: set[str]) -> str:
    """The meanings of the terms that this title is the first to use."""
    terms = [term for term in _MEANINGS if term in title.lower() and term not in known]
    known.update(terms)
    return "".join(f" {_MEANINGS[term]}" for term in terms)


def _todos(verdict: Verdict) -> Todos:
    todos, known = [], set[str]()
    for place, action in enumerate(verdict.plan.actions):
        title = title_of(action, verdict.agents)
        effect = (
            f"Saves {'another ' if place else ''}{numbers.usd(action.saving_usd)} "
            f"({_saved(action.cost_ratio)} of today's bill), with {_calls(action.calls_per_run)}."
        )
        todos.append(Todo(f"{title}.", effect + _explained(title, known)))
    return Todos(todos)


def _calls(per_run: float) -> str:
    if abs(per_run) < 0.005:
        return "no extra model calls"
    return f"{abs(per_run):.2f} {'more' if per_run > 0 else 'fewer'} calls a run"


def _waterfall(summary: Summary, outlook: Outlook) -> Bars:
    left = summary.bill.priced_usd
    bars = [Bar("Today", left, numbers.usd(left), tone="muted")]
    for number, action in enumerate(summary.verdict.plan.actions, 1):
        saved = f"−{numbers.usd(action.saving_usd)}"
        bars.append(Bar(f"Change {number}", left, saved, start=left - action.saving_usd, tone="good"))
        left -= action.saving_usd
    plan = outlook.plan
    bars.append(Bar("With the plan", plan.usd, numbers.usd(plan.usd), whisker=plan.usd_range))
    reading = "Each change is measured after those above it. The whisker is the forecast's range."
    return Bars("From today's bill to the plan's", reading, bars)


def _how_sure(summary: Summary, outlook: Outlook) -> list[str]:
    least, most = map(numbers.share, outlook.plan.saving_range)
    saved = f"{least} to {most} of today's bill is saved, from worst to best assumptions"
    if least == most:
        saved = f"{most} of today's bill is saved, under the worst and the best assumptions alike"
    found = [f"A forecast from replaying the log: {saved}."]
    numbered = list(enumerate(outlook.footings, 1))
    if tested := [number for number, footing in numbered if footing.is_on_tools]:
        was = "was" if len(tested) == 1 else "were each"
        found.append(
            f"{_changes(tested, len(numbered))} {was} chosen on half of the tasks, and held on the other half."
        )
    for number, footing in numbered:
        found += _doubts(_changes([number], len(numbered)), footing, summary)
    return found


def _changes(numbered: list[int], out_of: int) -> str:
    if out_of == 1:
        return "The change"
    return f"Change{'s' if len(numbered) > 1 else ''} {numbers.listed(list(map(str, numbered)))}"


def _doubts(change: str, footing: Footing, summary: Summary) -> list[str]:
    found = []
    if footing.coverage and footing.coverage.value is not None:
        found.append(
            f"{change} takes tools away: there, {footing.coverage.value:.1%} of calls still had those that they needed."
        )
    if footing.assumes_cache_off:
        lacks = f"no cache counts{' for this model' if summary.chat_model else ''}"
        found.append(
            f"{change} assumes that caching is off today, since the log has {lacks}. If it is on, you have "
            "that saving already."
        )
    if later := footing.unaffected:
        when = f"{summary.clock(later.since):%Y-%m-%dT%H:%M}"
        found.append(
            f"{change} would not alter the last {later.runs:,} runs. If you have made it already, "
            f"`jevbench compare` with --changed-at {when} says what it saved, and --since {when} plans anew."
        )
    return found


def _add_how(document: Document, summary: Summary, room: Room) -> None:
    actions = summary.verdict.plan.actions
    document.add(Heading("How to do it"))
    for paste in combined(actions):
        document.add(Text(paste.where), room.code(paste.lines, paste.language))
    command = summary.export_command if room.repeats else None
    for number, action in enumerate(actions, 1):
        mark = f"Change {number}: " if len(actions) > 1 else ""
        pastes_by_how = {advice.how: advice.pastes for advice in advice_for(action)}
        for how, pastes in pastes_by_how.items():
            document.add(Text(Prose(how and mark + how)))
            for paste in (paste for paste in pastes if not paste.file):
                if command and _ROUTER_FILE in paste.lines:
                    document.add(room.code(command, "sh"))
                    command = None
                document.add(room.code(paste.lines, paste.language))
        _add_names(document, action, summary.verdict.agents, room)
    if summary.exported:
        document.add(Text(Prose(_left_to_the_file(summary))))
    elif summary.days and room.repeats:
        document.add(Text("Later, `jevbench compare LOGS --changed-at DATE` says what it really saved."))


def _left_to_the_file(summary: Summary) -> str:
    """A change made by hand reaches a holdout too, where the plan would then seem to miss its forecast."""
    actions = summary.verdict.plan.actions
    carried = [number for number, action in enumerate(actions, 1) if action.pull.lever in summary.exported]
    by_hand = [number for number in carried if not _is_told_by_file(actions[number - 1])]
    if not by_hand:
        return ""
    changes = _changes(by_hand, len(actions)).lower()
    if by_hand == carried:
        return f"Or leave {changes} to `jevbench export`, whose file can also check the saving on live traffic."
    return f"The file makes {changes} too. To check the saving afterwards, leave that to the file."


def _is_told_by_file(action: Action) -> bool:
    return any(_ROUTER_FILE in paste.lines for paste in pastes_of(action))


def _add_names(document: Document, action: Action, every_agent: list[str], room: Room) -> None:
    """Those that no setting spells out."""
    listed = [advice for advice in advice_for(action) if advice.names and not advice.edits]
    if room.longest_list and len(listed) * _LINE > room.longest_list + 2 * _LINE:
        document.add(
            Text(f"{listed[0].names_are}: a list for each of {len(action.agents)} agents, which --full gives.")
        )
        return
    for advice in listed:
        whom = "" if sorted(advice.agents) == sorted(every_agent) else f" for {', '.join(advice.agents)}"
        document.add(room.names(advice.names_are + whom, advice.names))


def _not_yet(summary: Summary) -> list[str]:
    """Changes that wait for more data, each with what is missing."""
    verdict, outlook = summary.verdict, summary.outlook
    known = {term for term in _MEANINGS for action in verdict.plan.actions if term in title_of(action, []).lower()}
    found = []
    for each in verdict.waiting[:1]:
        title, action = title_of(each.action, verdict.agents), each.action
        gain = f"{numbers.usd(action.saving_usd)}{' more' if verdict.plan.actions else ''}"
        found.append(
            f"{title}. It might save {gain}, with {_calls(action.calls_per_run)}, but {_lacks(each.trial)}"
            + _explained(title, known)
        )
    for obstacle in verdict.obstacles:
        words = obstacle_in_words(obstacle, verdict, summary.bill)
        if obstacle in _OF_THE_TOOLS:
            found.append(f"Any change to the tools. {words}")
        elif obstacle in _OF_A_ROUTER:
            found.append(f"Using {A_ROUTER}. {words}")
    if outlook and verdict.router and verdict.router.outcome in _WANTS_DATA:
        gain = f"make the bill {numbers.usd(outlook.routed_usd)} instead of {numbers.usd(outlook.unrouted_usd)}"
        found.append(f"Using {A_ROUTER}. It might {gain}, but {_lacks(verdict.router)}")
    return found


def _lacks(trial: Trial) -> str:
    if trial.outcome is Outcome.SIZES_UNKNOWN:
        return "some tools' sizes are unknown: give --catalog, with a file that `jevbench catalog` can write."
    if trial.outcome is Outcome.UNANSWERED and trial.pull.lever.answers:
        return unanswered(trial.pull.lever.answers, "validacao", name="it")
    more = f": record about {trial.more_groups:,} more, of different tasks" if trial.more_groups else ""
    return f"these runs are too few to be sure{more}."
