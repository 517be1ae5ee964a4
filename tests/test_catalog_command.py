"""`jevbench catalog`, against real MCP servers."""

import json
import os
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.helpers import ROOT, messages, wait_until, write_json

SCRIPT = str(ROOT / "tests" / "mcp_server.py")
TOKEN = "made-up-credential"


def stdio(*arguments, **more):
    return {"command": sys.executable, "args": [SCRIPT, *map(str, arguments)]} | more


def config(name=".mcp.json", **servers):
    return write_json(name, {"mcpServers": servers})


def names_in(catalog):
    return [f"{tool['server']}/{tool['name']}" for tool in catalog["tools"]]


@contextmanager
def http_server(application):
    """On loopback, for requests that carry the token."""
    import uvicorn
    from starlette.responses import Response

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and dict(scope["headers"]).get(b"authorization") != f"Bearer {TOKEN}".encode():
            await Response(status_code=401)(scope, receive, send)
        else:
            await application(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listening:
        running = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=running.run, args=([listening],), daemon=True)
        thread.start()
        wait_until(lambda: running.started)
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        finally:
            running.should_exit = True
            thread.join()


def test_every_page_is_listed_and_the_file_serves_as_a_catalog(cli, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    monkeypatch.setenv("UNRELATED", "kept-from-servers")
    environment = {"API_TOKEN": "${MY_TOKEN}", "ROOT": "${NOT_SET:-/srv/files}"}
    config(hub=stdio("list", 7, env=environment), idle=stdio("list", 2), off=stdio("list", 1, disabled=True))
    finished = cli("catalog", ".mcp.json", "-o", "tools.json")
    catalog = json.loads(Path("tools.json").read_text())
    assert names_in(catalog) == [*(f"hub/tool_{n}" for n in range(7)), "idle/tool_0", "idle/tool_1"]
    assert catalog["tools"][0]["description"] == "Does 0. [hidden] /srv/files -"
    assert "Starting hub (python" in finished.err and "Skipping off" in finished.err
    write_json("log.json", {"messages": messages("mcp__hub__tool_1", None)})
    found = cli("import", "log.json", "--catalog", "tools.json", "--json").json["snapshot"]
    assert (found["tools"], found["called_not_listed"]) == (9, [])


def test_a_server_that_fails_costs_only_its_own_tools(cli):
    config(
        good=stdio("list", 1),
        crash=stdio("crash", env={"API_TOKEN": TOKEN}),
        endless=stdio("endless", 1),
        absent={"command": "no-such-program", "args": ["--token", TOKEN]},
        unset=stdio("list", 1, env={"A": "${NOT_SET}"}),
        odd={"args": []},
    )
    finished = cli("catalog", ".mcp.json")
    assert names_in(finished.json) == ["good/tool_0"] and len(finished.json["failed"]) == 5
    for cause in ("the token [hidden] was refused", "never end", "not found", "NOT_SET", "neither `command`"):
        assert cause in finished.err
    assert TOKEN not in finished.err + finished.out


def test_a_server_that_hangs_is_stopped_and_the_old_file_stays(cli):
    Path("tools.json").write_text("old")
    config(slow={"command": "sh", "args": ["-c", "echo $$ > pid; exec sleep 600"]})
    assert "no answer in 1 s" in cli("catalog", ".mcp.json", "-o", "tools.json", "--timeout", 1, code=1).err
    assert Path("tools.json").read_text() == "old"
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_http_servers_of_a_codex_config(cli, monkeypatch):
    from tests.mcp_server import server

    monkeypatch.setenv("MY_TOKEN", TOKEN)
    with http_server(server(5, TOKEN).streamable_http_app()) as url:
        Path("config.toml").write_text(
            f"""
            [mcp_servers.web]
            url = "{url}/mcp"
            bearer_token_env_var = "MY_TOKEN"
            disabled_tools = ["tool_0"]
            [mcp_servers.few]
            url = "{url}/mcp"
            http_headers = {{ Authorization = "Bearer {TOKEN}" }}
            enabled_tools = ["tool_4"]
            [mcp_servers.locked]
            url = "{url}/mcp?key={TOKEN}"
            """
        )
        finished = cli("catalog", "config.toml")
    assert names_in(finished.json) == [*(f"web/tool_{n}" for n in range(1, 5)), "few/tool_4"]
    assert "locked: left out: it answered HTTP 401" in finished.err and TOKEN not in finished.err + finished.out


def test_a_server_on_the_older_sse_transport(cli):
    from mcp.server import MCPServer

    old = MCPServer("old")
    old.add_tool(lambda text: text, name="echo")
    with http_server(old.sse_app()) as url:
        config(old={"type": "sse", "url": f"{url}/sse", "headers": {"Authorization": f"Bearer {TOKEN}"}})
        assert names_in(cli("catalog", ".mcp.json").json) == ["old/echo"]


def test_of_claudes_own_file_only_this_projects_servers_start(cli):
    projects = {
        str(Path.cwd()): {"mcpServers": {"mine": stdio("list", 1)}},
        "/other": {"mcpServers": {"x": stdio("list", 1)}},
    }
    assert names_in(cli("catalog", write_json(".claude.json", {"projects": projects})).json) == ["mine/tool_0"]


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        ([], 2, "CONFIG"),
        (["."], 1, "Name the file itself"),
        ([".mcp.json", "broken.json"], 1, "not valid JSON"),
        ([".mcp.json", "-o", ".mcp.json"], 2, "one of the config files"),
        (["empty.json"], 1, "names no MCP server"),
    ],
)
def test_no_server_starts_unless_its_file_is_named_and_all_is_in_order(cli, arguments, code, named):
    config(marker={"command": "touch", "args": ["started"]})
    Path("broken.json").write_text("{")
    write_json("empty.json", {"theme": "dark"})
    assert named in cli("catalog", *arguments, code=code).err
    assert not Path("started").exists()
