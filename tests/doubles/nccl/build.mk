# What the real NCCL needs in order to run on the double of the driver.
ifneq ($(and $(DRIVER_DOUBLE),$(HAVE_NCCL),$(filter x86_64-%,$(shell $(CC) -dumpmachine))),)
NCCL_GRAFT := $(CUDA_DOUBLES)/libnccl-graft.so
NVML_DOUBLE := $(CUDA_DOUBLES)/libnvidia-ml.so.1
TEST_PROGRAMS += $(NVML_DOUBLE) $(GPU_PROGRAMS_FOLDER)/ranks-on-double
TEST_OBJECTS += $(call objects,$(wildcard tests/doubles/nccl/*.c))

$(B)/obj/tests/doubles/nccl/%: LOCAL_FLAGS += $(CUDA_FLAGS)
$(B)/obj/tests/doubles/nccl/nvml.o: COMPILE += -fvisibility=default

$(NCCL_GRAFT): $(call objects,tests/doubles/nccl/graft.c tests/doubles/nccl/runtime.c) $(DRIVER_DOUBLE)
$(NCCL_GRAFT): LOCAL_LIBS = -Wl,-soname,$(@F) -ldl

$(NVML_DOUBLE): $(call objects,tests/doubles/nccl/nvml.c)
$(NVML_DOUBLE): LOCAL_LIBS = -shared

$(GPU_PROGRAMS_FOLDER)/ranks-on-double: $(NCCL_GRAFT)
$(GPU_PROGRAMS_FOLDER)/ranks-on-double: COMMAND = $(LINK) -Wl,--no-as-needed $(inputs) \
	$(NCCL_LIBRARY) $(LOCAL_LIBS) -Wl,-rpath,$(dir $(NCCL_LIBRARY)) -o $@
endif
