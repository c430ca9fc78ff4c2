# The long checks of docs/hardening.md. The fuzzers and the tests under ASan and UBSan share one build.
SANITIZE_ENV := $(TOOLCHAIN)/sanitize
SANITIZE_asan := address,undefined
SANITIZE_tsan := thread
sanitized = $(MAKE) --no-print-directory BUILD=$(BUILD)/$(1) CMAKE_FLAGS="-DORRERY_SANITIZE=$(SANITIZE_$(1)) \
  -DORRERY_CLANG=$(SANITIZE_ENV) -DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/sanitizer_toolchain.cmake"

.PHONY: fuzz fuzz-python test-asan test-tsan sanitize-environment

fuzz test-asan test-tsan: export PATH := $(PATH):$(SANITIZE_ENV)/bin

fuzz: sanitize-environment
	@$(call sanitized,asan) build TARGET=fuzzer
	tests/fuzz/run.sh $(BUILD)/asan $(or $(DURATION),300) $(ONLY)

fuzz-python: python-client
	PYTHONPATH=$(abspath $(BUILD))/python $(PYTHON_ENV)/bin/python -B tests/fuzz/fuzz_python.py $(or $(DURATION),300)

test-asan: sanitize-environment
	@rm -rf $(BUILD)/asan/reports && mkdir -p $(BUILD)/asan/reports
	@$(call sanitized,asan) test; status=$$?; grep -r '' -h $(BUILD)/asan/reports && exit 1; exit $$status

test-tsan: sanitize-environment
	@$(call sanitized,tsan) build TARGET=server_test
	TSAN_OPTIONS="halt_on_error=1 suppressions=$(CURDIR)/tests/server/tsan_suppressions.txt" \
	  $(BUILD)/tsan/tests/server_test --gtest_brief=1 --gtest_repeat=$(or $(ROUNDS),20)
	@$(call sanitized,tsan) build TARGET=cluster_simulator_test
	TSAN_OPTIONS=halt_on_error=1 $(BUILD)/tsan/tests/cluster_simulator_test --gtest_brief=1 --gtest_filter='*Thread*'

sanitize-environment:
	@scripts/create_environment.sh env/sanitize.yml $(SANITIZE_ENV)
