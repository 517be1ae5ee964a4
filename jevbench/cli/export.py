from pathlib import Path
from typing import Annotated

from jevbench.cli.hints import flags, same_data
from jevbench.cli.options import PolicyName, Pricing, Routing, Scope, Source, Targets, VariantName, option
from jevbench.errors import JevbenchError, UsageError


def export(
    source: Source,
    scope: Scope,
    routing: Routing,
    targets: Targets,
    pricing: Pricing,
    path: Annotated[Path, option("--output", "-o", help="Where to write it.", metavar="FILE")] = Path("router.json"),
    policy: PolicyName = None,
    variant: VariantName = None,
    plain: Annotated[bool, option("--plain", help="With P7: only the list of tools, as JSON.")] = False,
) -> None:
    """Write the verdict's router and policy, or a named pair, for Router.load.

    \b
    Examples:
      jevbench export --output router.json
      jevbench export --router local --policy P5 --output router.json
      jevbench export --policy P7 --plain --output tools.json
    """
    import msgspec

    from jevbench.cli.console import notice, suggest
    from jevbench.cli.workbench import Workbench
    from jevbench.prices import PriceBook
    from jevbench.report import numbers
    from jevbench.runtime.export import allowlists, freeze
    from jevbench.runtime.router import MAX_REQUEST_TOKENS
    from jevbench.storage import refuse_inside_git, write_private

    bench = Workbench(source, scope, routing, targets)
    if bench.file:
        raise UsageError("That router is exported already. Give --router jev, local, markov or previous.")
    pair, overview = bench.pair(variant, policy or ("P7" if plain else None), pricing)
    if plain and pair.policy != "P7":
        raise UsageError("Only P7 is a plain list of tools. Drop --plain, or give --policy P7.")
    if overview and overview.verdict.decision != "route":
        raise JevbenchError(
            f"The verdict on {bench.manifest.name} is {overview.verdict.decision}, so it names no router. To export "
            f"the best one on tuning anyway: --router {pair.answers.router} --policy {pair.policy}."
        )
    answers, study = pair.answers, bench.study
    bench.announce()
    if plain:
        lists = allowlists(study, answers)
        write_private(
            path, msgspec.json.format(msgspec.json.encode(next(iter(lists.values())) if len(lists) == 1 else lists))
        )
        notice(f"Wrote the allowlist of {numbers.some(list(lists))} to {path}.")
        return suggest("give the agent only those tools")

    price = PriceBook(pricing.price or ()).find_named(answers.model) if answers.model else None
    file = freeze(bench.view, study, bench.built_in, answers, pair.policy, price)
    if file.router == "local" and not bench.manifest.synthetic:
        refuse_inside_git(path)
    write_private(path, msgspec.json.encode(file) + b"\n")
    agents = numbers.some(list(file.habits))
    notice(f"Wrote {pair.name}, from {bench.manifest.name}, to {path}. It knows the agents: {agents}.")
    notice(f"In your agent: from jevbench import Router; router = Router.load({str(path)!r})")
    if file.router == "local":
        notice("The file holds words from the logs, as its vocabulary. Keep it as private as they are.")
    if answers.tokens is not None and (large := int((answers.tokens > MAX_REQUEST_TOKENS).sum())):
        notice(
            f"{large:,} measured requests were over {MAX_REQUEST_TOKENS:,} tokens; at run time those get every tool."
        )
    return suggest(f"jevbench shadow{same_data(source, scope, pricing)}{flags({'--router': [path]})} --estimar")
