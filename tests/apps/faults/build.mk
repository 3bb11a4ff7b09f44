# The programs that use MPI are built by ../mpi/build.mk, once for each library.
ifeq ($(HAVE_OPENCL_HEADERS),yes)
TEST_PROGRAMS += $(B)/tests/apps/faults/mangled
TEST_OBJECTS += $(call objects,tests/apps/faults/mangled.c)
$(B)/tests/apps/faults/mangled: LOCAL_LIBS := -lOpenCL
endif
