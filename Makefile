PYTHON ?= python3
BIN := .venv/bin

# What `make lowest` tests: the commands, the proxy, the MCP server, the dashboard and whatever else calls a dependency.
DOORS := tests/cli tests/settings tests/lab/test_tune.py tests/lab/test_replay.py tests/upkeep/test_export.py \
	tests/proxy/test_mcp.py tests/proxy/test_bodies.py tests/proxy/test_windows.py tests/proxy/test_transparency.py \
	tests/dashboard/test_guard.py tests/dashboard/test_views.py tests/recall/test_ranked_search.py

# Packages that cap a dependency of ours: mcp, rich, typer or starlette.
NEIGHBOURS := crewai==1.15.44 strands-agents==1.70.0 langchain-mcp-adapters==0.3.2 'litellm[proxy]==1.108.22' \
	dbgpt-app==0.8.2

.PHONY: demo readme quick test soak lint lowest newest beside frameworks

demo: .venv/installed
	@$(BIN)/backscroll demo --store .demo/demo.db

# Writes the README's history, before and after, again. Run it when the wording of the record changes.
readme: .venv/installed
	$(BIN)/python tests/readme_example.py

quick: .venv/installed-dev
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 2 --dist worksteal -q --quick

test: .venv/installed-dev
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 2 --dist worksteal -q

# The guarantees on fresh random histories. SHRINK=1 makes a failure as small as it can be, which takes minutes.
STEPS ?= 3000
soak: .venv/installed-dev
	BACKSCROLL_TEST_SOAK=$(STEPS) BACKSCROLL_TEST_SHRINK=$(SHRINK) $(BIN)/pytest -q \
		tests/engine/test_guarantees.py::test_soak tests/engine/test_guarantees_end_to_end.py::test_soak

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# Every dependency at its floor. The test tools come second, so that they adapt to the floors and not the reverse.
# Click is held back because a Typer that old does not work with a newer one.
lowest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	echo 'click<8.2' | $(BIN)/uv pip compile --quiet --python .venv/lowest --resolution lowest-direct \
		--constraints - pyproject.toml > .venv/lowest/floors.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/lowest --constraints .venv/lowest/floors.txt \
		--reinstall-package backscroll '.[test]'
	.venv/lowest/bin/pytest -n 2 --dist worksteal -q $(DOORS)

newest: | $(BIN)/uv
	python=$$(.ci/newest-python $(BIN)/uv "$(CURDIR)/.venv/pythons") && "$$python" --version && \
		$(BIN)/uv venv --quiet --clear --python "$$python" .venv/newest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/newest --reinstall-package backscroll '.[test]'
	.venv/newest/bin/pytest -n 2 --dist worksteal -q --quick

beside: | $(BIN)/uv
	@for neighbour in $(NEIGHBOURS); do \
		echo "Resolving beside $$neighbour"; \
		echo "$$neighbour" | $(BIN)/uv pip compile --quiet --python-version 3.11 - pyproject.toml > /dev/null || exit 1; \
	done

# The recipes in docs/frameworks.md, each with its real framework.
frameworks: .venv/installed-dev
	frameworks/install $(BIN) .venv/frameworks
	frameworks/check $(BIN) .venv/frameworks

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable .
	@touch $@

# Tests start many processes, and where Python may not write bytecode each would compile its imports again.
.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps trl  # Only its chat templates are read.
	@touch $@
