REAL_CUPTI := $(firstword $(wildcard $(foreach folder,lib64 lib lib/*-linux-gnu, \
	$(CUPTI_HOME)/$(folder)/libcupti.so.??)))

ifneq ($(and $(HAVE_CUPTI),$(REAL_CUPTI)),)
CUDA_DOUBLES := $(B)/tests/doubles/cupti
DRIVER_DOUBLE := $(CUDA_DOUBLES)/libcuda.so.1
DRIVER_DOUBLE_OBJECTS := $(call objects,$(addprefix tests/doubles/cupti/,\
	driver.c events.c device.c compiler.c))
CUPTI_DOUBLE_OBJECTS := $(call objects,tests/doubles/cupti/cupti.c \
	$(if $(HAVE_PM_SAMPLING),tests/doubles/cupti/pm_sampling.c))
TEST_PROGRAMS += $(DRIVER_DOUBLE) $(CUDA_DOUBLES)/libcupti-double.so \
	$(addprefix $(B)/tests/apps/cuda/,scripted client)
TEST_OBJECTS += $(DRIVER_DOUBLE_OBJECTS) $(CUPTI_DOUBLE_OBJECTS)

# The older structs are in another header, so this finds the newest.
newest_record = $(shell grep -oE 'CUpti_Activity$(1)[0-9]+;' $(CUPTI_HOME)/include/cupti_activity.h | \
	sort -V | tail -n 1 | tr -d ';')
$(B)/obj/tests/doubles/cupti/%: LOCAL_FLAGS += $(PM_SAMPLING_FLAGS) \
	-DKERNEL_RECORD=$(call newest_record,Kernel) -DCOPY_RECORD=$(call newest_record,Memcpy) \
	-DPEER_RECORD=$(call newest_record,MemcpyPtoP) -DFILL_RECORD=$(call newest_record,Memset)
$(DRIVER_DOUBLE_OBJECTS) $(CUPTI_DOUBLE_OBJECTS): COMPILE += -fvisibility=default

$(DRIVER_DOUBLE): $(DRIVER_DOUBLE_OBJECTS)
$(DRIVER_DOUBLE): LOCAL_LIBS = -shared -Wl,-soname,$(@F) -ldl

$(CUDA_DOUBLES)/libcupti-double.so: $(CUPTI_DOUBLE_OBJECTS) $(DRIVER_DOUBLE)
$(CUDA_DOUBLES)/libcupti-double.so: LOCAL_LIBS = -Wl,--no-as-needed $(REAL_CUPTI) \
	-Wl,-rpath,'$$ORIGIN:$(dir $(REAL_CUPTI))'

# The programs of `make test-gpu`, so that its check is itself run by the tests.
TEST_PROGRAMS += $(if $(NVCC),$(patsubst %,$(GPU_PROGRAMS_FOLDER)/%-on-double,known stepped traffic))
$(CUDA_PROGRAMS:=-on-double): %-on-double: %.o $(DRIVER_DOUBLE)
$(CUDA_PROGRAMS:=-on-double): LOCAL_LIBS = -lstdc++ -ldl -Wl,-rpath,'$$ORIGIN/../doubles/cupti'
endif
