"""What each integration adds to a model call: P8 with `local` and a log, against the same agent with no router."""

import gc
import time
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

import jevbench
from benchmarks.frameworks import KEY, MODELS
from benchmarks.frameworks.loop import run_async
from benchmarks.frameworks.plans import record
from benchmarks.provider import Provider, Task, Workload, generate, run_task
from benchmarks.timing import heading, row

SIZES = {"20 tools, 6 steps": (20, 1), "500 tools, 11 steps": (500, 2)}  # tools, and repeats of a task's steps
INTEGRATIONS = {
    "LangChain": ("langchain", "langchain"),
    "Agents SDK": ("openai_agents", "agents"),
    "Pydantic AI": ("pydantic_ai", "pydantic_ai"),
    "LiteLLM": ("litellm", "litellm"),
}
TURNS = 5


def through_litellm(workload: Workload, url: str, router: jevbench.Router | None) -> Callable[[Task], object]:
    """LiteLLM's own call, between the two hooks that the proxy runs. Its web server is in neither figure."""
    import litellm

    from jevbench.integrations.litellm import RouterHook

    hook, kind = router and RouterHook(router), SimpleNamespace(value="aresponses")

    async def call(body: Any) -> Any:
        body = body | {"litellm_call_id": "one", "api_base": f"{url}/v1", "api_key": KEY}
        reply = await litellm.aresponses(**await hook.async_pre_call_deployment_hook(body, kind) if hook else body)
        if hook:
            await hook.async_post_call_success_deployment_hook(body, reply, kind)
        return reply.model_dump(exclude_none=True)

    return lambda task: run_task(workload, task, "responses", MODELS["responses"], lambda body: run_async(call(body)))


def agent(module: str, workload: Workload, url: str, router: jevbench.Router | None) -> Callable[[Task], object]:
    if module == "litellm":
        return through_litellm(workload, url, router)
    driver = import_module(f"benchmarks.frameworks.{module}").Driver(workload, url, "responses", router)
    return lambda task: driver.run([task.prompt], "async")


def milliseconds_a_call(run: Callable[[Task], object], task: Task, provider: Provider) -> float:
    """This thread's CPU time, which leaves out the provider's."""
    provider.reset()
    gc.collect()  # or one side would pay for what the other left
    started = time.thread_time()
    run(task)
    assert provider.finished == [task.number] and not provider.refusals
    return 1000 * (time.thread_time() - started) / len(provider.exchanges)


def measure(size: str, tools: int, repeats: int) -> None:
    workload = generate(seed=1, tools=tools, tasks=41 + TURNS, kinds=2, surprise=0)
    past, tasks = workload.tasks[:40], [replace(task, steps=task.steps * repeats) for task in workload.tasks[40:]]
    analysis = jevbench.analyze(record(workload, past, Path(f"{tools}.jsonl")), router="local")
    file = analysis.export(f"{tools}.json", policy="P8")
    workload = replace(workload, tasks=tasks)
    with Provider(workload) as provider:
        for name, (module, package) in INTEGRATIONS.items():
            if not find_spec(package):
                print(f"| {name}: not installed; run `make frameworks` | | | | | | |")
                continue
            router = jevbench.Router.load(file, log="routed.jsonl")
            runs = [agent(module, workload, provider.url, chosen) for chosen in (router, None)]
            turns = [[milliseconds_a_call(run, task, provider) for run in runs] for task in tasks]
            del turns[0]  # which also imports modules, and reads the tools for the first time
            routed, bare = map(median, zip(*turns, strict=True))
            row(f"{name}, {size}: {routed - bare:+.1f} ms", routed, bare, None, unit="ms")


def integrations() -> None:
    heading("CPU time of a call to the Responses API with each integration, against the framework alone")
    for size, (tools, repeats) in SIZES.items():
        measure(size, tools, repeats)
