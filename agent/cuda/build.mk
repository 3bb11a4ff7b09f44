include agent/cuda/toolkit.mk

CUDA_SOURCES := agent/cuda/entry.c agent/cuda/loaded.c
# Kernel9 came with CUDA 12.0.
HAVE_CUPTI := $(shell echo 'CUpti_ActivityKernel9 record;' | \
	$(CC) $(CUDA_FLAGS) -include cupti.h -fsyntax-only -x c - 2>/dev/null && echo yes)

ifdef HAVE_CUPTI
INCLUDED += cuda
CUDA_SOURCES := $(filter-out %/left_out.c,$(wildcard agent/cuda/*.c agent/cuda/*/*.c))
PRODUCT_OBJECTS += $(call objects,agent/cuda/left_out.c)
$(B)/obj/agent/cuda/%: LOCAL_FLAGS += $(CUDA_FLAGS)
else
LEFT_OUT += 'cuda: no cupti.h of CUDA 12 or later under $(CUDA_HOME); set CUDA_HOME'
CUDA_SOURCES += agent/cuda/left_out.c
endif

AGENT_OBJECTS += $(call objects,$(CUDA_SOURCES))
