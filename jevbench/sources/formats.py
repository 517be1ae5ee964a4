"""The table of log formats. A new one is a file that defines its `Format`, and a line here."""

from jevbench.errors import unknown_name
from jevbench.jsontext import parse
from jevbench.sources import atif, brabo, calls, claude_code, codex, router_log
from jevbench.sources.files import LogFile, NoLog
from jevbench.sources.log_format import Format

# A file is of the first format that recognises one of its first records.
FORMATS = (
    router_log.FORMAT,
    brabo.FORMAT,
    atif.FORMAT,
    calls.OTEL,
    calls.LANGSMITH,
    calls.LANGFUSE,
    codex.FORMAT,
    calls.CHAT,
    claude_code.FORMAT,
)

_BY_NAME = {name: known for known in FORMATS for name in (known.name, *known.aliases)}
_RECORDS_EXAMINED = 200


def format_named(name: str) -> Format:
    if name not in _BY_NAME:
        raise unknown_name("format", name, tuple(_BY_NAME))
    return _BY_NAME[name]


def format_of(file: LogFile) -> Format:
    """Raises NoLog, with the reason, when the file is of no format in the table."""
    first, any_object = None, False
    for record in file.peek(_RECORDS_EXAMINED):
        fields = file.fields_of(record)
        first, any_object = first or record, any_object or bool(fields)
        for known in FORMATS:
            if known.recognises(fields):
                return known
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
