PACKAGES_test += openmpi-bin mpich gfortran python3-mpi4py lammps lammps-examples hpcc

OPENMPI_LIBS ?= $(call package_libs,ompi-c)
MPICH_LIBS ?= -lmpich
MPI_APPS := $(B)/tests/apps/mpi
MPI_APP_SOURCES := $(addprefix tests/apps/mpi/,basic.c messages.c collectives.c threads.c stuck.c \
	version4.c errors.c) \
	$(addprefix tests/apps/faults/,links.c stream.c workers.c $(if $(HAVE_OPENCL_HEADERS),steps.c)) \
	tests/bench/pingpong.c tests/bench/cheap_call.c
FORTRAN_BINDINGS := mpif use_mpi use_f08

# $(1) is the library's name and $(2) the prefix of its variables. Its programs go in a folder of
# that name. gcc takes MPICH's MPI_STATUSES_IGNORE for an array of size 0.
define mpi_apps
$(1)_COMPILE = $$(COMPILE) -Iagent/markers $$($(2)_FLAGS) -Wno-stringop-overflow $$(LDFLAGS)
TEST_PROGRAMS += $$(addprefix $$(MPI_APPS)/$(1)/,$$(basename $$(notdir $$(MPI_APP_SOURCES))) \
	basic.so tool.so $$(addprefix basic-,$$(FORTRAN_BINDINGS)))

$$(foreach folder,apps/mpi apps/faults bench,$$(eval $$(call mpi_programs_in,$(1),$(2),$$(folder))))

$$(MPI_APPS)/$(1)/%.so: tests/apps/mpi/%.c tests/apps/mpi/support.h
	@mkdir -p $$(@D)
	$$($(1)_COMPILE) -fvisibility=default -shared $$< $$($(2)_LIBS) -o $$@

$$(MPI_APPS)/$(1)/basic-%: tests/apps/mpi/basic.F90
	@mkdir -p $$(@D)
	mpifort.$(1) -w -fallow-argument-mismatch -DBINDING_$$* $$< -o $$@
endef

define mpi_programs_in
$$(MPI_APPS)/$(1)/%: tests/$(3)/%.c tests/apps/mpi/support.h
	@mkdir -p $$(@D)
	$$($(1)_COMPILE) $$< $$($(2)_LIBS) $$(APP_LIBS) -o $$@
endef

ifeq ($(HAVE_OPENMPI),yes)
$(eval $(call mpi_apps,openmpi,OPENMPI))
MPI_APP_OBJECTS := $(call objects,$(MPI_APP_SOURCES) tests/apps/mpi/tool.c)
TEST_OBJECTS += $(MPI_APP_OBJECTS)
$(MPI_APP_OBJECTS) $(MPI_APP_OBJECTS:.o=.tidy): LOCAL_FLAGS += $(OPENMPI_FLAGS)
$(MPI_APPS)/%/steps: APP_LIBS := -lOpenCL
endif
ifeq ($(HAVE_MPICH),yes)
$(eval $(call mpi_apps,mpich,MPICH))
endif

# These need no MPI library.
TEST_PROGRAMS += $(addprefix $(MPI_APPS)/,host weak stranger.so)
TEST_OBJECTS += $(call objects,$(addprefix tests/apps/mpi/,host.c weak.c stranger.c))

$(MPI_APPS)/stranger.so: tests/apps/mpi/stranger.c
	@mkdir -p $(@D)
	$(COMPILE) -fvisibility=default -shared $< -o $@
