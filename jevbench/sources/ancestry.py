"""Puts files in an order that their content alone decides: each original before the logs that copy from it."""

import math
from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

Lineage = tuple[str, ...]
"""The files of a first thread and of all that descend from it."""


class Origin(Struct, frozen=True, array_like=True, gc=False):
    """What a file's first records say about the thread in it."""

    thread: str
    ancestors: tuple[str, ...]  # the threads that it was forked or spawned from, nearest first
    started: float | None


def lineages_of(origins: Mapping[str, Origin | None], sizes: Mapping[str, int]) -> list[Lineage]:
    """Files with no origin come first, each alone and as given. In a lineage, ancestors come before descendants.

    A copy that does not name its original started no earlier, and holds more, so it comes after that too.
    """
    known = {path: origin for path, origin in origins.items() if origin}
    files: dict[str, list[str]] = defaultdict(list)
    for path, origin in known.items():
        files[origin.thread].append(path)
    for paths in files.values():
        if len(paths) > 1:
            paths.sort(key=lambda path: (-sizes[path], path))  # of a thread saved twice, the later has more
    threads = {thread: known[paths[0]] for thread, paths in files.items()}
    ranks = {name: (origin.started or math.inf, sizes[files[name][0]], name) for name, origin in threads.items()}

    members: dict[str, list[tuple[int, tuple[float, int, str]]]] = defaultdict(list)
    for thread in threads:
        descent = _descent(thread, threads)
        members[descent[-1]].append((len(descent), ranks[thread]))
    lineages: list[Lineage] = [(path,) for path, origin in origins.items() if origin is None]
    for first in sorted(members, key=lambda thread: ranks.get(thread) or (math.inf, 0, thread)):
        lineages.append(tuple([path for _, (_, _, thread) in sorted(members[first]) for path in files[thread]]))
    return lineages


def _descent(thread: str, threads: Mapping[str, Origin]) -> list[str]:
    """From a thread up to its first ancestor, passing over those whose files are gone."""
    line = [thread]
    while line[-1] in threads and (ancestors := threads[line[-1]].ancestors):
        parent = next((name for name in ancestors if name in threads), ancestors[-1])
        if parent in line:
            break
        line.append(parent)
    return line
