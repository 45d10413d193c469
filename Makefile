# The entry points. Each installs what it lacks; see docs/development.md.
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT ?= Why is the sky blue?
BUILD ?= build
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)

VENV := .venv
FULL_VENV := .venv-full

# $(call compile,FOLDER,CMAKE OPTIONS,TARGET)
compile = cmake -B $(1) -G Ninja --log-level=WARNING $(CMAKE_FLAGS) $(2) \
	&& cmake --build $(1) -j $(JOBS) --target $(3)
# $(call check,FOLDER,CTEST OPTIONS)
check = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --no-tests=error $(2)

.PHONY: build run build-tests test test-full test-oracles test-asan test-tsan gpu-check lint \
	format clean
.NOTPARALLEL:

build:
	scripts/install-packages.sh build
	$(call compile,$(BUILD),,ropewalk)

run: build
	scripts/demo.sh $(BUILD)/bin/ropewalk '$(MODEL)' '$(subst ','\'',$(PROMPT))'

build-tests:
	scripts/install-packages.sh build test
	scripts/install-python.sh $(VENV) tests/requirements.txt
	$(call compile,$(BUILD),-DROPEWALK_BUILD_TESTS=ON,all)

test: build-tests
	$(call check,$(BUILD))
	ROPEWALK_TEST_BIN=$(abspath $(BUILD))/bin $(VENV)/bin/pytest tests/e2e

test-full: test test-oracles test-asan test-tsan

test-oracles: build-tests
	scripts/install-packages.sh full
	scripts/install-python.sh $(FULL_VENV) tests/requirements-full.txt
	ROPEWALK_TEST_BIN=$(abspath $(BUILD))/bin $(FULL_VENV)/bin/pytest tests/full

test-asan:
	$(MAKE) test BUILD=build-asan CMAKE_FLAGS='$(CMAKE_FLAGS) -DROPEWALK_SANITIZE=address,undefined'

# The packaged gRPC is not instrumented, so only tests that do not link it can run.
test-tsan:
	scripts/install-packages.sh build test
	$(call compile,build-tsan,-DROPEWALK_BUILD_TESTS=ON -DROPEWALK_SANITIZE=thread,runtime_tests)
	$(call check,build-tsan,-L runtime)

gpu-check:
	scripts/install-packages.sh build test
	$(call compile,$(BUILD),-DROPEWALK_BUILD_TESTS=ON,gpu_check)
	scripts/gpu-check.sh $(BUILD)/bin/gpu_check

lint format: build-tests
	scripts/install-packages.sh lint
	PATH="$(abspath $(VENV))/bin:$$PATH" scripts/lint.sh $@ $(BUILD)

clean:
	rm -rf build build-asan build-tsan $(VENV) $(FULL_VENV)
