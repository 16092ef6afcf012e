PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install -c constraints.txt -e

.PHONY: bench demo paper test

demo: .venv/.installed
	$(BIN)/mosaic demo --out runs/demo --overwrite

bench: .venv/.installed-dev
	$(BIN)/python -m compileall -q mosaic mosaic_shared client server  # as pip does on installing
	$(BIN)/python -m benchmarks.peers $(ARGS)

paper: .venv/.installed-dev
	$(BIN)/python -m benchmarks.paper $(if $(DATA),--data $(DATA)) $(ARGS)

test: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 3  # one more than the cores, as the network tests mostly wait

# Keyed on pip, which arrives last, so that an interrupted creation is retried.
$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]"
	touch .venv/.installed $@
