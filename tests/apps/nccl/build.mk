NCCL_APP_OBJECTS := $(call objects,tests/apps/nccl/scripted.c tests/doubles/nccl/double.c)
TEST_PROGRAMS += $(B)/tests/apps/nccl/scripted
TEST_OBJECTS += $(NCCL_APP_OBJECTS)

$(B)/tests/apps/nccl/scripted: $(NCCL_APP_OBJECTS)
$(B)/tests/apps/nccl/scripted: LOCAL_LIBS := -ldl

REAL_NCCL := $(firstword $(wildcard $(CUDA_HOME)/lib64/libnccl.so.2 /usr/lib/*/libnccl.so.2))
ifneq ($(and $(REAL_NCCL),$(call has_header,nccl.h,$(CUDA_FLAGS))),)
TEST_PROGRAMS += $(B)/tests/apps/nccl/real
TEST_OBJECTS += $(call objects,tests/apps/nccl/real.c)
$(B)/obj/tests/apps/nccl/real.%: LOCAL_FLAGS += $(CUDA_FLAGS)
$(B)/tests/apps/nccl/real: LOCAL_LIBS := $(REAL_NCCL) -Wl,-rpath,$(dir $(REAL_NCCL))
endif
