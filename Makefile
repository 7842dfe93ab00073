# Each target sets up what it needs, under build/. CONTRIBUTING.md describes them.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
BENCH_FLAGS ?=
WEBGPU_FLAGS ?=
BACKEND_FLAGS ?=
CONVERT_FLAGS ?=
FUZZERS ?= reader pipeline json checkpoint
SECONDS := 60

DEBIAN_PACKAGES := g++ cmake ninja-build ccache libhwy-dev libprotozero-dev libcli11-dev nlohmann-json3-dev \
	libfmt-dev libxxhash-dev libgtest-dev libgmock-dev

# The sanitized builds use Clang, which has libFuzzer.
CLANG_PACKAGES := clang-19 libclang-rt-19-dev llvm-19
CLANG ?= $(if $(shell command -v clang++-19),clang++-19,clang++)
SANITIZED = -DONNXQ_BUILD_TESTS=ON -DCMAKE_CXX_COMPILER=$(CLANG) -DCMAKE_BUILD_TYPE=None

NEWEST := build/venv/newest
ORACLE := build/venv/oracle
LINT := build/venv/lint
EXPORT := build/venv/export
WHEEL := build/venv/wheel
REFERENCE := build/venv/reference
CLIENTS := tests/acceptance/node_modules/.package-lock.json

sources = $(shell find $(wildcard $(1)) -name node_modules -prune -o -name '$(2)' -print | sort)
CXX_FOLDERS := include src cli python tests bench
CXX_FILES = $(call sources,$(CXX_FOLDERS),*.cc) $(call sources,$(CXX_FOLDERS),*.h)
TIDY_FILES ?= $(call sources,src cli python/src tests/unit tests/fuzz tests/install,*.cc)
TYPED_PYTHON = $(wildcard python/onnxq bench/*.py tools/*.py)

# $(call configure,FOLDER,FLAGS) runs CMake if the folder is new or the flags have changed.
configure = @[ "$$(cat $(1)/.flags 2>/dev/null)" = "$(2) $(CMAKE_FLAGS)" ] || { \
	cmake -S . -B $(1) $$(command -v ninja >/dev/null && [ ! -f $(1)/CMakeCache.txt ] && echo -G Ninja) \
	$(2) $(CMAKE_FLAGS) && echo "$(2) $(CMAKE_FLAGS)" >$(1)/.flags; }
# $(call conda,FOLDER,PACKAGE) installs a package of conda-forge.
conda = @conda=$$(command -v micromamba || command -v mamba || command -v conda) || \
	{ echo "$(2) comes from conda-forge: install micromamba" >&2; exit 1; }; \
	rm -rf $(1) && "$$conda" create -q -y -p "$(CURDIR)/$(1)" --override-channels -c conda-forge '$(2)'
# $(call pytest,ENVIRONMENT,MORE_PYTHON_PATH) keeps bytecode under build/, since the tests start many interpreters.
pytest = PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX="$(CURDIR)/build/pycache" \
	PYTHONPATH="$(CURDIR)/tools$(if $(2),:$(CURDIR)/$(2))" $(1)/bin/python -m pytest -q -p no_skips --strict-markers \
	-n $(JOBS) --dist loadfile $(PYTEST_FLAGS)

# The parts share build folders, and each uses all the cores itself.
.NOTPARALLEL:
.PHONY: all python configure install clean demo format golden test lint lint-format lint-tidy lint-ruff lint-mypy \
	lint-eslint test-unit test-sanitize test-install test-e2e test-oracle test-python test-convert test-package \
	configure-sanitize test-threads test-fuzz fuzz fuzzers bench bench-speed bench-quality bench-static \
	bench-output bench-fusions bench-calibrated bench-convert bench-scale acceptance acceptance-optimize \
	acceptance-verify acceptance-backend acceptance-webgpu acceptance-convert test-webgpu bench-calibration-cost bench-closeness \
	bench-data-memory

all: configure
	cmake --build build -j $(JOBS) --target onnxq_cli

# Writes the extension module into python/onnxq, from the objects that the program is made of.
python: configure $(WHEEL)/.configured
	cmake --build build -j $(JOBS) --target onnxq_python

install: all
	cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build python/onnxq/_core.*.so

demo: all $(NEWEST)/.ready
	$(NEWEST)/bin/python tools/demo.py

# Set-up

build/.packages: Makefile
	@tools/system-packages.sh $(DEBIAN_PACKAGES)
	@mkdir -p build && touch $@

configure: build/.packages
	$(call configure,build,-DONNXQ_BUILD_TESTS=ON)

build/.clang: Makefile
	@tools/system-packages.sh $(CLANG_PACKAGES)
	@mkdir -p build && touch $@

configure-sanitize: build/.packages build/.clang
	$(call configure,build/sanitize,$(SANITIZED) -DONNXQ_FUZZ=ON -DONNXQ_SANITIZE=$(SANITIZERS))
configure-sanitize: SANITIZERS := address,undefined,float-cast-overflow

build/venv/%/.ready: requirements/%.txt
	@tools/make-venv.sh $(@D) $<
	@touch $@

$(EXPORT)/.bench: requirements/bench.txt $(EXPORT)/.ready
	@tools/make-venv.sh $(@D) requirements/export.txt $<
	@touch $@

build/llama/.ready:
	$(call conda,$(@D),llama.cpp=*=cpu*)
	@touch $@

# The clients' builds of onnxruntime-web, Dawn, and a software adapter with float16. Dawn refuses Debian's older one.
build/webgpu/.ready: $(addprefix tests/webgpu/,package.json package-lock.json .npmrc) | build/webgpu/lavapipe/.ready
	@tools/system-packages.sh libvulkan1
	@[ -f $@ ] && cmp -s tests/webgpu/package-lock.json $(@D)/package-lock.json || \
		{ rm -f $@ && cp $^ $(@D) && cd $(@D) && npm ci --silent --no-audit --no-fund; }
	@touch $@

build/webgpu/lavapipe/.ready:
	$(call conda,$(@D),mesa-lavapipe=26.2.3)
	@touch $@

$(CLIENTS): tests/acceptance/package-lock.json
	cd $(<D) && npm ci --no-audit --no-fund

$(WHEEL)/.configured: $(WHEEL)/.ready | configure
	@$(WHEEL)/bin/python -c 'import os, sysconfig; exit(not os.path.exists(sysconfig.get_config_h_filename()))' || \
		tools/system-packages.sh python3-dev
	cmake -S . -B build -DONNXQ_BUILD_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(WHEEL)/bin/python" >/dev/null
	@touch $@

build/.browser:
	@{ command -v chromium || command -v chromium-browser || command -v google-chrome; } >/dev/null || \
		tools/system-packages.sh chromium
	@mkdir -p build && touch $@

# The acceptance run's locked eslint, without the gigabyte of clients.
build/eslint/.ready: $(addprefix tests/acceptance/,package.json package-lock.json .npmrc eslint.config.js)
	@mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm pkg delete dependencies overrides && npm install --silent --no-audit --no-fund
	@touch $@

# Linters

format: $(LINT)/.ready
	@$(LINT)/bin/clang-format -i $(CXX_FILES)
	$(LINT)/bin/ruff check --fix-only -q .
	$(LINT)/bin/ruff format -q .

lint: lint-format lint-ruff lint-mypy lint-eslint lint-npm lint-web lint-workflows lint-tidy

lint-format: $(LINT)/.ready
	@echo clang-format && $(LINT)/bin/clang-format --dry-run --Werror $(CXX_FILES)

lint-ruff: $(LINT)/.ready
	$(LINT)/bin/ruff check .
	$(LINT)/bin/ruff format --check .

lint-mypy: $(LINT)/.ready $(NEWEST)/.ready
	$(LINT)/bin/mypy --config-file mypy.ini --python-executable $(NEWEST)/bin/python $(TYPED_PYTHON)

lint-eslint: build/eslint/.ready
	for folder in tests/acceptance tests/webgpu python/onnxq/_verify/device; do \
		(cd $$folder && "$(CURDIR)/$(<D)/node_modules/.bin/eslint" --config "$(CURDIR)/$(<D)/eslint.config.js" .) || exit; \
	done

lint-tidy: configure $(WHEEL)/.configured $(LINT)/.ready
	@echo clang-tidy && printf '%s\n' $(TIDY_FILES) | xargs -n 1 -P $(JOBS) $(LINT)/bin/clang-tidy -p build --quiet

# Tests

test: test-unit test-e2e test-oracle test-webgpu test-convert test-python test-install test-package test-npm \
	test-web test-sanitize test-fuzz test-threads lint

test-unit: configure
	cmake --build build -j $(JOBS) --target onnxq_tests
	ctest --test-dir build --output-on-failure --no-tests=error

test-sanitize: configure-sanitize
	cmake --build build/sanitize -j $(JOBS) --target onnxq_tests
	ctest --test-dir build/sanitize --output-on-failure --no-tests=error

test-threads: build/.packages build/.clang
	$(call configure,build/threads,$(SANITIZED) -DONNXQ_SANITIZE=thread)
	cmake --build build/threads -j $(JOBS) --target onnxq_thread_tests
	TSAN_OPTIONS=halt_on_error=1 build/threads/onnxq_thread_tests --gtest_brief=1

test-fuzz: fuzzers
	tests/fuzz/run.sh quick $(FUZZERS)

fuzz: fuzzers
	tests/fuzz/run.sh $(SECONDS) $(FUZZERS)

fuzzers: configure-sanitize $(NEWEST)/.ready $(REFERENCE)/.ready
	cmake --build build/sanitize -j $(JOBS) --target $(FUZZERS:%=fuzz_%)
	$(NEWEST)/bin/python tests/fuzz/make_seeds.py build/fuzz/seeds
	$(REFERENCE)/bin/python tests/fuzz/checkpoint_seeds.py build/fuzz/seeds/checkpoint

test-e2e: all $(NEWEST)/.ready
	$(call pytest,$(NEWEST)) tests/e2e

golden: all $(NEWEST)/.ready
	$(NEWEST)/bin/python tests/e2e/test_golden.py

# The tests download models through the newest environment, so that the oracle's holds only the old script's packages.
test-oracle: all python $(ORACLE)/.ready $(NEWEST)/.ready
	$(NEWEST)/bin/python bench/models.py minilm
	$(call pytest,$(ORACLE)) tests/e2e
	$(call pytest,$(ORACLE),python) $(addprefix tests/python/test_,quantize_dynamic_oracle.py calibrate_oracle.py \
		calibrated.py static.py)

test-webgpu: all $(NEWEST)/.ready build/webgpu/.ready
	$(call pytest,$(NEWEST)) tests/webgpu

test-convert: all $(REFERENCE)/.ready build/webgpu/.ready
	$(call pytest,$(REFERENCE)) tests/convert

test-python: all python $(EXPORT)/.ready build/.browser build/webgpu/.ready
	$(call pytest,$(EXPORT),python) tests/python

test-package: all $(WHEEL)/.configured $(NEWEST)/.ready
	$(NEWEST)/bin/python tests/install/make_model.py build/package-model.onnx
	CMAKE_ARGS="$(CMAKE_FLAGS)" $(WHEEL)/bin/python tests/install/package.py build/package-model.onnx

test-install: all $(NEWEST)/.ready
	rm -rf build/installed
	cmake --install build --prefix build/installed/prefix >/dev/null
	cmake -S tests/install -B build/installed -DCMAKE_PREFIX_PATH="$(CURDIR)/build/installed/prefix" >/dev/null
	cmake --build build/installed
	$(NEWEST)/bin/python tests/install/make_model.py build/installed/model.onnx
	build/installed/consumer build/installed/model.onnx
	build/installed/released_program build/installed/model.onnx

# Benchmarks and acceptance

bench: bench-speed bench-convert bench-output bench-fusions bench-quality bench-static bench-calibrated bench-closeness \
	bench-npm

bench-speed bench-convert bench-output bench-fusions bench-quality bench-static bench-calibrated \
		bench-closeness: bench-%: all python $(EXPORT)/.bench
	PYTHONPATH=python:tests/webgpu $(EXPORT)/bin/python bench/$*.py $(BENCH_FLAGS)

bench-calibration-cost: all python $(EXPORT)/.bench
	PYTHONPATH=python $(EXPORT)/bin/python bench/calibration_cost.py $(BENCH_FLAGS)

bench-data-memory: all python $(EXPORT)/.ready
	PYTHONPATH=python $(EXPORT)/bin/python bench/data_memory.py $(BENCH_FLAGS)

bench-calibrated bench-closeness: build/llama/.ready
bench-convert: build/venv/builder/.ready
bench-convert bench-output bench-fusions: build/webgpu/.ready

bench-scale: all $(NEWEST)/.ready
	$(NEWEST)/bin/python bench/scale.py $(BENCH_FLAGS)

acceptance: acceptance-backend acceptance-optimize acceptance-webgpu acceptance-convert acceptance-verify \
		acceptance-npm all python $(EXPORT)/.ready build/.browser $(CLIENTS)
	PYTHONPATH=python $(EXPORT)/bin/python tests/acceptance/run.py

acceptance-webgpu: all $(EXPORT)/.ready build/webgpu/.ready
	PYTHONPATH=bench:tests/e2e $(EXPORT)/bin/python tests/webgpu/acceptance.py $(WEBGPU_FLAGS)

acceptance-convert: all $(REFERENCE)/.ready build/webgpu/.ready $(CLIENTS)
	PYTHONPATH=tests/e2e:tests/webgpu $(REFERENCE)/bin/python tests/convert/acceptance.py $(CONVERT_FLAGS)

acceptance-verify: all python $(EXPORT)/.ready
	PYTHONPATH=python $(EXPORT)/bin/python tests/acceptance/verify_tasks.py

acceptance-optimize: all $(EXPORT)/.ready
	$(EXPORT)/bin/python bench/optimized_error.py

acceptance-backend: all $(NEWEST)/.ready
	PYTHONPATH=tests/e2e $(NEWEST)/bin/python tests/backend/run.py $(BACKEND_FLAGS)

include npm/rules.mk
include web/rules.mk
include platforms/rules.mk
