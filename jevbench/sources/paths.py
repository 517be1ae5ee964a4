"""The files that a user names."""

import glob
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jevbench.errors import JevbenchError

_SKIPPED_FOLDERS = {".git", "node_modules", ".venv", "__pycache__"}


def expand(sources: Sequence[str]) -> dict[Path, bool]:
    """Every file meant, and whether it was named on its own."""
    files: dict[Path, bool] = {}
    for source in sources:
        path = Path(source).expanduser()
        found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not found:
            raise JevbenchError(f"No such file, folder or frozen snapshot: {source}. `jevbench snapshots` lists them.")
        for match in found:
            if match.is_dir():
                files |= dict.fromkeys(_walk(match.resolve()), False)
            else:
                files[match.resolve()] = match == path and len(sources) == 1
    return files


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())


def read_text(path: Path) -> str:
    """A small file that a person may have saved from an editor."""
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise JevbenchError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
