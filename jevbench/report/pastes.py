"""Settings as lines to paste. They are built as data and serialised last, so a name from a log stays text."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from string import Template
from typing import Any

from jevbench.jsontext import Json
from jevbench.report.text import inert_json


@dataclass(frozen=True, kw_only=True)
class Paste:
    """Lines to copy, valid in their language as they stand. An example for the user's own code has no file."""

    file: str = ""
    server: str = ""  # the MCP server in whose entry they go; empty for the top of the file
    where: str = ""  # the same in a sentence, with how to merge them
    language: str  # "json", "toml" or "python"
    lines: str


@dataclass(frozen=True)
class SettingsFile:
    """One of `files` in catalogs/advice.toml."""

    path: str
    language: str
    where: str
    for_each_server: bool = False
    not_in_names: str | None = None
    if_renamed: str = ""  # said of a server whose name in a log may not be its name in the file

    def where_for(self, server: str) -> str:
        caution = f" {self.if_renamed}" if "_" in server else ""
        return Template(self.where).substitute(server=server) + caution


@dataclass(frozen=True)
class Edit:
    file: SettingsFile
    server: str
    settings: Json


def edits_of(file: SettingsFile, settings: Json, names: Sequence[str], servers: Mapping[str, str]) -> list[Edit]:
    """The settings filled in for each name: a tool of one of `servers`, or else a server or a built-in tool."""
    edits = []
    for name in names or [""]:
        server = servers.get(name, name)
        facts = {
            "name": re.sub(file.not_in_names, "_", name) if file.not_in_names else name,
            "own_name": name.removeprefix(f"mcp__{server}__"),
        }
        edits.append(Edit(file, server if file.for_each_server else "", _filled(settings, facts)))
    return edits


def _filled(value: Any, facts: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, facts) for key, item in value.items()}
    return [Template(item).substitute(facts) for item in value] if isinstance(value, list) else value


def pastes_for(edits: Iterable[Edit]) -> list[Paste]:
    """One for each file, or each server's entry in it."""
    merged: dict[tuple[SettingsFile, str], Json] = {}
    for edit in edits:
        merged[edit.file, edit.server] = _merged(merged.get((edit.file, edit.server)), edit.settings)
    return [
        Paste(
            file=file.path,
            server=server,
            where=file.where_for(server),
            language=file.language,
            lines=_as_toml(settings) if file.language == "toml" else _as_json(settings),
        )
        for (file, server), settings in merged.items()
    ]


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return list(dict.fromkeys([*old, *new])) if isinstance(old, list) else new


def _as_json(value: Any) -> str:
    return inert_json(json.dumps(value, ensure_ascii=False))


def _as_toml(settings: Json) -> str:
    """For plain keys with flags, texts and lists of those, which TOML writes as JSON does."""
    return "\n".join(f"{key} = {_as_json(value)}" for key, value in settings.items())
