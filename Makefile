# The image to build or deploy.
IMG ?= controller:latest
# The engine image for jobs that name none. Empty keeps the operator's default.
ENGINE_IMG ?=
OVERLAY ?= config/default
PLATFORMS ?= linux/amd64,linux/arm64
CONTAINER_TOOL ?= docker
# Docker's default builder cannot build for several platforms, so docker-buildx makes this one.
BUILDER ?= aiperf-operator
# The interpreter that .venv is made from: 3.11 to 3.13, as the engine runs on no other.
PYTHON ?= python3
# More arguments for pytest, the manager or the benchmarks, such as ARGS="-k cancel".
ARGS ?=
# What `make demo` measures: mock or llama.
SERVER ?= mock

BIN := .venv/bin
PY := $(BIN)/python
VENV := .venv/.installed
UV_VERSION := 0.14.0
UV := UV_NATIVE_TLS=1 $(BIN)/uv
DEPLOY := $(PY) -m hack.deploy --overlay '$(OVERLAY)' --image '$(IMG)' --engine-image '$(ENGINE_IMG)'
# Points one command at the local cluster. The user's own kubeconfig is neither read nor written.
LOCAL := export KUBECONFIG && KUBECONFIG=$$($(PY) -m hack.cluster kubeconfig) && \
	KUBECACHEDIR="$$(dirname "$$KUBECONFIG")/cache"

.DEFAULT_GOAL := help
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^##@/ {printf "\n%s\n", substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "Python 3.11 to 3.13 is needed: set PYTHON=")'
	$(PYTHON) -m venv .venv
	$(PY) -m pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)

$(VENV): pyproject.toml requirements/runtime.txt requirements/dev.txt | $(BIN)/uv
	$(UV) pip install --quiet --python $(PY) --require-hashes --compile-bytecode \
		-r requirements/runtime.txt -r requirements/dev.txt
	$(UV) pip install --quiet --python $(PY) --no-deps --editable .
	@touch $@

##@ Try it

.PHONY: demo
demo: e2e-env $(if $(filter llama,$(SERVER)),e2e-llama) ## Run a benchmark on a local cluster. SERVER=llama measures llama.cpp.
	@$(PY) -m hack.demo '$(SERVER)'

.PHONY: demo-down
demo-down: $(VENV) ## Stop the local cluster and all that runs in it. Its images stay.
	$(PY) -m hack.cluster down

.PHONY: demo-clean
demo-clean: $(VENV) ## Stop the local cluster and remove its images too.
	$(PY) -m hack.cluster clean

##@ Develop

.PHONY: venv
venv: $(VENV) ## Make .venv from the locked dependencies. Other targets do so when they need it.

.PHONY: manifests
manifests: $(VENV) ## Generate the CRDs and the RBAC rules.
	$(PY) -m aiperf_operator.crdgen
	$(PY) -m hack.rbac

.PHONY: generate
generate: manifests ## Generate all that is generated.

.PHONY: fmt
fmt: $(VENV) ## Format the code and sort its imports.
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

.PHONY: lint
lint: $(VENV) ## Check style, types and the direction of imports.
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.PHONY: verify
verify: lint ## Lint, and check that the generated files are current.
	$(PY) -m aiperf_operator.crdgen --check
	$(PY) -m hack.rbac --check

COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-annotate \
	--custom-compile-command "make lock"

.PHONY: lock
lock: | $(BIN)/uv ## Lock the dependencies of pyproject.toml. ARGS=--upgrade moves to newer releases.
	$(COMPILE) $(ARGS) pyproject.toml -o requirements/runtime.txt
	$(COMPILE) $(ARGS) --group dev -c requirements/runtime.txt -o requirements/dev.txt

.PHONY: run
run: $(VENV) ## Run the manager on this machine, against your current kube context.
	$(BIN)/aiperf-operator manager $(ARGS)

##@ Test

.PHONY: tools
tools: $(VENV) ## Download etcd, kube-apiserver, kubectl, kustomize, the engine and a tokenizer.
	@$(PY) -m hack.tools > /dev/null

.PHONY: test
test: tools ## Run the unit and integration tests. Needs no root and no Docker.
	$(PY) -m pytest -m "pre_merge and not e2e" -n auto $(ARGS)

.PHONY: e2e-env
e2e-env: $(VENV) ## Start the local cluster, with this checkout's operator and the mock server in it.
	@$(PY) -m hack.cluster up
	@$(PY) -m hack.cluster mock
	@operator=$$($(PY) -m hack.cluster images) && engine=$$($(PY) -m hack.cluster engine-image) && \
		$(LOCAL) $(MAKE) deploy IMG="$$operator" ENGINE_IMG="$$engine"

.PHONY: e2e-llama
e2e-llama: e2e-env ## Also deploy llama.cpp with a small real model.
	@$(PY) -m hack.cluster llama

.PHONY: test-e2e
test-e2e: e2e-llama ## Run the end-to-end tests on the local cluster.
	$(LOCAL) $(PY) -m pytest -m "pre_merge and e2e" $(ARGS)

.PHONY: test-later
test-later: tools e2e-llama ## Run the post_merge, nightly, weekly and release tests.
	$(LOCAL) $(PY) -m pytest -m "not pre_merge" $(ARGS)

.PHONY: bench
bench: tools ## Run the benchmarks.
	$(PY) -m hack.bench $(ARGS)

##@ Build

.PHONY: docker-build
docker-build: ## Build the operator's image as IMG.
	$(CONTAINER_TOOL) build --tag '$(IMG)' .

.PHONY: docker-push
docker-push: ## Push IMG.
	$(CONTAINER_TOOL) push '$(IMG)'

.PHONY: docker-buildx
docker-buildx: ## Build IMG for PLATFORMS and push it.
	$(CONTAINER_TOOL) buildx inspect $(BUILDER) > /dev/null 2>&1 || $(CONTAINER_TOOL) buildx create --name $(BUILDER)
	$(CONTAINER_TOOL) buildx build --builder $(BUILDER) --push --platform '$(PLATFORMS)' --tag '$(IMG)' .

.PHONY: docker-engine
docker-engine: ## Build an AIPerf image as ENGINE_IMG.
	$(CONTAINER_TOOL) build --tag '$(or $(ENGINE_IMG),$(error set ENGINE_IMG))' --file Dockerfile.engine .

.PHONY: build-installer
build-installer: $(VENV) ## Write dist/install.yaml, for IMG, ENGINE_IMG and OVERLAY.
	$(DEPLOY) installer

##@ Deploy to your current kube context

.PHONY: install
install: $(VENV) ## Install the CRDs.
	$(DEPLOY) install

.PHONY: uninstall
uninstall: $(VENV) ## Remove the CRDs, and with them every AIPerfJob and AIPerfSweep.
	$(DEPLOY) uninstall

.PHONY: deploy
deploy: $(VENV) ## Deploy IMG and wait until it runs. Also takes ENGINE_IMG and OVERLAY.
	$(DEPLOY) deploy

.PHONY: undeploy
undeploy: $(VENV) ## Remove the operator. Keeps the CRDs, your resources, the namespace and the results.
	$(DEPLOY) undeploy
