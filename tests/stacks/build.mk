# make test-stacks: other people's programs, bare and traced. T= passes options to pytest, and
# WHOLE=1 runs their whole suites, which takes hours, in place of a selection.
# GPUTRACE_SUITE_TIMEOUT is the most seconds that one command may take.
PACKAGES_stacks := gromacs libcoarrays-openmpi-dev mumps-test netpipe-mpich2 \
	netpipe-openmpi ptscotch python3-h5py-mpi python3-mpi4py-fft python3-petsc4py-real r-cran-rmpi \
	scalapack-mpi-test

# What a test here needs made or fetched is a prerequisite of this.
stack-programs: $(B)/tests/stacks/pypi/ready

$(B)/tests/stacks/pypi/ready: tests/stacks/from-pypi.sh
$(B)/tests/stacks/pypi/ready: COMMAND = tests/stacks/from-pypi.sh $(PYTHON) $(@D)

stack-programs: $(B)/tests/stacks/pythons/ready

$(B)/tests/stacks/pythons/ready: tests/stacks/pythons.sh
$(B)/tests/stacks/pythons/ready: COMMAND = tests/stacks/pythons.sh $(PYTHON) $(@D)

.PHONY: test-stacks stack-programs

stack-programs: test-programs

test-stacks:
	@$(call install_packages,build test demo stacks)
	+@$(AGAIN) -s stack-programs
	GPUTRACE_BUILD=$(abspath $(B)) GPUTRACE_WHOLE_SUITES=$(WHOLE) \
		$(PYTHON) -m pytest -c tests/pytest.ini tests/stacks -n 3 --dist loadfile $(T)
	+@$(if $(T),,$(MAKE) --no-print-directory test-mpis)
