"""From bytes to tokens: each model family's usual rates, refitted to the log's own usage where it has some."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jevbench.abilities import Abilities
from jevbench.arrays import Bools, Floats, Ints, slim, take
from jevbench.snapshot.table import Table

_PLAUSIBLE = (0.6, 1.6)  # a fit further than this from the family's rate has counted something else, such as images
_FEWEST_SAMPLES = 3
_LEAST_GROWTH = 400  # characters; in less, the markup around a message outweighs it


@dataclass(frozen=True)
class TokenRates:
    """Tokens a byte, for each step."""

    definitions: Floats
    prose: Floats  # the system prompt and the first request
    history: Floats  # replies and tool results


def fit_rates(table: Table, abilities: Sequence[Abilities], recorded: Bools, definition_bytes: Floats) -> TokenRates:
    """`abilities` has one entry a model, and `definition_bytes` one a step: NaN unless all are known and loaded.

    History is fitted to how much each prompt grew. Definitions are fitted to what the text leaves of a run's first
    prompt, and only where the log holds the system prompt too. Each fit is a median, by model.
    """
    usage = table.usage
    prose = 1 / np.array([model.text_bytes_per_token for model in abilities])
    usual = 1 / np.array([model.definition_bytes_per_token for model in abilities])

    growth = np.diff(usage.history_chars, prepend=0)
    extends = recorded & np.roll(recorded, 1) & ~table.opens_execution & (growth >= _LEAST_GROWTH)
    history = _refitted(prose, usage.model, np.diff(usage.input_tokens, prepend=0), growth, extends)

    text = (usage.system_chars + usage.history_chars) * prose[usage.model]
    opens = recorded & table.opens_execution & (usage.system_chars > 0) & (definition_bytes > 0)
    definitions = _refitted(usual, usage.model, usage.input_tokens - text, definition_bytes, opens)
    return TokenRates(*(take(slim(by_model), usage.model) for by_model in (definitions, prose, history)))


def with_one_rate(rates: TokenRates, table: Table, opens: Bools, definition_bytes: Floats) -> TokenRates:
    """A client's first prompt is nearly all prose, its definitions included, so one rate is fitted to the whole.

    `definition_bytes` is NaN at any step that is no client's, or whose loaded definitions are not all known.
    """
    usage = table.usage
    size = definition_bytes + usage.system_chars + usage.history_chars + usage.injected_chars
    among = opens & (usage.system_chars > 0) & (definition_bytes > 0)
    usual = np.zeros(len(table.models))
    usual[usage.model] = rates.prose
    fitted = _refitted(usual, usage.model, usage.input_tokens, size, among)[usage.model]
    is_fitted = (fitted != rates.prose) & ~np.isnan(definition_bytes)
    return replace(
        rates,
        definitions=np.where(is_fitted, fitted, rates.definitions),
        prose=np.where(is_fitted, fitted, rates.prose),
    )


def _refitted(usual: Floats, model: Ints, tokens: Floats, size: Floats, among: Bools) -> Floats:
    fitted = medians(tokens[among] / size[among], model[among], len(usual))
    enough = np.bincount(model[among], minlength=len(usual)) >= _FEWEST_SAMPLES
    return np.where(enough & (fitted >= _PLAUSIBLE[0] * usual) & (fitted <= _PLAUSIBLE[1] * usual), fitted, usual)


def medians(values: Floats, key: Ints, n_keys: int) -> Floats:
    """The median for each key, the lower of two middle values; NaN for a key with none."""
    counts = np.bincount(key, minlength=n_keys)
    by_value = np.argsort(values)
    small_keys = key.astype(np.min_scalar_type(n_keys))  # numpy sorts those in linear time
    ordered = np.append(values[by_value[np.argsort(small_keys[by_value], kind="stable")]], np.nan)
    return ordered[np.where(counts > 0, np.cumsum(counts) - counts + (counts - 1) // 2, -1)]
