# make test-sanitizers, or one half of it: test-address or test-threads. T= passes options on.
# Optimizing instrumented code takes longer than it saves the tests.
SANITIZED = $(AGAIN) -s CFLAGS='-O0 -g1 -Wno-tsan -Wno-format-overflow'

# What parses bytes or keeps them, and one pass through each runtime. WHOLE=1 runs every test under
# ASan, which takes about a quarter of an hour.
ADDRESS_TESTS := $(if $(WHOLE),tests,tests/unit/test_unit.py tests/e2e/daemon \
	$(patsubst %,tests/e2e/features/test_%.py,archive command counters export_otf2 graph mistakes \
		report sites why) \
	$(patsubst %,tests/e2e/runtimes/test_%.py,cnrt cuda hsa_roctx mpi_corners nvtx torch_unknown))

# The daemon, the agent's core and `follow`. MPI and GPU libraries order their threads in ways that
# ThreadSanitizer cannot see, so it gets the tests that use neither.
THREAD_TESTS := $(patsubst %,tests/e2e/daemon/test_%.py,bad_agents bounds ctl_writes fairness follow losses \
	recovery sessions)
THREAD_PROGRAMS := $(B)/bin/gputrace $(B)/bin/gputraced $(B)/libexec/gputrace-keeper $(AGENT) $(PRELOAD) \
	$(B)/tests/apps/numbered

ifeq ($(SANITIZE),thread)
$(B)/obj/agent/%: LOCAL_FLAGS += -include tests/sanitizers/rcu_for_tsan.h
endif

sanitized_tests = GPUTRACE_BUILD=$(abspath $(B)/$(1)) GPUTRACE_SANITIZER=$(1) PYTHONPATH=tests/sanitizers \
	tests/sanitizers/run.sh \
	$(PYTHON) -m pytest -c tests/pytest.ini -p left_out $(2) -n 3 $(T)

.PHONY: test-sanitizers test-address test-threads thread-programs

test-sanitizers:
	+@$(MAKE) --no-print-directory test-address
	+@$(MAKE) --no-print-directory test-threads

test-address:
	@$(call install_packages,build test demo)
	+@$(SANITIZED) B=$(B)/address SANITIZE=address,undefined test-programs
	$(call sanitized_tests,address,$(ADDRESS_TESTS))

thread-programs: $(THREAD_PROGRAMS)

test-threads:
	@$(call install_packages,build test)
	+@$(SANITIZED) B=$(B)/thread SANITIZE=thread thread-programs
	$(call sanitized_tests,thread,$(THREAD_TESTS))
