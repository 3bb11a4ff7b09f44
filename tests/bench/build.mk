PACKAGES_bench += lttng-tools liblttng-ust-dev babeltrace2 eztrace otf2-tools clpeak lammps \
	lammps-examples

BENCH_PROGRAMS := $(B)/tests/bench/marks $(B)/tests/bench/gaps
TEST_OBJECTS += $(B)/obj/tests/bench/marks.o $(B)/obj/tests/bench/gaps.o

ifneq ($(call package_libs,lttng-ust),)
BENCH_PROGRAMS += $(B)/tests/bench/lttng_marks
TEST_OBJECTS += $(B)/obj/tests/bench/lttng_marks.o
$(B)/obj/tests/bench/lttng_marks.%: LOCAL_FLAGS += -D_LGPL_SOURCE
$(B)/tests/bench/lttng_marks: LOCAL_LIBS := $(call package_libs,lttng-ust)
endif

.PHONY: bench bench-programs

bench-programs: test-programs $(BENCH_PROGRAMS)

# make bench ONLY='mark pingpong' ROUNDS=3
bench:
	@$(call install_packages,build test bench)
	+@$(AGAIN) -s bench-programs
	@GPUTRACE_BUILD=$(abspath $(B)) PYTHONPATH=tests/support $(PYTHON) -B tests/bench/bench.py \
		$(if $(ROUNDS),--rounds $(ROUNDS)) $(ONLY)
