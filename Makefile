# `make run` and `make test` set up everything that they need in .venv.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
READY := .venv/installed

.PHONY: run test test-slow lint install bench bench-all study demos FORCE

run: $(READY)
	$(BIN)/rlx train algo=airl env=halfcheetah

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

test-slow: $(READY)
	$(BIN)/pytest -n 2 -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

version_of = $(shell $(1) -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)

$(READY): pyproject.toml constraints.txt
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

# There is no .venv yet, or another Python made it.
ifneq ($(call version_of,$(BIN)/python),$(VERSION))
$(READY): FORCE | .venv
.venv: FORCE
	$(if $(filter $(VERSION),$(call version_of,$(PYTHON))),,$(error rlx needs Python $(VERSION), and $(PYTHON) is \
	missing or another version. Get it from python.org or with `uv python install $(VERSION)`, or give PYTHON=PATH))
	$(PYTHON) -m venv --clear .venv
endif

# These want a quiet machine, and RLX_TEST_DATA; see docs/results.md. A missed target fails the run at its end.
BRIEF := workers "adversarial headline" "rex_sampler large" "birl large" "loading csv" atari_speed
bench: $(READY)
	status=0; for each in $(BRIEF); do set -- $$each; $(BIN)/python scripts/bench_$$1.py $$2 || status=1; done; exit $$status

bench-all: $(READY)
	status=0; for script in scripts/bench_*.py; do $(BIN)/python $$script || status=1; done; exit $$status

study: $(READY)
	$(BIN)/python scripts/gridworld_study.py
	$(BIN)/python scripts/policy_loss_study.py
	$(BIN)/python scripts/airl_tabular.py

demos: $(READY)
	$(BIN)/python scripts/make_bundled_demos.py
