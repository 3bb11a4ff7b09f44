ifeq ($(HAVE_OPENCL_HEADERS) $(HAVE_OPENMPI),yes yes)
TEST_PROGRAMS += $(B)/tests/apps/hang/stuck
TEST_OBJECTS += $(call objects,tests/apps/hang/stuck.c)

$(B)/obj/tests/apps/hang/%: LOCAL_FLAGS += $(OPENMPI_FLAGS)
$(B)/tests/apps/hang/%: LOCAL_LIBS = $(OPENMPI_LIBS) -lOpenCL
endif
