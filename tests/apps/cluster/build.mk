PACKAGES_test += slurmctld slurmd slurm-client

TEST_PROGRAMS += $(B)/tests/bench/simulated_nodes
TEST_OBJECTS += $(call objects,tests/bench/simulated_nodes.c)

$(B)/tests/bench/simulated_nodes: $(LIB_ARCHIVE)
$(B)/tests/bench/simulated_nodes: LOCAL_LIBS = $(LIB_LIBS)

ifeq ($(HAVE_OPENCL_HEADERS) $(HAVE_OPENMPI),yes yes)
TEST_PROGRAMS += $(B)/tests/apps/cluster/laps
TEST_OBJECTS += $(call objects,tests/apps/cluster/laps.c)

$(B)/obj/tests/apps/cluster/%: LOCAL_FLAGS += $(OPENMPI_FLAGS)
$(B)/tests/apps/cluster/%: LOCAL_LIBS = $(OPENMPI_LIBS) -lOpenCL
endif
