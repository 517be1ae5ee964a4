from typing import Annotated

from jevbench.cli.options import (
    Ceiling,
    ChatEndpoint,
    Concurrency,
    Estimate,
    Gate,
    KeyFile,
    MaxTokens,
    OnlyReport,
    Output,
    PolicyName,
    Pricing,
    Routing,
    Scope,
    Source,
    Targets,
    VariantName,
    option,
)
from jevbench.errors import GateFailed, UsageError


def shadow(
    source: Source,
    scope: Scope,
    routing: Routing,
    targets: Targets,
    pricing: Pricing,
    output: Output,
    policy: PolicyName = None,
    variant: VariantName = None,
    size: Annotated[int, option("--sample", "--limite", help="Steps to ask about.", metavar="N", min=1)] = 390,
    chat_endpoint: ChatEndpoint = None,
    key_file: KeyFile = None,
    max_tokens: MaxTokens = 1024,
    concurrency: Concurrency = 16,
    ceiling: Ceiling = 1.0,
    estimate: Estimate = False,
    only_report: OnlyReport = False,
    gate: Gate = False,
) -> None:
    """Ask the chat model again from recorded steps, with and without the menu.

    No tool runs. This sends the log's messages, masked, and costs money.

    \b
    Examples:
      jevbench shadow --router local --policy P5 --estimar
      jevbench shadow logs/ --router router.json --chat-model openai/gpt-4.1 --teto-usd 10
    """
    from jevbench.cli.console import check_output, conclude, show, suggest
    from jevbench.cli.shadowing import Shadowing
    from jevbench.cli.workbench import Workbench
    from jevbench.live.report import shadow_report
    from jevbench.live.shadow import require_schemas, sample
    from jevbench.providers.endpoint import chat_endpoint as endpoint_at
    from jevbench.report.document import Text
    from jevbench.report.sheet import Sheet

    check_output(output)
    bench = Workbench(source, scope, routing, targets)
    bench.announce()
    table, endpoint = bench.table, endpoint_at(chat_endpoint)
    require_schemas(table)
    logged = {table.models[number] for number in table.usage.model.tolist()}
    model = pricing.chat_model or (logged.pop() if len(logged) == 1 else "")
    if not model or (endpoint.is_openrouter and "/" not in model and not estimate):
        raise UsageError("Name the chat model as its server does, such as --chat-model anthropic/claude-haiku-4.5.")
    pair, _ = bench.pair(variant, policy, pricing)
    menus = bench.study.menus(pair.answers, pair.policy)
    test = Shadowing(bench, menus, sample(table, menus, size), endpoint, model, max_tokens)

    document = bench.begin("shadow")
    document.add(Text(f"Menus of {pair.name}, on {len(test.steps):,} steps of {bench.manifest.name}, with {model}."))
    if estimate:
        test.estimate(document, pricing, ceiling, concurrency)
        show(document, output)
        return suggest("the same command without --estimar")
    stop = None if only_report else test.ask(pricing, key_file, ceiling, concurrency)
    sheet = Sheet(document, bench.study).about(pair.answers, policy=pair.policy, rule="equivalence", chat_model=model)
    decision = shadow_report(sheet, test.steps, test.replies(document), targets.min_coverage)
    conclude(document, output, stop)
    if gate and decision != "pass":
        raise GateFailed(f"The gate failed: the shadow test gave {decision}.")
    return suggest("jevbench vivo --estimar, for whole tasks")
