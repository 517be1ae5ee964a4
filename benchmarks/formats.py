"""Writes conversations as each kind of log, the way its producer would."""

import gzip
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.synthetic import START
from jevbench import Router
from jevbench.jsontext import Json, compact, embedded, encode, parse
from jevbench.model import NO_TOOL, Conversation, Step
from jevbench.sources.tools import openai_definition


def write_lines(path: Path, records: Iterable[Json]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.GzipFile(path, "wb", mtime=0) if path.suffix == ".gz" else path.open("wb") as file:
        file.writelines(encode(record) + b"\n" for record in records)
    return path


def _iso(seconds: float | None) -> str:
    return datetime.fromtimestamp(seconds or START, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def definitions(run: Conversation) -> list[Json]:
    return [openai_definition(tool) for tool in run.steps[0].tools or ()]


def _openai_usage(step: Step) -> Json:
    details = {"cached_tokens": step.cache_read, "cache_write_tokens": step.cache_write}
    return {
        "prompt_tokens": step.input_tokens,
        "completion_tokens": step.output_tokens,
        "prompt_tokens_details": details,
    }


def _anthropic_usage(step: Step) -> Json:
    read, written = step.cache_read or 0, step.cache_write or 0
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"input_tokens": (step.input_tokens or 0) - read - written, "output_tokens": step.output_tokens} | cache


def openai_messages(run: Conversation) -> Iterator[Json]:
    yield {"role": "system", "content": run.steps[0].system}
    for step in run.steps:
        if step.user:
            yield {"role": "user", "content": step.user}
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.tool, "arguments": c.arguments}} for c in step.calls
        ]
        measured = {"usage": _openai_usage(step), "timestamp": step.at}
        yield {"role": "assistant", "content": step.text or None, "tool_calls": calls or None} | measured
        yield from ({"role": "tool", "tool_call_id": call.id, "content": call.result} for call in step.calls)


def chat(run: Conversation, with_tools: bool = True) -> Iterator[Json]:
    about = {"id": run.id, "task_id": run.task, "agent": run.agent, "project": run.project, "outcome": run.outcome}
    about |= {"synthetic": run.synthetic, "model": run.steps[0].model}
    yield about | {"tools": definitions(run) if with_tools else None, "messages": list(openai_messages(run))}


def _blocks(step: Step) -> list[Json]:
    uses = [{"type": "tool_use", "id": c.id, "name": c.tool, "input": embedded(c.arguments)} for c in step.calls]
    return [{"type": "text", "text": step.text}] * bool(step.text) + uses


def _results(step: Step) -> list[Json]:
    return [
        {"type": "tool_result", "tool_use_id": c.id, "content": c.result, "is_error": c.ok is False} for c in step.calls
    ]


def anthropic(run: Conversation) -> Iterator[Json]:
    """One request and response for each step."""
    tools = [
        {"name": t.name, "description": t.description, "input_schema": embedded(t.parameters)}
        for t in run.steps[0].tools or ()
    ]
    history: list[Json] = []
    for step in run.steps:
        history += [{"role": "user", "content": step.user}] * bool(step.user)
        response = {
            "id": step.response_id,
            "model": step.model,
            "content": _blocks(step),
            "usage": _anthropic_usage(step),
        }
        yield {
            "request": {"system": run.steps[0].system, "tools": tools, "messages": list(history)},
            "response": response,
        }
        history.append({"role": "assistant", "content": _blocks(step)})
        history += [{"role": "user", "content": _results(step)}] * bool(step.calls)


def litellm(run: Conversation) -> Iterator[Json]:
    messages = list(openai_messages(run))
    replies = [position for position, message in enumerate(messages) if message["role"] == "assistant"]
    for step, position in zip(run.steps, replies, strict=True):
        response = {"id": step.response_id, "choices": [{"message": messages[position]}], "usage": _openai_usage(step)}
        settings = {"model": step.model, "startTime": step.at, "model_parameters": {"tools": definitions(run)}}
        yield settings | {"messages": messages[:position], "response": response}


def _items(step: Step) -> tuple[list[Json], list[Json], list[Json]]:
    """What comes before a step, its own items, and their outputs."""
    user = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": step.user}]}] * bool(
        step.user
    )
    own = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}]
    own += [{"type": "function_call", "call_id": c.id, "name": c.tool, "arguments": c.arguments} for c in step.calls]
    return user, own, [{"type": "function_call_output", "call_id": c.id, "output": c.result} for c in step.calls]


def _responses_usage(step: Step) -> Json:
    return {
        "input_tokens": step.input_tokens,
        "output_tokens": step.output_tokens,
        "cached_input_tokens": step.cache_read,
    }


def responses(run: Conversation) -> Iterator[Json]:
    """Chained by previous_response_id, so each request holds only what is new."""
    previous, outputs = None, list[Json]()
    for step in run.steps:
        user, own, results = _items(step)
        request = {"instructions": run.steps[0].system, "previous_response_id": previous, "input": outputs + user}
        response = {"id": step.response_id, "model": step.model, "output": own, "usage": _responses_usage(step)}
        yield {"request": request | {"tools": [tool["function"] for tool in definitions(run)]}, "response": response}
        previous, outputs = step.response_id, results


def codex(run: Conversation) -> Iterator[Json]:
    yield {
        "type": "session_meta",
        "payload": {"id": run.id, "cwd": run.project, "base_instructions": {"text": run.steps[0].system}},
    }
    yield {"type": "turn_context", "payload": {"model": run.steps[0].model}}
    for number, step in enumerate(run.steps):
        user, own, results = _items(step)
        info = {"last_token_usage": _responses_usage(step), "total_token_usage": {"total_tokens": number + 1}}
        for item in (*user, *own, {"type": "token_count", "info": info}, *results):
            kind = "event_msg" if item["type"] == "token_count" else "response_item"
            yield {"timestamp": _iso(step.at), "type": kind, "payload": item}


def claude_code(run: Conversation) -> Iterator[Json]:
    """One block a line, with each result between the calls of its response, and repeated in toolUseResult."""
    lines = 0

    def line(kind: str, step: Step, message: Json, **extra: object) -> Json:
        nonlocal lines
        lines += 1
        about = {"parentUuid": f"{run.id}-{lines - 1}", "isSidechain": False, "cwd": run.project, "sessionId": run.id}
        about |= {"userType": "external", "version": "2.1.114", "gitBranch": "main", "uuid": f"{run.id}-{lines}"}
        return about | {"type": kind, "timestamp": _iso(step.at), "message": {"role": kind} | message} | extra

    for step in run.steps:
        if step.user:
            yield line("user", step, {"content": step.user})
        results = iter(_results(step))
        for block in _blocks(step) or [{"type": "text", "text": ""}]:
            message = {"id": step.response_id, "model": step.model, "content": [block], "usage": _anthropic_usage(step)}
            yield line("assistant", step, message, requestId=f"req_{step.response_id}")
            if block["type"] == "tool_use":
                result = next(results)
                yield line(
                    "user", step, {"content": [result]}, toolUseResult={"stdout": result["content"], "stderr": ""}
                )


def claude_code_shapes(run: Conversation) -> Iterator[Json]:
    """As current releases write it: with the definitions, and a line for each request."""
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": embedded(tool.parameters)}
        for tool in run.steps[0].tools or ()
    ]
    system = run.steps[0].system
    snapshot = {
        "type": "prompt_snapshot",
        "systemPrompt": [system],
        "tools": [tool | {"schema": tool} for tool in tools],
    }
    about = {"sessionId": run.id, "shapeHash": "shape"}
    yield about | {"type": "attachment", "attachment": snapshot}
    yield about | {"type": "api-request-shape", "shape": {"system": [{"type": "text", "text": system}], "tools": tools}}
    marks = [{"path": ["system", 0], "value": {"type": "ephemeral"}}]
    asked = None
    for line in claude_code(run):
        if line["type"] == "assistant":
            if (request := line["requestId"]) != asked:
                yield about | {
                    "type": "api-request",
                    "id": request,
                    "timestamp": line["timestamp"],
                    "cacheControl": marks,
                }
            line["requestRef"] = asked = request
        yield line


def atif(run: Conversation) -> Iterator[Json]:
    entries: list[Json] = [{"source": "system", "message": run.steps[0].system}]
    for step in run.steps:
        entries += [{"source": "user", "message": step.user}] * bool(step.user)
        calls = [
            {"tool_call_id": c.id, "function_name": c.tool, "arguments": embedded(c.arguments)} for c in step.calls
        ]
        results = [{"source_call_id": call.id, "content": call.result} for call in step.calls]
        entry = {"source": "agent", "message": step.text, "tool_calls": calls, "observation": {"results": results}}
        entries.append(entry | {"timestamp": _iso(step.at), "metrics": _openai_usage(step)})
    agent = {"name": run.agent, "model_name": run.steps[0].model, "tool_definitions": definitions(run)}
    yield {"schema_version": "ATIF-v1.7", "session_id": run.id, "agent": agent, "steps": entries}


def _spans(run: Conversation, describe: Callable[[Step, list[Json], Json], Json]) -> Iterator[Json]:
    messages = list(openai_messages(run))
    replies = [position for position, message in enumerate(messages) if message["role"] == "assistant"]
    spans = []
    for number, (step, position) in enumerate(zip(run.steps, replies, strict=True)):
        attributes = describe(step, messages[:position], messages[position])
        pairs = [
            {"key": key, "value": {"stringValue": str(value)}} for key, value in attributes.items() if value is not None
        ]
        start = str(int((step.at or START + number) * 1e9))
        spans.append({"traceId": run.id, "spanId": str(number), "startTimeUnixNano": start, "attributes": pairs})
    yield {"resourceSpans": [{"scopeSpans": [{"spans": spans[::-1]}]}]}


def genai(run: Conversation) -> Iterator[Json]:
    def parts(message: Json) -> Json:
        if message["role"] == "tool":
            found = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
        else:
            found = [{"type": "text", "content": message["content"] or ""}]
            found += [
                {"type": "tool_call", "id": call["id"]} | call["function"] for call in message.get("tool_calls") or ()
            ]
        return {"role": message["role"], "parts": found}

    return _spans(
        run,
        lambda step, history, reply: {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": step.model,
            "gen_ai.input.messages": compact(list(map(parts, history))),
            "gen_ai.output.messages": compact([parts(reply)]),
            "gen_ai.tool.definitions": compact(definitions(run)),
            "gen_ai.usage.input_tokens": step.input_tokens,
            "gen_ai.usage.output_tokens": step.output_tokens,
        },
    )


def openinference(run: Conversation) -> Iterator[Json]:
    def flat(side: str, messages: list[Json]) -> Iterator[tuple[str, object]]:
        for number, message in enumerate(messages):
            prefix = f"llm.{side}_messages.{number}.message"
            yield from ((f"{prefix}.{key}", message.get(key)) for key in ("role", "content", "tool_call_id"))
            for place, call in enumerate(message.get("tool_calls") or ()):
                yield f"{prefix}.tool_calls.{place}.tool_call.id", call["id"]
                yield from (
                    (f"{prefix}.tool_calls.{place}.tool_call.function.{k}", v) for k, v in call["function"].items()
                )

    tools = {f"llm.tools.{number}.tool.json_schema": compact(tool) for number, tool in enumerate(definitions(run))}
    return _spans(
        run,
        lambda step, history, reply: (
            {
                "openinference.span.kind": "LLM",
                "llm.model_name": step.model,
                "llm.token_count.prompt": step.input_tokens,
            }
            | dict([*flat("input", history), *flat("output", [reply])])
            | tools
        ),
    )


def router_log(run: Conversation) -> Iterator[Json]:
    """The lines that `Router(log=...)` really writes."""
    with tempfile.TemporaryDirectory() as folder:
        router = Router(log=(path := Path(folder, "log.jsonl")))
        for call in anthropic(run):
            router.prepare(call["request"], run.agent)[1].record(call["response"], task=run.task)
        yield from map(parse, path.read_bytes().splitlines())


WRITERS = {
    writer.__name__: writer
    for writer in (
        chat,
        anthropic,
        litellm,
        responses,
        codex,
        claude_code,
        claude_code_shapes,
        atif,
        genai,
        openinference,
        router_log,
    )
}


def brabo(runs: Iterable[Conversation]) -> Json:
    """One session a run. Its agents need the catalog from `catalogo`."""
    events: list[Json] = []
    usage: list[Json] = []
    for run in runs:
        for step in run.steps:
            moment = step.at or START
            usage.append({"sessao": run.id, "ator": run.agent, "em": _iso(moment)})
            happened: list[tuple[float, str, Json]] = [(-0.1, "chat.message", {"text": step.user})] * bool(step.user)
            happened += [(0.1, "agent.response", {"content": step.text})] * bool(step.text)
            for call in step.calls:
                happened.append((0.2, "tool.call", {"args": embedded(call.arguments), "tool": call.tool}))
                happened.append((0.2, "tool.result", {"ok": call.ok, "tool": call.tool, "resultado": call.result}))
            for offset, kind, payload in happened:
                actor = {"atorTipo": "user", "ator": "user"} if offset < 0 else {"atorTipo": "agent", "ator": run.agent}
                about = {
                    "sessao": run.id,
                    "seq": len(events),
                    "tipo": kind,
                    "em": _iso(moment + offset),
                    "projetoId": "p",
                }
                events.append(about | actor | {"payload": payload})
    return {
        "eventos": events,
        "usos": usage,
        "instrucoes": [],
        "tarefas": [],
        "historias": [],
        "modulos": [],
        "acoes": [],
    }


def catalogo(runs: Iterable[Conversation]) -> Json:
    toolsets = {run.agent: run.steps[0].tools or () for run in runs}
    tools = [tool for toolset in toolsets.values() for tool in toolset]
    return {
        "agentes": {agent: [tool.name for tool in toolset] for agent, toolset in toolsets.items()},
        "ferramentas": {tool.name: tool.description for tool in tools},
        "definicoes": {tool.name: tool.size for tool in tools},
    }


def simulated_answers(runs: Iterable[Conversation], seed: str, accuracy: float = 0.75) -> Iterator[Json]:
    """Lines of a brabo answer file, from a stand-in that knows the labels. They say nothing about Jev."""
    rng = random.Random(seed)
    for run in runs:
        options = [*(tool.name for tool in run.steps[0].tools or ()), NO_TOOL]
        for number, step in enumerate(run.steps):
            right = step.calls[0].tool if step.calls else NO_TOOL
            choice = right if rng.random() < accuracy else rng.choice(options)
            top = rng.randint(50, 98) / 100
            probabilities = dict.fromkeys(options, 0.0) | {rng.choice([right, *options]): round(1 - top, 2)}
            probabilities[choice] += top
            about = {"id": f"{run.id}:{run.agent}:{number}", "ator": run.agent, "rotulos": step.labels, "suspeitas": []}
            about |= {"chamadas": [call.tool for call in step.calls], "anterior": None, "opcoes": len(options)}
            answer = {"status": "ok", "escolha": choice, "confianca": top, "probabilidades": probabilities}
            cost = {"latenciaMs": rng.randint(200, 600), "custoUsd": 0.00005, "tokensDeEntrada": 1200}
            yield about | answer | cost | {"geracao": f"gen-{rng.getrandbits(40):x}", "detalhe": "simulated/stand-in"}
