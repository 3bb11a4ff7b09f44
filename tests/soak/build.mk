# make soak [SOAK_KILLS=2000] [SOAK_SECONDS=3600] [SOAK_SEED=N] ends at whichever comes first.
SOAK_KILLS ?= 2000
SOAK_SECONDS ?= 3600

ifeq ($(HAVE_OPENMPI),yes)
TEST_OBJECTS += $(B)/obj/tests/soak/ranks.o
endif
$(B)/obj/tests/soak/%: LOCAL_FLAGS += $(OPENMPI_FLAGS)
$(B)/tests/soak/ranks: LOCAL_LIBS = $(OPENMPI_LIBS)

.PHONY: soak soak-programs

soak-programs: all $(B)/tests/apps/numbered $(B)/tests/soak/ranks

soak:
	@$(call install_packages,build test)
	+@$(AGAIN) -s soak-programs
	GPUTRACE_BUILD=$(abspath $(B)) PYTHONPATH=tests/support $(PYTHON) -u tests/soak/soak.py \
		$(SOAK_KILLS) $(SOAK_SECONDS) $(SOAK_SEED)
