PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# One more than CI has cores, because many tests wait for servers.
WORKERS ?= 3

.PHONY: demo test lint benchmark constraints

demo: .venv/installed
	$(BIN)/cinebeat demo $(ARGS)

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# Only myopari's ONNX file is used, so its own requirements are left out.
benchmark: .venv/installed-dev
	$(INSTALL) onnxruntime
	$(INSTALL) --no-deps myopari==0.1.6
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[dev]'
	touch .venv/installed $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

# Records the versions now in .venv, without the suffix that names torch's CPU or CUDA build.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable --exclude myopari | sed 's/+.*//' > constraints.txt
