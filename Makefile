PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt
TASK := Count the clients with a balance above 1000 and email the number to ivan@example.com

.PHONY: install install-all demo test lint tasks constraints

install: .venv/installed

install-all: .venv/installed
	$(INSTALL) --editable '.[all]'

demo: .venv/installed
	rm -f outbox/*.eml
	$(BIN)/thinkact run "$(TASK)" --data examples/clients.csv --outbox outbox --yes
	@cat outbox/*.eml

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tasks: .venv/installed
	$(INSTALL) --editable '.[benchmarks]'
	$(BIN)/python -m benchmarks.tasks --data "$(DATA)" $(OPTIONS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --extra benchmarks --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed
