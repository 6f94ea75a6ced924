PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := $(sort $(shell find src/splitgate flows tasks expectations -type f -not -name '*.pyc'))
EDITABLE := --config-settings editable_mode=strict --editable .

.PHONY: install demo test lint lock schema docs bench airflow FORCE

install: $(VENV)/.installed

demo: $(VENV)/.runtime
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

airflow: build/airflow/.installed

schema: install
	$(BIN)/splitgate schema > splitgate.schema.json

docs: install
	$(BIN)/python docs/generate.py

# Needs uv. The output holds names and versions only, so it works with any package index.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
	echo 'apache-airflow>=3.3,<4' | uv pip compile - --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file tests/airflow/requirements.lock

# Airflow pins many libraries, so it has an environment of its own, without splitgate.
build/airflow/.installed: tests/airflow/requirements.lock
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-deps --no-compile --requirement $<
	touch $@

# Bytecode is compiled on every core, and also for what `make demo` installed without it. Some
# libraries ship files that do not compile, which pip ignores too.
$(VENV)/.dependencies: requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-deps --no-compile --requirement requirements.lock
	$(BIN)/python -W ignore -m compileall -qq -j0 $(VENV)/lib || true
	touch $@

# A strict editable install links each file, so it is repeated when the list of files changes.
$(VENV)/.sources: FORCE
	@mkdir -p $(VENV)
	@echo '$(SOURCES)' | cmp -s - $@ || echo '$(SOURCES)' > $@

$(VENV)/.installed: $(VENV)/.dependencies $(VENV)/.sources pyproject.toml
	$(BIN)/pip install --quiet --no-deps --no-build-isolation $(EDITABLE)
	$(BIN)/python -m compileall -q build/__editable__.splitgate-*
	touch $@ $(VENV)/.runtime

# The product alone, at the locked versions: no extras, and no tools for tests.
$(VENV)/.runtime: requirements.lock $(VENV)/.sources pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock $(EDITABLE)
	touch $@
