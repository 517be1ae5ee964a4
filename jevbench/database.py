"""SQLite files that several processes share, with numbered, append-only migrations."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jevbench.errors import JevbenchError
from jevbench.storage import private_folder

_PATIENCE_SECONDS = 60


def connect(path: Path, migrations: Sequence[Sequence[str]]) -> sqlite3.Connection:
    private_folder(path.parent)
    if not path.exists():
        path.touch(0o600)
    try:
        connection = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False)
        _use_write_ahead_log(connection)
        if _version(connection) > len(migrations):
            raise JevbenchError(f"{path} was written by a newer jevbench. Upgrade jevbench.")
        if _version(connection) < len(migrations):
            with transaction(connection):
                for migration in migrations[_version(connection) :]:
                    for statement in migration:
                        connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {len(migrations)}")
    except sqlite3.DatabaseError as error:
        raise JevbenchError(f"{path} cannot be opened: {error}. It was left as it is.") from None
    return connection


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # This one statement ignores the busy timeout, so two processes creating a file at once must retry it.
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous = NORMAL")


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
