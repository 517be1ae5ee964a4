"""Brings an import up to date with its files. A first import is the case with nothing to keep."""

import shutil
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path

import numpy as np

from jevbench.snapshot.parts import assemble, excerpts
from jevbench.snapshot.pieces import Kept, Pieces, Source, without_ties_between
from jevbench.snapshot.writer import PartWriter
from jevbench.sources.ancestry import Lineage, lineages_of
from jevbench.sources.findings import Findings
from jevbench.sources.paths import FileList
from jevbench.sources.reader import Watch, glance_at, read_lineages
from jevbench.sources.stamps import SIZE, Stamp, wait_until_changes_show
from jevbench.sources.user_catalogs import UserCatalogs
from jevbench.sources.workers import Workers, work_of

_FEW = 8  # pieces; each further part slows every reader


def update(
    earlier: Pieces, files: FileList, given: UserCatalogs, forced: str | None, folder: Path, watch: Watch
) -> Pieces:
    """Write the parts of these files into `folder`. Its parent must be a scratch folder."""
    known = earlier.sources
    changed = {
        path: stamp
        for path, stamp in files.stamps.items()
        if path not in known or known[path].stamp != stamp or path in files.named
    }
    wait_until_changes_show(changed.values())
    with closing(Workers()) as workers:
        new = _sources(changed, forced, workers)
        sources = {path: new.get(path) or known[path] for path in files.stamps}
        sizes = {path: stamp[SIZE] for path, stamp in files.stamps.items()}
        lineages = lineages_of({path: source.glance.origin for path, source in sources.items()}, sizes)
        at_hand = [Kept(earlier, earlier.unchanged(lineages, changed))]
        shares = _shares(_missing(lineages, at_hand), sources, workers)
        at_hand += _read_by_workers(shares, given, forced, folder.parent, workers, watch)
    if shares:
        at_hand = without_ties_between(at_hand)
    while True:
        read = _read(_missing(lineages, at_hand), folder.with_name("read"), given, forced, files.named, watch)
        # Only now does it show whether a file copies from one that was to be kept. If so, read both together.
        untied = [kept.untied(read.ties) for kept in at_hand]
        if sum(map(len, untied)) == sum(map(len, at_hand)):
            break
        at_hand = untied
        shutil.rmtree(read.folder)
    at_hand.append(Kept.whole(read))
    # A session that has just grown will grow again, and then only its own small part need be written.
    few_grew = len(read.pieces) <= _FEW and not known.keys().isdisjoint(changed)
    whole = _joined(_in_order(lineages, at_hand), folder, apart=read.folder if few_grew else None)
    offers = {number: offer for kept in at_hand for number, offer in kept.of.offers.items()}
    whole.offers = {number: offers[number] for piece in whole.pieces for number in piece.called}
    whole.sources = sources
    return whole


def _sources(stamps: Mapping[str, Stamp], forced: str | None, workers: Workers) -> dict[str, Source]:
    paths, glance = list(stamps), partial(glance_at, forced=forced)
    shares = workers.shares(paths, [work_of(path, stamp[SIZE]) for path, stamp in stamps.items()])
    glances = chain.from_iterable(workers.map(glance, shares)) if shares else glance(paths)
    return {path: Source(stamps[path], found) for path, found in zip(paths, glances, strict=True)}


def _missing(lineages: Sequence[Lineage], at_hand: list[Kept]) -> list[Lineage]:
    done = {piece.files for kept in at_hand for piece in compress(kept.of.pieces, kept.mask.tolist())}
    return [lineage for lineage in lineages if lineage not in done]


def _shares(lineages: list[Lineage], sources: Mapping[str, Source], workers: Workers) -> list[Sequence[Lineage]]:
    """Files that do not stand alone are left out: they would be tied, and so be read twice."""
    alone = [lineage for lineage in lineages if sources[lineage[0]].glance.stands_alone]
    return workers.shares(alone, [sum(work_of(path, sources[path].stamp[SIZE]) for path in each) for each in alone])


def _read_by_workers(
    shares: list[Sequence[Lineage]],
    given: UserCatalogs,
    forced: str | None,
    scratch: Path,
    workers: Workers,
    watch: Watch,
) -> Iterator[Kept]:
    """Each share is imported as if there were no other files, and so is one more earlier import to keep pieces of."""
    if not shares:
        return
    progress = iter(watch([path for share in shares for lineage in share for path in lineage]))
    next(progress)
    jobs = [(share, scratch / f"share-{number}") for number, share in enumerate(shares)]
    for share, folder in zip(shares, workers.map(partial(_save_share, given, forced), jobs), strict=True):
        yield Kept.whole(Pieces.load(folder))
        deque(islice(progress, sum(map(len, share))), maxlen=0)


def _save_share(given: UserCatalogs, forced: str | None, job: tuple[Sequence[Lineage], Path]) -> Path:
    lineages, folder = job
    _read(lineages, folder, given, forced).save()
    return folder


def _read(
    lineages: Sequence[Lineage],
    folder: Path,
    given: UserCatalogs,
    forced: str | None,
    named: Collection[str] = (),
    watch: Watch = iter,
) -> Pieces:
    findings = Findings()
    return PartWriter(folder, given, findings).write(read_lineages(lineages, given, findings, forced, named, watch))


@dataclass
class _Stretch:
    """Consecutive pieces, or consecutive conversations."""

    of: Pieces
    start: int
    stop: int


def _in_order(lineages: Sequence[Lineage], at_hand: list[Kept]) -> list[_Stretch]:
    places: dict[object, tuple[Pieces, int]] = {}
    for kept in at_hand:
        for position in np.flatnonzero(kept.mask).tolist():
            piece = kept.of.pieces[position]
            places[piece.files or piece.held_by] = kept.of, position
    stretches: list[_Stretch] = []
    for name in (*lineages, *sorted(name for name in places if isinstance(name, str))):
        pieces, position = places[name]
        if stretches and stretches[-1].of is pieces and stretches[-1].stop == position:
            stretches[-1].stop += 1
        else:
            stretches.append(_Stretch(pieces, position, position + 1))
    return stretches


def _joined(stretches: list[_Stretch], folder: Path, apart: Path | None) -> Pieces:
    whole = Pieces(folder)
    ties, ranges = [whole.ties], list[_Stretch]()  # ranges of conversations
    for stretch in stretches:
        pieces = stretch.of
        whole.pieces += pieces.pieces[stretch.start : stretch.stop]
        ties.append(pieces.ties[pieces.first_tie[stretch.start] : pieces.first_tie[stretch.stop]])
        start, stop = pieces.first_conversation[[stretch.start, stretch.stop]].tolist()
        # A change that gave no conversation, as that of a file which is no log, must not cut a part in two.
        if ranges and ranges[-1].of is pieces and ranges[-1].stop == start:
            ranges[-1].stop = stop
        elif start < stop:
            ranges.append(_Stretch(pieces, start, stop))
    whole.ties = np.concatenate(ties)
    contents = (excerpts(found.of.folder, found.of.parts, found.start, found.stop) for found in ranges)
    whole.parts = assemble(folder, (excerpt for found in contents for excerpt in found), apart)
    return whole
