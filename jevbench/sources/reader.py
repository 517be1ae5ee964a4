"""Tells each file's format from its content, and hands it to that format's reader."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from jevbench.errors import JevbenchError, unknown_name
from jevbench.jsontext import parse
from jevbench.model import Conversation
from jevbench.sources.atif import read_atif
from jevbench.sources.brabo import read_brabo
from jevbench.sources.chat import HISTORY_KEYS, REQUEST_KEYS, read_chat
from jevbench.sources.claude_code import read_claude_code
from jevbench.sources.codex import read_codex
from jevbench.sources.files import Findings, LogFile, NoLog, fields_of
from jevbench.sources.joiner import Joiner
from jevbench.sources.otel import read_otel
from jevbench.sources.user_catalogs import UserCatalogs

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
    files: Iterable[tuple[Path, bool]], catalogs: UserCatalogs, findings: Findings, forced: str | None = None
) -> Iterator[Conversation]:
    """Conversations from files, each with whether it was named on its own and so must be a log."""
    if forced and forced not in FORMATS:
        raise unknown_name("format", forced, FORMATS)
    joiner = Joiner(findings)
    readers: dict[str, Callable[[LogFile], Iterator[Conversation]]] = {
        "brabo": lambda file: read_brabo(file, catalogs.family("brabo")),
        "claude-code": lambda file: read_claude_code(file, catalogs.family("claude-code")),
        "codex": lambda file: read_codex(file, catalogs.family("codex")),
        "atif": read_atif,
        "otel": read_otel,
        **dict.fromkeys(_CHAT_FORMATS, lambda file: read_chat(file, joiner)),
    }
    for path, named in files:
        file = LogFile(path, findings)
        try:
            name = forced or _detect(file)
            yield from readers[name](file)
        except NoLog as reason:
            if named:
                raise JevbenchError(
                    f"{path} cannot be read as a log: {reason}. docs/log-formats.md lists the formats."
                ) from None
            findings.skip("files that are no logs", f"{path} ({reason})")
        except RecursionError:
            raise JevbenchError(f"{path} holds a record that is nested too deeply. Remove that record.") from None
        else:
            file.account_for_damage()
            findings.formats[name] = findings.formats.get(name, 0) + 1
    yield from joiner.finish()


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
