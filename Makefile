# `make demo` and `make test` install what they need: system packages through apt, and Python packages into .venv.
# Without a network they go on with what the system has, and with the wheels that `make wheelhouse` has fetched.
VENV ?= .venv
PEER ?= .venv-peer
FRAMEWORKS ?= .venv-frameworks
BUILD ?= build
JOBS ?= $(shell nproc)
export PATH := $(abspath $(VENV))/bin:$(PATH)

BUILD_PACKAGES := g++ ccache
TEST_PACKAGES := clang libgtest-dev mesa-vulkan-drivers vulkan-validationlayers libvulkan-dev spirv-tools spirv-headers \
  pocl-opencl-icd ocl-icd-libopencl1 opencl-c-headers oclgrind libdlpack-dev 'chromium|chromium-browser'
CPP_FILES = $(shell find src include examples tests -name '*.h' -o -name '*.c' -o -name '*.cpp')

.PHONY: demo test test-frameworks bench bench-gpu wheelhouse sanitize fuzz fuzz-parser build build-tests dist lint format clean

demo: build
	python examples/demo.py

test: build-tests
	test ! -d $(BUILD)/tests/cpp/CMakeFiles/stratir_tests.dir || $(BUILD)/tests/cpp/stratir_tests --gtest_brief=1
	python -m pytest -q -n $(JOBS) --dist loadfile

# PyTorch and JAX are large, so they have an environment of their own.
test-frameworks: build-tests $(FRAMEWORKS)/has-frameworks
	PYTHONPATH=python $(FRAMEWORKS)/bin/python -m pytest -q tests/frameworks

# The extension is built into python/stratir, and the environment imports the package from there.
build: $(VENV)/has-build
	tools/install-packages $(BUILD_PACKAGES)
	test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python
	cmake --build $(BUILD) -j $(JOBS) --target _core stratir_for_cpp

build-tests: build $(VENV)/has-test $(VENV)/has-cute
	tools/install-packages $(TEST_PACKAGES)
	cmake -B $(BUILD) -DSTRATIR_TESTS=ON >/dev/null
	cmake --build $(BUILD) -j $(JOBS)

# The C++ tests under ASan and UBSan, with programs from the fuzzer, and the runtime's under TSan.
# These builds are not optimised, since compiling takes far longer than running.
SANITIZED = cmake -S . -G Ninja -DSTRATIR_TESTS=ON -DSTRATIR_PYTHON=OFF -DCMAKE_BUILD_TYPE=Plain
sanitize: build $(VENV)/has-test
	tools/install-packages libgtest-dev
	$(SANITIZED) -B $(BUILD)/asan -DSTRATIR_SANITIZE=address,undefined >/dev/null
	cmake --build $(BUILD)/asan -j $(JOBS) --target stratir_tests
	python tests/fuzz/corpus.py $(BUILD)/asan/corpus
	seq 0 3 | xargs -P $(JOBS) -I {} env GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX={} STRATIR_CORPUS=$(BUILD)/asan/corpus \
	  ASAN_OPTIONS=malloc_context_size=8 $(BUILD)/asan/tests/cpp/stratir_tests --gtest_brief=1
	$(SANITIZED) -B $(BUILD)/tsan -DSTRATIR_SANITIZE=thread >/dev/null
	cmake --build $(BUILD)/tsan -j $(JOBS) --target stratir_runtime_tests
	$(BUILD)/tsan/tests/cpp/stratir_runtime_tests --gtest_brief=1

# Random programs and schedules on every target. SEED picks another run.
PROGRAMS ?= 20000
SEED ?= 0
fuzz: build-tests
	python tests/fuzz/run.py --programs $(PROGRAMS) --seed $(SEED)

# Under libFuzzer, ASan and UBSan. An input that fails is left in $(BUILD)/fuzz.
SECONDS_OF_FUZZING ?= 1200
fuzz-parser: build $(VENV)/has-test
	tools/install-packages 'clang-19|clang' 'libclang-rt-19-dev|libclang-rt-dev'
	cmake -S . -B $(BUILD)/fuzz -G Ninja -DSTRATIR_FUZZ=ON -DSTRATIR_PYTHON=OFF -DCMAKE_BUILD_TYPE=Fuzz \
	  -DCMAKE_CXX_COMPILER=$$(command -v clang++-19 || echo clang++) \
	  -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
	cmake --build $(BUILD)/fuzz -j $(JOBS) --target parser_fuzzer
	python tests/fuzz/parser_seeds.py $(BUILD)/fuzz/corpus
	cd $(BUILD)/fuzz && ./parser_fuzzer corpus -max_total_time=$(SECONDS_OF_FUZZING) -max_len=4096 -timeout=60

lint: build-tests $(VENV)/has-lint
	ruff check .
	ruff format --check .
	mypy
	clang-format --dry-run --Werror $(CPP_FILES)
	tools/list-units $(BUILD) | xargs -P $(JOBS) -n 1 clang-tidy -p $(BUILD) --config-file=.clang-tidy --quiet
	clang-tidy --quiet tests/fuzz/parser_fuzzer.cpp -- -std=c++20 -Isrc

# The wheel is built from the sdist, for the Python of $(VENV), and tagged with the oldest Linux that it runs on.
dist: $(VENV)/has-dist
	tools/install-packages g++
	rm -rf dist $(BUILD)/dist
	python -m build --outdir $(BUILD)/dist
	auditwheel show $(BUILD)/dist/*.whl
	auditwheel repair --wheel-dir dist $(BUILD)/dist/*.whl
	cp $(BUILD)/dist/*.tar.gz dist
	twine check --strict dist/*

format: $(VENV)/has-lint
	ruff format .
	clang-format -i $(CPP_FILES)

# CASES names more programs to time: files or folders of cases, as bench/harness.py describes them.
bench: build-tests $(PEER)/has-peer $(FRAMEWORKS)/has-frameworks
	for script in latency cpu_kernels shared_memory $(if $(CASES),opencl_kernels); do \
	  python bench/$$script.py --peer $(PEER)/bin/python $(CASES) || exit; done
	python bench/schedule.py --peer $(PEER)/bin/python
	python bench/simulator.py
	python bench/scaling.py
	python bench/matmul.py --rounds 12
	python bench/operators.py --torch $(FRAMEWORKS)/bin/python
	python bench/gpt2.py --torch $(FRAMEWORKS)/bin/python
	PYTHONPATH=python $(FRAMEWORKS)/bin/python bench/torch_calls.py

# PyTorch and Triton come from the system's Python, if the environment lacks them.
bench-gpu: build
	python bench/gpu.py --packages "$$(cat $(VENV)/system.pth 2>/dev/null)" $(OPERATORS)

# For the Python of the machine that the wheels go to, if that is another: make wheelhouse WHEELS_FOR=3.12
WHEELHOUSE ?= wheelhouse
wheelhouse: | $(VENV)/bin/python
	rm -f $(WHEELHOUSE)/*.whl
	python -m pip download -q --only-binary=:all: -d $(WHEELHOUSE) -r requirements/wheelhouse.txt \
	  $(if $(WHEELS_FOR),--python-version $(WHEELS_FOR))

$(PEER)/has-peer: requirements/peer.txt
	tools/make-environment $(PEER)
	$(PEER)/bin/pip install -q -r $<
	touch $@

# conda-forge's PyTorch is a third of the size of PyPI's, which comes with CUDA.
$(FRAMEWORKS)/has-frameworks: requirements/frameworks.txt | $(VENV)/bin/python
	test -x $(FRAMEWORKS)/bin/python || micromamba create -q -y -p $(abspath $(FRAMEWORKS)) -c conda-forge pytorch-cpu pip \
	  python=$$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])') || python -m venv --clear $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/python -m pip install -q -r $<
	touch $@

clean:
	rm -rf $(BUILD) python/stratir/_core.*.so python/stratir/include python/stratir/lib

$(VENV)/bin/python:
	tools/make-environment $(VENV)

$(VENV)/has-cute: export PIP_NO_DEPS = 1
$(VENV)/has-%: requirements/%.txt | $(VENV)/bin/python
	WHEELHOUSE=$(WHEELHOUSE) tools/install-requirements $(VENV) $< $@
