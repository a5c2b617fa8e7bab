# Each target first installs what it needs: Python packages into $(VENV), and any missing system
# packages, which it names. `make help` lists the targets.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BENCH_DATA ?= build/bench-data

export PYTHON
export PATH := $(abspath $(VENV))/bin:$(PATH)
export PIP_DISABLE_PIP_VERSION_CHECK := 1
MAKEFLAGS += --no-print-directory

PY := $(VENV)/bin/python
# Python compiles and keeps the few modules that are imported, which halves the time to install.
PIP := $(PY) -m pip install -qq --no-compile
unexport PYTHONDONTWRITEBYTECODE
C_FILES := $(shell find include src python tests examples bench fuzz -name '*.[ch]')
CMAKE_FILES := CMakeLists.txt $(wildcard cmake/*)

.NOTPARALLEL:
.PHONY: help build demo bench bench-frameworks wheel test lint lint-c lint-python lint-workflows test-c \
	test-python programs arm macos fuzz fuzz-briefly test-lowest format clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18

# ---- Set-up ----

$(VENV)/pip.ok:
	@tools/system-packages build
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	@touch $@

# The packages of one of pyproject.toml's dependency groups.
.PRECIOUS: $(VENV)/group-%.ok
$(VENV)/group-%.ok: pyproject.toml | $(VENV)/pip.ok
	$(PIP) --group $*
	@touch $@

# TorchRec asks for the CUDA build of FBGEMM, and pins a torchmetrics that Lightning has outgrown.
$(VENV)/group-torchrec.ok: PIP += --no-deps

$(VENV)/system.ok: tools/system-packages | $(VENV)/pip.ok
	@tools/system-packages test
	@touch $@

C_TOOLS := $(VENV)/group-demo.ok $(VENV)/group-lint.ok
TEST_PACKAGES := $(VENV)/group-torch.ok $(VENV)/group-test.ok $(VENV)/group-torchrec.ok

build/release/installed.ok: $(VENV)/group-demo.ok $(CMAKE_FILES) \
		$(filter include/% src/% python/%,$(C_FILES))
	@tools/system-packages build
	@echo "Compiling the engine."
	$(PIP) --no-build-isolation --no-deps --editable . --config-settings build-dir=build/release
	@touch $@

build: build/release/installed.ok ## Build rowfeed and install it, editable, into .venv

# ---- Trying it ----

demo: build ## Train a small model on sample click logs, or read your own files: DATA=path
ifdef DATA
	@$(PY) -m rowfeed inspect -- "$$DATA"
	@echo
	@$(PY) -m rowfeed scan --shuffle --missing null -- "$$DATA"
else
	@$(PY) examples/demo.py build/demo-data
endif

build/torchvision/installed.ok: | $(VENV)/pip.ok
	@echo "Installing torchvision and its PyTorch, about 6 GB, into $(@D)."
	$(PYTHON) -m venv --without-pip $(@D)
	$(PY) -m pip --python $(@D)/bin/python install -qq --no-compile --group torchvision
	@touch $@

IMAGE_PEERS := $(VENV)/group-image-peers.ok build/torchvision/installed.ok
bench: $(if $(filter images,$(or $(ARGS),images)),$(IMAGE_PEERS))
bench: $(if $(filter tokenize,$(or $(ARGS),tokenize)),$(VENV)/group-text-peers.ok)
bench: $(VENV)/group-bench.ok build ## Compare with other loaders; ARGS="clicks wide" picks some
	@ninja -C build/release --quiet $(patsubst bench/%.c,bench_%,$(wildcard bench/*.c))
	$(PY) bench/run.py $(BENCH_DATA) --json build/bench.json $(ARGS)

bench-frameworks: $(VENV)/group-torch.ok $(VENV)/group-frameworks.ok build ## Compare with Hugging Face and Ray Data
	$(PY) bench/run.py $(BENCH_DATA) --json build/bench-frameworks.json datasets ray

wheel: $(VENV)/group-wheel.ok ## Make dist/: an sdist, and a wheel with the libraries bundled
	@tools/system-packages build
	$(PY) tools/package.py dist

# ---- Checks ----

# $(call configure,NAME,OPTIONS) sets up build/NAME with asserts on and warnings as errors.
configure = cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
	-DCMAKE_COMPILE_WARNING_AS_ERROR=ON $(2) >/dev/null

define c_tests
	@$(call configure,$(1),-DROWFEED_TESTS=ON $(2))
	ninja -C build/$(1) -j $(JOBS) --quiet
	$(3) ctest --test-dir build/$(1) -j $(JOBS) --timeout 300 --output-on-failure --no-tests=error
endef

# ThreadSanitizer cannot start under the wide address randomisation of recent kernels.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)
ON_X86 = $(filter x86_64,$(shell uname -m))
TIDY_FILES = $(filter-out $(if $(ON_X86),,%_avx2.c),$(filter %.c,$(C_FILES)))
NO_LIBRARIES := -DROWFEED_CODECS=OFF -DROWFEED_IMAGES=OFF
, := ,

# $(call side_by_side,GOALS,GOALS) makes two lists at once. Only one of them may run pip.
side_by_side = printf '%s\n' '$(1)' '$(2)' | xargs -L 1 -P 2 $(MAKE)

test: $(VENV)/pip.ok ## Run every check
	@$(call side_by_side,$(C_TOOLS),$(VENV)/system.ok)
	@$(call side_by_side,$(TEST_PACKAGES) lint-python lint-workflows programs macos,test-c arm lint-c)
	@$(call side_by_side,test-python,fuzz-briefly)

lint: lint-python lint-workflows lint-c ## Check formatting, lint all code, and check the Python types

lint-python: $(TEST_PACKAGES)
	ruff format --check --quiet
	ruff check --quiet
	$(PY) -m mypy

lint-workflows:
	@if command -v actionlint >/dev/null; then echo actionlint && actionlint .github/workflows/*; \
	else echo "Skipped the workflows: actionlint is not installed."; fi

lint-c: $(C_TOOLS) $(VENV)/system.ok
	@echo clang-format, clang-tidy
	@clang-format --dry-run --Werror $(C_FILES)
	@$(call configure,lint,-DROWFEED_TESTS=ON -DROWFEED_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(PY)))
	@echo $(TIDY_FILES) | xargs -n 4 -P $(JOBS) clang-tidy --quiet -p build/lint

test-c: $(VENV)/group-demo.ok $(VENV)/system.ok ## Run the C tests: optimised, under ASan and UBSan, and under TSan
	$(call c_tests,plain,-DCMAKE_C_FLAGS=-O2)
	$(call c_tests,address,-DROWFEED_SANITIZE=address$(,)undefined)
	$(call c_tests,thread,-DROWFEED_SANITIZE=thread -DCMAKE_C_FLAGS=-O1,$(FIXED_ADDRESSES))

# What the Python tests of the C library and of portability use.
programs: build
	ninja -C build/release --quiet rowfeed digest

# Optimised, since only then would the compiler fuse arithmetic and so change results.
arm: $(VENV)/group-demo.ok $(VENV)/system.ok
ifneq ($(ON_X86),)
	@$(call configure,aarch64,--toolchain cmake/aarch64.cmake $(NO_LIBRARIES) -DCMAKE_C_FLAGS=-O2)
	ninja -C build/aarch64 -j $(JOBS) --quiet digest twins
endif

macos: $(VENV)/group-demo.ok $(VENV)/group-macos.ok ## Cross-compile and link the engine for macOS on Arm
	@$(call configure,macos,--toolchain cmake/macos.cmake $(NO_LIBRARIES) -DCMAKE_C_FLAGS="-g0 -fno-sanitize=undefined")
	ninja -C build/macos -j $(JOBS) --quiet rowfeed digest

# One worker more than cores, since many tests wait for other processes.
test-python: $(TEST_PACKAGES) programs arm ## Run the Python tests; ARGS go to pytest
	OMP_NUM_THREADS=1 $(PY) -m pytest -q -n 3 --dist loadfile --no-loadscope-reorder \
		--durations 10 $(ARGS)

# The extras whose lower bounds are older than what `make test` installs, and the tests of each.
# The engine is built without codecs, so that every page goes through cramjam. Two tests are left
# out: one writes its file with a newer pyarrow, and one mocks the pinning of a newer torch.
LOWEST := build/lowest
LOWEST_EXTRAS := arrow pandas torch lightning flight s3 plots
LOWEST_TESTS := loader/test_formats.py loader/test_batch.py parquet/test_parquet_pages.py \
	trainers/test_torch_device.py trainers/test_torch_workers.py trainers/test_lightning_resume.py \
	flight/test_readers.py io/test_stores.py cli/test_cli.py::test_the_plot_shows_the_real_batches

test-lowest: $(VENV)/pip.ok ## Test with the oldest packages that rowfeed allows (about 6 GB)
	@tools/system-packages build
	$(PYTHON) -m venv --without-pip $(LOWEST)
	$(PY) tools/lowest.py $(LOWEST_EXTRAS) > $(LOWEST)/requirements.txt
	$(PY) -m pip --python $(LOWEST)/bin/python install -qq --no-compile --group lowest \
		--requirement $(LOWEST)/requirements.txt . --config-settings build-dir=$(LOWEST)/engine \
		--config-settings cmake.define.ROWFEED_CODECS=OFF
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python -m pytest -q $(LOWEST_TESTS:%=tests/python/%) \
		-k "not fixed_size_list_of_another_size and not pinning_keeps" $(ARGS)

fuzz-briefly: $(VENV)/group-test.ok $(VENV)/system.ok
	fuzz/run --brief

fuzz: $(VENV)/group-bench.ok ## Fuzz the parsers; ARGS go to fuzz/run
	@tools/system-packages fuzz
	fuzz/run $(ARGS)

format: $(VENV)/group-lint.ok ## Format all code
	@clang-format -i $(C_FILES)
	ruff check --quiet --select I --fix
	ruff format --quiet

clean: ## Remove what was built, but not .venv
	rm -rf build dist
