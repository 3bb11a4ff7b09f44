PACKAGES_build += libopenmpi-dev
PACKAGES_test += libmpich-dev

# The doors need no header, so that an MPI without a backend is at least reported.
AGENT_OBJECTS += $(call objects,$(wildcard agent/mpi/*.c))

# Packing neighbouring fields into vectors makes wide loads of narrow stores, and each one stalls.
$(B)/obj/agent/mpi/%: LOCAL_FLAGS += -fno-tree-slp-vectorize

# backend/ is compiled for the standard ABI, and for each other whose header is present. Set
# OPENMPI_FLAGS or MPICH_FLAGS for an installation that pkg-config does not know, or to nothing to
# leave it out.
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

# One more build of those, named $(1), with the flags $(2). clang-tidy reads only Open MPI's.
define mpi_backend
AGENT_OBJECTS += $$(patsubst agent/mpi/backend/%.c,$$(B)/obj/agent/mpi/$(1)/%.o,$$(MPI_BACKEND_SOURCES))
$$(B)/obj/agent/mpi/$(1)/%: LOCAL_FLAGS += $(2)
$$(B)/obj/agent/mpi/$(1)/%: SOURCE = agent/mpi/backend/$$(basename $$(@F)).c
$$(B)/obj/agent/mpi/$(1)/%.tidy: COMMAND = touch $$@
endef

$(eval $(call mpi_backend,standard,-DSTANDARD_ABI))

ifeq ($(HAVE_OPENMPI),yes)
INCLUDED += openmpi
AGENT_OBJECTS += $(call objects,$(MPI_BACKEND_SOURCES))
$(B)/obj/agent/mpi/backend/%: LOCAL_FLAGS += $(OPENMPI_FLAGS)
else
LEFT_OUT += 'Open MPI tracing: no mpi.h from pkg-config ompi-c (libopenmpi-dev); see OPENMPI_FLAGS'
endif

ifeq ($(HAVE_MPICH),yes)
INCLUDED += mpich
$(eval $(call mpi_backend,mpich,$$(MPICH_FLAGS)))
else
LEFT_OUT += 'MPICH tracing: no mpi.h from pkg-config mpich (libmpich-dev); see MPICH_FLAGS'
endif
