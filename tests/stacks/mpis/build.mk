# The tests of `make test` that take each MPI library, with conda-forge's in place of Debian's. The
# agent stays the one that was built with Debian's headers. A name with `abi` is the standard ABI.
MPIS := $(B)/tests/stacks/mpis
OTHER_MPIS := openmpi5 mpich5abi $(if $(WHOLE),mpich5 intelmpi intelabi)

$(MPIS)/%/ready: COMMAND = tests/stacks/mpis/install.sh $(@D) $(PACKAGE_$(notdir $(@D)))
$(addprefix $(MPIS)/,openmpi5/ready mpich5/ready intel/ready): tests/stacks/mpis/install.sh
PACKAGE_openmpi5 := openmpi=5
PACKAGE_mpich5 := mpich=5
PACKAGE_intel := impi_rt

# $(1) is its name in the tests, and $(4) the library in the installation $(3). The header is from
# the installation $(2), since Intel's has none, and $(5) are its flags.
define other_mpi
$(1)_FLAGS := -isystem $(MPIS)/$(2)/prefix/include $(5)
$(1)_LIBS := -L$(MPIS)/$(3)/prefix/lib -l$(4) -Wl,-rpath,$(abspath $(MPIS)/$(3)/prefix/lib)
$$(eval $$(call mpi_c_apps,$(1),$(1)))
$$($(1)_APPS): | $(MPIS)/$(2)/ready $(MPIS)/$(3)/ready $(MPIS)/bin/mpirun.$(1)
$(MPIS)/bin/mpirun.$(1): $(MPIS)/$(3)/ready
$(MPIS)/bin/mpirun.$(1): COMMAND = ln -sf ../$(3)/mpirun $$@
endef

$(eval $(call other_mpi,openmpi5,openmpi5,openmpi5,mpi))
$(eval $(call other_mpi,mpich5,mpich5,mpich5,mpi))
$(eval $(call other_mpi,mpich5abi,mpich5,mpich5,mpi_abi,-DMPI_ABI))
$(eval $(call other_mpi,intelmpi,mpich5,intel,mpi))
$(eval $(call other_mpi,intelabi,mpich5,intel,mpi_abi,-DMPI_ABI))

# Debian's gfortran cannot read MPICH 5's modules, and Intel's package has none.
$(eval $(call mpi_fortran_apps,openmpi5,$(MPIS)/openmpi5/mpifort))
$(openmpi5_FORTRAN): | $(MPIS)/openmpi5/ready

# Intel MPI 2021.17 cannot start the world after a session, and its MPI_ERRORS_RETURN in the
# standard ABI is a draft's. It crashes if a message is late for a receive on a freed communicator.
# MPICH 5 aborts in MPI_Finalize over a message that was not received.
FAIL_BARE := (1I2F3 and intel) or (every_way_to_pass and intelabi) or \
	(test_errors and scenarios0 and intelabi) or (survives_delays and intelmpi) or \
	(each_mistake and mpich5)
TOO_SLOW := $(if $(WHOLE),,or (mpich5abi and (test_faults or test_relays)) or thread_multiple)

.PHONY: other-mpis test-mpis

other-mpis: $(foreach name,$(OTHER_MPIS),$($(name)_APPS) $($(name)_FORTRAN))

test-mpis:
	+@$(AGAIN) -s test-programs other-mpis
	GPUTRACE_BUILD=$(abspath $(B)) GPUTRACE_MPIS='$(strip $(OTHER_MPIS))' \
		PATH='$(abspath $(MPIS)/bin)':$$PATH $(PYTHON) -m pytest -c tests/pytest.ini tests/e2e \
		-n 3 -m each_library -k 'not ($(FAIL_BARE) $(TOO_SLOW))' $(T)
