"""Runs the real Claude Code and Codex against a scripted model, with two real MCP servers.

Each run is in a sandbox with no network, a cleared environment, a home of its own and a made-up key. The logs hold the
vendors' prompts, so none may be committed. `.ci/install-clients` installs the programs.

    claude = ClaudeCode(tmp_path)
    claude.write(".claude/settings.json", {"permissions": {"deny": ["WebFetch"]}})
    run = claude.run("Look around", {"Look around": [calls("Bash", command="ls"), says("Nothing.")]})
    run.requests[0]["tools"], run.tokens, claude.logs
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.clients.model import PORT
from tests.helpers import ROOT

INSTALLED = Path(os.environ.get("JEVBENCH_CLIENTS", ROOT / ".clients")).resolve() / "node_modules"
needs_clients = pytest.mark.skipif(
    not (INSTALLED.is_dir() and shutil.which("bwrap") and shutil.which("node")),
    reason="Claude Code and Codex are not installed (.ci/install-clients), or bubblewrap or Node.js is not",
)

HOME = "/home/user"
PROJECT = f"{HOME}/project"
SERVERS = {
    "files": {
        "command": "/node",
        "args": ["/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", PROJECT],
    },
    "memory": {"command": "/node", "args": ["/node_modules/@modelcontextprotocol/server-memory/dist/index.js"]},
}
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_SECONDS = 180


def says(text, **more):
    """A reply in text. `usage` and `message` in `more` override those fields of the response."""
    return {"text": text} | more


def calls(tool, /, namespace=None, **arguments):
    """A reply that calls one tool."""
    return {"calls": [{"name": tool, "arguments": arguments} | ({"namespace": namespace} if namespace else {})]}


@dataclass
class Run:
    exchanges: list  # each request's body, its time, and the usage that the model answered with
    output: str

    @property
    def requests(self):
        return [exchange["request"] for exchange in self.exchanges]

    @property
    def tokens(self):
        """Each call's whole prompt, cache reads, cache writes and output, as the model counted them."""
        return [_tokens(exchange["usage"]) for exchange in self.exchanges]


def _tokens(usage):
    if details := usage.get("input_tokens_details"):
        return usage["input_tokens"], details["cached_tokens"], details["cache_write_tokens"], usage["output_tokens"]
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    return usage["input_tokens"] + read + written, read, written, usage["output_tokens"]


class Client:
    """A home folder that lasts from run to run, so that sessions can be resumed and settings changed in between."""

    def __init__(self, folder):
        self.home, self._job = folder / "user", folder / "job"
        self.environment = {"HOME": HOME, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "LD_LIBRARY_PATH": "/python/lib"}
        self.pause = 0  # seconds that the model's cache takes to pass between calls
        (self.home / "project").mkdir(parents=True)
        self._job.mkdir()

    def write(self, name, content):
        """Save text, or anything else as JSON, at a path under the home. The working folder is `project`."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def execute(self, program, arguments, script=None):
        """Run the installed program that a glob names. `script` maps words of a prompt to the model's replies."""
        (found, *_) = sorted(INSTALLED.glob(program))
        command = [f"/node_modules/{found.relative_to(INSTALLED)}", *arguments]
        job = {"command": command, "script": script or {}, "pause": self.pause}
        (self._job / "job.json").write_text(json.dumps(job))
        python = f"/python/bin/python{sys.version_info.major}.{sys.version_info.minor}"
        finished = subprocess.run(
            [*self._sandbox(), python, "-I", "-S", "/model.py"],
            capture_output=True,
            text=True,
            timeout=_SECONDS,
            env={},
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return Run(json.loads((self._job / "exchanges.json").read_text()), finished.stdout)

    def _sandbox(self):
        shown = {path: path for path in _SYSTEM} | {
            "/python/bin": Path(sys.base_prefix, "bin"),
            "/python/lib": Path(sys.base_prefix, "lib"),
            "/node": Path(shutil.which("node")).resolve(),
            "/node_modules": INSTALLED,
            "/model.py": Path(__file__).with_name("model.py"),
        }
        words = [shutil.which("bwrap"), "--unshare-all", "--clearenv", "--die-with-parent", "--new-session"]
        words += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for inside, outside in shown.items():
            words += ["--ro-bind-try", outside, inside]
        for name, value in self.environment.items():
            words += ["--setenv", name, value]
        return [*words, "--bind", self.home, HOME, "--bind", self._job, "/job", "--chdir", PROJECT]


class ClaudeCode(Client):
    """With the two servers in the project's .mcp.json, and tool search on, as it is against the vendor's own API."""

    def __init__(self, folder):
        super().__init__(folder)
        self.logs = self.home / ".claude/projects"
        self.environment |= {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "120000",  # else a busy machine's first request lacks the servers
            "MCP_CONNECT_TIMEOUT_MS": "120000",
            "ENABLE_TOOL_SEARCH": "true",
        }
        self.write("project/.mcp.json", {"mcpServers": SERVERS})

    def run(self, prompt, script=None, *options):
        allowed = ["--allowedTools", "Bash(ls)", "Agent", *(f"mcp__{name}" for name in SERVERS)]
        return self.execute("@anthropic-ai/claude-code-linux-*/claude", ["-p", prompt, *allowed, *options], script)


class Codex(Client):
    """With the two servers in ~/.codex/config.toml. Change `config` between runs to try a setting."""

    def __init__(self, folder):
        super().__init__(folder)
        self.logs = self.home / ".codex/sessions"
        self.environment["LOOPBACK_KEY"] = "made-up"
        self.pasted = {}  # lines for the end of each server's table
        provider = {"name": "loopback", "base_url": f"http://127.0.0.1:{PORT}/v1", "env_key": "LOOPBACK_KEY"}
        self.config = {
            "model": "gpt-5.5",
            "model_provider": "loopback",
            "model_providers": {"loopback": provider | {"wire_api": "responses"}},
            "mcp_servers": {
                name: server | {"required": True, "startup_timeout_sec": 120} for name, server in SERVERS.items()
            },
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
        }

    def run(self, prompt, script=None, *options):
        """`options` go before the prompt, such as "resume", "--last"."""
        self.write(".codex/config.toml", self.config_text())
        arguments = ["exec", "--skip-git-repo-check", *options, prompt]
        return self.execute("@openai/codex-linux-*/vendor/*/bin/codex", arguments, script)

    def config_text(self):
        """With a table for each server, as users write it."""
        top = {key: value for key, value in self.config.items() if key != "mcp_servers"}
        tables = (
            f"[mcp_servers.{_toml(name)}]\n{_lines(server)}{self.pasted.get(name, '')}\n"
            for name, server in self.config["mcp_servers"].items()
        )
        return _lines(top) + "".join(tables)


def _lines(table):
    return "".join(f"{key} = {_toml(value)}\n" for key, value in table.items())


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)
