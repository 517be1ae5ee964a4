"""Tells whether a file has changed, without reading it."""

import os
import time
from collections.abc import Iterable

from jevbench.sources.unpacking import SUFFIXES

Stamp = tuple[int, ...]
"""A file's size, its time of change, and more that differs once it is written to; then the same of its side file."""

SIZE, _CHANGED = 0, 1
SIDE_SUFFIX = ".meta.json"
_TICK_SECONDS = 0.02  # of the clock that dates files
_COARSE_TICK_SECONDS = 2.0  # where a file system keeps only whole seconds


def stamp_of(stat: os.stat_result) -> Stamp:
    """A program can put the time of modification back, but not the time of change."""
    return stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns, stat.st_ino % 2**64


def without_suffix(path: str) -> str:
    """`a/b` for `a/b.jsonl` and for `a/b.jsonl.gz`."""
    rest, suffix = os.path.splitext(path)  # noqa: PTH122
    return os.path.splitext(rest)[0] if suffix in SUFFIXES else rest  # noqa: PTH122


def side_file(path: str) -> str:
    """The one other file that reading a log may open."""
    return without_suffix(path) + SIDE_SUFFIX


def wait_until_changes_show(stamps: Iterable[Stamp]) -> None:
    """Call between stamping files and reading them: two writes within one tick of the clock get the same time."""
    now, longest = time.time(), 0.0
    for stamp in stamps:
        for changed in stamp[_CHANGED::4]:
            tick = _TICK_SECONDS if changed % 10**9 else _COARSE_TICK_SECONDS
            if abs(now - changed / 1e9) < tick:
                longest = max(longest, changed / 1e9 + tick - now)
    time.sleep(longest)
