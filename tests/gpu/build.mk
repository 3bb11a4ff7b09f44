NVCC := $(wildcard $(CUDA_HOME)/bin/nvcc)
# The PTX in it lets the driver compile for any later GPU.
NVCC_FLAGS ?= -O2 -g -arch=sm_75
# The Python that may have PyTorch and JAX, which is seldom the system's.
GPU_PYTHON ?= python3
# `make NCCL_HOME=DIR` names a folder with NCCL's include/ and lib/, such as its wheel's.
NCCL_HOME ?= $(CUDA_HOME)
NCCL_LIBRARY := $(firstword $(wildcard $(NCCL_HOME)/lib*/libnccl.so.2 /usr/lib*/libnccl.so.2 \
	/usr/lib/*/libnccl.so.2))
HAVE_NCCL := $(and $(NVCC),$(NCCL_LIBRARY),$(call has_header,nccl.h,$(CUDA_FLAGS) -I$(NCCL_HOME)/include))

GPU_PROGRAMS_FOLDER := $(B)/tests/gpu
CUDA_PROGRAMS := $(addprefix $(GPU_PROGRAMS_FOLDER)/,known stepped traffic $(if $(HAVE_NCCL),ranks))
GPU_PROGRAMS := $(CUDA_PROGRAMS)

ifneq ($(and $(HAVE_OPENCL_HEADERS),$(call package_libs,OpenCL)),)
GPU_PROGRAMS += $(GPU_PROGRAMS_FOLDER)/opencl
TEST_OBJECTS += $(call objects,tests/gpu/programs/opencl.c)
$(GPU_PROGRAMS_FOLDER)/opencl: $(call objects,tests/gpu/programs/opencl.c)
$(GPU_PROGRAMS_FOLDER)/opencl: LOCAL_LIBS = -lOpenCL
endif

.PHONY: gpu-programs test-gpu

PACKAGES_test += $(if $(NVCC),g++)
ifneq ($(and $(NVCC),$(HAVE_NVTX)),)
TEST_PROGRAMS += $(GPU_PROGRAMS)

gpu-programs: all $(GPU_PROGRAMS)

$(CUDA_PROGRAMS:=.o): $(GPU_PROGRAMS_FOLDER)/%.o: tests/gpu/programs/%.cu tests/gpu/programs/common.cuh
$(CUDA_PROGRAMS:=.o): COMMAND = $(NVCC) $(NVCC_FLAGS) -I$(NCCL_HOME)/include -c $(filter %.cu,$^) -o $@

# With the runtime linked statically, as nvcc does unless told otherwise.
$(CUDA_PROGRAMS): %: %.o
$(CUDA_PROGRAMS): COMMAND = $(NVCC) $(NVCC_FLAGS) $(inputs) $(LOCAL_LIBS) -ldl -o $@
$(GPU_PROGRAMS_FOLDER)/ranks: LOCAL_LIBS = -L$(dir $(NCCL_LIBRARY)) -l:libnccl.so.2
else
gpu-programs:
	@echo 'gpu-programs needs nvcc and NVTX under $(CUDA_HOME); set CUDA_HOME' >&2; exit 1
endif

# make test-gpu PARTS='counts nccl' runs only those.
test-gpu: gpu-programs
	$(GPU_PYTHON) -B tests/gpu/check.py $(B) $(PARTS)
