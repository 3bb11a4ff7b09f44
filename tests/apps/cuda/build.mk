ifdef HAVE_CUPTI
CUDA_APP := $(B)/tests/apps/cuda/scripted
TEST_OBJECTS += $(call objects,$(wildcard tests/apps/cuda/*.c))
$(B)/obj/tests/apps/cuda/%: LOCAL_FLAGS += $(CUDA_FLAGS) -DCUPTI_DOUBLE='"libcupti-double.so"'

# The doubles' build.mk asks for these programs, and finds REAL_CUPTI.
$(CUDA_APP): $(call objects,tests/apps/cuda/profiler.c) $(B)/tests/doubles/cupti/libcuda.so.1
# RPATH, since a sanitizer's dlopen does not see the program's RUNPATH.
$(CUDA_APP): LOCAL_LIBS := -ldl -Wl,--disable-new-dtags -Wl,-rpath,'$$ORIGIN/../../doubles/cupti'
$(B)/tests/apps/cuda/client: LOCAL_LIBS = $(REAL_CUPTI) -Wl,-rpath,$(dir $(REAL_CUPTI))
endif
