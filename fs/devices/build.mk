DEVICES_SOURCES := $(wildcard fs/devices/*.c)
# PM sampling came with CUDA 12.6.
HAVE_PM_SAMPLING := $(and $(HAVE_CUPTI),$(call has_header,cupti_pmsampling.h,$(CUDA_FLAGS)))
PM_SAMPLING_FLAGS := $(CUDA_FLAGS) -idirafter fs/devices/cxx
PRODUCTS += $(B)/libexec/gputrace-devices

ifdef HAVE_PM_SAMPLING
INCLUDED += cuda-counters
DEVICES_SOURCES := $(filter-out %/left_out.c,$(DEVICES_SOURCES))
PRODUCT_OBJECTS += $(call objects,fs/devices/left_out.c)
$(B)/obj/fs/devices/%: LOCAL_FLAGS += $(PM_SAMPLING_FLAGS) -DCUPTI_HOME='"$(CUPTI_HOME)"'
else
LEFT_OUT += 'cuda counters: no cupti_pmsampling.h of CUDA 12.6 or later under $(CUDA_HOME)'
DEVICES_SOURCES := $(filter-out %/profiler.c %/sampling.c,$(DEVICES_SOURCES))
endif

PRODUCT_OBJECTS += $(call objects,$(DEVICES_SOURCES))

$(B)/libexec/gputrace-devices: $(LIB_ARCHIVE) \
	$(call objects,$(DEVICES_SOURCES) fs/inspect/identity.c fs/inspect/procfs.c)
$(B)/libexec/gputrace-devices: LOCAL_LIBS = $(call product_libs,-ldl)
