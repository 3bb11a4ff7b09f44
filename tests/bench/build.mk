PACKAGES_bench += lttng-tools liblttng-ust-dev babeltrace2 eztrace otf2-tools clpeak lammps \
	lammps-examples gromacs

PLAIN_BENCH := $(addprefix tests/bench/,replay_steps marks bare_marks gaps phases rows why_speed)
BENCH_PROGRAMS := $(addprefix $(B)/,$(PLAIN_BENCH))
TEST_OBJECTS += $(call objects,$(PLAIN_BENCH:=.c))

$(B)/tests/bench/replay_steps $(B)/tests/bench/why_speed: $(LIB_ARCHIVE)
$(B)/tests/bench/replay_steps $(B)/tests/bench/why_speed: LOCAL_LIBS = $(LIB_LIBS)

ifneq ($(call package_libs,lttng-ust),)
BENCH_PROGRAMS += $(B)/tests/bench/lttng_marks
TEST_OBJECTS += $(B)/obj/tests/bench/lttng_marks.o
$(B)/obj/tests/bench/lttng_marks.%: LOCAL_FLAGS += -D_LGPL_SOURCE
$(B)/tests/bench/lttng_marks: LOCAL_LIBS := $(call package_libs,lttng-ust)
endif

ifeq ($(HAVE_OPENMPI),yes)
BENCH_PROGRAMS += $(B)/tests/bench/cheap_call-fortran
$(B)/tests/bench/cheap_call-fortran: tests/bench/cheap_call.F90
$(B)/tests/bench/cheap_call-fortran: COMMAND = mpifort.openmpi -O2 $(inputs) -o $@
endif

.PHONY: bench bench-programs agent-without-sites

agent-without-sites:
	+@$(AGAIN) B=$(B)/without-sites CPPFLAGS='$(CPPFLAGS) -include tests/bench/without_sites.h' \
		$(AGENT:$(B)/%=$(B)/without-sites/%)

bench-programs: test-programs agent-without-sites $(BENCH_PROGRAMS)

# make bench ONLY='mark pingpong' ROUNDS=3
bench:
	@$(call install_packages,build test bench)
	+@$(AGAIN) -s bench-programs
	@GPUTRACE_BUILD=$(abspath $(B)) PYTHONPATH=tests/support $(PYTHON) -B tests/bench/bench.py \
		$(if $(ROUNDS),--rounds $(ROUNDS)) $(ONLY)
