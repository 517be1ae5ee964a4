PYTHON ?= python3
BIN := .venv/bin
PRODUCT := .venv/product
READY := .venv/ready
INSTALL := -m pip install --quiet --constraint

.PHONY: setup frameworks demo test lint soak bench figures generated install-check

setup: $(READY)

$(PRODUCT): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) constraints.txt --editable .
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) constraints.txt --editable '.[dev]'
	touch $@ $(PRODUCT)

frameworks: .venv/frameworks .venv-proxy/ready

.venv/frameworks: $(READY) constraints-frameworks.txt
	$(BIN)/python $(INSTALL) constraints.txt --constraint constraints-frameworks.txt --editable '.[dev-frameworks]'
	touch $@

# LiteLLM's proxy pins an older polars and rich, so it has an environment of its own, and is installed second.
.venv-proxy/ready: pyproject.toml constraints.txt constraints-proxy.txt
	$(PYTHON) -m venv --clear .venv-proxy
	.venv-proxy/bin/python $(INSTALL) constraints.txt --no-compile --editable .
	.venv-proxy/bin/python $(INSTALL) constraints-proxy.txt --no-warn-conflicts 'litellm[proxy]'
	touch $@

demo: $(PRODUCT)
	$(BIN)/jevbench report demo --full

test: $(READY)
	$(BIN)/python -m pytest -q -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: $(READY)
	JEVBENCH_TRIALS=200 $(BIN)/python -m pytest -q -n auto tests/test_spend_trials.py tests/test_snapshot_trials.py tests/test_incremental.py

bench: $(READY)
	$(BIN)/python -m benchmarks.speed $(ARGS)

figures: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.figures $(ARGS)

generated: $(READY)
	$(BIN)/python -m benchmarks.generated

install-check: $(READY)
	PYTHON=$(BIN)/python bash .ci/install-check
