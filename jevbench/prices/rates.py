"""A price, as it is stored in prices.json and in router files."""

from msgspec import Struct


class Cache(Struct, frozen=True):
    """A prefix cache. Its prices are multiples of the input price."""

    read: float
    write: float = 1.0
    write_1h: float | None = None
    minimum: int = 1024
    lifetime: float = 300
    automatic: bool = True
    title: str = ""
    long_lifetime: float = 3600  # bought by `write_1h`
    long_renews: bool = True  # whether a read restarts the long lifetime, as it does the short one
    lookback: int | None = None  # how many blocks before a breakpoint an entry is looked for
    interval: int | None = None  # in tokens, where entries are made at every multiple of it and not at breakpoints


class LongContext(Struct, frozen=True):
    """The rates of a whole call whose prompt has over `above` tokens. Cache prices stay the same multiples."""

    above: int
    input: float
    output: float


class Price(Struct, frozen=True):
    """US dollars per million tokens."""

    input: float
    output: float
    cache: Cache | None = None
    long_context: tuple[LongContext, ...] = ()  # by rising `above`

    def of(self, input_tokens: float, output_tokens: float) -> float:
        """Dollars at the short rates, with no cache. For one call that may be long, see `for_prompt`."""
        return (input_tokens * self.input + output_tokens * self.output) / 1e6

    def for_prompt(self, tokens: float) -> "Price":
        """The rates of one call whose prompt is this long."""
        for rates in reversed(self.long_context):
            if tokens > rates.above:
                return Price(rates.input, rates.output, self.cache)
        return self

    def scaled(self, by_input: float, by_output: float) -> "Price":
        long_context = tuple(
            LongContext(rates.above, _tidy(rates.input * by_input), _tidy(rates.output * by_output))
            for rates in self.long_context
        )
        return Price(_tidy(self.input * by_input), _tidy(self.output * by_output), self.cache, long_context)

    def rebased(self, old: "Price", new: "Price") -> "Price":
        """These rates, which go with the standard price `old`, moved in proportion to go with `new`."""
        return self.scaled(multiple(new.input, old.input), multiple(new.output, old.output))


def multiple(rate: float, base: float) -> float:
    return rate / base if base else 1.0


def cache_multiples(input_price: float, *rates: float | None) -> dict[str, float]:
    """Dollar prices of a read, a write and a long-lived write, as fields of `Cache`. Unknown ones are left out."""
    named = zip(("read", "write", "write_1h"), rates, strict=False)
    return {name: _tidy(rate / input_price) for name, rate in named if rate is not None and input_price}


def _tidy(figure: float) -> float:
    return round(figure, 9)  # so that 0.3 / 3 is 0.1
