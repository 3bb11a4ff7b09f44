# make soak [SOAK_SECONDS=600] [SOAK_SEED=N]
SOAK_SECONDS ?= 600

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
	GPUTRACE_BUILD=$(abspath $(B)) PYTHONPATH=tests/support $(PYTHON) tests/soak/soak.py \
		$(SOAK_SECONDS) $(SOAK_SEED)
