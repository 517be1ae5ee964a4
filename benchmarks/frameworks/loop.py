import asyncio
import atexit
from collections.abc import Awaitable
from functools import cache
from typing import TypeVar

T = TypeVar("T")


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Closed at exit, with its tasks cancelled: Python 3.11 can crash as it collects the one that LiteLLM leaves."""
    runner = asyncio.Runner()
    atexit.register(runner.close)
    return runner.get_loop()


def use_one_loop() -> None:
    """A client's open connections belong to the loop that made them, so every run shares one."""
    asyncio.set_event_loop(_loop())


def run_async(work: Awaitable[T]) -> T:
    use_one_loop()
    return _loop().run_until_complete(work)
