PYTHON ?= python3
BIN := .venv/bin
COMPILE ?= --compile-bytecode
INSTALL := $(BIN)/uv pip install --quiet $(COMPILE) --python $(BIN)/python --constraint constraints.txt
# It turns fsync off, which no test needs.
NO_FSYNC := $(shell command -v eatmydata)
TASK := Count the clients with a balance above 1000 and email the number to ivan@example.com
PEER_VERSION := 1.7.1
PEER := build/langchain-$(PEER_VERSION)
PEER_TESTS ?= tests/unit_tests/agents
# Set it empty to test LangChain's own create_agent.
PEER_SWAP ?= -p swap_create_agent

.PHONY: install install-all demo test lint tasks cost peer-suite reference constraints

install: .venv/installed

install-all: .venv/installed-all

demo: .venv/installed
	rm -f outbox/*.eml
	$(BIN)/thinkact run "$(TASK)" --data examples/clients.csv --outbox outbox --yes
	@cat outbox/*.eml

test: .venv/installed-dev
	$(NO_FSYNC) $(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tasks: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks.tasks --data "$(DATA)" $(OPTIONS)

cost: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks.cost $(OPTIONS)

peer-suite: $(PEER)/installed
	cd $(PEER) && PYTHONPATH="$(CURDIR)/benchmarks/peer_suite" .venv/bin/pytest $(PEER_SWAP) \
		--override-ini addopts= --quiet --tb=line --snapshot-warn-unused \
		--disable-socket --allow-unix-socket $(OPTIONS) $(PEER_TESTS)

reference: .venv/installed-dev
	$(BIN)/python -m tests.docs.reference

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --extra benchmarks --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	touch $@ .venv/installed

# LangChain's tests, in an environment of their own, since their pytest plugins would act on ours.
$(PEER)/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/pip download --quiet --no-deps --no-binary langchain --dest build langchain==$(PEER_VERSION)
	tar -xzf $(PEER).tar.gz -C build $(notdir $(PEER))/tests $(notdir $(PEER))/pyproject.toml
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PEER)/.venv
	$(BIN)/uv pip install --quiet --python $(PEER)/.venv/bin/python --constraint constraints.txt \
		--editable . langchain==$(PEER_VERSION) langchain-tests blockbuster pytest-mock
	touch $@
