PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Integration tests mostly wait for the control plane, so more workers than cores pay off.
TEST_WORKERS ?= 4
# More arguments for pytest in `make test`, and the tests of `make e2e`.
TESTS ?=
E2E ?= tests/e2e
IMAGE ?= localhost/podfit:$(shell sed -n 's/^appVersion: //p' helm/podfit/Chart.yaml)

.PHONY: demo test lint unit integration demo-test integration-oldest e2e soak soak-short bench
.PHONY: tools docs demo-picture status-picture manifests image chart lock

demo: $(VENV)/.demo
	$(BIN)/podfit demo

test: lint
	$(BIN)/pytest -q -n $(TEST_WORKERS) $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: $(VENV)/.dev
	$(BIN)/pytest -q tests/unit

integration: $(VENV)/.dev
	$(BIN)/pytest -q -n $(TEST_WORKERS) tests/integration

demo-test: $(VENV)/.dev
	$(BIN)/pytest -q tests/integration/demo

# What depends on the server's version: which pods and resizes it accepts, and what podfit does about that.
VERSION_SENSITIVE := sizing admission/test_new_pods.py commands/test_doctor.py \
	updater/test_boost.py updater/test_fallback.py updater/test_memory.py

integration-oldest: $(VENV)/.dev
	PODFIT_TEST_KUBERNETES_VERSION=1.33.4 \
		$(BIN)/pytest -q -n $(TEST_WORKERS) $(addprefix tests/integration/,$(VERSION_SENSITIVE))

# Needs PODFIT_E2E_KUBECONFIG, and IMAGE and the programs' image on the nodes: see docs/contributing/testing.md.
e2e: $(VENV)/.dev
	PODFIT_E2E_CHART_IMAGE=$(IMAGE) $(BIN)/pytest -q $(E2E)

# PODFIT_SOAK_WORKLOADS, PODFIT_SOAK_ROUNDS and PODFIT_SOAK_SEED vary it.
soak: $(VENV)/.dev
	$(BIN)/pytest -q -s tests/soak

soak-short:
	PODFIT_SOAK_WORKLOADS=20 PODFIT_SOAK_ROUNDS=1 $(MAKE) soak

# BENCH names some of them, as in `make bench BENCH="webhook storm"`.
bench: $(VENV)/.demo
	$(BIN)/python -m benchmarks $(BENCH)

# Fetches now what the tests would fetch when they first need it.
tools: $(VENV)/.dev
	$(BIN)/python -m hack.tools

docs: $(VENV)/.dev
	$(BIN)/python -m hack.reference

demo-picture: $(VENV)/.dev
	$(BIN)/python -m hack.demo_picture

status-picture: $(VENV)/.dev
	$(BIN)/python -m hack.status_picture

manifests: $(VENV)/.dev
	$(BIN)/python -m hack.manifests

image:
	docker build -t $(IMAGE) .

chart:
	helm package helm/podfit -d dist

# Needs uv.
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock:
	$(LOCK) --all-extras -o requirements-dev.lock
	$(LOCK) -c requirements-dev.lock -o requirements.lock

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit("podfit needs Python 3.11 or newer; set PYTHON" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml requirements-dev.lock | $(BIN)/python
	$(BIN)/pip install --quiet -c requirements-dev.lock -e '.[demo]'
	touch $@

$(VENV)/.dev: pyproject.toml requirements-dev.lock | $(BIN)/python
	$(BIN)/pip install --quiet -c requirements-dev.lock -e '.[demo,report,dev]'
	touch $@ $(VENV)/.demo
