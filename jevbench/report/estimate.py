"""What paid work would cost."""

from jevbench.report import numbers
from jevbench.report.document import Document, Grid, Text


def add_estimate(
    document: Document, figures: dict[str, float], method: str, *, spent: float, ceiling: float, fits: bool
) -> None:
    document.data["estimate"] = figures | {"ceiling_usd": ceiling, "spent_usd": spent}
    rows = [[name.replace("_", " ").replace("usd", "cost"), _figure(name, value)] for name, value in figures.items()]
    outcome = "fits under" if fits else "would pass"
    document.add(
        Grid("Estimate", ["", "amount"], rows),
        Text(
            f"With {numbers.usd(spent)} already spent, "
            f"that {outcome} the ceiling of {numbers.usd(ceiling)} (--max-usd)."
        ),
    )
    document.note(f"{method} Nothing was sent.")


def _figure(name: str, value: float) -> str:
    if "usd" in name:
        return numbers.usd(value)
    return numbers.amount(value, digits=1 if name == "minutes" else 0)
