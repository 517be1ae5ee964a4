"""A stand-in for a chat model and a decision model that solves the built-in tasks by their reference solutions."""

import json

from jevbench.jsontext import Json
from jevbench.live.tasks import files_in, find_tasks


def plan_for(prompt: str) -> list[tuple[str, Json]]:
    task = next(task for task in find_tasks(None) if task.settings.prompt == prompt)

    def files(part: str) -> dict[str, str]:
        return {str(name): file.read_text() for name, file in files_in(task.folder / part)}

    return [
        ("search_workspace", {"query": ""}),
        *(("read_file", {"path": path}) for path in files("start")),
        *(("write_file", {"path": path, "content": text}) for path, text in files("solution").items()),
        ("terminal", {"command": "python3 -m unittest"}),
        ("report_done", {"summary": "The tests pass."}),
    ]


def chat(body: Json) -> Json:
    """The next call of the plan; or text, when the menu lacks its tool."""
    done = sum(message["role"] == "tool" for message in body["messages"])
    name, arguments = plan_for(body["messages"][1]["content"])[done]
    if name not in [tool["function"]["name"] for tool in body["tools"]]:
        return {"content": "I lack the tool that I need for the next step of this task."}
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call_{done}", "type": "function", "function": function}]}


def choose(state: Json, _options: list[str]) -> str:
    """Expects the next stage of the work, except on renames, where it expects more reading and so causes misses."""
    last = state["passos_recentes"][-1]["ferramenta"] if state["passos_recentes"] else None
    if last == "read_file" and "Rename" in state["pedido"]:
        return last
    stages = [None, "search_workspace", "read_file", "write_file", "terminal", "report_done"]
    return stages[stages.index(last) + 1] or ""
