PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test slow integration lint bench clean

demo: $(VENV)/.run
	$(BIN)/livefit demo

# The debug allocator catches a kernel that writes past its memory.
test: $(VENV)/.dev
	PYTHONMALLOC=debug $(BIN)/pytest -q --numprocesses 2 --dist worksteal

slow: $(VENV)/.dev
	PYTHONMALLOC=debug $(BIN)/pytest -q --numprocesses 2 --dist worksteal -m slow

integration: $(VENV)/.integration
	$(BIN)/pytest -q -rs -m integration

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# ONLY="peers paths" picks some of the scripts in benchmarks/.
bench: $(VENV)/.bench
	$(BIN)/python benchmarks/run.py $(ONLY)

clean:
	rm -rf $(VENV) dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# One stamp for each extra, so that a target installs only what it needs.
$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
