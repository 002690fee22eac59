PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test integration lint clean

demo: .venv/.run
	$(BIN)/livefit demo

test: .venv/.dev
	$(BIN)/pytest -q

integration: .venv/.integration
	$(BIN)/pytest -q -rs -m integration

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

clean:
	rm -rf .venv dist

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# One stamp for each extra, so that a target installs only what it needs.
.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
