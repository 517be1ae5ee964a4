"""What a report is about: the snapshot, and what limits its figures."""

from jevbench.report import numbers
from jevbench.report.document import Document, Grid, Items, Text
from jevbench.snapshot.format import Manifest
from jevbench.snapshot.load import View
from jevbench.snapshot.table import BOTH, Table
from jevbench.sources.findings import Findings


def begin(command: str, manifest: Manifest) -> Document:
    document = Document(f"jevbench {command}: {manifest.name}" + " (synthetic data)" * manifest.synthetic)
    document.data["snapshot"] = {
        "name": manifest.name,
        "steps": manifest.steps,
        "groups": manifest.groups,
        "steps_with_tool": manifest.with_tool,
        "executions": manifest.executions,
        "synthetic": manifest.synthetic,
        "left_out": manifest.findings.left_out,
        "called_not_listed": manifest.called_not_listed,
        "offered_not_described": manifest.offered_not_described,
        "catalog_origins": sorted({catalog.origin for catalog in manifest.catalogs}),
    }
    return document


def size_of(manifest: Manifest) -> str:
    return (
        f"{numbers.counted(manifest.steps, 'step')} ({manifest.with_tool:,} with a tool), "
        f"{numbers.counted(manifest.executions, 'execution')}, {numbers.counted(manifest.groups, 'group')}, "
        f"{numbers.counted(len({tool.name for tool in manifest.tools}), 'tool')}"
    )


def describe(document: Document, view: View, table: Table, condition: str | None = None) -> None:
    manifest = view.snapshot.manifest
    scored = table.half(BOTH)
    document.data["snapshot"] |= {"steps": len(table), "groups": len(set(table.steps.group[scored].tolist()))}
    document.data["results"] = document.data.get("results", [])
    halves = f"{table.half('tuning').sum():,} steps for tuning and {table.half('validacao').sum():,} for validation"
    only = f" Only the {len(table):,} where {condition} are used." if condition else ""
    document.add(Text(f"Snapshot {manifest.name}: {size_of(manifest)}.{only} The split has {halves}."))
    limits = caveats(manifest) + _split_caveats(view) + left_out(manifest.findings)
    document.data["snapshot"]["notes"] = limits
    if limits:
        document.add(Items(limits))


def caveats(manifest: Manifest) -> list[str]:
    found = []
    if manifest.synthetic:
        found.append("The data is synthetic: its figures show how to read a report, and say nothing of a real agent.")
    if inferred := sorted({catalog.agent for catalog in manifest.catalogs if catalog.origin == "inferred"}):
        found.append(
            f"The catalog of {numbers.some(inferred, 4)} is inferred from calls; --catalog gives the real one."
        )
    if names := manifest.called_not_listed:
        found.append(f"Called, but not in the catalog: {numbers.some(names)}.")
    if names := manifest.offered_not_described:
        found.append(f"Offered, but with no schema, and so of unknown size: {numbers.some(names, 4)}.")
    return found


def _split_caveats(view: View) -> list[str]:
    found = []
    if without_choice := view.steps["half"].null_count():
        found.append(f"Not scored, with under two tools on offer: {numbers.counted(without_choice, 'step')}.")
    narrowed = int(view.steps["narrowed"].sum())
    if narrowed and not view.include_narrowed:
        found.append(
            f"{narrowed:,} steps ran under a narrowed menu and are not scored; --include-narrowed scores them."
        )
    groups = view.steps["group"].drop_nulls()
    if (view.group_by or view.snapshot.manifest.group_by) == "task" and len(groups):
        if groups.str.starts_with("session:").mean() > 0.5:  # type: ignore[operator]
            found.append(
                "The log has no task ids or requests, so repeats of a task may sit on both sides of the split and "
                "flatter every router. If each task has a folder, use --group-by folder."
            )
        elif groups.n_unique() == 1 and view.snapshot.manifest.executions > 1:
            found.append("All executions form one group. If they are different tasks, use --group-by execution.")
    return found


def left_out(findings: Findings) -> list[str]:
    return [
        f"Left out, {reason}: {times:,}"
        + "".join(f", such as {place}" for place in findings.places.get(reason, [])[:1])
        + "."
        for reason, times in findings.left_out.items()
    ]


def import_summary(manifest: Manifest) -> Document:
    document, findings = begin("import", manifest), manifest.findings
    document.data["snapshot"] |= {"formats": findings.formats, "places": findings.places}
    document.data["snapshot"]["tools"] = len({tool.name for tool in manifest.tools})
    formats = ", ".join(f"{numbers.counted(files, 'file')} as {name}" for name, files in findings.formats.items())
    document.add(Text(f"Read {formats}: {size_of(manifest)}."), Items(caveats(manifest)))
    rows = [[reason, f"{times:,}"] for reason, times in findings.left_out.items()]
    document.add(Grid("Left out", ["reason", "count"], rows))
    for reason, places in findings.places.items():
        more = " (the first of them)" * (findings.left_out[reason] > len(places))
        document.add(Text(f"Where, for {reason}{more}:"), Items(list(dict.fromkeys(places))))
    return document
