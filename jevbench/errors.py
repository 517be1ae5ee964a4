"""Errors that a user can act on. Each prints as one line and has its own exit code."""

from collections.abc import Iterable
from difflib import get_close_matches


class JevbenchError(Exception):
    exit_code = 1


class UsageError(JevbenchError):
    exit_code = 2


class Stopped(JevbenchError):
    """The work stopped early, and the same command resumes it."""

    exit_code = 3


class GateFailed(JevbenchError):
    exit_code = 4


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    names = list(known)
    close = get_close_matches(name, names, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return UsageError(f"Unknown {kind} {name!r}. {hint}Choose from: {', '.join(names)}.")
