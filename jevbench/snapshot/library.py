"""The user's snapshots: frozen ones, which stay as they are, and cached ones, which follow logs on disk.

Any number of processes and threads may call these. A snapshot that they return stays readable for as long as it is
referred to, whatever is imported, removed or evicted meanwhile.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from jevbench.errors import JevbenchError, UsageError
from jevbench.snapshot import cache, folders
from jevbench.snapshot.folders import CACHED, FROZEN, open_leased
from jevbench.snapshot.importer import Logs, drafted
from jevbench.snapshot.store import Snapshot, read_manifest
from jevbench.sources.reader import Watch
from jevbench.storage import home, real_path, shipped, write_private

DEMO = "demo"
_NAME = re.compile(r"\w[\w.-]{0,99}")


@contextmanager
def _locked_and_swept() -> Iterator[None]:
    with folders.locked(home()):
        try:
            yield
        finally:
            cache.evict(home())
            folders.sweep(home())


def _frozen_folders() -> dict[str, Path]:
    by_name: dict[str, Path] = {}
    for folder in folders.published(home() / FROZEN):
        name = re.sub(r"~\d+$", "", folder.name)
        by_name[folder.name if name in by_name else name] = folder
    return by_name


def named(name: str) -> Snapshot | None:
    """The frozen snapshot of this name."""
    with _locked_and_swept():
        folder = _frozen_folders().get(name)
        return open_leased(folder, name) if folder else None


def listed(kind: str = FROZEN) -> list[Snapshot]:
    """The frozen snapshots or, with `CACHED`, the cached ones."""
    with _locked_and_swept():
        if kind == FROZEN:
            return [open_leased(folder, name) for name, folder in _frozen_folders().items()]
        cache.evict(home())
        return list(map(open_leased, cache.origins(home())))


def current_name() -> str:
    pointer = home() / "current"
    with folders.locked(home()):
        name = pointer.read_text("utf-8") if pointer.exists() else ""
        return name if name in _frozen_folders() else DEMO


def demo_logs(catalogs: list[Path]) -> Logs:
    log, tools, facts = (shipped("snapshots", f"demo.{kind}") for kind in ("jsonl.gz", "tools.json", "toml"))
    return Logs([str(log)], [tools, facts, *catalogs])


def default_name(source: str) -> str:
    path = real_path(Path(source if Path(source).exists() else re.split(r"[*?\[]", source)[0]).expanduser())
    stem = re.sub(r"(\.(jsonl?|txt|traj))?(\.(gz|zst))?$", "", path.name)
    return re.sub(r"[^\w.-]+", "-", stem).strip("-.")[:80] or "logs"


def follow(logs: Logs, name: str, watch: Watch) -> Snapshot:
    """The snapshot of these logs as they are now. Only what has changed since a cached import is read."""
    fingerprint = logs.fingerprint  # walks the logs, so not under the lock
    with _locked_and_swept():
        if snapshot := cache.find(home(), logs, name) or _frozen_as(fingerprint):
            cache.forget_deleted(home(), logs)
            return snapshot
        earlier = cache.nearest(home(), logs)
    with drafted(logs, name, home() / CACHED / fingerprint, watch, earlier) as draft:
        draft.pieces.save()
        with _locked_and_swept():
            folder = folders.free_folder(home() / CACHED, fingerprint)
            draft.publish(name, folder)
            if logs.transient:  # a pipe or a database has no path by which `remove` could find this copy later
                snapshot = open_leased(folder)
                folders.retire(folder)
                return snapshot
            cache.keep(home(), folder, logs, name)
            return open_leased(folder)


def _frozen_as(fingerprint: str) -> Snapshot | None:
    for name, folder in _frozen_folders().items():
        with suppress(JevbenchError):  # a damaged snapshot must not keep other logs from being read
            if read_manifest(folder).id == fingerprint:
                return open_leased(folder, name)
    return None


def freeze(logs: Logs, name: str | None, fallback: str, watch: Watch) -> Snapshot:
    """Import under a name of its own, and make it current. Agents delete old logs, so nothing is overwritten."""
    if name is not None and (not _NAME.fullmatch(name) or name == DEMO):
        raise UsageError(f"A snapshot cannot be named {name!r}. Use letters, digits, dots and dashes, and not {DEMO}.")
    fingerprint = logs.fingerprint
    with _locked_and_swept():
        if snapshot := _already_frozen(fingerprint, name):
            return _made_current(snapshot)
        earlier = cache.nearest(home(), logs)
    with drafted(logs, fallback, home() / FROZEN / (name or fallback), watch, earlier) as draft, _locked_and_swept():
        if snapshot := _already_frozen(fingerprint, name):  # by another process, meanwhile
            return _made_current(snapshot)
        name = name or _free_name(fallback)
        folder = folders.free_folder(home() / FROZEN, name)
        draft.publish(name, folder)
        return _made_current(open_leased(folder))


def _already_frozen(fingerprint: str, name: str | None) -> Snapshot | None:
    if name is None:
        return _frozen_as(fingerprint)
    folder = _frozen_folders().get(name)
    if folder and read_manifest(folder).id != fingerprint:
        raise UsageError(f"A snapshot named {name} exists. Choose another --name, or `jevbench remove {name}` first.")
    return open_leased(folder, name) if folder else None


def _free_name(wanted: str) -> str:
    taken = {DEMO, *_frozen_folders()}
    candidates = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in candidates if name not in taken)


def _made_current(snapshot: Snapshot) -> Snapshot:
    write_private(home() / "current", snapshot.name.encode())
    return snapshot


@dataclass(frozen=True)
class Removal:
    """Where text of the removed logs remains."""

    still_open: bool  # a running program reads them, and they are deleted when it is done
    also_frozen_in: list[str]


def remove(*names: str) -> Removal:
    """Delete the snapshots of these names, and every cached import that holds any of their logs."""
    with _locked_and_swept():
        chosen = [folder for name in names for folder in _folders_named(name)]
        cached = [folder for folder in cache.origins(home()) if folder not in chosen]
        frozen = {name: folder for name, folder in _frozen_folders().items() if folder not in chosen}
        contents = list(map(_logs_in, chosen))
        removed_logs = set[object]().union(*contents)
        if all(contents):  # else one is unreadable, and any cached import may hold its logs
            cached = [folder for folder in cached if not (held := _logs_in(folder)) or held & removed_logs]
        # Caches go first: after a kill, the same command still finds the snapshot that says which they are.
        doomed = list(dict.fromkeys(cached + chosen))
        for folder in doomed:
            folders.retire(folder)
        still_open = folders.delete_unread(home(), doomed)
        return Removal(bool(still_open), [name for name, folder in frozen.items() if _logs_in(folder) & removed_logs])


def _folders_named(name: str) -> list[Path]:
    found = [folder for folder, origin in cache.origins(home()).items() if name in origin.names]
    frozen = _frozen_folders().get(name)
    if frozen is None and _NAME.fullmatch(name) and (home() / FROZEN / name).is_dir():
        frozen = home() / FROZEN / name  # it lost its manifest
    if frozen:
        found.append(frozen)
    if not found:
        raise JevbenchError(f"No snapshot is named {name!r}. `jevbench snapshots` lists them.")
    return found


def _logs_in(folder: Path) -> set[object]:
    """Its files and, since files are moved and copied, its conversations. Empty if it cannot be read."""
    try:
        conversations = Snapshot(folder).read("conversations", ["source", "id", "opening"])
    except JevbenchError:
        return set()
    files = (real_path(Path(source)) for source in conversations["source"].unique())
    return {*files, *conversations.select("id", "opening").drop_nulls().iter_rows()}
