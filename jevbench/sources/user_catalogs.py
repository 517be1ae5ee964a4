"""The files given with --catalog: tool lists, brabo's catalogo.json, and TOML facts."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from jevbench.errors import JevbenchError
from jevbench.family import Family, load_family
from jevbench.jsontext import Json, mapping, parse
from jevbench.model import Toolset
from jevbench.sources.paths import read_text
from jevbench.sources.tools import read_tools

_CATALOGO = {
    "agentes": "agents",
    "ferramentas": "descriptions",
    "definicoes": "definition_bytes",
    "identidades": "identities",
}


class UserCatalogs:
    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self.toolsets: list[Toolset] = []
        self.families: dict[str, Family] = {}
        self._catalogo: Json = {}
        self._facts: list[Json] = []
        for path in paths:
            try:
                self._read(path)
            except FileNotFoundError:
                raise JevbenchError(f"No such catalog file: {path}. Check --catalog.") from None
            except (ValueError, RecursionError) as error:
                kind = "TOML" if path.suffix.lower() == ".toml" else "JSON"
                raise JevbenchError(f"The catalog {path} is not valid {kind} ({error}). Repair it.") from None

    def family(self, name: str) -> Family:
        if name not in self.families:
            # catalogo.json is complete, so its tables replace the shipped ones: empty them first.
            emptied: Json = dict.fromkeys(self._catalogo)
            self.families[name] = load_family(name, [emptied, self._catalogo, *self._facts])
        return self.families[name]

    def _read(self, path: Path) -> None:
        if path.suffix.lower() == ".toml":
            self._facts.append(tomllib.loads(read_text(path)))
            return
        content = parse(read_text(path))
        fields = mapping(mapping(content).get("result")) or mapping(content)
        if "agentes" in fields:
            self._catalogo = {key: fields.get(name) or {} for name, key in _CATALOGO.items()}
        elif tools := read_tools(fields.get("tools", content)):
            self.toolsets.append(tools)
        else:
            raise JevbenchError(
                f"The catalog {path} lists no tools. Give an OpenAI or Anthropic `tools` array, "
                "an MCP `tools/list` result, brabo's catalogo.json, or a .toml file."
            )
