"""Hands each file to the reader of its format."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import msgspec

from jevbench.errors import JevbenchError
from jevbench.model import Conversation, Toolset
from jevbench.shell import class_of_call
from jevbench.sources.ancestry import Lineage, Origin, lineages_of
from jevbench.sources.files import LogFile, NoLog
from jevbench.sources.findings import Findings
from jevbench.sources.formats import format_named, format_of
from jevbench.sources.impossible import drop_impossible
from jevbench.sources.log_format import Format, Reader
from jevbench.sources.stamps import SIDE_SUFFIX
from jevbench.sources.user_catalogs import UserCatalogs
from jevbench.sources.workers import Workers

Watch = Callable[[list[str]], Iterable[str]]
_Packed = tuple[str | None, bytes, list[Toolset | None]]
_Opened = tuple[Format | None, Iterable[Conversation]]

_decode_packed = msgspec.msgpack.Decoder(tuple[list[Conversation], Findings]).decode


@dataclass
class Batch:
    """What one lineage of files gave, or what one `Reader` held back until the end."""

    files: Lineage  # empty for what was held back
    conversations: Iterable[Conversation]
    readers: set[str] = field(default_factory=set)  # that hold something of these files, or that held this back


class LogReader:
    """Reads any of these files. Close it to end its workers."""

    def __init__(
        self, sizes: Mapping[str, int], named: Collection[str], catalogs: UserCatalogs, forced: str | None = None
    ) -> None:
        """A file that is `named` on its own must be a log. `forced` is the format of all."""
        self._named, self._catalogs, self._forced = named, catalogs, forced
        self._workers = Workers(sizes)

    def close(self) -> None:
        self._workers.close()

    def origins(self, paths: list[str]) -> dict[str, Origin | None]:
        glance = partial(_origin_of, forced=self._forced)
        return {
            path: (ready or glance(path))[0]
            for path, ready in zip(paths, self._workers.map(glance, paths), strict=True)
        }

    def read(self, lineages: Sequence[Lineage], findings: Findings, watch: Watch = iter) -> Iterator[Batch]:
        """Take all of a batch's conversations before its `readers`, and before the next batch."""
        reading, paths = _Reading(self._catalogs, findings, self._forced), list(chain.from_iterable(lineages))
        read_ahead = self._workers.map(partial(_read_alone, catalogs=self._catalogs, forced=self._forced), paths)

        def opened(path: str, ready: _Packed | None) -> _Opened:
            if ready and path not in self._named:
                return _unpack(ready, findings)
            return reading.open(path, named=path in self._named)

        files = map(opened, watch(paths), read_ahead)
        for lineage in lineages:
            reading.holders = set()
            yield Batch(lineage, _settled(islice(files, len(lineage)), findings), reading.holders)
        next(files, None)  # lets `watch` see the end
        yield from reading.finish()


def read_logs(
    files: Mapping[Path, bool], catalogs: UserCatalogs, findings: Findings, forced: str | None = None
) -> Iterator[Conversation]:
    """Conversations from files, each with whether it was named on its own, for a caller that stores nothing."""
    sizes = {str(path): path.stat().st_size for path in files}
    named = {str(path) for path in files if files[path]}
    with closing(LogReader(sizes, named, catalogs, forced)) as reader:
        for found in reader.read(lineages_of(reader.origins(list(sizes)), sizes), findings):
            yield from found.conversations


def _settled(lineage: Iterable[_Opened], findings: Findings) -> Iterator[Conversation]:
    for known, files in groupby(lineage, key=itemgetter(0)):
        conversations = chain.from_iterable(map(itemgetter(1), files))
        yield from known.settle(conversations, findings) if known and known.settle else conversations


def _origin_of(path: str, forced: str | None) -> tuple[Origin | None]:
    """In a tuple, to tell a file with no origin from one that the workers left."""
    if path.endswith(SIDE_SUFFIX):
        return (None,)
    file, known = LogFile(Path(path), Findings(), glance=True), format_named(forced) if forced else None
    try:
        known = known or format_of(file)
        return (known.origin(file) if known.origin else None,)
    except (NoLog, JevbenchError):  # reading the file will say what is wrong with it
        return (None,)


class _Reading:
    def __init__(self, catalogs: UserCatalogs, findings: Findings, forced: str | None) -> None:
        self._catalogs, self._findings, self._forced_name = catalogs, findings, forced
        self._forced = format_named(forced) if forced else None
        self._readers: dict[str, Reader] = {}
        self.holders: set[str] = set()  # gains the name of each reader that holds something back

    def open(self, path: str, named: bool) -> _Opened:
        """A file's format, and its conversations, which are read as they are asked for."""
        file = LogFile(Path(path), self._findings)
        with self._explained(file, named):
            known = self._forced or format_of(file)
            return known, self._read(known, file, named)
        return None, ()

    def _read(self, known: Format, file: LogFile, named: bool) -> Iterator[Conversation]:
        with self._explained(file, named):
            yield from map(self._completed, self._conversations(known, file))
            file.account_for_damage()
            name = self._forced_name or known.name
            self._findings.formats[name] = self._findings.formats.get(name, 0) + 1

    @contextmanager
    def _explained(self, file: LogFile, named: bool) -> Iterator[None]:
        try:
            yield
        except NoLog as reason:
            if named:
                raise JevbenchError(
                    f"{file.path} cannot be read as a log: {reason}. docs/log-formats.md lists the formats."
                ) from None
            self._findings.skip("files that are no logs", f"{file.path} ({reason})")
        except RecursionError:
            raise JevbenchError(f"{file.path} holds a record that is nested too deeply. Remove that record.") from None

    def finish(self) -> Iterator[Batch]:
        for name, reader in sorted(self._readers.items()):
            conversations = map(self._completed, reader.finish())
            if reader.held:
                yield Batch((), conversations, {name})
            else:
                assert not list(conversations), f"{name} held something back without counting it"

    def _conversations(self, known: Format, file: LogFile) -> Iterator[Conversation]:
        if known.read:
            yield from known.read(file, self._catalogs.family(known.family))
            return
        assert known.reader, f"{known.name} has neither `read` nor `reader`"
        name = known.reader.__name__
        if name not in self._readers:
            self._readers[name] = known.reader(self._findings)
        reader = self._readers[name]
        held_before = reader.held
        yield from reader.read(file)
        if reader.held > held_before:
            self.holders.add(name)

    def _completed(self, conversation: Conversation) -> Conversation:
        drop_impossible(conversation, self._findings)
        shells = self._catalogs.family(conversation.family).shells
        for step in conversation.steps if shells else ():
            for call in step.calls:
                if call.tool in shells:
                    call.shell_class = class_of_call(call.arguments, shells[call.tool])
        return conversation


def _read_alone(path: str, catalogs: UserCatalogs, forced: str | None) -> _Packed | None:
    """None for a file that the importing process must read itself, as it may carry on another's conversations."""
    findings = Findings()
    known, found = _Reading(catalogs, findings, forced).open(path, named=False)
    if known and not known.read:
        return None
    conversations = list(found)
    # MessagePack is three times as fast as pickle, but only pickle sends a shared list of tools once.
    steps = [step for conversation in conversations for step in conversation.steps]
    toolsets = [step.tools for step in steps]
    for step in steps:
        step.tools = None
    return known.name if known else None, msgspec.msgpack.encode((conversations, findings)), toolsets


def _unpack(packed: _Packed, findings: Findings) -> _Opened:
    name, data, toolsets = packed
    conversations, its_findings = _decode_packed(data)
    findings.absorb(its_findings)
    for step, tools in zip((step for found in conversations for step in found.steps), toolsets, strict=True):
        step.tools = tools
    return format_named(name) if name else None, conversations
