"""Chromium, driven over its debugging pipe."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --remote-debugging-pipe --disable-features=BackForwardCache"
)


class Browser:
    """One tab. Going back loads the page anew, as it does once a browser has let it go."""

    def __init__(self, folder):
        flags = [*_FLAGS.split(), f"--user-data-dir={folder}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        on_its_pipes = 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1 </dev/null'
        self._process = subprocess.Popen(
            ["sh", "-c", on_its_pipes, "sh", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._unread, self._sent, self._session, self._events = b"", 0, {}, []
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        self.send("Page.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read(2**20)
            assert more, "chromium stopped"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(message)
        self._events.append(message.get("method"))
        return message

    def send(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._sent:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _load(self, method, **params):
        self._events.clear()
        self.send(method, **params)
        while "Page.loadEventFired" not in self._events:
            self._receive()

    def open(self, path):
        self._load("Page.navigate", url=Path(path).absolute().as_uri())

    def back(self):
        self._load("Runtime.evaluate", expression="history.back()")

    def show_as(self, width, media="screen"):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", media=media)

    def run(self, script):
        """The body of an async function, in which `all` lists a selector's elements."""
        wrapped = f"(async (all) => {{ {script} }})((selector) => [...document.querySelectorAll(selector)])"
        found = self.send("Runtime.evaluate", expression=wrapped, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def close(self):
        self._process.stdin.close()  # it exits when its pipe closes
        self._process.wait(30)
        self._process.stdout.close()
