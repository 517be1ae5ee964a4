"""The plan beside the other ways to give the model its tools."""

from jevbench.cost.outlook import Choice, Outlook
from jevbench.measure.policies import ALLOWLIST, CORE, POLICIES, PRELOAD, SEARCH, WHOLE
from jevbench.report import numbers
from jevbench.report.document import Axis, Document, Grid, Heading, Items, Point, Scatter, Text
from jevbench.report.room import Room

_IN_WORDS = {
    None: "the changes above",
    WHOLE: "tools as today",
    SEARCH: "plain tool search",
    CORE: "search + fitted set",
    PRELOAD: "search + router",
    ALLOWLIST: "one short list",
}
_MEANINGS = {
    WHOLE: "no change to how the model gets its tools",
    "P1": "only the router's top two guesses",
    "P2": "its first guess, and the tool used last",
    "P3": "as P2, but every tool when the router is unsure",
    "P4": "its top two guesses, and the tool used last",
    "P5": "every tool that the router finds likely enough",
    "P6": "a menu chosen at the start of a run, which only grows",
    ALLOWLIST: "the same few tools at every step, with no router",
    SEARCH: "the five busiest tools stay loaded (in a client, no MCP tool), and the model looks up any other, which "
    "takes one more call",
    CORE: "tool search, with the loaded set that makes the bill lowest",
    PRELOAD: "the same, and a router adds other tools just before they are needed",
}
_PLAINLY = (
    "With tool search, the model looks up a tool that is not loaded; a fitted set stays loaded. A cheaper way is "
    "advised only if its saving is clear on other tasks, under the worst assumptions too."
)


def _with_cache(outlook: Outlook) -> str:
    changes_cache = any(not footing.is_on_tools for footing in outlook.footings)
    return ", with the plan's caching" if changes_cache else ""


def _cost(choice: Choice) -> str:
    low, high = map(numbers.dollars, choice.usd_range)
    return numbers.usd(choice.usd) + ("" if low == high else f" ({low}–{high})")


def _grid(choices: list[Choice], names: list[str], first_header: str) -> Grid:
    rows = [
        [name, _cost(choice), numbers.amount(choice.searches_per_run, 2), numbers.signed(choice.calls_per_run)]
        for name, choice in zip(names, choices, strict=True)
    ]
    plans_row = next((place for place, choice in enumerate(choices) if choice.is_plan), None)
    return Grid("", [first_header, "bill (range)", "searches", "extra calls"], rows, plans_row=plans_row)


def add_search_briefly(document: Document, outlook: Outlook, room: Room) -> None:
    """For the default report: the ways that take no tool away."""
    choices = [
        choice
        for choice in outlook.choices
        if choice.is_plan or (choice.is_possible and choice.policy in (WHOLE, SEARCH, CORE, PRELOAD))
    ]
    if room.has_tables:
        document.add(Text(f"Ways that take no tool away{_with_cache(outlook)} (calls are per run):"))
        document.add(_grid(choices, [_IN_WORDS.get(choice.policy, _IN_WORDS[None]) for choice in choices], ""))
        document.note(_PLAINLY)
        return
    others = [
        f"{_IN_WORDS[choice.policy]} {numbers.usd(choice.usd)} (at worst {numbers.dollars(choice.usd_range[1])}; "
        f"{numbers.signed(choice.calls_per_run)} calls a run)"
        for choice in choices
        if not choice.is_plan and choice.policy != WHOLE
    ]
    document.add(Text(f"Against the plan's {numbers.usd(outlook.plan.usd)}: {', '.join(others)}."))


def _name(choice: Choice) -> str:
    if choice.policy is None:
        return "the changes above"
    words = _IN_WORDS.get(choice.policy) or POLICIES[choice.policy].name
    return f"{choice.policy}: {words}"


def add_choices(document: Document, outlook: Outlook, router: str, today_usd: float) -> None:
    """For the full report. `router` is the one whose guesses the policies use."""
    choices = outlook.choices
    names = [_name(choice) + ("" if choice.is_possible else " (not possible here)") for choice in choices]
    points = [
        Point(
            name,
            choice.calls_per_run,
            choice.usd,
            f"{numbers.usd(choice.usd)}, {numbers.signed(choice.calls_per_run)} calls",
            choice.usd_range if choice.is_plan else None,
            choice.is_plan,
        )
        for name, choice in zip(names, choices, strict=True)
    ]
    chart = Scatter(
        "Cost against extra calls",
        f"Down and to the left is better. The dashed line is today's bill, {numbers.usd(today_usd)}.",
        points if len(points) > 1 else [],
        x=Axis("extra model calls a run"),
        y=Axis("the bill, in US$"),
        target=today_usd,
    )
    meanings = [f"{choice.policy}: {_MEANINGS[choice.policy]}." for choice in choices if choice.policy]
    document.add(
        Heading("Every way to give the model its tools"),
        Text(
            f"Each way is a policy, with a short code. These are over all the runs{_with_cache(outlook)}, and those "
            f"that need a router use the one called {router}. Searches and calls are per run. The cheapest is advised "
            "only if its saving holds on other runs and across its range; P1 to P7 can also drop a needed tool."
        ),
        chart,
        _grid(choices, names, "policy"),
        Items(meanings),
    )
    if not any(choice.policy in (SEARCH, CORE, PRELOAD) for choice in choices):
        document.note(
            "Tool search (the policies search, core and P8) has no forecast here: it needs a list of tools, and a "
            "model and a client that can load them on demand."
        )
