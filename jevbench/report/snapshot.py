"""What a report is about: the snapshot, and what limits its figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from jevbench.jsontext import Json
from jevbench.report import numbers
from jevbench.report.document import Document, Grid, Items, Text
from jevbench.report.room import WHOLE, Room
from jevbench.snapshot.format import Manifest
from jevbench.snapshot.store import Snapshot
from jevbench.sources.findings import Findings

_SHORT_LIST = 60  # characters


@dataclass(frozen=True)
class StepCensus:
    steps: int
    groups: int
    tuning: int
    validation: int
    without_choice: int  # under two tools were on offer
    narrowed_and_unscored: int
    tasks_unknown: bool  # most steps could only be grouped by session
    all_one_task: bool


def name_of(manifest: Manifest) -> str:
    return f"{manifest.name} (synthetic data)" if manifest.synthetic else manifest.name


def begin(command: str, manifest: Manifest) -> Document:
    """A command's document, with nothing in it but what was read."""
    document = Document(f"jevbench {command}: {name_of(manifest)}")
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


def describe(document: Document, manifest: Manifest, census: StepCensus, condition: str | None = None) -> None:
    """`condition` says which steps are used, if not all are."""
    halves = f"{census.tuning:,} steps for tuning and {census.validation:,} for validation"
    only = f" Only the {census.steps:,} {condition} are used." if condition else ""
    document.add(Text(f"Snapshot {manifest.name}: {size_of(manifest)}.{only} The split has {halves}."))
    limits = caveats(manifest) + _split_caveats(census) + left_out(manifest.findings)
    document.data["snapshot"] |= {"steps": census.steps, "groups": census.groups, "notes": limits}
    document.data.setdefault("results", [])
    document.add(Items(limits))


def limits_briefly(manifest: Manifest, census: StepCensus, of_answers: Findings, room: Room) -> list[str]:
    """For the default report. `describe` has each in full."""
    found = []
    if room.has_asides:
        steps, groups = numbers.counted(census.steps, "step"), numbers.counted(census.groups, "group")
        found.append(f"The log has {steps} (model calls) in {groups} (different tasks).")
    found += caveats(manifest, room)
    if census.tasks_unknown and room.has_asides:
        found.append("It names no tasks: if each has a folder, use --group-by folder.")
    reasons = manifest.findings.left_out | of_answers.left_out
    if reasons and room.has_tables:
        found.append(f"Left out: {'; '.join(f'{reason} ({times:,})' for reason, times in reasons.items())}.")
    elif reasons:
        found.append("Some of the log was left out: --full says what.")
    return found


def caveats(manifest: Manifest, room: Room = WHOLE) -> list[str]:
    def named(names: Sequence[str], noun: str) -> str:
        if room is WHOLE or len(", ".join(names)) <= _SHORT_LIST:
            return ", ".join(names)
        return f"{numbers.counted(len(names), noun)} (--full names them)"

    found = []
    if manifest.synthetic:
        found.append("The data is synthetic, and says nothing of a real agent.")
    if inferred := sorted({catalog.agent for catalog in manifest.catalogs if catalog.origin == "inferred"}):
        found.append(f"The catalog of {named(inferred, 'agent')} is inferred from calls; --catalog gives the real one.")
    if (names := manifest.called_not_listed) and room.has_tables:
        found.append(f"Called, but not in the catalog: {named(names, 'tool')}.")
    if names := manifest.offered_not_described:
        found.append(f"Offered, but with no schema, and so of unknown size: {named(names, 'tool')}.")
    return found


def _split_caveats(census: StepCensus) -> list[str]:
    found = []
    if census.without_choice:
        found.append(f"Not scored, with under two tools on offer: {numbers.counted(census.without_choice, 'step')}.")
    if narrowed := census.narrowed_and_unscored:
        found.append(
            f"{narrowed:,} steps ran under a narrowed menu and are not scored; --include-narrowed scores them."
        )
    if census.tasks_unknown:
        found.append(
            "The log has no task ids or requests, so repeats of a task may sit on both sides of the split and "
            "flatter every router. If each task has a folder, use --group-by folder."
        )
    elif census.all_one_task:
        found.append("All executions form one group. If they are different tasks, use --group-by execution.")
    return found


def left_out(findings: Findings) -> list[str]:
    notes = []
    for reason, times in findings.left_out.items():
        places = findings.places.get(reason)
        example = f", such as {places[0]}" if places else ""
        notes.append(f"Left out, {reason}: {times:,}{example}.")
    return notes


def import_summary(manifest: Manifest) -> Document:
    document, findings = begin("import", manifest), manifest.findings
    document.data["snapshot"] |= {"formats": findings.formats, "places": findings.places}
    document.data["snapshot"]["tools"] = len({tool.name for tool in manifest.tools})
    formats = ", ".join(f"{numbers.counted(files, 'file')} as {name}" for name, files in findings.formats.items())
    document.add(Text(f"Read {formats}: {size_of(manifest)}."), Items(caveats(manifest)))
    rows = [[reason, f"{times:,}"] for reason, times in findings.left_out.items()]
    document.add(Grid("Left out", ["reason", "count"], rows))
    for reason, places in findings.places.items():
        more = " (the first of them)" if findings.left_out[reason] > len(places) else ""
        document.add(Text(f"Where, for {reason}{more}:"), Items(list(dict.fromkeys(places))))
    return document


def snapshot_listing(frozen: Sequence[Snapshot], cached: Sequence[Snapshot], current: str) -> Document:
    entries = [_entry(snapshot, "frozen", is_current=snapshot.name == current) for snapshot in frozen]
    entries += [_entry(snapshot, "cached", is_current=False) for snapshot in cached]
    rows = [
        [entry["name"], entry["kind"], entry["created"], str(entry["steps"]), str(entry["groups"])] for entry in entries
    ]
    document = Document("jevbench snapshots", data={"snapshots": entries, "current": current})
    document.add(
        Grid("", ["name", "kind", "imported", "steps", "groups"], rows, labels=3), Text(f"Current: {current}.")
    )
    if cached:
        document.note("A cached one only saves reading its logs again: name the logs to use it.")
    return document


def _entry(snapshot: Snapshot, kind: str, is_current: bool) -> Json:
    manifest = snapshot.manifest
    return {
        "name": snapshot.name,
        "kind": kind,
        "current": is_current,
        "created": manifest.created,
        "steps": manifest.steps,
        "groups": manifest.groups,
        "synthetic": manifest.synthetic,
        "sources": manifest.sources,
    }
