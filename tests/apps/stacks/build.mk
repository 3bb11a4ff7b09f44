PACKAGES_test += gdb strace

STACKS_APPS := $(B)/tests/apps/stacks
TEST_PROGRAMS += $(STACKS_APPS)/threads $(STACKS_APPS)/threads_plain $(STACKS_APPS)/without_perf
TEST_OBJECTS += $(call objects,$(addprefix tests/apps/stacks/,threads.c threads_plain.c without_perf.c))

# Their frames are the test, so no flags of the build may change them.
$(B)/obj/tests/apps/stacks/%.o: override CFLAGS := -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls
$(B)/obj/tests/apps/stacks/threads_plain.o: override CFLAGS := -O0 -g
$(B)/obj/tests/apps/stacks/%.o: SANITIZER_FLAGS :=

ifeq ($(HAVE_OPENMPI),yes)
TEST_PROGRAMS += $(STACKS_APPS)/ranks
TEST_OBJECTS += $(call objects,tests/apps/stacks/ranks.c)
$(B)/obj/tests/apps/stacks/ranks.%: LOCAL_FLAGS += $(OPENMPI_FLAGS)
$(STACKS_APPS)/ranks: LOCAL_LIBS = $(OPENMPI_LIBS)
endif
