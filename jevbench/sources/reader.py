"""Hands each file to the reader of its format."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

from msgspec import Struct

from jevbench.errors import JevbenchError
from jevbench.model import Conversation
from jevbench.shell import class_of_call
from jevbench.sources.ancestry import Lineage, Origin, lineages_of
from jevbench.sources.files import LogFile, NoLog
from jevbench.sources.findings import Findings
from jevbench.sources.formats import format_named, format_of
from jevbench.sources.impossible import drop_impossible
from jevbench.sources.log_format import Format, Reader
from jevbench.sources.stamps import SIDE_SUFFIX
from jevbench.sources.user_catalogs import UserCatalogs

Watch = Callable[[list[str]], Iterable[str]]
_Opened = tuple[Format | None, Iterable[Conversation]]


@dataclass
class Batch:
    """What one lineage of files gave, or what one `Reader` held back until the end."""

    files: Lineage  # empty for what was held back
    conversations: Iterable[Conversation]
    readers: set[str] = field(default_factory=set)  # that hold something of these files, or that held this back


class Glance(Struct, array_like=True, gc=False):
    """What a file's first records tell."""

    origin: Origin | None = None
    stands_alone: bool = True  # else its conversations may carry on in files of any lineage


def glance_at(paths: Sequence[str], forced: str | None = None) -> list[Glance]:
    """`forced` is the format of all."""
    return [_glance(path, forced) for path in paths]


def read_lineages(
    lineages: Sequence[Lineage],
    catalogs: UserCatalogs,
    findings: Findings,
    forced: str | None = None,
    named: Collection[str] = (),
    watch: Watch = iter,
) -> Iterator[Batch]:
    """Take all of a batch's conversations before its `readers`, and before the next batch.

    A file that is `named` on its own must be a log.
    """
    reading = _Reading(catalogs, findings, forced)
    files = (reading.open(path, named=path in named) for path in watch(list(chain.from_iterable(lineages))))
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
    lineages = lineages_of({path: _glance(path, forced).origin for path in sizes}, sizes)
    for found in read_lineages(lineages, catalogs, findings, forced, named):
        yield from found.conversations


def _settled(lineage: Iterable[_Opened], findings: Findings) -> Iterator[Conversation]:
    for known, files in groupby(lineage, key=itemgetter(0)):
        conversations = chain.from_iterable(map(itemgetter(1), files))
        yield from known.settle(conversations, findings) if known and known.settle else conversations


def _glance(path: str, forced: str | None) -> Glance:
    if path.endswith(SIDE_SUFFIX):
        return Glance()
    file, known = LogFile(Path(path), Findings(), glance=True), format_named(forced) if forced else None
    try:
        known = known or format_of(file)
        return Glance(known.origin(file) if known.origin else None, stands_alone=known.read is not None)
    except (NoLog, JevbenchError) as error:  # reading the file will say what is wrong with it
        return Glance(stands_alone=isinstance(error, NoLog))
    finally:
        file.close()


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
        file.close()
        return None, ()

    def _read(self, known: Format, file: LogFile, named: bool) -> Iterator[Conversation]:
        with closing(file), self._explained(file, named):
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
