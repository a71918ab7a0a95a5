PYTHON ?= python3
BIND ?= 127.0.0.1:8000
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: run install test test-install test-engines test-clients lint demo bench

run: install
	$(BIN)/tokentell serve --bind $(BIND)

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-install: .venv/installed-dev
	$(BIN)/pytest tests/installing.py

test-engines: .venv/installed-dev
	$(BIN)/pytest tests/on_vllm.py tests/on_vllm_added.py tests/on_router.py $(ARGS)

# Once they are installed, the clients run in a network namespace that has only loopback.
test-clients: .venv/installed-dev .bench/npm/installed
	PYTHONPATH=tests $(BIN)/python -c 'import peers; peers.installed("pydantic-ai")'
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - $(BIN)/pytest tests/on_clients.py $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

demo:
	@command -v llama-server >/dev/null || { echo "The demo needs llama.cpp's llama-server on the PATH." \
		"Install it with 'brew install llama.cpp' or 'conda install -c conda-forge llama.cpp'." >&2; exit 1; }
	@$(MAKE) --no-print-directory install
	$(INSTALL) '.[demo]'
	$(BIN)/python deploy/demo

bench: .venv/installed-dev
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tokentell needs Python 3.11+; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@$(INSTALL) '.[fast]' >/dev/null 2>&1 || echo "Going on without gunicorn's faster parser, which needs a C compiler."
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) '.[demo,dev,gpt-oss,mistral]'
	@touch $@

.bench/npm/installed: tests/clients/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	cd $(@D) && npm install --engine-strict --no-package-lock --no-audit --no-fund --loglevel error
	@touch $@
