# `make run` and `make test` set up everything that they need in .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: run test test-slow test-ray lint install bench study demos

run: $(READY)
	$(BIN)/rlx train algo=airl env=halfcheetah

test: lint
	$(BIN)/pytest -n 2

test-slow: $(READY)
	$(BIN)/pytest -n 2 -m slow

# Ray's launcher and joblib's cannot share an environment.
test-ray:
	$(PYTHON) -m venv .venv-ray
	grep -v -i '^cloudpickle' constraints.txt > .venv-ray/constraints.txt
	.venv-ray/bin/pip install --quiet -c .venv-ray/constraints.txt -e '.[ray]' pytest hypothesis
	.venv-ray/bin/pytest tests/test_sweeps.py -k ray

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

# These want a quiet machine, and RLX_TEST_DATA; see docs/results.md. A missed target fails the run at its end.
bench: $(READY)
	status=0; for script in scripts/bench_*.py; do $(BIN)/python $$script || status=1; done; exit $$status

study: $(READY)
	$(BIN)/python scripts/gridworld_study.py
	$(BIN)/python scripts/airl_tabular.py

demos: $(READY)
	$(BIN)/python scripts/make_bundled_demos.py
