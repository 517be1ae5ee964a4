"""The free routers on one table, each learned once."""

from jevbench.routers.answers import Answers
from jevbench.routers.free import FREE_ROUTERS, Learned
from jevbench.routers.local import Local
from jevbench.routers.protocol import Replay, Track, untracked
from jevbench.routers.replaying import learn_or_recall, predict
from jevbench.snapshot.store import Snapshot
from jevbench.snapshot.table import Table
from jevbench.state.variants import Variant

BUILT_IN = {name: router.meaning for name, router in FREE_ROUTERS.items()}


def learn(router: str, replay: Replay) -> tuple[Learned, Answers]:
    """The router fitted on all of tuning, and answers to every scored step: out of fold on tuning."""
    kind = FREE_ROUTERS[router]
    if issubclass(kind, Local):  # its replay needs data libraries, so it is no part of the class
        return learn_or_recall(replay)
    return kind.learn(replay)


def answers_of(router: Learned, replay: Replay) -> Answers:
    """Answers every scored step, learning nothing from them."""
    if isinstance(router, Local):
        return predict(replay, [router] * (replay.table.n_folds + 1)).as_answers(replay.variant.name)
    return router.answers(replay)


class BuiltIn:
    def __init__(self, snapshot: Snapshot, table: Table, track: Track = untracked) -> None:
        self._snapshot, self._table, self._track = snapshot, table, track
        self._known: dict[tuple[str, Variant], tuple[Learned, Answers]] = {}

    def answers(self, router: str, variant: Variant) -> Answers:
        """For every scored step: out of fold on tuning, and from all of tuning elsewhere."""
        return self._learn(router, variant)[1]

    def learned(self, router: str, variant: Variant) -> Learned:
        """The router as fitted on all of tuning, ready to export."""
        return self._learn(router, variant)[0]

    def _learn(self, router: str, variant: Variant) -> tuple[Learned, Answers]:
        if (router, variant) not in self._known:
            replay = Replay(self._snapshot, self._table, variant, self._table.catalogs.toolsets, self._track)
            self._known[router, variant] = learn(router, replay)
        return self._known[router, variant]
