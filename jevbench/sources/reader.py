"""Tells each file's format from its content, and hands it to that format's reader."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import msgspec

from jevbench.errors import JevbenchError, unknown_name
from jevbench.jsontext import parse
from jevbench.model import Conversation, Toolset
from jevbench.shell import class_of_call
from jevbench.sources.atif import read_atif
from jevbench.sources.brabo import read_brabo
from jevbench.sources.chat import HISTORY_KEYS, REQUEST_KEYS, read_chat
from jevbench.sources.claude_code import read_claude_code
from jevbench.sources.codex import read_codex
from jevbench.sources.files import LogFile, NoLog, fields_of
from jevbench.sources.findings import Findings
from jevbench.sources.joiner import Joiner
from jevbench.sources.otel import read_otel
from jevbench.sources.user_catalogs import UserCatalogs
from jevbench.sources.workers import in_workers

Watch = Callable[[list[Path]], Iterable[Path]]
_Packed = tuple[bytes, list[Toolset | None]]

_decode_packed = msgspec.msgpack.Decoder(tuple[list[Conversation], Findings]).decode
_FAMILY_READERS = {"brabo": read_brabo, "claude-code": read_claude_code, "codex": read_codex}
_RECORDS_EXAMINED = 200
_CHAT_FORMATS = ("chat", "openai-chat", "openai-responses", "anthropic-messages", "litellm")
FORMATS = ("brabo", "claude-code", "codex", "atif", "otel", *_CHAT_FORMATS)

# A record is of the first format that has a set of keys all present in it.
_SIGNATURES: dict[str, list[set[str]]] = {
    "brabo": [{"eventos", "usos"}],
    "atif": [{"schema_version", "steps"}],
    "otel": [
        *({key} for key in ("resourceSpans", "resource_spans", "batches", "spans")),
        *({"attributes", key} for key in ("spanId", "span_id", "context")),
    ],
    "codex": [{"type", "payload"}, {"record_type"}, {"id", "timestamp", "instructions"}],
    "chat": [
        *({key} for key in ("simulations", *HISTORY_KEYS[:-1], *REQUEST_KEYS)),
        *({"input", key} for key in ("response", "output", "model", "tools")),
        {"role", "content"},
    ],
    "claude-code": [{"type", key} for key in ("sessionId", "session_id", "leafUuid", "messageId", "message")],
}


def read_logs(
    files: Mapping[Path, bool],
    catalogs: UserCatalogs,
    findings: Findings,
    forced: str | None = None,
    watch: Watch = iter,
) -> Iterator[Conversation]:
    """Conversations from files, each with whether it was named on its own and so must be a log."""
    if forced and forced not in FORMATS:
        raise unknown_name("format", forced, FORMATS)
    joiner = Joiner(findings)
    read_ahead = in_workers(partial(_read_alone, catalogs=catalogs, forced=forced), list(files))
    for path, ready in zip(watch(list(files)), read_ahead, strict=True):
        if ready is None:
            yield from _classified(_read_file(LogFile(path, findings), files[path], catalogs, forced, joiner), catalogs)
        else:
            conversations, found = _unpack(ready)
            findings.absorb(found)
            yield from conversations
    yield from _classified(joiner.finish(), catalogs)


def _classified(conversations: Iterable[Conversation], catalogs: UserCatalogs) -> Iterator[Conversation]:
    for conversation in conversations:
        shells = catalogs.family(conversation.family).shells
        for step in conversation.steps if shells else ():
            for call in step.calls:
                if call.tool in shells:
                    call.shell_class = class_of_call(call.arguments, shells[call.tool])
        yield conversation


def _read_alone(path: Path, catalogs: UserCatalogs, forced: str | None) -> _Packed | None:
    """None for a chat log, whose conversations may run on in other files."""
    file = LogFile(path, Findings())
    try:
        name = forced or _detect(file)
    except NoLog:
        return None
    if name in _CHAT_FORMATS:
        return None
    conversations = list(_classified(_read_file(file, False, catalogs, name, Joiner(file.findings)), catalogs))
    # MessagePack is three times as fast as pickle, but only pickle sends a shared list of tools once.
    steps = [step for conversation in conversations for step in conversation.steps]
    toolsets = [step.tools for step in steps]
    for step in steps:
        step.tools = None
    return msgspec.msgpack.encode((conversations, file.findings)), toolsets


def _unpack(packed: _Packed) -> tuple[list[Conversation], Findings]:
    conversations, findings = _decode_packed(packed[0])
    for step, tools in zip((step for found in conversations for step in found.steps), packed[1], strict=True):
        step.tools = tools
    return conversations, findings


def _read_file(
    file: LogFile, named: bool, catalogs: UserCatalogs, forced: str | None, joiner: Joiner
) -> Iterator[Conversation]:
    try:
        name = forced or _detect(file)
        if name in _CHAT_FORMATS:
            yield from read_chat(file, joiner)
        elif name in _FAMILY_READERS:
            yield from _FAMILY_READERS[name](file, catalogs.family(name))
        else:
            yield from read_atif(file) if name == "atif" else read_otel(file)
    except NoLog as reason:
        if named:
            raise JevbenchError(
                f"{file.path} cannot be read as a log: {reason}. docs/log-formats.md lists the formats."
            ) from None
        file.findings.skip("files that are no logs", f"{file.path} ({reason})")
    except RecursionError:
        raise JevbenchError(f"{file.path} holds a record that is nested too deeply. Remove that record.") from None
    else:
        file.account_for_damage()
        file.findings.formats[name] = file.findings.formats.get(name, 0) + 1


def _detect(file: LogFile) -> str:
    first, any_object = None, False
    for record in file.peek(_RECORDS_EXAMINED):
        keys = fields_of(record).keys()
        first, any_object = first or record, any_object or bool(keys)
        for name, signatures in _SIGNATURES.items():
            if any(signature <= keys for signature in signatures):
                return name
    if first and not any_object:
        try:
            parse(first)
        except UnicodeDecodeError:
            raise NoLog("it is not UTF-8 text") from None
        except ValueError as error:
            raise NoLog(f"it is not valid JSON: {error}") from None
        except RecursionError:
            raise NoLog("it is nested too deeply") from None
    raise NoLog("its JSON is of no known format" if first else "it is empty")
