# The entry points. Each installs what it lacks; see docs/development.md.
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT ?= Why is the sky blue?
BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(patsubst tests/fuzz/%_target.cc,%,$(wildcard tests/fuzz/*_target.cc))
BENCH_FILES ?=
BENCH_AGENT_MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
BENCH_FLAGS ?=

VENV := .venv
FULL_VENV := .venv-full
AGENT_FILE := $(BUILD)/$(notdir $(BENCH_AGENT_MODEL))-Q8_0.gguf
ASAN_FLAGS := -DROPEWALK_BUILD_TESTS=ON -DROPEWALK_SANITIZE=address,undefined
FUZZ_FLAGS := -DROPEWALK_BUILD_TESTS=ON -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 \
	-DCMAKE_CXX_FLAGS=-D_GLIBCXX_ASSERTIONS -DROPEWALK_SANITIZE=address,undefined,fuzzer-no-link

# $(call compile,FOLDER,CMAKE OPTIONS,TARGET)
compile = cmake -B $(1) -G Ninja --log-level=WARNING $(CMAKE_FLAGS) $(2) \
	&& cmake --build $(1) -j $(JOBS) --target $(3)
# $(call check,FOLDER,CTEST OPTIONS)
check = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --no-tests=error $(2)

.PHONY: build run package build-tests test test-full test-oracles test-asan test-asan-core \
	test-endurance test-tsan fuzz bench gpu-bundle gpu-check lint format clean
.NOTPARALLEL:

build:
	scripts/install-packages.sh build
	$(call compile,$(BUILD),,ropewalk)

run: build
	scripts/demo.sh $(BUILD)/bin/ropewalk '$(MODEL)' '$(subst ','\'',$(PROMPT))'

package:
	scripts/install-packages.sh build package
	$(call compile,$(BUILD),,package)

build-tests:
	scripts/install-packages.sh build test
	scripts/install-python.sh $(VENV) tests/requirements.txt
	$(call compile,$(BUILD),-DROPEWALK_BUILD_TESTS=ON,all)

test: build-tests
	$(call check,$(BUILD))
	ROPEWALK_TEST_BIN=$(abspath $(BUILD))/bin $(VENV)/bin/pytest tests/e2e

test-full: test test-oracles test-asan test-endurance test-tsan fuzz

test-oracles: build-tests
	scripts/install-packages.sh full
	scripts/install-python.sh $(FULL_VENV) tests/requirements-full.txt
	ROPEWALK_TEST_BIN=$(abspath $(BUILD))/bin $(FULL_VENV)/bin/pytest tests/full

test-asan:
	$(MAKE) test BUILD=build-asan CMAKE_FLAGS='$(CMAKE_FLAGS) -DROPEWALK_SANITIZE=address,undefined'

test-asan-core:
	scripts/install-packages.sh build test
	$(call compile,build-asan,$(ASAN_FLAGS),core_tests)
	$(call check,build-asan,-L core)

test-endurance:
	scripts/install-packages.sh build test
	$(call compile,build-asan,$(ASAN_FLAGS),engine_test)
	ENDURANCE_TOKENS=2000000 build-asan/bin/engine_test --gtest_filter='*Endurance*'

# The packaged gRPC is not instrumented, so only tests that do not link it can run.
test-tsan:
	scripts/install-packages.sh build test
	$(call compile,build-tsan,-DROPEWALK_BUILD_TESTS=ON -DROPEWALK_SANITIZE=thread,runtime_tests)
	TSAN_OPTIONS=suppressions=$(abspath tests/tsan.supp) $(call check,build-tsan,-L runtime)

fuzz:
	scripts/install-packages.sh build test fuzz
	$(call compile,build-fuzz,$(FUZZ_FLAGS),fuzzers)
	tests/fuzz/run.sh build-fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Reads LLAMA_CPP_BIN and, if they are set, IK_LLAMA_BIN and OPENVINO_PYTHON.
bench:
	@test -n '$(BENCH_FILES)' || { echo 'Set BENCH_FILES to the GGUF files to compare on.'; exit 1; }
	scripts/install-packages.sh build test
	scripts/install-python.sh $(VENV) tests/requirements.txt
	$(call compile,$(BUILD),-DROPEWALK_BUILD_TESTS=ON,ropewalk machine_limits)
	test -f $(AGENT_FILE) || $(BUILD)/bin/ropewalk quantize $(BENCH_AGENT_MODEL) $(AGENT_FILE) --type Q8_0
	$(VENV)/bin/python bench/compare.py --ropewalk $(BUILD)/bin/ropewalk \
		--output $(BUILD)/comparison.json --agent-file $(AGENT_FILE) $(BENCH_FLAGS) $(BENCH_FILES)
	$(VENV)/bin/python bench/publish.py $(BUILD)/comparison.json

gpu-bundle: build-tests
	$(VENV)/bin/python bench/gpu/pack.py $(BUILD)

gpu-check: gpu-bundle
	python3 -m tarfile -e $(BUILD)/gpu-bundle.tar.xz $(BUILD)
	PATH="$(abspath $(VENV))/bin:$$PATH" $(BUILD)/gpu-bundle/run.sh $(BUILD)/gpu-report

lint format: build-tests
	scripts/install-packages.sh lint
	PATH="$(abspath $(VENV))/bin:$$PATH" scripts/lint.sh $@ $(BUILD)

clean:
	rm -rf build build-asan build-tsan build-fuzz $(VENV) $(FULL_VENV)
