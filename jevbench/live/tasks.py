"""Coding tasks: a folder with task.toml, the files to start from, and the tests that judge the result."""

import hashlib
import os
import shutil
import stat
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from jevbench.errors import JevbenchError, unknown_name
from jevbench.live import sandbox
from jevbench.sources.paths import read_text

_BUILT_IN = Path(__file__).with_name("builtin")
_PARTS = ("start", "hidden")


class _Settings(msgspec.Struct, forbid_unknown_fields=True):
    prompt: str
    format: int = 1
    # Isolated mode, so that a file in the project cannot stand in for unittest itself.
    check: str = "python3 -I -B -m unittest discover -s tests -t ."
    restore: list[str] = msgspec.field(default_factory=lambda: ["tests"])


@dataclass(frozen=True)
class Task:
    folder: Path
    settings: _Settings

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def is_built_in(self) -> bool:
        return self.folder.parent == _BUILT_IN

    @cached_property
    def digest(self) -> str:
        """Runs of a task that has since changed are not its runs."""
        files = [(part, *found) for part in _PARTS for found in files_in(self.folder / part)]
        content = [(part, name.as_posix(), file.read_bytes()) for part, name, file in files]
        return hashlib.sha1(repr((msgspec.structs.astuple(self.settings), content)).encode()).hexdigest()[:8]

    async def verify(self) -> None:
        """Before any money goes on it: a task that starts solved, or cannot be solved, measures nothing."""
        for parts, should_pass in ((["start"], False), (["start", "solution"], True)):
            if (self.folder / parts[-1]).is_dir():
                with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
                    for part in parts:
                        overlay(self.folder / part, Path(root))
                    if await self.is_solved(Path(root)) != should_pass:
                        problem = "fails with solution/" if should_pass else "already passes on start/"
                        raise JevbenchError(f"The check of the task {self.name} {problem}. Repair the task.")

    def lay_out(self, root: Path) -> None:
        overlay(self.folder / "start", root)

    async def is_solved(self, root: Path) -> bool:
        """With the original tests put back, and the hidden ones added."""
        try:
            overlay(self.folder / "start", root, self.settings.restore)
            overlay(self.folder / "hidden", root)
        except PermissionError:
            return False
        return (await sandbox.run(self.settings.check, root)).code == 0


def files_in(folder: Path) -> list[tuple[Path, Path]]:
    found = [(file.relative_to(folder), file) for file in sorted(folder.rglob("*")) if file.is_file()]
    return [(relative, file) for relative, file in found if "__pycache__" not in relative.parts]


def overlay(source: Path, root: Path, only: Sequence[str] = (".",)) -> None:
    """Copy files over a folder that a model has written to. What is in the way is removed, so no link is followed."""
    for relative, file in files_in(source):
        if not any(map(relative.is_relative_to, only)):
            continue
        for parent in (root / part for part in reversed(relative.parents[:-1])):
            if parent.is_symlink() or not parent.is_dir():
                parent.unlink(missing_ok=True)
                parent.mkdir()
        target = root / relative
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        target.unlink(missing_ok=True)
        shutil.copyfile(file, target)
        target.chmod(stat.S_IMODE(file.stat().st_mode) | stat.S_IWUSR)


def find_tasks(names: str | None) -> list[Task]:
    """Built-in ids, task folders, or folders of task folders, separated by commas."""
    built_in = {path.parent.name: path.parent for path in sorted(_BUILT_IN.glob("*/task.toml"))}
    folders: list[Path] = []
    for name in map(str.strip, names.split(",")) if names else built_in:
        folder = built_in.get(name) or Path(os.path.abspath(name))  # noqa: PTH100
        found = [*folder.glob("task.toml")] or sorted(folder.glob("*/task.toml"))
        if not found:
            raise unknown_name("task or task folder", name, built_in)
        folders += [path.parent for path in found]
    tasks = list(map(_read_task, dict.fromkeys(folders)))
    if len({task.name for task in tasks}) < len(tasks):
        raise JevbenchError("Two tasks have the same folder name, which is their id. Rename one.")
    return tasks


def _read_task(folder: Path) -> Task:
    try:
        settings = msgspec.convert(tomllib.loads(read_text(folder / "task.toml")), _Settings)
    except ValueError as error:
        raise JevbenchError(f"{folder / 'task.toml'} is not valid ({error}). See docs/live-tests.md.") from None
    if settings.format != 1 or not (folder / "start").is_dir():
        raise JevbenchError(f"The task in {folder} needs format 1 and a folder named start. See docs/live-tests.md.")
    if settings.check == _Settings("").check and not any((folder / part / "tests").is_dir() for part in _PARTS):
        raise JevbenchError(f"The task in {folder} has no tests folder for the default check. Add one, or set check.")
    return Task(folder, settings)
