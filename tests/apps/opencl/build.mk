PACKAGES_test += ocl-icd-opencl-dev pocl-opencl-icd python3-pyopencl clpeak

ifeq ($(HAVE_OPENCL_HEADERS),yes)
OPENCL_APP_SOURCES := $(wildcard tests/apps/opencl/*.c) tests/bench/launch.c
TEST_PROGRAMS += $(patsubst %/stall,%/stall.so,$(OPENCL_APP_SOURCES:%.c=$(B)/%))
TEST_OBJECTS += $(call objects,$(OPENCL_APP_SOURCES))

$(B)/tests/apps/opencl/%: LOCAL_LIBS := -lOpenCL
$(B)/tests/bench/launch: LOCAL_LIBS := -lOpenCL
$(B)/tests/apps/opencl/by_dlsym $(B)/tests/apps/opencl/stall.so: LOCAL_LIBS := -ldl
endif
