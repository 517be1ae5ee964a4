"""Analyses and their hypotheses. Nothing here is ever deleted."""

import sqlite3
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from jevbench.database import connect, transaction
from jevbench.errors import JevbenchError
from jevbench.jsontext import Json, compact, parse

FILE = "analyses.sqlite"
STATUSES = ("proposed", "accepted", "dismissed")
MIGRATIONS = (
    (
        """CREATE TABLE analyses (id INTEGER PRIMARY KEY, session_key TEXT NOT NULL, session TEXT NOT NULL,
            project TEXT NOT NULL, created TEXT NOT NULL, superseded TEXT, facts TEXT NOT NULL)""",
        "CREATE UNIQUE INDEX one_current_analysis ON analyses (session_key) WHERE superseded IS NULL",
        """CREATE TABLE hypotheses (id INTEGER PRIMARY KEY, analysis INTEGER NOT NULL REFERENCES analyses,
            agent TEXT NOT NULL, status TEXT NOT NULL DEFAULT 'proposed', body TEXT NOT NULL)""",
        """CREATE TABLE audit (id INTEGER PRIMARY KEY, hypothesis INTEGER NOT NULL REFERENCES hypotheses,
            at TEXT NOT NULL, was TEXT NOT NULL, became TEXT NOT NULL, note TEXT)""",
        """CREATE TABLE failures (id INTEGER PRIMARY KEY, session_key TEXT NOT NULL, session TEXT NOT NULL,
            at TEXT NOT NULL, reason TEXT NOT NULL)""",
    ),
)


@dataclass(frozen=True)
class Subject:
    key: str
    session: str
    project: str


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Store:
    def __init__(self, folder: Path) -> None:
        self._db = connect(folder / FILE, MIGRATIONS)
        self._db.row_factory = sqlite3.Row

    @classmethod
    def existing(cls, folder: Path) -> Self | None:
        return cls(folder) if (folder / FILE).exists() else None

    def _rows(self, query: str, *values: Any) -> list[Json]:
        return list(map(dict, self._db.execute(query, values)))

    def current(self, key: str) -> Json | None:
        found = self._rows("SELECT id, facts FROM analyses WHERE session_key = ? AND superseded IS NULL", key)
        return {"id": found[0]["id"]} | parse(found[0]["facts"]) if found else None

    def begin(self, subject: Subject) -> int:
        """Written first and withdrawn on success, so that even a killed run leaves its entry."""
        values = (subject.key, subject.session, _now(), "it was interrupted")
        return self._db.execute("INSERT INTO failures VALUES (NULL, ?, ?, ?, ?)", values).lastrowid or 0

    def fail(self, attempt: int, reason: str) -> None:
        self._db.execute("UPDATE failures SET reason = ? WHERE id = ?", (reason, attempt))

    def failures(self, key: str) -> list[Json]:
        return self._rows("SELECT session, at, reason FROM failures WHERE session_key = ? ORDER BY id", key)

    def save(self, attempt: int, subject: Subject, facts: Json, hypotheses: list[Json], supersedes: int | None) -> None:
        with transaction(self._db):
            self._db.execute("UPDATE analyses SET superseded = ? WHERE id = ?", (_now(), supersedes))
            values = (subject.key, subject.session, subject.project, _now(), compact(facts))
            analysis = self._db.execute("INSERT INTO analyses VALUES (NULL, ?, ?, ?, ?, NULL, ?)", values).lastrowid
            rows = [(analysis, body["target_agent"], compact(body)) for body in hypotheses]
            self._db.executemany("INSERT INTO hypotheses (analysis, agent, body) VALUES (?, ?, ?)", rows)
            self._db.execute("DELETE FROM failures WHERE id = ?", (attempt,))

    def hypotheses(self, condition: str = "1", *values: Any) -> list[Json]:
        rows = self._rows(
            f"""SELECT h.id, status, session, project, created, superseded, body, facts
            FROM hypotheses h JOIN analyses a ON a.id = analysis WHERE {condition} ORDER BY agent, h.id""",
            *values,
        )
        for row in rows:
            row |= parse(row.pop("body")) | {"written_by": "model", "analysis": parse(row.pop("facts"))}
        return rows

    def earlier(self, subject: Subject) -> list[str]:
        """The project's standing hypotheses, oldest first."""
        rows = self._rows(
            """SELECT agent, body FROM hypotheses h JOIN analyses a ON a.id = analysis
            WHERE project = ?
            AND (status = 'accepted' OR (status = 'proposed' AND superseded IS NULL AND session_key != ?))
            ORDER BY h.id DESC LIMIT 10""",
            subject.project,
            subject.key,
        )
        return [f"{row['agent']}: {parse(row['body'])['hypothesis']}" for row in reversed(rows)]

    def one(self, number: int) -> Json:
        found = self.hypotheses("h.id = ?", number)
        if not found:
            raise JevbenchError(f"There is no hypothesis {number}. `jevbench hypotheses list` shows their ids.")
        return found[0] | {"audit": self._rows("SELECT at, was, became, note FROM audit WHERE hypothesis = ?", number)}

    def decide(self, number: int, status: str, note: str | None) -> None:
        with transaction(self._db):
            if (was := self.one(number)["status"]) != "proposed":
                raise JevbenchError(f"Hypothesis {number} is already {was}, and is decided only once.")
            self._db.execute("UPDATE hypotheses SET status = ? WHERE id = ?", (status, number))
            self._db.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)", (number, _now(), was, status, note))
