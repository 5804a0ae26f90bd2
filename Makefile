# Every target sets up .venv first, and again only when the dependencies change.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PRESET ?= pool-quick
OUT ?= runs/$(PRESET)

.PHONY: replicate test lint verify bench docs

replicate: $(VENV)/.core
	$(BIN)/gatescope replicate --preset $(PRESET) --out $(OUT)

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: lint test
	$(BIN)/pytest -m full --numprocesses 2 --durations 3

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks --write-docs

docs: $(VENV)/.core
	$(BIN)/python -m doctools

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --editable ".[dev,lens,cluster]"
	touch $@
