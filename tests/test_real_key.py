"""The only test that reaches OpenRouter. It spends at most US$ 0.05, and only when asked."""

import os

import pytest


@pytest.mark.skipif(os.environ.get("JEVBENCH_SMOKE") != "1", reason="set JEVBENCH_SMOKE=1 and OPENROUTER_API_KEY")
def test_jev_answers_five_steps_of_the_demo(cli):
    found = cli("replay", "--router", "jev", "--limite", 5, "--teto-usd", 0.05, "--json")
    assert found.row("requests", status="ok")["value"] == 5
    assert 0 < found.json["spend"]["usd"] <= 0.05
