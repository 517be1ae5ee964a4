"""Runs inside the sandbox: a scripted model on loopback, and one client command against it.

Reads /job/job.json and writes /job/exchanges.json. It uses the standard library alone.
"""

import hashlib
import json
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8787  # the sandbox has a network namespace of its own
JOB = Path("/job")
BYTES_PER_TOKEN = 4.2  # not the rate that jevbench starts from
_SHORTENED = 0.7  # OpenAI rewrites definitions in a shorter form


class Script:
    """Each prompt's replies, in order. A request gets the next reply of the latest prompt that it holds."""

    def __init__(self, replies, pause):
        self.replies, self.pause = replies, pause
        self.cache = {}  # when each cached prefix expires
        self.exchanges = []
        self.lock = threading.Lock()

    def reply_to(self, history):
        for message in reversed(history):
            if message.get("role") == "user" or message.get("type") == "agent_message":
                content = message["content"]
                parts = [{"text": content}] if isinstance(content, str) else content
                said = " ".join(str(part.get("text") or part.get("encrypted_content") or "") for part in parts)
                for prompt, replies in self.replies.items():
                    if prompt in said and replies:
                        return replies.pop(0)
        return {"text": "Done."}

    def counts(self, request):
        """Fresh, read, written and output tokens, under a prefix cache whose clock moves `pause` seconds a call."""
        number = len(self.exchanges) + 1
        now, lifetime = number * self.pause, 3600 if is_hourly(request) else 300
        prefix, size, read = hashlib.sha256(), 0, 0
        for text, is_marked in blocks_of(request):
            prefix.update(text.encode())
            size += len(text)
            if self.cache.get(prefix.digest(), -1) >= now:
                read = size
            if is_marked or read == size:
                self.cache[prefix.digest()] = now + lifetime
        read, prompt = round(read / BYTES_PER_TOKEN), round(size / BYTES_PER_TOKEN)
        return 2, read, prompt - read, 100 + 7 * number


def is_hourly(request):
    return '"ttl": "1h"' in json.dumps(request)


def blocks_of(request):
    """Each part of the prompt as text, and whether a cache entry ends there. A deferred tool counts once found."""
    tools = {tool.get("name") or tool["type"]: tool for tool in request.get("tools", ())}

    def text_of(block):
        if isinstance(block, list):
            return "".join(map(text_of, block))
        if isinstance(block, str):
            return block
        if block.get("type") == "tool_reference":
            return text_of(tools[block["tool_name"]])
        if inner := block.get("text") or block.get("content"):
            return text_of(inner)
        return json.dumps({key: value for key, value in block.items() if key != "cache_control"}, separators=(",", ":"))

    blocks = [tool for tool in tools.values() if not tool.get("defer_loading")]
    if "input" in request:  # OpenAI's cache needs no marks
        blocks = [text[: round(len(text) * _SHORTENED)] for text in map(text_of, blocks)]
        return [(text_of(block), True) for block in (*blocks, request.get("instructions", ""), *request["input"])]
    blocks += request["system"]
    for message in request["messages"]:
        blocks += [{"text": message["content"]}] if isinstance(message["content"], str) else message["content"]
    return [(text_of(block), "cache_control" in block) for block in blocks]


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def anthropic_events(request, reply, counts):
    fresh, read, written, output = counts
    hourly = written if is_hourly(request) else 0
    usage = {
        "input_tokens": fresh,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {"ephemeral_5m_input_tokens": written - hourly, "ephemeral_1h_input_tokens": hourly},
        "output_tokens": output,
    } | reply.get("usage", {})
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": request["model"], "content": []}
    message |= {"stop_reason": None, "usage": usage | {"output_tokens": 1}} | reply.get("message", {})
    blocks = []
    if "text" in reply:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply["text"]}))
    for call in reply.get("calls", ()):
        use = {"type": "tool_use", "id": new_id("toolu"), "name": call["name"], "input": {}}
        blocks.append((use, {"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}))
    events = [{"type": "message_start", "message": message}]
    for index, (block, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if reply.get("calls") else "end_turn"}
    return [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}], usage


def responses_events(request, reply, counts):
    fresh, read, written, output = counts
    prompt = fresh + read + written
    usage = {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": 20},
        "total_tokens": prompt + output,
    } | reply.get("usage", {})
    items = []
    if "text" in reply:
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply["text"]}]}
        items.append(message | {"id": new_id("msg"), "phase": "commentary" if reply.get("calls") else "final_answer"})
    for call in reply.get("calls", ()):
        item = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call")} | call
        if item["type"] == "function_call":
            item["arguments"] = json.dumps(item["arguments"])
        items.append(item)
    response = {"id": new_id("resp")}
    events = [{"type": "response.created", "response": response}]
    events += [{"type": "response.output_item.done", "item": item} for item in items]
    return [*events, {"type": "response.completed", "response": response | {"usage": usage}}], usage


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        script, path = self.server.script, self.path.partition("?")[0]
        if path not in ("/v1/messages", "/v1/responses"):
            self.send_error(404)
            return
        with script.lock:
            reply = script.reply_to(request.get("messages") or request["input"])
            events_of = anthropic_events if path == "/v1/messages" else responses_events
            events, usage = events_of(request, reply, script.counts(request))
            script.exchanges.append({"request": request, "usage": usage, "at": time.time()})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("request-id", new_id("req"))
        self.end_headers()
        self.wfile.write("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode())

    def log_message(self, *arguments):
        pass


def main():
    job = json.loads((JOB / "job.json").read_text())
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    server.script = Script(job["script"], job["pause"])
    threading.Thread(target=server.serve_forever, daemon=True).start()
    code = subprocess.run(job["command"], stdin=subprocess.DEVNULL, check=False).returncode
    (JOB / "exchanges.json").write_text(json.dumps(server.script.exchanges))
    sys.exit(code)


if __name__ == "__main__":
    main()
