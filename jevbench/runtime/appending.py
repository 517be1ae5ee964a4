"""Each provider's own words for deferring a definition, and for appending one."""

from collections.abc import Collection, Set
from typing import Any

from jevbench.jsontext import Json, mapping
from jevbench.runtime.cache_marks import marks_in, with_marks_changed
from jevbench.runtime.catalog import Catalog, cache_mark, is_deferred, narrow_namespace, pass_mark_back
from jevbench.runtime.decision import Insertion
from jevbench.runtime.history import MADE_UP_ID
from jevbench.runtime.shapes import MARK, fields_of, without
from jevbench.sources.tools import qualified, summary_of

_CLAUDES_SEARCH = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
SEARCH_TOOLS = {"anthropic": _CLAUDES_SEARCH, "litellm": _CLAUDES_SEARCH, "responses": {"type": "tool_search"}}

_FLAG = "defer_loading"
_DEFERRED = {_FLAG: True}
_MADE_UP_TOOL = "tools_loaded_automatically"  # never declared, and worded so that the model has no cause to call it


def with_deferred(tools: list[Any], catalog: Catalog, deferred: Set[str], api: str) -> list[Json]:
    """The menu, `tools`, with its flags and the provider's search.

    The search comes first, so that there is always a loaded tool to take a deferred one's cache mark.
    """
    changed: list[Json] = [] if catalog.has_search else [dict(SEARCH_TOOLS[api])]
    needs_more = catalog.marked.union(catalog.aliases)  # than a flag

    def flagged(tool: Json, name: str) -> Json:
        if name in deferred:
            return tool | _DEFERRED
        if name not in catalog.deferrable or not is_deferred(tool):
            return tool
        return without(tool, _FLAG) | ({"function": without(tool["function"], _FLAG)} if "function" in tool else {})

    for tool in tools:
        if type(tool) is dict and (name := tool.get("name")) in deferred and name not in needs_more:  # nearly all
            changed.append(tool | _DEFERRED)
            continue
        tool = fields_of(tool)
        name = summary_of(tool)[0] or ""
        if tool.get("type") == "namespace":
            members = map(fields_of, tool["tools"])
            changed.append(tool | {"tools": [flagged(member, qualified(member["name"], name)) for member in members]})
        elif name in deferred and (mark := cache_mark(tool)):
            pass_mark_back(mark, changed)
            changed.append(flagged(with_marks_changed(tool, lambda _: None), name))
        else:
            changed.append(flagged(tool, name))
    return changed


class MessagesAppender:
    """Anthropic's two ways. A made-up call with references in its result needs no beta, and any model takes it."""

    def __init__(self, by_addition: bool, as_chat: bool = False) -> None:
        """`as_chat` writes the call as LiteLLM takes it."""
        self._by_addition, self._as_chat = by_addition, as_chat

    def insert(self, messages: list[Any], insertions: list[Insertion]) -> None:
        for insertion in reversed(insertions):
            position = insertion.position
            made = self._addition(insertion) if self._by_addition else self._made_up_call(insertion)
            # An addition must follow a user's turn directly.
            while self._by_addition and position > 1 and mapping(messages[position - 1]).get("role") == "system":
                position -= 1
            if insertion is insertions[-1] and position == len(messages):
                self._take_last_mark(messages, made[-1] if self._as_chat else made[-1]["content"][-1])
            messages[position:position] = made

    def _take_last_mark(self, messages: list[Any], block: Json) -> None:
        """Left before the definitions, the mark would have them paid for twice before they are cached."""
        content = mapping(messages[-1]).get("content")
        if isinstance(content, list) and (marks := marks_in(content[-1:])):
            block[MARK] = marks[-1]
            messages[-1] = messages[-1] | {"content": [*content[:-1], with_marks_changed(content[-1], lambda _: None)]}

    def _addition(self, insertion: Insertion) -> list[Json]:
        references = [{"type": "tool_reference", "name": name} for name in insertion.tools]
        return [{"role": "system", "content": [{"type": "tool_addition", "tool": tool} for tool in references]}]

    def _made_up_call(self, insertion: Insertion) -> list[Json]:
        call_id = f"{MADE_UP_ID}{insertion.position}"
        references = [{"type": "tool_reference", "tool_name": name} for name in insertion.tools]
        if self._as_chat:
            call = {"id": call_id, "type": "function", "function": {"name": _MADE_UP_TOOL, "arguments": "{}"}}
            return [
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call_id, "content": references},
            ]
        return [
            {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": _MADE_UP_TOOL, "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": references}]},
        ]


class ResponsesAppender:
    """OpenAI's way: an `additional_tools` item, which holds the definitions themselves."""

    def __init__(self, tools: list[Any], catalog: Catalog) -> None:
        self._tools, self._catalog = tools, catalog

    def with_insertions(
        self, items: list[Any], deferred: Set[str], insertions: list[Insertion], already_sent: int
    ) -> list[Any]:
        """`items` follow the `already_sent` ones, which the provider keeps with their insertions."""
        catalog, changed = self._catalog, list(items)
        for position, item in enumerate(items):
            fields = item if type(item) is dict else getattr(item, "__dict__", {})
            if fields.get("type") != "function_call":
                continue
            # A deferred function is its own namespace. A call that says otherwise is refused, and callers drop it.
            name, namespace = fields.get("name"), fields.get("namespace")
            if name in deferred:
                if not namespace and name not in catalog.aliases:
                    changed[position] = fields_of(item) | {"namespace": name}
            elif name == namespace and name in catalog.deferrable:  # it is loaded for now
                changed[position] = without(fields_of(item), "namespace")
        for insertion in reversed(insertions):
            if (position := insertion.position - already_sent) > 0:
                definitions = self._definitions(insertion.tools)
                changed.insert(position, {"type": "additional_tools", "role": "developer", "tools": definitions})
        return changed

    def _definitions(self, names: Collection[str]) -> list[Json]:
        definitions = []
        for place in dict.fromkeys(self._catalog.places[name] for name in names):
            tool = fields_of(self._tools[place])
            if tool.get("type") == "namespace":
                members = [without(fields_of(member), _FLAG) for member in tool["tools"]]
                wanted = [qualified(member["name"], tool["name"]) in names for member in members]
                definitions += narrow_namespace(tool | {"tools": members}, wanted)
            else:
                definitions.append(without(tool, _FLAG) if _FLAG in tool else tool)
        return definitions
