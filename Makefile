PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := $(sort $(shell find src/splitgate flows tasks expectations -type f -not -name '*.pyc'))

.PHONY: install demo test lint lock schema bench FORCE

install: $(VENV)/.installed

demo: install
	rm -rf build/demo
	$(BIN)/splitgate demo build/demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python -m benchmarks $(ARGS)

schema: install
	$(BIN)/splitgate schema > splitgate.schema.json

# Needs uv. The output holds names and versions only, so it works with any package index.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

$(VENV)/.dependencies: requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	touch $@

# A strict editable install links each file, so it is repeated when the list of files changes.
$(VENV)/.sources: $(VENV)/.dependencies FORCE
	@echo '$(SOURCES)' | cmp -s - $@ || echo '$(SOURCES)' > $@

$(VENV)/.installed: $(VENV)/.dependencies $(VENV)/.sources pyproject.toml
	$(BIN)/pip install --quiet --no-deps --no-build-isolation \
		--config-settings editable_mode=strict --editable .
	$(BIN)/python -m compileall -q build/__editable__.splitgate-*
	touch $@
