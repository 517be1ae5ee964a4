"""Freezes logs as a snapshot, whole or not at all."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from jevbench import __version__
from jevbench.errors import JevbenchError
from jevbench.jsontext import encode
from jevbench.scratch import Scratch
from jevbench.snapshot.catalogs import CatalogCollector
from jevbench.snapshot.format import FORMAT, MANIFEST, SPLIT, Manifest
from jevbench.snapshot.parts import write_table
from jevbench.snapshot.pieces import Pieces, hashed
from jevbench.snapshot.split import split_stretches
from jevbench.snapshot.store import Snapshot
from jevbench.snapshot.updating import update
from jevbench.sources.findings import Findings
from jevbench.sources.otel import WARNINGS
from jevbench.sources.paths import FileList, list_files
from jevbench.sources.reader import Watch
from jevbench.sources.unread import NO_CONTENT
from jevbench.sources.user_catalogs import UserCatalogs, catalog_files
from jevbench.storage import private_folder, real_path, refuse_inside_git, write_private


def catalog_digest(paths: Sequence[Path]) -> str:
    contents = [path.read_bytes() if path.is_file() else b"" for path in catalog_files(paths)]
    return _digest(repr(contents))  # as frozen snapshots have stored it


def _digest(value: object) -> str:
    return hashlib.sha256(value.encode() if isinstance(value, str) else encode(value)).hexdigest()[:20]


@dataclass
class Logs:
    """Log files, and how to read them."""

    sources: Sequence[str]
    catalogs: Sequence[Path] = ()
    format: str | None = None
    group_by: str = "task"
    transient: dict[Path, str] = field(default_factory=dict)  # scratch files among them, with digests of their content
    period: tuple[float | None, float | None] = (None, None)  # for the manifest

    @cached_property
    def files(self) -> FileList:
        return list_files(self.sources)

    @property
    def settings(self) -> str:
        """The same for logs that are read in the same way, however the logs and the catalogs change."""
        return _digest(repr((list(map(real_path, self.catalogs)), self.format, self.group_by)))

    @cached_property
    def recipe(self) -> str:
        """The same where the same files give the same pieces. A new polars may hash their ties in another way."""
        return _digest((__version__, catalog_digest(self.catalogs), self.format, hashed(["a tie"]).tolist()))

    @cached_property
    def fingerprint(self) -> str:
        digests = {str(path): digest for path, digest in self.transient.items()}
        stamps = [digests.get(path) or (path, stamp) for path, stamp in self.files.stamps.items()]
        return _digest((__version__, stamps, catalog_digest(self.catalogs), self.format, self.group_by, self.period))


@dataclass
class Draft:
    """A finished import that nobody else can see yet."""

    folder: Path
    manifest: Manifest
    pieces: Pieces

    def publish(self, name: str, folder: Path) -> None:
        """One rename, which fails rather than replace a snapshot."""
        self.manifest.name = name
        write_private(self.folder / MANIFEST, encode(self.manifest))
        self.folder.rename(folder)


@contextmanager
def drafted(logs: Logs, name: str, folder: Path, watch: Watch, earlier: Snapshot | None = None) -> Iterator[Draft]:
    """Import beside `folder`, where it is meant to go. A draft that is not published in the block is deleted.

    What has not changed since `earlier`, a cached import with the same recipe, is taken from there.
    """
    refuse_inside_git(folder)
    with Scratch(folder.parent) as scratch:
        draft, given = private_folder(scratch / "draft"), UserCatalogs(logs.catalogs)
        known = Pieces.load(earlier.folder) if earlier else Pieces(draft)
        pieces = update(known, logs.files, given, logs.format, draft, watch)
        yield Draft(draft, _complete(logs, name, pieces, given), pieces)


def import_logs(logs: Logs, name: str, folder: Path, watch: Watch = iter) -> Snapshot:
    """Import into a new folder that the caller looks after. The data folder's snapshots come from `library`."""
    with drafted(logs, name, folder, watch) as draft:
        draft.publish(name, folder)
    return Snapshot(folder)


def _complete(logs: Logs, name: str, pieces: Pieces, given: UserCatalogs) -> Manifest:
    """Work out what depends on all pieces together: the findings, the catalogs and the split."""
    findings = Findings()
    findings.absorb(logs.files.passed_over)
    called: dict[int, set[str]] = {number: set() for number in pieces.offers}
    for piece in pieces.pieces:
        findings.absorb(piece.findings)
        for number, tools in piece.called.items():
            called[number].update(tools)
    if not any(part.steps for part in pieces.parts):
        raise JevbenchError(_why_no_steps(logs, findings))

    collector = CatalogCollector(given)
    catalog_of_offer = [(number, collector.add(offer, called[number])) for number, offer in pieces.offers.items()]
    catalogs = collector.settle()
    manifest = Manifest(
        format=FORMAT,
        id=logs.fingerprint,
        name=name,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        sources=list(logs.sources),
        catalog_digest=catalog_digest(logs.catalogs),
        group_by=logs.group_by,
        parts=len(pieces.parts),
        steps=sum(part.steps for part in pieces.parts),
        with_tool=sum(part.with_tool for part in pieces.parts),
        executions=sum(part.executions for part in pieces.parts),
        groups=0,
        synthetic=False,
        findings=findings,
        period=logs.period,
        families={},
        tools=list(collector.tools),
        catalogs=catalogs,
        called_not_listed=sorted(collector.called_not_listed),
        offered_not_described=sorted(collector.offered_not_described),
        layout=pieces.parts,
        catalog_of_offer=catalog_of_offer,
    )
    snapshot = Snapshot(pieces.folder, manifest)
    conversations = snapshot.read("conversations", ["family", "synthetic"])
    manifest.families = {name: given.family(name) for name in conversations["family"].unique(maintain_order=True)}
    manifest.synthetic = conversations["synthetic"].any()
    split = split_stretches(snapshot, catalogs, logs.group_by)
    write_table(pieces.folder / SPLIT, split)
    manifest.groups = split["group"].drop_nulls().n_unique()
    return manifest


def _why_no_steps(logs: Logs, findings: Findings) -> str:
    where = ", ".join(logs.sources[:3])
    if NO_CONTENT in findings.left_out and findings.left_out.keys().isdisjoint(WARNINGS):
        return f"The spans in {where} have no message content. Turn on message capture in the instrumentation."
    if not findings.formats:
        example = "".join(f", such as {place}" for place in findings.places.get("files that are no logs", [])[:1])
        return f"{where} holds no logs, only {len(logs.files.stamps)} other files{example}. See docs/log-formats.md."
    reasons = "".join(f"; {times} {reason}" for reason, times in findings.left_out.items())
    return f"{where} has no steps: no model call is recorded{reasons}. Give a log with the model's replies in it."
