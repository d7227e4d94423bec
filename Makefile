PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint docs test-runtimes test-model torture overnight bench wheel pins

run: .venv/.installed  ## Start the hub. Pass flags with ARGS="--demo --port 9000".
	@exec $(BIN)/postbell up $(ARGS)

test: .venv/.installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 6 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed  ## Write the CLI and settings references from the code.
	$(BIN)/python docs/generate.py

CLIS ?= .runtimes
test-runtimes: .venv/.installed-dev  ## Drive the real agent CLIs, offline. Linux only.
	tests/runner/runtimes/install.sh $(CLIS)
	tests/runner/runtimes/offline.sh $(CLIS) $(BIN)/pytest tests/runner/runtimes -m real_runtime $(ARGS)

MODEL ?= ibm-granite/granite-4.0-350m
test-model: .venv/.installed-dev  ## Have a real small model work tasks through a hub.
	$(BIN)/python -m tests.model $(MODEL) $(if $(MODEL_URL),--url $(MODEL_URL)) $(ARGS)

torture: .venv/.installed-dev
	$(BIN)/python -m tests.torture $(ARGS)

overnight: .venv/.installed-dev  ## Leave a scripted team alone with a plan, break things, and judge the morning.
	$(BIN)/python -m tests.overnight $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

wheel: .venv/.installed-dev
	$(BIN)/python -m build --wheel --no-isolation

# soupsieve 3 needs Python 3.11.5, and Debian 12 has 3.11.2.
pins:  ## Resolve pyproject.toml afresh into constraints.txt.
	scratch=$$(mktemp -d) && $(PYTHON) -m venv $$scratch && $$scratch/bin/pip install --quiet '.[dev]' 'soupsieve<3' \
		&& $$scratch/bin/pip freeze --exclude postbell > constraints.txt && rm -r $$scratch

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Postbell needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Postbell into .venv"
	@$(PIP) --editable .
	@$(BIN)/python -m compileall -q src
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Postbell and its development tools into .venv"
	@$(PIP) --editable '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@ .venv/.installed
