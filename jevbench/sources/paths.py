"""The files that a user names."""

import glob
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from jevbench.errors import JevbenchError
from jevbench.jsontext import clean
from jevbench.sources.findings import Findings
from jevbench.sources.stamps import SIDE_SUFFIX, Stamp, side_file, stamp_of

_BROKEN_LINKS = "broken links"
_SKIPPED_FOLDERS = {".git", "node_modules", ".venv", "__pycache__"}


@dataclass
class FileList:
    """Paths are text here, as making a `Path` takes longer than asking the system about the file."""

    stamps: dict[str, Stamp] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)  # a file that was named on its own, and so must be a log
    passed_over: Findings = field(default_factory=Findings)  # broken links in a folder or a glob


def list_files(sources: Sequence[str]) -> FileList:
    """Every file that these files, folders and globs mean."""
    files = FileList()
    for source in sources:
        path = Path(source).expanduser()
        if _is_broken_link(path):
            raise JevbenchError(f"{source} is a link to {path.readlink()}, which is missing or leads back to the link.")
        found = [path] if path.exists() else sorted(_matches(path))
        if not found:
            raise JevbenchError(f"No such file, folder or frozen snapshot: {source}. `jevbench snapshots` lists them.")
        for match in found:
            if match.is_dir():
                _add_folder(str(match.resolve()), files)
            elif _is_broken_link(match):
                files.passed_over.skip(_BROKEN_LINKS, clean(str(match)))
            else:
                _add_file(str(match.resolve()), files)
        if len(sources) == 1 and found == [path] and not path.is_dir():
            files.named.update(files.stamps)
    for name in files.stamps:
        if clean(name) != name:
            raise JevbenchError(f"The name of {clean(name)} is not UTF-8. Rename it.")
    return files


def expand(sources: Sequence[str]) -> dict[Path, bool]:
    """Every file meant, and whether it was named on its own."""
    files = list_files(sources)
    return {Path(path): path in files.named for path in files.stamps}


def _add_file(path: str, files: FileList) -> None:
    files.stamps[path] = stamp_of(os.stat(path))  # noqa: PTH116
    with suppress(OSError):
        files.stamps[path] += stamp_of(os.stat(side_file(path)))  # noqa: PTH116


def _add_folder(root: str, files: FileList) -> None:
    """Each folder's files by name, and then its folders. Links to folders are not followed."""
    waiting = [root]
    while waiting:
        try:
            entries = sorted(os.scandir(waiting.pop()), key=attrgetter("name"))
        except FileNotFoundError:  # an agent is deleting its old logs
            continue
        stamps, folders = {}, []
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _SKIPPED_FOLDERS:
                    folders.append(entry.path)
            elif entry.is_symlink() and _is_broken_link(Path(entry.path)):
                files.passed_over.skip(_BROKEN_LINKS, clean(entry.path))
            elif entry.is_file():
                try:
                    stamps[entry.path] = stamp_of(entry.stat())
                except FileNotFoundError:
                    continue
        files.stamps |= _with_side_files(stamps) if any(path.endswith(SIDE_SUFFIX) for path in stamps) else stamps
        waiting += reversed(folders)


def _with_side_files(stamps: dict[str, Stamp]) -> dict[str, Stamp]:
    """The side file of a Claude Code subagent is read with its log, and so is no file of its own."""
    sides = {path: side_file(path) for path in stamps}
    of_subagents = {side for side in sides.values() if side.rpartition(os.sep)[2].startswith("agent-")}
    return {path: stamp + stamps.get(sides[path], ()) for path, stamp in stamps.items() if path not in of_subagents}


def _is_broken_link(path: Path) -> bool:
    return path.is_symlink() and not path.exists()


def _matches(pattern: Path) -> Iterator[Path]:
    """As `glob` finds them, but `**` enters a folder once, however many links lead to it."""
    if "**" not in pattern.parts:
        found = map(Path, glob.glob(str(pattern)))  # noqa: PTH207
        yield from (match for match in found if not _leads_up(match))
        return
    at = pattern.parts.index("**")
    rest, entered = pattern.parts[at + 1 :], set[Path]()
    for root in sorted(map(Path, glob.glob(str(Path(*pattern.parts[:at]))))):  # noqa: PTH207
        for folder in _folders_under(root, entered):
            yield from _matches(Path(glob.escape(str(folder)), *rest)) if rest else [folder]


def _folders_under(root: Path, entered: set[Path]) -> Iterator[Path]:
    for parent, folders, _ in os.walk(root, followlinks=True):
        if (real := Path(parent).resolve()) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and not _leads_up(Path(parent, name)))
        yield Path(parent)


def _leads_up(path: Path) -> bool:
    """Whether this is a link to a folder that holds it. Following one would take in that folder's other logs."""
    return path.is_symlink() and path.is_dir() and path.parent.resolve().is_relative_to(path.resolve())


def read_text(path: Path) -> str:
    """A small file that a person may have saved from an editor."""
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise JevbenchError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
