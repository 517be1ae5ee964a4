"""The documents of the two live tests."""

import math
from dataclasses import asdict

import numpy as np

from jevbench.arrays import quantile
from jevbench.jsontext import Json
from jevbench.live import rule, shadow
from jevbench.live.runs import OFF, ON, Run
from jevbench.measure.intervals import rate
from jevbench.report import numbers
from jevbench.report.document import Document, Grid, Heading, Text

SIMULATED = "These figures are simulated: the chat server said so. They say nothing of a real model."
_ARMS = {OFF: "off", ON: "on"}
_COUNTS = ("steps", "recovered", "applied", "unrestricted", "fallbacks", "repeats", "outside_menu")
_DECISIONS = {
    "insufficient_sample": f"Insufficient sample: each model needs {rule.FEWEST_RUNS} usable runs in each arm.",
    "keep_on": "Keep the router on.",
    "switch_off": "Switch the router off.",
    "restrict": "Restrict the router to {}.",
}


def experiment_report(runs: list[Run]) -> Document:
    simulated = any(run.simulated for run in runs)
    document = Document("jevbench live (simulated)" if simulated else "jevbench live", data={"simulated": simulated})
    models = list(dict.fromkeys(run.model for run in runs))
    comparisons = [rule.compare(model, runs) for model in models]
    decision, passing = rule.decide(comparisons)
    complete = [found for found in comparisons if found]
    provisional = any(found.runs < rule.SETTLED_RUNS for found in complete)
    document.data["verdict"] = {"decision": decision, "models": passing, "provisional": provisional}
    document.add(Heading("Verdict"), Text(_DECISIONS[decision].format(", ".join(passing)), "lead"))
    if simulated:
        document.warn(SIMULATED)
    for found in (found for found in complete if found.flaw):
        document.warn(f"On {found.model}, {found.flaw}. Remove the cause, then run again with a new --runs-dir.")
    if errors := [run.error for run in runs if run.error]:
        document.warn(f"{numbers.counted(len(errors), 'run')} ended in a provider's error, the first with: {errors[0]}")
    if provisional:
        document.add(
            Text(f"The quality result is provisional under {rule.SETTLED_RUNS} runs an arm: see its interval.")
        )
    document.data["comparisons"] = [asdict(found) | {"passes": found.passes} for found in complete]
    rows = [
        [
            found.model,
            numbers.points(found.solved_difference, found.interval),
            *(numbers.ratio(value if math.isfinite(value) else None) for value in (found.cost_ratio, found.time_ratio)),
            found.flaw or ("too few runs" if found.runs < rule.FEWEST_RUNS else "passes" if found.passes else "fails"),
        ]
        for found in complete
    ]
    document.add(
        Grid("On against off", ["model", "solved, points", "cost per solved task", "median time", "rule"], rows)
    )
    document.note(
        "A model passes if solved drops at most 10 points, cost per solved task does not rise, "
        "and median time is at most ×1.2."
    )
    arms = [
        (model, arm, [run for run in runs if (run.model, run.arm) == (model, arm)]) for model in models for arm in _ARMS
    ]
    _arm_tables(document, [(model, arm, own) for model, arm, own in arms if own])
    return document


def _arm_tables(document: Document, arms: list[tuple[str, str, list[Run]]]) -> None:
    results: list[Json] = document.data.setdefault("results", [])
    quality, cost, routing = [], [], []
    for model, arm, runs in arms:
        tasks = np.unique([run.task for run in runs], return_inverse=True)[1]
        solved = rate(np.array([run.solved for run in runs]), np.ones(len(runs), bool), tasks)
        total = {
            name: sum(getattr(run, name) for run in runs)
            for name in (*_COUNTS, "chat_usd", "router_usd", "prompt_tokens", "cached_tokens")
        }
        p50, p95 = (quantile(np.array([run.seconds for run in runs]), share) for share in (0.5, 0.95))
        each = rule.cost_per_solved(runs) if solved.hits else None
        cached = total["cached_tokens"] / total["prompt_tokens"] if total["prompt_tokens"] else None
        results.append(
            {"model": model, "arm": arm, "runs": len(runs), "solved": solved.hits, "wilson": solved.wilson}
            | {"clustered": solved.clustered, "seconds_p50": p50, "seconds_p95": p95}
            | {"usd_per_solved": each, "cached_share": cached}
            | total
        )
        label = [model, _ARMS[arm]]
        times = [numbers.amount(p50, 1), numbers.amount(p95, 1)]
        quality.append([*label, numbers.rate(solved), *(numbers.amount(total[name]) for name in _COUNTS[:2]), *times])
        cost.append(
            [
                *label,
                numbers.usd(total["chat_usd"]),
                numbers.usd(total["router_usd"]),
                numbers.usd_each(each),
                numbers.percent(cached),
            ]
        )
        if arm == ON:
            routing.append([model, *(numbers.amount(total[name]) for name in _COUNTS[2:])])
    document.add(
        Grid("Work", ["model", "router", "solved", "steps", "recovered", "s p50", "s p95"], quality, labels=2),
        Grid("Cost", ["model", "router", "chat", "router's fee", "solved tasks", "cached"], cost, labels=2),
        Grid(
            "Routing", ["model", "applied", "unrestricted", "fallbacks", "repeats", "calls outside the menu"], routing
        ),
    )
    document.note(f"{numbers.LEGEND} Its groups are the tasks.")


def add_shadow_scores(document: Document, scores: shadow.ShadowScores) -> None:
    if scores.lacks_replies:
        text = f"No conclusion: {scores.missing} of {scores.steps} steps failed or were not asked."
    elif scores.decision == "not_enough_data":
        text = (
            f"No conclusion: it takes {shadow.FEWEST_EXECUTIONS} executions over about a dozen groups, "
            f"and this has {scores.executions} in {scores.with_menu.groups}. Raise --sample, or give more runs."
        )
    else:
        text = (
            f"{scores.decision.title()}: agreement is at least {numbers.percent(scores.with_menu.lower, 1)}, "
            f"and {numbers.percent(scores.required)} is required."
        )
    document.data["verdict"] = {
        "decision": scores.decision,
        "reasons": [text],
        "executions": scores.executions,
        "missing": scores.missing,
    }
    rows = [
        ["menu against every tool", numbers.rate(scores.with_menu)],
        ["every tool, asked twice", numbers.rate(scores.with_itself)],
        ["the first minus the second, points", numbers.difference(scores.difference)],
        ["text replies that the menu caused", numbers.amount(scores.texts_caused)],
        ["failed or unasked steps", numbers.amount(scores.missing)],
    ]
    document.add(Heading("Verdict"), Text(text, "lead"), Grid("Agreement, on narrowed steps", ["", "result"], rows))
    document.note(numbers.LEGEND)
