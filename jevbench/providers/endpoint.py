"""A server's address, and the key that may be sent to it."""

import os
import re
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from urllib.parse import urlsplit

from jevbench.errors import JevbenchError, UsageError
from jevbench.masking import MASK, mask
from jevbench.sources.paths import read_text

OPENROUTER = "https://openrouter.ai"
DECISIONS_URL = f"{OPENROUTER}/api/alpha/decisions"
CHAT_URL = f"{OPENROUTER}/api/v1/chat/completions"
DEFAULT_MODEL = "typesafe/jev-1.13"
_SHORTEST_KEY = 8  # a placeholder such as "x" is no secret, and replacing it would garble the text


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None = field(default=None, repr=False)

    @property
    def is_openrouter(self) -> bool:
        return self.url.startswith(OPENROUTER + "/")

    @property
    def name(self) -> str:
        """For messages and records: a query may hold a credential."""
        return self.url.partition("?")[0]

    @property
    def headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})

    def api(self, path: str) -> str:
        """Beside this address, also behind a gateway that adds a prefix."""
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc}{url.path.rpartition('/api/')[0]}/api/v1/{path}"

    def without_key(self, data: bytes) -> bytes:
        return data.replace(self.key.encode(), MASK.encode()) if self.key and len(self.key) >= _SHORTEST_KEY else data

    def redact(self, text: str) -> str:
        text = self.without_key(text.encode(errors="replace")).decode()
        return " ".join(re.sub(r"\buser_\w{8,}", MASK, mask(text[:2000])).split())[:300]

    def with_key(self, key_file: Path | None = None, key: str | None = None) -> "Endpoint":
        """OpenRouter's key goes to OpenRouter alone; any other server gets JEVBENCH_API_KEY, or none."""
        names = ("OPENROUTER_TEST_KEY", "OPENROUTER_API_KEY") if self.is_openrouter else ("JEVBENCH_API_KEY",)
        stored = _read_key_file(key_file) if key_file else {}
        candidates = [key, *(stored.get(name) for name in names), *(os.environ.get(name) for name in names)]
        key = next((found.strip() for found in candidates if found and found.strip()), None)
        if key is None and self.is_openrouter:
            raise JevbenchError("No OpenRouter key was found. Set OPENROUTER_API_KEY, or give --key-file FILE.")
        if key and not re.fullmatch(r"[!-~]+", key):
            raise JevbenchError("The API key holds a space, a line break or a non-ASCII character. Copy it again.")
        return Endpoint(self.url, key)


def _read_key_file(path: Path) -> dict[str, str | None]:
    from dotenv import dotenv_values

    if not path.is_file():
        raise JevbenchError("The key file does not exist. --key-file takes a file of KEY=value lines.")
    return dotenv_values(stream=StringIO(read_text(path)), interpolate=False)


def decisions_endpoint(url: str | None) -> Endpoint:
    url = _checked(url or DECISIONS_URL)
    return Endpoint(url if urlsplit(url).path else f"{url}/v1/systemone")


def chat_endpoint(url: str | None) -> Endpoint:
    """The full address, or a base such as http://localhost:8080/v1."""
    address, mark, query = _checked(url or CHAT_URL).partition("?")
    base = address.removesuffix("/chat/completions") if urlsplit(address).path else f"{address}/v1"
    return Endpoint(f"{base}/chat/completions{mark}{query}")


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid or "@" in parts.netloc:
        raise UsageError("An endpoint is an http:// or https:// URL with no login in it. Put keys in JEVBENCH_API_KEY.")
    return url.rstrip("/")
