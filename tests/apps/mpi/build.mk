PACKAGES_test += openmpi-bin mpich gfortran python3-mpi4py lammps lammps-examples hpcc

OPENMPI_LIBS ?= $(call package_libs,ompi-c)
MPICH_LIBS ?= -lmpich
MPI_APPS := $(B)/tests/apps/mpi
MPI_APP_SOURCES := $(addprefix tests/apps/mpi/,basic.c messages.c collectives.c threads.c stuck.c \
	version4.c errors.c requests.c comms.c callbacks.c sessions.c spawn.c reads.c \
	mistakes.c pcontrol.c rounds.c) \
	$(addprefix tests/apps/faults/,links.c stream.c workers.c $(if $(HAVE_OPENCL_HEADERS),steps.c)) \
	tests/bench/pingpong.c tests/bench/cheap_call.c
FORTRAN_BINDINGS := mpif use_mpi use_f08

# $(1) is the library's name and $(2) the prefix of its variables. Its programs go in a folder of
# that name. gcc takes MPICH's MPI_STATUSES_IGNORE for an array of size 0.
define mpi_c_apps
$$(foreach source,$$(MPI_APP_SOURCES),$$(eval $$(call mpi_app,$(1),$$(source))))
$$(foreach name,basic tool,$$(eval $$(call mpi_app,$(1),tests/apps/mpi/$$(name).c,.so)))

$$(MPI_APPS)/$(1)/%: COMMAND = $$(COMPILE) -Iagent/markers $$($(2)_FLAGS) -Wno-stringop-overflow \
	$$(if $$(filter %.so,$$@),-fvisibility=default -shared) $$(LDFLAGS) $$(inputs) $$($(2)_LIBS) \
	$$(LOCAL_LIBS) -o $$@
endef

# $(2) is the library's compiler.
define mpi_fortran_apps
$(1)_FORTRAN := $$(addprefix $$(MPI_APPS)/$(1)/,$$(FORTRAN_BINDINGS:%=basic-%) callbacks-fortran)
$$(FORTRAN_BINDINGS:%=$$(MPI_APPS)/$(1)/basic-%): tests/apps/mpi/basic.F90
$$(MPI_APPS)/$(1)/callbacks-fortran: tests/apps/mpi/callbacks.F90
$$($(1)_FORTRAN): COMMAND = $(2) -g -w -fallow-argument-mismatch \
	$$(patsubst basic-%,-DBINDING_%,$$(filter basic-%,$$(@F))) $$(inputs) -o $$@
endef

define mpi_apps
$$(eval $$(call mpi_c_apps,$(1),$(2)))
$$(eval $$(call mpi_fortran_apps,$(1),mpifort.$(1)))
TEST_PROGRAMS += $$($(1)_APPS) $$($(1)_FORTRAN)
endef

# The program of the library $(1) that is made from the source $(2), with the suffix $(3).
define mpi_app
$(1)_APPS += $(MPI_APPS)/$(1)/$(basename $(notdir $(2)))$(3)
$(MPI_APPS)/$(1)/$(basename $(notdir $(2)))$(3): $(2) tests/apps/mpi/support.h
endef

ifeq ($(HAVE_OPENMPI),yes)
$(eval $(call mpi_apps,openmpi,OPENMPI))
MPI_APP_OBJECTS := $(call objects,$(MPI_APP_SOURCES) tests/apps/mpi/tool.c)
TEST_OBJECTS += $(MPI_APP_OBJECTS)
$(addsuffix .%,$(basename $(MPI_APP_OBJECTS))): LOCAL_FLAGS += $(OPENMPI_FLAGS)
$(MPI_APPS)/%/steps: LOCAL_LIBS := -lOpenCL
endif
ifeq ($(HAVE_MPICH),yes)
$(eval $(call mpi_apps,mpich,MPICH))
endif

# These need no MPI library.
TEST_PROGRAMS += $(addprefix $(MPI_APPS)/,host weak stranger.so)
TEST_OBJECTS += $(call objects,$(addprefix tests/apps/mpi/,host.c weak.c stranger.c))
$(B)/obj/tests/apps/mpi/stranger.o: COMPILE += -fvisibility=default
