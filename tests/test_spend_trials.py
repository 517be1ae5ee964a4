"""Random ceilings, concurrency, faults and kills, with two processes on one ledger. `make soak` runs 200."""

import json
import os
import random
from collections import Counter

import pytest

from benchmarks.server import Scripted, error
from tests.helpers import spawn, wait_until
from tests.test_paying import figures

FAULTS = [
    error(429),
    error(500),
    error(503, status=200),
    Scripted(drop=True),
    Scripted(edit=lambda r: r["usage"].pop("cost")),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("JEVBENCH_TRIALS", "4"))))
def test_the_bill_never_passes_the_ceiling_and_the_report_is_the_same(cli, server, log, seed):
    rng = random.Random(seed)
    command = [
        "analise",
        log,
        "--variante",
        "escopo",
        "--metade",
        "ambas",
        "--endpoint",
        server.decisions_url,
        "--json",
    ]
    clean = figures(cli(*command, "--saida-dir", "clean"))
    whole_bill, distinct = server.bill, len(server.requests)
    server.charges.clear()
    server.requests.clear()

    ceiling, fault_rate, kills = whole_bill * rng.uniform(0.1, 1.5), rng.choice([0, 0.1, 0.3]), rng.random() < 0.5
    concurrency, kill_after = [rng.choice([1, 4, 32]) for _ in range(2)], rng.randint(1, distinct)
    server.latency = rng.choice([0.001, 0.02])
    server.hook = lambda _: rng.choice(FAULTS) if rng.random() < fault_rate else None
    processes = [
        spawn(*command[:-1], "--teto-usd", ceiling, "--concurrency", limit, "--output", f"{n}.md")
        for n, limit in enumerate(concurrency)
    ]
    if kills:
        wait_until(
            lambda: len(server.requests) >= kill_after or any(process.poll() is not None for process in processes)
        )
        processes[0].kill()
    for process in processes:
        _, complaint = process.communicate()
        assert process.returncode in (0, 3, -9), complaint
    assert server.bill <= ceiling

    server.hook, server.latency = (lambda _: None), 0
    resumed = figures(cli(*command))
    assert [row | {"value": pytest.approx(row["value"])} for row in resumed] == clean
    if not fault_rate:
        bought_again = sum(Counter(map(json.dumps, server.requests)).values()) - distinct
        assert bought_again <= (concurrency[0] if kills else 0)
