# Every target sets up .venv first, and again only when the dependencies change.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# On Linux, `cpu` saves the gigabytes of CUDA libraries that `cuda` brings.
TORCH ?= cpu
PRESET ?= short
OUT ?= runs/$(PRESET)

.PHONY: replicate test lint verify oldest bench docs

replicate: $(VENV)/.core
	$(BIN)/gatescope replicate --preset $(PRESET) --out $(OUT)

# The tests start many processes, and each would compile the source where Python keeps no bytecode.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: lint test
	$(BIN)/pytest -m full --numprocesses 2 --durations 3

# The tests, on the lowest version of each dependency that pyproject.toml allows, except PyTorch.
# Two are left out: they compare committed files to the last digit, which other versions change.
oldest:
	$(PYTHON) -m venv --clear build/oldest
	sh scripts/install-torch $(TORCH) build/oldest/bin/python
	grep -oE '"[a-z][][a-z-]*>=[0-9.]+' pyproject.toml | grep -vE 'torch|hatchling' \
		| sed -E 's/"//; s/\[.*\]//; s/>=/==/' > build/oldest/lowest.txt
	grep ^torch== constraints.txt >> build/oldest/lowest.txt
	build/oldest/bin/python -m pip install --quiet --constraint build/oldest/lowest.txt \
		--editable ".[dev,lens,cluster]"
	build/oldest/bin/pytest --numprocesses 2 --dist loadfile \
		-k "not (are_those_of_the_results or verdicts_follow_from_the_tables)"

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks --write-docs

docs: $(VENV)/.core
	$(BIN)/python -m doctools

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	sh scripts/install-torch $(TORCH) $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --editable ".[dev,lens,cluster]"
	touch $@
