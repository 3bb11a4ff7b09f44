PACKAGES_test += linux-perf

NVML_DOUBLE := $(B)/tests/doubles/nvml/libnvidia-ml.so.1
TEST_PROGRAMS += $(NVML_DOUBLE)
TEST_OBJECTS += $(call objects,tests/doubles/nvml/nvml.c)

$(B)/obj/tests/doubles/nvml/nvml.o: COMPILE += -fvisibility=default
$(NVML_DOUBLE): $(call objects,tests/doubles/nvml/nvml.c)
$(NVML_DOUBLE): LOCAL_LIBS = -shared
