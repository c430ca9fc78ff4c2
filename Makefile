# Every target sets up what it needs under .toolchain/ and builds under build/.
TOOLCHAIN := $(or $(realpath .toolchain),$(CURDIR)/.toolchain)
BUILD_ENV := $(TOOLCHAIN)/build
LINT_ENV := $(TOOLCHAIN)/lint
BENCH_ENV := $(TOOLCHAIN)/bench
PYTHON_ENV := $(TOOLCHAIN)/python
PYG_ENV := $(TOOLCHAIN)/pyg
# DEV=1 compiles file by file, so that an edit rebuilds little.
BUILD ?= build$(if $(DEV),/dev)
JOBS ?= $(shell nproc)
PREFIX ?= $(HOME)/.local
VERSION := $(shell awk '/^project/ {print $$3}' CMakeLists.txt)
PACKAGE := orrery-$(VERSION)-linux-$(shell uname -m)

export PATH := $(BUILD_ENV)/bin:$(LINT_ENV)/bin:$(PATH)
export CCACHE_DIR ?= $(TOOLCHAIN)/ccache
export CCACHE_BASEDIR := $(CURDIR)

.PHONY: build demo demo-spot demo-gnn bench test lint format install package clean environment lint-environment bench-environment configure

build: configure
	cmake --build $(BUILD) -j $(JOBS) --target $(or $(TARGET),programs)

# From a real trace of 2 ranks to 128, in a store and a folder of its own.
DEMO := $(BUILD)/bin/orrery --data-dir $(BUILD)/demo/store
DEMO_TRACES := examples/traces/cifar10
DEMO_128 := simulate --workload $(DEMO_TRACES) --calibration cifar10 --virtual-world 128 --log-dir $(BUILD)/demo
demo:
	@$(MAKE) --no-print-directory build TARGET="orrery orreryd"
	$(DEMO) trace summary $(DEMO_TRACES)
	$(DEMO) calibrate step $(DEMO_TRACES) --name cifar10 --replace --log-dir $(BUILD)/demo --calib-db $(BUILD)/demo/calibration_all.csv
	$(DEMO) $(DEMO_128) --phys-topo torus:4x4x8,bw=2Gbps,lat=5us
	$(DEMO) $(DEMO_128) --phys-topo fattree:128,bw=2Gbps,lat=5us,oversub=4
	@$(DEMO) server stop > /dev/null

SPOT_EXAMPLE := --profile examples/spot/profile.yaml --spot-instance-trace examples/spot/trace.csv
demo-spot:
	@$(MAKE) --no-print-directory build TARGET="orrery orreryd"
	$(BUILD)/bin/orrery spot $(SPOT_EXAMPLE) --duration 48h --generate-graphs --fig-directory $(BUILD)/demo-spot
	$(BUILD)/bin/orrery spot compare $(SPOT_EXAMPLE) --deadline 36h --runs 1000

WITH_PYG := PYTHONPATH=$(abspath $(BUILD))/python $(PYG_ENV)/bin/python -B
DEMO_GNN := cd $(BUILD)/demo-gnn && ../bin/orrery --data-dir store
demo-gnn: build pyg-environment python-client
	$(WITH_PYG) examples/gnn/train.py $(BUILD)/demo-gnn
	$(DEMO_GNN) gnn import --name demo --edges edges.csv --features features.csv --labels labels.csv --undirected
	$(DEMO_GNN) gnn infer --graph demo --model model.safetensors --name scores --memory 256MiB
	$(DEMO_GNN) gnn verify scores --expected pyg.npy
	$(DEMO_GNN) gnn get scores 7000000000 7000000001
	$(DEMO_GNN) gnn export scores -o scores.npy
	@$(DEMO_GNN) server stop > /dev/null

.PHONY: check-models pyg-environment
check-models: build pyg-environment python-client
	ORRERY_BUILD=$(BUILD) $(WITH_PYG) -m pytest -q -p no:cacheprovider --disable-warnings tests/models
	ORRERY_BUILD=$(BUILD) $(WITH_PYG) -m pytest -q -p no:cacheprovider tests/clients/manual_test.py -k gnn

# Runs every tests/bench/bench_*.py, or bench_$(ONLY).py, and fails at the end if any missed a target.
bench: build lint-environment python-client $(if $(filter gnn expansion,$(or $(ONLY),gnn)),bench-environment)
	cmake --build $(BUILD) -j $(JOBS) --target time_lookups
	@status=0; for script in tests/bench/bench_$(or $(ONLY),*).py; do \
	  PATH="$(BENCH_ENV)/bin:$$PATH" ORRERY_PROGRAMS=$(BUILD)/bin python3 $$script || status=1; done; exit $$status

.PHONY: check-system soak-crashes soak-clients
check-system: export ORRERY_PROGRAMS := $(BUILD)/bin
check-system: build python-client
	$(PYTHON_ENV)/bin/python tests/system/check_report.py
	PYTHONPATH=$(BUILD)/python scripts/with_slurm.sh $(PYTHON_ENV)/bin/python tests/system/check_slurm.py

soak-crashes: build lint-environment
	ORRERY_PROGRAMS=$(BUILD)/bin python3 tests/system/soak_crashes.py $(or $(ROUNDS),200)

soak-clients: build lint-environment
	cmake --build $(BUILD) -j $(JOBS) --target many_clients
	ORRERY_PROGRAMS=$(BUILD)/bin python3 tests/system/soak_clients.py $(or $(DURATION),600) $(or $(CLIENTS),64)

include cmake/hardening.mk

test: configure python-client
	cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error $(if $(ONLY),-R '$(ONLY)')

lint: configure lint-environment python-client
	cmake --build $(BUILD) --target generated_sources
	scripts/lint.sh $(BUILD) $(BUILD_ENV) $(PYTHON_ENV) $(FILES)

format: lint-environment
	git ls-files --cached --others --exclude-standard '*.cc' '*.h' | xargs clang-format -i
	ruff format --quiet
	buf format --write

install: build
	cmake --install $(BUILD) --prefix "$(PREFIX)"

package: build
	rm -rf $(BUILD)/package
	DESTDIR= cmake --install $(BUILD) --prefix $(BUILD)/package/$(PACKAGE)
	mkdir -p dist
	tar -C $(BUILD)/package --owner=0 --group=0 -czf dist/$(PACKAGE).tar.gz $(PACKAGE)
	rm -rf $(BUILD)/package

PIP := $(PYTHON_ENV)/bin/python -m pip --quiet --disable-pip-version-check
PIP_LOCAL := --no-index --no-deps --no-build-isolation ./client/python
.PHONY: python-client wheel python-environment reference api-baseline check-deploy check-image

# The tests import the package as pip installs it.
python-client: python-environment
	@rm -rf $(BUILD)/python client/python/build
	$(PIP) install --root-user-action=ignore --no-compile --target $(BUILD)/python $(PIP_LOCAL)

wheel: python-environment
	@rm -rf client/python/build
	$(PIP) wheel --wheel-dir dist $(PIP_LOCAL)

# Writes the pages that are generated from the programs and the .proto files. A test holds them current.
reference: build python-environment
	$(PYTHON_ENV)/bin/python scripts/write_reference.py $(BUILD)/bin docs/reference

# Makes today's API the one that `make lint` holds later changes against.
api-baseline: lint-environment
	buf build --path proto/orrery --exclude-source-info --as-file-descriptor-set -o proto/baseline.binpb

check-deploy:
	@scripts/create_environment.sh env/deploy.yml $(TOOLCHAIN)/deploy
	PATH="$(TOOLCHAIN)/deploy/bin:$$PATH" tests/deploy/check_configs.sh

# Builds the image with buildah and runs it, which needs no container engine.
TREE ?= package
check-image: export STORAGE_DRIVER ?= vfs
check-image: $(if $(filter package,$(TREE)),package,build)
	buildah build --isolation chroot --format docker --file deploy/Dockerfile --tag localhost/orrery-check \
	  --build-arg TREE=$(TREE) $(if $(BASE),--build-arg BASE=$(BASE)) $(BUILDAH_FLAGS) .
	PATH="$(abspath $(BUILD))/bin:$$PATH" unshare --net tests/deploy/check_image.sh localhost/orrery-check
	buildah rmi localhost/orrery-check

clean:
	rm -rf $(BUILD)

environment:
	@scripts/create_environment.sh environment.yml $(BUILD_ENV)

lint-environment:
	@scripts/create_environment.sh env/lint.yml $(LINT_ENV)

python-environment:
	@scripts/create_environment.sh env/python.yml $(PYTHON_ENV)

bench-environment:
	@scripts/create_environment.sh env/bench.yml $(BENCH_ENV)

pyg-environment:
	@scripts/create_environment.sh env/pyg.yml $(PYG_ENV)

configure: environment
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING \
	  -DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/conda_toolchain.cmake -DORRERY_ENVIRONMENT=$(BUILD_ENV) \
	  $(if $(DEV),-DORRERY_SEPARATE=ALL) $(CMAKE_FLAGS)
