"""`jevbench catalog`, on MCP servers that it starts on this machine."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.inputs import ROOT
from benchmarks.timing import heading, jevbench, medians, python, row
from jevbench.jsontext import encode

_SERVER = ROOT / "tests" / "mcp_server.py"
_BARE_CLIENT = """
import json, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
def tools_of(server):
    with subprocess.Popen([server["command"], *server["args"]], stdin=-1, stdout=-1, text=True) as process:
        def send(method, **fields):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"] if "id" in fields else None
        about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
        send("initialize", id=0, params=about)
        send("notifications/initialized")
        tools, page = [], {}
        while not tools or page["cursor"]:
            result = send("tools/list", id=len(tools) + 1, params=page)
            tools, page = tools + result["tools"], {"cursor": result.get("nextCursor")}
    return len(tools)
with ThreadPoolExecutor() as threads:
    assert sum(threads.map(tools_of, json.load(open(sys.argv[1]))["mcpServers"].values())) == int(sys.argv[2])
"""


def catalog() -> None:
    heading("`catalog` over stdio, against a bare JSON-RPC client that starts the same servers at once")
    for name, servers, tools in (("1 server with 15 tools", 1, 15), ("4 servers with 150 tools each", 4, 150)):
        server = {"command": sys.executable, "args": [str(_SERVER), "list", str(tools)]}
        Path("mcp.json").write_bytes(encode({"mcpServers": {f"server{number}": server for number in range(servers)}}))
        commands = {
            "ours": partial(jevbench, "catalog", "mcp.json", "--output", "tools.json"),
            "bare": partial(python, _BARE_CLIENT, "mcp.json", servers * tools),
        }
        found, bare = medians(commands).values()
        row(name, found.seconds, bare.seconds, None, found.megabytes)
