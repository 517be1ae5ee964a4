"""Replay an agent's logs to learn whether a tool router would pay off, then run that router."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jevbench.runtime.decision import Decision
    from jevbench.runtime.router import Router

__version__ = "0.1.0"
__all__ = ["Decision", "Router", "__version__"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that `jevbench --help` loads no data library.
    if name in ("Decision", "Router"):
        from jevbench.runtime import decision, router

        return decision.Decision if name == "Decision" else router.Router
    raise AttributeError(f"module 'jevbench' has no attribute {name!r}")
