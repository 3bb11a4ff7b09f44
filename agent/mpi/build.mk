PACKAGES_build += libopenmpi-dev
PACKAGES_test += libmpich-dev

# The doors need no header, so that an MPI without a backend is at least reported.
AGENT_OBJECTS += $(call objects,$(wildcard agent/mpi/*.c))

# Packing neighbouring fields into vectors makes wide loads of narrow stores, and each one stalls.
$(B)/obj/agent/mpi/%: LOCAL_FLAGS += -fno-tree-slp-vectorize

# backend/ is compiled once for each ABI whose header is present. Set OPENMPI_FLAGS or MPICH_FLAGS
# for an installation that pkg-config does not know, or to nothing to leave it out.
ifeq ($(origin OPENMPI_FLAGS),undefined)
OPENMPI_FLAGS := $(call package_flags,ompi-c)
endif
ifeq ($(origin MPICH_FLAGS),undefined)
MPICH_FLAGS := $(call package_flags,mpich)
endif
has_mpi = $(and $(1),$(call has_header,mpi.h,$(1)))
HAVE_OPENMPI := $(call has_mpi,$(OPENMPI_FLAGS))
HAVE_MPICH := $(call has_mpi,$(MPICH_FLAGS))
MPI_BACKEND_SOURCES := $(wildcard agent/mpi/backend/*.c)

ifeq ($(HAVE_OPENMPI),yes)
INCLUDED += openmpi
AGENT_OBJECTS += $(call objects,$(MPI_BACKEND_SOURCES))
$(B)/obj/agent/mpi/backend/%: LOCAL_FLAGS += $(OPENMPI_FLAGS)
else
LEFT_OUT += 'Open MPI tracing: no mpi.h from pkg-config ompi-c (libopenmpi-dev); see OPENMPI_FLAGS'
endif

ifeq ($(HAVE_MPICH),yes)
INCLUDED += mpich
MPICH_BACKEND := $(B)/obj/agent/mpi/mpich
AGENT_OBJECTS += $(patsubst agent/mpi/backend/%.c,$(MPICH_BACKEND)/%.o,$(MPI_BACKEND_SOURCES))
$(MPICH_BACKEND)/%: LOCAL_FLAGS += $(MPICH_FLAGS)
$(MPICH_BACKEND)/%: SOURCE = agent/mpi/backend/$(basename $(@F)).c
# clang-tidy reads these sources once, with Open MPI's header.
$(MPICH_BACKEND)/%.tidy: COMMAND = touch $@
else
LEFT_OUT += 'MPICH tracing: no mpi.h from pkg-config mpich (libmpich-dev); see MPICH_FLAGS'
endif
