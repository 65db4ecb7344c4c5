PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo run test floors lint format proto bench image kind-test node-test

demo: $(VENV)/.run
	$(BIN)/fairweir demo

run: $(VENV)/.run
	$(BIN)/fairweir serve -f examples/quotas.yaml --capacity cpu=128,nvidia.com/gpu=16 --hold-time 1h --http-listen 127.0.0.1:8080

# With GOGC, the control plane spends less of its time collecting garbage.
test: export GOGC = 400
test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

floors:
	PYTHON=$(PYTHON) .ci/floors $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python proto/generate.py --check

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

proto: $(VENV)/.dev
	$(BIN)/python proto/generate.py

bench: $(VENV)/.dev
	$(BIN)/python -m bench $(ARGS)

image:
	docker build -t fairweir .

kind-test: $(VENV)/.dev
	deploy/kind-test.sh

node-test: $(VENV)/.dev
	deploy/node-test.sh $(ARGS)

$(BIN)/pip:
	@echo "Making $(VENV) and installing into it, which takes about a minute."
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.run
