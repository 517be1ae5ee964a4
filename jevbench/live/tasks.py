"""Coding tasks: a folder with task.toml, the files to start from, and the tests that judge the result."""

import os
import shutil
import stat
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from jevbench.errors import JevbenchError, unknown_name
from jevbench.live import sandbox
from jevbench.sources.files import read_text

_BUILT_IN = Path(__file__).with_name("builtin")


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


def overlay(source: Path, root: Path, only: Sequence[str] = (".",)) -> None:
    """Copy files over a folder that a model has written to. What is in the way is removed, so no link is followed."""
    for file in sorted(source.rglob("*")):
        relative = file.relative_to(source)
        if not file.is_file() or "__pycache__" in relative.parts or not any(map(relative.is_relative_to, only)):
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
    return Task(folder, settings)
