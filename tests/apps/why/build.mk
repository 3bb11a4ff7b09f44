ifeq ($(HAVE_OPENCL_HEADERS) $(HAVE_OPENMPI),yes yes)
TEST_PROGRAMS += $(B)/tests/apps/why/plant $(B)/tests/apps/why/crowded
TEST_OBJECTS += $(call objects,tests/apps/why/plant.c tests/apps/why/crowded.c)

$(B)/obj/tests/apps/why/%: LOCAL_FLAGS += $(OPENMPI_FLAGS) -g
$(B)/tests/apps/why/%: LOCAL_LIBS = $(OPENMPI_LIBS) -lOpenCL
endif
