"""What a log cannot show. A forecast is made under each set, and its range is the span of the results."""

from dataclasses import dataclass
from enum import Enum, auto

LEAST, USUAL, MOST = range(3)
SIZE_ERROR = 0.15  # of a count of tokens that is estimated from bytes


class Finds(Enum):
    """Which of a run's later needs one search meets as well."""

    NOTHING = auto()
    LOOKALIKES = auto()  # those among the best matches for the name that it looks for
    SIBLINGS = auto()  # the next ones from that server


@dataclass(frozen=True)
class Assumptions:
    unknown_definition_tokens: float = 300
    built_in_size: int = USUAL  # of a client's own tool, among those measured, where the log gives none
    definition_scale: float = 1.0  # a tokenizer's count against our estimate
    calls_per_miss: float = 1.0  # with the whole catalog, after a menu lacked the tool
    searches_per_need: float = 1.0  # over 1 where searches fail and are tried again
    other_steps_per_search: float = 0.0
    search_finds: Finds = Finds.LOOKALIKES
    rounding_loss: int = USUAL  # to a cache's intervals, among the sizes that a changed prompt may have
    few_hits: bool = False  # a cache hit that the log cannot confirm often fails


EXPECTED = Assumptions()
FAVOURABLE = Assumptions(
    unknown_definition_tokens=1000,
    built_in_size=MOST,
    definition_scale=1 + SIZE_ERROR,
    search_finds=Finds.SIBLINGS,
    rounding_loss=LEAST,
)
# In the one real pair of logs with search off and on, 1.3 searches a run came with 1.5 other steps.
UNFAVOURABLE = Assumptions(
    unknown_definition_tokens=60,
    built_in_size=LEAST,
    definition_scale=1 - SIZE_ERROR,
    calls_per_miss=3,
    searches_per_need=1.2,
    other_steps_per_search=1.15,
    search_finds=Finds.NOTHING,
    rounding_loss=MOST,
)
# Apart from UNFAVOURABLE, because a cold cache makes the levers on tools look better.
COLD = Assumptions(few_hits=True)
EVERY_SET = (EXPECTED, UNFAVOURABLE, FAVOURABLE, COLD)
