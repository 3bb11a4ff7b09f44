NVCC := $(wildcard $(CUDA_HOME)/bin/nvcc)
# The PTX in it lets the driver compile for any later GPU.
NVCC_FLAGS ?= -O2 -arch=sm_75
GPU_PROGRAM := $(B)/tests/gpu/known
# The Python that may have PyTorch, which is seldom the system's.
GPU_PYTHON ?= python3

.PHONY: gpu-programs test-gpu

ifneq ($(and $(NVCC),$(HAVE_NVTX)),)
PACKAGES_test += g++
TEST_PROGRAMS += $(GPU_PROGRAM)

gpu-programs: all $(GPU_PROGRAM)

$(GPU_PROGRAM).o: tests/gpu/known.cu
$(GPU_PROGRAM).o: COMMAND = $(NVCC) $(NVCC_FLAGS) -c $(inputs) -o $@

# With the runtime linked statically, as nvcc does unless told otherwise.
$(GPU_PROGRAM): $(GPU_PROGRAM).o
$(GPU_PROGRAM): COMMAND = $(NVCC) $(NVCC_FLAGS) $(inputs) -ldl -o $@
else
gpu-programs:
	@echo 'gpu-programs needs nvcc and NVTX under $(CUDA_HOME); set CUDA_HOME' >&2; exit 1
endif

test-gpu: gpu-programs
	$(GPU_PYTHON) tests/gpu/check.py $(B)
