# Every target installs what it needs into .venv. Python 3.11 or newer and make are enough.

PYTHON ?= python3
BIN := .venv/bin
# Where Python may not cache bytecode, every process would compile its imports again.
INSTALL := $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python \
	--constraints constraints.txt --editable . $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)

# The demo needs another provider's SDK only when that provider is configured, and so for otel.
DEMO_EXTRAS := local console notify \
	$(if $(ANTHROPIC_API_KEY)$(ANTHROPIC_AUTH_TOKEN)$(ANTHROPIC_BASE_URL),anthropic) \
	$(if $(GOOGLE_API_KEY)$(GEMINI_API_KEY)$(GOOGLE_GEMINI_BASE_URL),google) \
	$(foreach cloud,azure bedrock vertex,$(if $(filter $(cloud)%,$(AGENTTURN_MODEL)),$(cloud))) \
	$(if $(filter OTEL_EXPORTER_OTLP_%,$(.VARIABLES)),otel)

# Each process takes whole files, whose tests share fixtures. What they start shares its bytecode.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --dist loadfile --no-loadscope-reorder
QUICK := tests/agents tests/contract tests/models tests/workflows/test_basics.py \
	tests/workflows/test_approvals.py tests/compatibility/test_interfaces.py

.PHONY: demo test quick pytest snapshots lint docs chaos races undo-sweep deferred-sweep mcp-conformance replay-edits upgrades bench bench-peers constraints

demo: $(DEMO_EXTRAS:%=.venv/.extra-%)
	@$(BIN)/python demo.py

test:
	@$(MAKE) --no-print-directory --jobs 2 lint docs pytest

# For the edit loop: ruff, the tests of definitions and models, and the main paths of a turn.
quick: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(PYTEST) -n 2 $(QUICK)

# The tests often wait, so two cores take four processes. Each needs about 1.7 GB with its servers.
pytest: .venv/.dev
	$(BIN)/python -m tests.support.browser
	$(BIN)/python -m tests.support.npm
	$(BIN)/python -m tests.support.pgbouncer
	$(PYTEST) -n 4

# Writes tests/compatibility/snapshots anew, after a change to an interface that was meant.
snapshots: .venv/.dev
	$(BIN)/python -m tests.compatibility.interfaces

lint: .venv/.dev
	$(BIN)/python -m tests.support.biome lint --error-on-warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYRIGHT_PYTHON_IGNORE_WARNINGS=1 $(BIN)/pyright
	$(BIN)/lint-imports

# Builds the manual and its reference in site/, and fails on a broken link.
docs: .venv/.dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

# Races messages against a turn's ending with 200 seeds. `make test` runs the first few.
races: .venv/.dev
	RACES=200 $(BIN)/pytest -s --timeout 900 tests/workflows/steering/test_races.py

# Undoes 3,000 calls, and kills a worker before, during and after each of three undos.
undo-sweep: .venv/.dev
	UNDO_SWEEP=1 $(BIN)/pytest -s tests/activities/undo/test_durability.py -k "many_undos or killed"

# Keeps 2,000 deferred calls open on one worker, and then completes them.
deferred-sweep: .venv/.dev
	DEFERRED_TURNS=100 $(BIN)/pytest -s --timeout 1800 tests/activities/tools/deferred/test_many.py

# Runs the client scenarios of the MCP project's conformance suite. It needs Node.js 22.
mcp-conformance: .venv/.dev
	npm install --silent --engine-strict --prefix .venv/mcp-conformance \
		@modelcontextprotocol/conformance@0.2.0-alpha.12
	$(BIN)/python -m tests.mcp.conformance .venv/mcp-conformance/node_modules/.bin/conformance $(ARGS)

# Edits the workflow's commands in many small ways, and fails unless replay catches each.
replay-edits: .venv/.dev
	$(BIN)/python -m tests.compatibility.edits

# Upgrades from each release on each database, runs the programs in the previous release's docs,
# and follows the tutorial in an install from a wheel.
upgrades: .venv/.dev
	$(BIN)/python -m tests.support.browser
	UPGRADES=1 INSTALL_FROM=wheel $(PYTEST) -n 2 tests/compatibility/test_upgrade.py \
		tests/compatibility/released_docs.py tests/test_package.py

bench: .venv/.bench
	$(BIN)/python -m bench $(ARGS)

# Leaves 10,000 reminders pending, and watches the idle worker. ARGS="--count 500" is quicker.
bench-reminders: .venv/.bench
	$(BIN)/python -m bench.reminders $(ARGS)

bench-peers: .venv/.bench
	$(BIN)/python -m bench.peers $(ARGS)

# Pins new dependencies and keeps the other pins. `make constraints ARGS=--upgrade` renews all.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 \
		--no-header --no-annotate --all-extras --group dev --group bench \
		--output-file constraints.txt $(ARGS) pyproject.toml

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"AgentTurn needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/.extra-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --requirements pyproject.toml --extra $*
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --requirements pyproject.toml --all-extras --group dev
	@touch $@

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --requirements pyproject.toml --extra local --extra postgres --group bench
	@touch $@
