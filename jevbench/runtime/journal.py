"""What `Router(log=...)` writes of each call. sources/router_log.py has the format, and reads it."""

import time
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from jevbench.abilities import abilities_of
from jevbench.jsontext import Json, mapping, string
from jevbench.runtime.appending import SEARCH_TOOLS
from jevbench.runtime.catalog import Catalog, plain_tool
from jevbench.runtime.decision import Decision
from jevbench.runtime.likeness import packed
from jevbench.runtime.logfile import LogWriter, Part
from jevbench.runtime.reply import reply_body
from jevbench.runtime.shapes import NotUnderstood
from jevbench.runtime.threads import Logged
from jevbench.runtime.turn import Request, Sent
from jevbench.sources.router_log import PART, SHARED_FIELDS, VERSION, Choice, Delivery, Line
from jevbench.sources.tools import summary_of
from jevbench.storage import refuse_inside_git

_REMEMBERED_LISTS = 64
_CREDENTIALS = ("authorization", "authorization_token", "headers", "server_url", "container", "environment")


class Journal:
    """Every method that writes raises OSError when it cannot."""

    def __init__(self, path: Path) -> None:
        refuse_inside_git(path)
        self._writer = LogWriter(path)
        self._lists: deque[tuple[bytes, Part]] = deque(maxlen=_REMEMBERED_LISTS)  # of tools

    def check(self) -> None:
        with self._writer.opened():
            pass

    def add_call(self, sent: Sent, decision: Decision, reply: Json, discarded: Any) -> str:
        """Returns the call's id."""
        request, thread, call = sent.request, sent.thread, uuid.uuid4().hex[:16]
        parts: list[Part] = []

        def refer_to(part: Part) -> str:
            parts.append(part)
            return part.id

        seconds, delivery = time.monotonic() - sent.started, _delivery(sent, decision)
        line = Line(
            VERSION,
            call=call,
            at=round(time.time() - seconds, 6),
            seconds=round(seconds, 6),
            agent=thread.agent,
            conversation=str(request.conversation) if request.conversation else None,
            settings=_settings(request),
            tools=refer_to(self._tools_part(sent.tools)) if sent.catalog and _is_whole(sent.catalog) else None,
            delivery=refer_to(Part.of(delivery)) if delivery != Delivery() else None,
            system=refer_to(Part.of(thread.system)) if thread.system else None,
            decision=_choice(sent, decision),
            reply=reply,
            discarded=None if discarded is None else {},
        )
        with suppress(NotUnderstood):  # then the repeat is counted, though its tokens are not known
            line.discarded = reply_body(discarded) or line.discarded
        with self._writer.opened() as file:
            if (earlier := thread.logged) and earlier.file == file and earlier.length:
                line.continues, line.kept = earlier.call, min(earlier.length, sent.length)
            for message in thread.plain[line.kept : sent.length]:
                shared = {key: {PART: refer_to(Part.of(message[key]))} for key in _instructions_in(message)}
                line.messages.append(message | shared if shared else message)
            self._writer.append(line, parts)
            thread.logged = Logged(file, call, sent.length)
        return call

    def add_outcome(self, call: str, outcome: Json) -> None:
        with self._writer.opened():
            self._writer.append(Line(VERSION, outcome=call, **outcome), [])

    def _tools_part(self, tools: list[Any]) -> Part:
        """The definition of a remote MCP server, or of a container, holds the keys to it."""
        given = packed(tools)
        for seen, part in self._lists.copy():
            if seen == given:
                return part
        part = Part.of(
            [{key: value for key, value in plain_tool(tool).items() if key not in _CREDENTIALS} for tool in tools]
        )
        self._lists.appendleft((given, part))
        return part


def _settings(request: Request) -> Json:
    settings = dict(request.settings)
    if request.chat_model:
        settings["model"] = request.chat_model
    if thinking := string(mapping(request.thinking).get("type")):
        settings["thinking"] = {"type": thinking}
    return settings


def _is_whole(catalog: Catalog) -> bool:
    """Part of a list would pass for the catalog."""
    return bool(catalog.plain) and not catalog.unread


def _instructions_in(message: Any) -> list[str]:
    """The fields that hold a system prompt, which every conversation repeats."""
    fields = mapping(message)
    is_system = (fields.get("role") or fields.get("type")) in ("system", "developer")
    return [key for key in SHARED_FIELDS if fields.get(key) and (is_system or key != "content")]


def _delivery(sent: Sent, decision: Decision) -> Delivery:
    delivery = Delivery(deferred=decision.deferred)
    if not sent.narrowed and len(decision.menu_after) < len(decision.menu_before):
        delivery.dropped = sorted(set(decision.menu_before).difference(decision.menu_after))
    if decision.deferred and sent.catalog and not sent.catalog.has_search:
        api = "anthropic" if abilities_of(sent.request.chat_model).deferral == "anthropic" else "responses"
        delivery.search = summary_of(SEARCH_TOOLS[api])[0]
    return delivery


def _choice(sent: Sent, decision: Decision) -> Choice:
    return Choice(
        arm=decision.arm,
        appended=decision.appended,
        menu=decision.menu_after if sent.narrowed else None,
        fallback=decision.fallback,
        latency_ms=round(decision.latency_ms, 3),
        cost_usd=decision.cost_usd,
    )
