"""Each format, on logs written here."""

import copy
import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import formats
from benchmarks.synthetic import Shape, conversations
from jevbench.model import Call
from jevbench.sources.findings import Findings
from jevbench.sources.reader import read_logs
from jevbench.sources.transcript import Transcript
from jevbench.sources.user_catalogs import UserCatalogs
from jevbench.state.builder import StateBuilder
from jevbench.state.variants import VARIANTS
from tests.helpers import call, messages, tool, write_json, write_runs

SHAPE = Shape(steps=25, jobs_per_run=2, noise=0.3, cached=True, schema_fields=1, result_words=4)


def read(*paths, catalogs=None):
    found = read_logs({Path(path).resolve(): True for path in paths}, catalogs or UserCatalogs(), Findings())
    return [conversation for conversation in found if conversation.steps]


def read_records(*records):
    return read(formats.write_lines(Path("records.jsonl"), records))


def outline(run):
    return [
        (step.user, step.text, [(c.tool, c.arguments) for c in step.calls], step.input_tokens) for step in run.steps
    ]


@pytest.mark.parametrize("name", formats.WRITERS)
def test_every_format_gives_the_same_steps(name):
    runs = list(conversations(SHAPE))
    found = read(write_runs("log.jsonl", runs, formats.WRITERS[name]))
    assert list(map(outline, found)) == list(map(outline, runs))
    for ours, theirs in zip(found, runs, strict=True):
        assert [c.result for s in ours.steps for c in s.calls] == [c.result for s in theirs.steps for c in s.calls]
        assert {step.model for step in ours.steps} == {SHAPE.model}
        assert name in ("codex", "claude_code") or ours.steps[-1].tools == theirs.steps[-1].tools


@pytest.mark.parametrize("name", [*formats.WRITERS, "brabo"])
@pytest.mark.parametrize("seed", range(4))
def test_no_state_holds_its_own_step_or_a_later_one(name, seed):
    rng = random.Random(seed)
    run = next(conversations(Shape(seed=seed, jobs_per_run=3, noise=0.3, schema_fields=1, result_words=4)))
    catalogs = UserCatalogs([write_json("catalogo.json", formats.catalogo([run]))] if name == "brabo" else [])

    def states(run, last):
        path = (
            write_json("log.json", formats.brabo([run]))
            if name == "brabo"
            else write_runs("log.jsonl", [run], formats.WRITERS[name])
        )
        (found,) = read(path, catalogs=catalogs)
        builders = [StateBuilder(found, variant, catalogs.family(found.family)) for variant in VARIANTS.values()]
        return [[json.dumps(builder.state(index)) for builder in builders] for index in range(last + 1)]

    for index in rng.sample(range(len(run.steps) - 1), 3):
        changed = copy.deepcopy(run)
        del changed.steps[rng.randint(index + 2, len(run.steps)) :]
        for position, step in enumerate(changed.steps[index:]):
            step.text, step.user = "LEAK", "LEAK" if position else step.user
            step.calls = [
                Call("terminal", '{"command":"LEAK"}', f"x{position}{n}", "LEAK", False)
                for n in range(rng.randint(1, 3))
            ]
        before, after = states(run, index + 1), states(changed, index + 1)
        assert before[:-1] == after[:-1]
        assert "LEAK" in after[-1][0]


@given(st.lists(st.lists(st.sampled_from(["", "a", "b"]), max_size=4), max_size=5))
def test_results_find_their_calls_under_empty_and_repeated_ids(steps):
    transcript = Transcript()
    for number, ids in enumerate(steps):
        transcript.step()
        for place, name in enumerate(ids):
            transcript.call(name, "tool", [number, place])
        for place, name in enumerate(ids):
            transcript.result(name, f"[{number},{place}]")
    assert all(call.result == call.arguments for step in transcript.steps for call in step.calls)


def test_a_late_result_is_hidden_from_the_steps_that_began_before_it():
    history = [*messages("slow", None)[:3], {"role": "assistant", "content": "waiting"}]
    history += [{"role": "tool", "tool_call_id": "c", "content": "LATE"}, {"role": "assistant", "content": "done"}]
    (run,) = read_records({"messages": history})
    builder = StateBuilder(run, VARIANTS["progresso"], UserCatalogs().family("generic"))
    assert ["LATE" in json.dumps(builder.state(index)) for index in range(3)] == [False, False, True]


def test_odd_but_ordinary_chat_content():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    broken = {"id": "", "function": {"name": "a", "arguments": "{not json"}}
    (run,) = read_records(
        {"role": "user", "content": [{"type": "text", "text": "look"}, image]},
        {"role": "assistant", "content": None, "tool_calls": [broken, {"function": {"name": "b", "arguments": ""}}]},
        {"role": "tool", "name": "b", "content": "for b"},
        {"role": "assistant", "function_call": {"name": "old", "arguments": '{"x": 1}'}},
        {"role": "function", "name": "old", "content": "legacy"},
    )
    assert run.steps[0].user == "look\n[image]"
    made = [(c.tool, c.arguments, c.result) for step in run.steps for c in step.calls]
    assert made == [("a", "{not json", None), ("b", "{}", "for b"), ("old", '{"x":1}', "legacy")]


def test_tau2_skips_the_greeting_and_the_customers_calls_and_counts_cached_tokens():
    usage = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 900}}
    history = [
        {"role": "assistant", "content": "Hi!", "turn_idx": 0, "usage": None},
        {"role": "user", "content": None, "tool_calls": [{"id": "1", "name": "toggle", "requestor": "user"}]},
        {"role": "tool", "id": "1", "content": "theirs", "requestor": "user"},
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "name": "find", "arguments": {}}],
            "raw_data": {"usage": usage},
        },
        {"role": "tool", "id": "1", "content": "ours", "requestor": "assistant", "error": True},
    ]
    info = {"environment_info": {"policy": "Rules.", "domain_name": "shop"}, "agent_info": {"llm": "m"}}
    (run,) = read_records(
        {"info": info, "simulations": [{"task_id": 0, "termination_reason": "max_steps", "messages": history}]}
    )
    greeting, step = run.steps
    assert (run.task, run.agent, run.ending, greeting.copied, greeting.system) == (
        "0",
        "shop",
        "timeout",
        True,
        "Rules.",
    )
    assert (step.input_tokens, step.model, step.calls[0].result, step.calls[0].ok) == (1000, "m", "ours", False)


@pytest.mark.parametrize("name", ["anthropic", "litellm"])
def test_per_call_logs_count_each_response_once_in_any_order(cli, name):
    runs = list(conversations(SHAPE))
    records = [record for run in runs for record in formats.WRITERS[name](run)] * 2
    random.Random(1).shuffle(records)
    formats.write_lines(Path("log.jsonl"), records)
    found = cli("sql", "SELECT count(*) AS n, sum(input_tokens) AS tokens FROM steps", "log.jsonl", "--json").json
    steps = [step for run in runs for step in run.steps]
    assert found == [{"n": len(steps), "tokens": sum(step.input_tokens for step in steps)}]


def test_growing_histories_without_responses_are_one_conversation():
    (run,) = read_records(*({"messages": messages(*["a", "b", "c"][:length])} for length in (1, 2, 3)))
    assert [step.labels for step in run.steps] == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("name", ["claude_code", "codex", "chat", "atif", "genai"])
def test_a_copied_file_adds_no_steps(cli, name):
    runs = list(conversations(SHAPE))
    for copy_name in ("a", "b"):
        write_runs(f"logs/{copy_name}.jsonl", runs, formats.WRITERS[name])
    steps = sum(len(run.steps) for run in runs)
    found = cli("import", "logs", "--json").json["snapshot"]
    assert (found["steps"], found["left_out"]) == (steps, {"repeated responses": steps})


def test_a_resumed_session_keeps_its_history_and_its_group(cli):
    resumed = next(conversations(SHAPE))
    first = copy.deepcopy(resumed)
    first.id, first.steps = "first", first.steps[:3]
    write_runs("logs/a.jsonl", [first], formats.claude_code)
    write_runs("logs/b.jsonl", [resumed], formats.claude_code)
    found = cli("steps", "logs", "--variante", "trilha").lines
    assert [len(line["state"]["trilha"]) for line in found] == list(range(len(resumed.steps)))
    assert len({line["group"] for line in found}) == 1


def line(kind, content, **fields):
    message = {"content": content} | fields.pop("message", {})
    return {"type": kind, "sessionId": "s", "message": message} | fields


def test_claude_code_subagents_compaction_and_lines_that_are_no_turn():
    bash = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}
    main, first, second = read_records(
        {"type": "brand-new-type", "sessionId": "s"},
        line("user", [{"type": "text", "text": "<system-reminder>x"}, {"type": "text", "text": "Real request"}]),
        line("user", "Caveat", isMeta=True),
        line(
            "assistant", [{"type": "thinking", "thinking": "hm"}], message={"id": "m1", "usage": {"output_tokens": 1}}
        ),
        line("user", "One", isSidechain=True, uuid="a1"),
        line("user", "Two", isSidechain=True, uuid="b1"),
        line("assistant", "reply one", isSidechain=True, uuid="a2", parentUuid="a1"),
        line("assistant", "reply two", isSidechain=True, uuid="b2", parentUuid="b1"),
        line("assistant", [bash], message={"id": "m1", "usage": {"output_tokens": 40}}),
        line("assistant", "No response requested.", message={"id": "x", "model": "<synthetic>"}),
        line("user", "Summary", isCompactSummary=True),
        line("assistant", "after", message={"id": "m2"}),
        line("user", "[Request interrupted by user]"),
    )
    assert [(s.user, s.labels, s.output_tokens, s.compacted) for s in main.steps] == [
        ("Real request", ["Bash"], 40, False),
        (None, [], None, True),
    ]
    assert main.ending == "kill"
    assert [(run.session, run.subagent, run.steps[0].user, run.steps[0].text) for run in (first, second)] == [
        ("s", True, "One", "reply one"),
        ("s", True, "Two", "reply two"),
    ]


def test_a_codex_child_that_replays_its_parent_counts_only_its_own_steps(cli):
    run = next(conversations(SHAPE))
    parent = list(formats.codex(run))
    meta = {"id": "child", "source": {"subagent": {"thread_spawn": {"parent_thread_id": run.id}}}}
    own = [
        {"role": "user", "content": "Sub-task"},
        {"type": "function_call", "name": "shell", "call_id": "z", "arguments": '{"command": ["cat", "a"]}'},
    ]
    formats.write_lines(Path("logs/a.jsonl"), parent)
    formats.write_lines(
        Path("logs/b.jsonl"),
        [
            {"type": "session_meta", "payload": meta},
            *parent,
            *({"type": "response_item", "payload": item} for item in own),
        ],
    )
    found = cli("steps", "logs", "--json").lines
    assert len(found) == len(run.steps) + 1
    assert (found[-1]["agent"], found[-1]["calls"]) == ("codex/subagent", [{"tool": "shell", "class": "leitura"}])


def test_atif_copied_context_and_embedded_subagents():
    steps = [
        {"source": "agent", "message": "old", "is_copied_context": True},
        {"source": "agent", "message": [{"type": "text", "text": "new"}]},
    ]
    child = {"agent": {"name": "helper"}, "steps": steps[1:]}
    main, helper = read_records(
        {"schema_version": "ATIF-v1.7", "session_id": "s", "steps": steps, "subagent_trajectories": [child]}
    )
    assert [(step.text, step.copied) for step in main.steps] == [("old", True), ("new", False)]
    assert (helper.agent, helper.session, helper.subagent) == ("helper", "s", True)


def span(name, parent=None, **attributes):
    return {
        "trace_id": "t",
        "span_id": name,
        "parent_span_id": parent,
        "attributes": {"gen_ai.operation.name": "chat"} | attributes,
    }


def test_nested_spans_of_one_call_count_once():
    reply = {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.tool_calls.0.name": "look"}
    result = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look", "gen_ai.tool.call.result": "seen"}
    (run,) = read_records(
        span("outer"), span("middle", "outer", **reply), span("inner", "middle", **reply), span("tool", **result)
    )
    assert [[(c.tool, c.result) for c in step.calls] for step in run.steps] == [[("look", "seen")]]


def test_spans_without_content_name_the_cause(cli):
    write_json("spans.json", [span("a"), span("b")])
    assert "message capture" in cli("import", "spans.json", code=1).err


@pytest.mark.parametrize("name", [*formats.WRITERS, "brabo"])
def test_a_value_of_the_wrong_type_anywhere_never_gives_a_traceback(cli, name):
    rng = random.Random(name)
    run = next(conversations(Shape(idle_tools=0, schema_fields=0, result_words=1)))
    records = [formats.brabo([run])] if name == "brabo" else list(formats.WRITERS[name](run))
    catalog = ["--catalog", write_json("catalogo.json", formats.catalogo([run]))] if name == "brabo" else []

    def places(value):
        for key, item in (
            value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        ):
            yield value, key
            yield from places(item)

    for _ in range(25):
        damaged = json.loads(json.dumps(records))
        for container, key in rng.sample(list(places(damaged)), 6):
            container[key] = rng.choice([None, -1, 1e300, True, "", "x", [], [1], [{}], {}, {"type": []}])
        formats.write_lines(Path("log.jsonl"), damaged)
        found = cli("steps", "log.jsonl", *catalog, "--variante", "acoes_completo", code=None)
        assert found.code == 0 or (found.code == 1 and len(found.err.splitlines()) == 1)


def test_tool_shapes_and_mcp_prefixes(cli):
    run = {"tools": ["mcp__hub__get", "mcp__hub__put", "mcp__idle__x"], "messages": messages("mcp__hub__get")}
    write_json("log.json", run)
    write_json("mcp.json", {"result": {"tools": [{"name": "get", "description": "Gets.", "inputSchema": {}}]}})
    write_json("anthropic.json", [{"name": "mcp__hub__put", "input_schema": {}}, tool("unrelated")])
    found = cli("import", "log.json", "--catalog", "mcp.json", "--catalog", "anthropic.json", "--json").json["snapshot"]
    assert (found["offered_not_described"], found["tools"]) == (["mcp__idle__x"], 3)


def test_a_catalog_that_lacks_a_called_tool_is_named(cli):
    write_json("log.json", [{"role": "user", "content": "x"}, {"role": "assistant", "tool_calls": [call("think")]}])
    write_json("tools.json", [tool("a"), tool("b")])
    assert "Called, but not in the catalog: think" in cli("report", "log.json", "--catalog", "tools.json").out
    assert "inferred from calls" in cli("report", "log.json").out


def test_calls_with_a_trimmed_history_are_one_conversation(cli):
    history = messages(*((name, {"step": number}, "fine") for number, name in enumerate("abcabcabc")))
    records = [
        {"request": {"messages": history[:1] + history[1:at][-4:]}, "response": {"choices": [{"message": message}]}}
        for at, message in enumerate(history)
        if message["role"] == "assistant"
    ]
    found = cli("import", formats.write_lines(Path("log.jsonl"), records), "--json").json["snapshot"]
    assert (found["steps"], found["executions"]) == (9, 1)


def test_a_session_saved_after_each_turn_counts_once(cli):
    history, about = messages("a", "b", "c"), {"task_id": 1, "session_id": "s"}
    records = [about | {"messages": history[:4]}, about | {"messages": history, "outcome": "killed"}]
    rows = cli("sql", "SELECT ending FROM steps", formats.write_lines(Path("log.jsonl"), records), "--json").json
    assert rows == [{"ending": "kill"}] * 3
