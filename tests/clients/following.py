"""Does what a user does: works for some weeks, reads the report, pastes what it says, and works again."""

import json
import re
import shutil
import uuid
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest

import jevbench
from jevbench.cost.forecast import forecast
from tests.clients.harness import ClaudeCode, Run

MODEL = "claude-sonnet-4-6"
TASK = "Task 000"
_DAYS = 70
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<=_)[0-9a-f]{24}\b|\ba[0-9a-f]{16}\b")
_TIME = re.compile(r'(?<="timestamp":")[^"]+')
# Multiples of the input price: a read, a write for 5 minutes and for 1 hour, and output.
_ANTHROPIC = 0.1, 1.25, 2, 5
_OPENAI = 0.1, 1, 1, {"gpt-5.2": 8, "gpt-5.5": 6}


def repeated(client, run, folder):
    """The session's files once for each day, as if it had been a new task each time, with the model's pauses."""
    # A log's times are cut to milliseconds, which can put a reply just before the moment that it was sent.
    calls = [exchange["at"] - 0.002 for exchange in run.exchanges]
    for day in range(_DAYS):

        def renamed(found, day=day):
            new = uuid.uuid5(uuid.NAMESPACE_OID, f"{day}{found[0]}")
            return str(new) if "-" in found[0] else f"a{new.hex}"[: len(found[0])]

        def moved(found, day=day):
            at = datetime.fromisoformat(found[0]).timestamp()
            at += client.pause * bisect_left(calls, at) - 86_400 * day
            return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

        for file in filter(Path.is_file, client.logs.rglob("*")):
            copy = folder / _ID.sub(renamed, str(file.relative_to(client.logs)))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(_TIME.sub(moved, _ID.sub(renamed, file.read_text())).replace(TASK, f"Task {day:03}"))
    return folder


def merged(old, new):
    if isinstance(old, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) else new


def paste_into(client, paste):
    def is_named(name):
        return re.fullmatch(re.escape(paste["server"]).replace("_", "."), name)

    if paste["file"] == "~/.codex/config.toml":
        (name,) = filter(is_named, client.config["mcp_servers"])
        client.pasted[name] = paste["lines"]
        return
    settings, path = json.loads(paste["lines"]), paste["file"].removeprefix("~/")
    if paste["server"]:
        assert paste["file"] == "~/.claude.json or .mcp.json"
        ((path, name),) = [
            (path, name)
            for path in (".claude.json", "project/.mcp.json")
            for name in filter(is_named, _read(client, path).get("mcpServers", ()))
        ]
        settings = {"mcpServers": {name: settings}}
    client.write(path, merged(_read(client, path), settings))


def _read(client, path):
    return json.loads((client.home / path).read_text()) if (client.home / path).exists() else {}


def cost_of(run):
    """From the model's own counts, in input tokens."""
    total = 0
    for exchange, (prompt, read, written, output) in zip(run.exchanges, run.tokens, strict=True):
        hourly = exchange["usage"].get("cache_creation", {}).get("ephemeral_1h_input_tokens", 0)
        *rates, by_model = _OPENAI if "input" in exchange["request"] else _ANTHROPIC
        output_rate = by_model[exchange["request"]["model"]] if isinstance(by_model, dict) else by_model
        total += prompt - read - written + output * output_rate
        total += sum(tokens * rate for tokens, rate in zip((read, written - hourly, hourly), rates, strict=True))
    return total


@dataclass
class Followed:
    verdict: dict
    before: Run
    after: Run
    first_prompt: float  # tokens, as forecast

    @property
    def actions(self):
        return {action["action"]: action["tools"] for action in self.verdict["actions"]}

    def assert_as_forecast(self):
        """The first prompt changes as forecast to within 10% or 50 tokens, and the bill to within 2 points."""
        before, after = self.before.tokens[0][0], self.after.tokens[0][0]
        change, forecast_change = after - before, self.first_prompt - before
        assert change == pytest.approx(forecast_change, rel=0.1, abs=50), (change, forecast_change)
        plan, ratio = self.verdict["plan"], cost_of(self.after) / cost_of(self.before)
        assert ratio == pytest.approx(plan["cost_ratio"], abs=0.02), (ratio, plan)
        assert ratio <= plan["range"][1] + 1e-3, (ratio, plan)


def follow(client, cli, script, *, script_after=None, prompt=TASK, options=(), catalog=None):
    """The model is scripted, so where the plan adds or spares searches, `script_after` makes or leaves out those."""
    if isinstance(client, ClaudeCode):
        options = ("--model", MODEL, *options)
    before = client.run(prompt, script, *options)
    logs = repeated(client, before, Path("logs").resolve())
    report_options = ("--catalog", catalog) if catalog else ()
    verdict = cli("report", logs, *report_options, "--json").json["verdict"]
    assert verdict["decision"] == "do_not_route"
    page = cli("report", logs, *report_options).out
    for paste in verdict["plan"]["paste"]:
        assert all(line in page for line in paste["lines"].splitlines())
        paste_into(client, paste)
    shutil.rmtree(client.logs)
    after = client.run(prompt, script_after or script, *options)
    return Followed(verdict, before, after, _first_prompt(logs, catalog))


def _first_prompt(logs, catalog):
    analysis = jevbench.analyze(logs, catalog=catalog or ())
    setup = analysis._costing.forecaster.setup(analysis.plan.pulls)
    is_main = analysis.lineup.table.steps.agent == 0
    return forecast(setup).prompt[is_main][0]
