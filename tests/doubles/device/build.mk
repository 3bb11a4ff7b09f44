# The doubles of AMD's and Cambricon's libraries, and the programs that run on them.
DOUBLES := $(B)/tests/doubles
DOUBLE_LIBRARIES := $(DOUBLES)/cnrt/libcnrt.so $(DOUBLES)/roctx/libroctx64.so
DOUBLE_OBJECTS := $(call objects,$(foreach name,device cnrt roctx,tests/doubles/$(name)/$(name).c))
DOUBLE_APPS := cnrt/scenarios hip/roctx probes/host probes/call_each
PROBE_LIBRARIES := starter other_dlsym
ON_DOUBLES := -Wl,-rpath,'$(subst $() ,:,$(foreach name,cnrt roctx hip hsa,$$ORIGIN/../../doubles/$(name)))'
DEVICE_DOUBLE := $(call objects,tests/doubles/device/device.c)

$(DOUBLES)/cnrt/libcnrt.so: $(call objects,tests/doubles/cnrt/cnrt.c) $(DEVICE_DOUBLE)
$(DOUBLES)/roctx/libroctx64.so: $(call objects,tests/doubles/roctx/roctx.c)
$(B)/tests/apps/cnrt/scenarios: $(DOUBLES)/cnrt/libcnrt.so
$(B)/tests/apps/hip/roctx: $(DOUBLES)/roctx/libroctx64.so

# Linked as docs/amd.md says: with CNRT inside the program, and with the shared one.
CNRT_WRAPPED := $(B)/tests/apps/cnrt/static $(B)/tests/apps/cnrt/wrapped
TEST_PROGRAMS += $(CNRT_WRAPPED)
$(B)/tests/apps/cnrt/static: $(call objects,tests/doubles/cnrt/cnrt.c) $(DEVICE_DOUBLE)
$(B)/tests/apps/cnrt/wrapped: $(DOUBLES)/cnrt/libcnrt.so
$(CNRT_WRAPPED): $(call objects,tests/apps/cnrt/scenarios.c) $(CNRT_WRAP) $(CNRT_WRAP_OPTIONS)
$(CNRT_WRAPPED): LOCAL_LIBS = -Wl,@$(CNRT_WRAP_OPTIONS) $(ON_DOUBLES)

ifeq ($(HAS_HSA),yes)
DOUBLE_LIBRARIES += $(DOUBLES)/hsa/libhsa-double.so
DOUBLE_OBJECTS += $(call objects,tests/doubles/hsa/hsa.c)
DOUBLE_APPS += hip/hsa
$(DOUBLES)/hsa/libhsa-double.so: $(call objects,tests/doubles/hsa/hsa.c)
$(B)/tests/apps/hip/hsa: $(DOUBLES)/hsa/libhsa-double.so
endif

# Outside the condition: on a fresh machine, the headers are installed in the same step.
PACKAGES_test += hipcc
ifeq ($(HAS_HIP),yes)
HIP_DOUBLE := $(DOUBLES)/hip/libhip-double.so
DOUBLE_LIBRARIES += $(HIP_DOUBLE)
DOUBLE_OBJECTS += $(call objects,tests/doubles/hip/hip.c)
DOUBLE_APPS += hip/scenarios hip/subscriber
PROBE_LIBRARIES += plugin
$(HIP_DOUBLE): $(call objects,tests/doubles/hip/hip.c) $(DEVICE_DOUBLE) tests/doubles/hip/versions.map
$(B)/tests/apps/hip/scenarios $(B)/tests/apps/hip/subscriber: $(HIP_DOUBLE)
$(B)/tests/apps/probes/plugin.so: $(HIP_DOUBLE)

# The same compiled program, on the real library and on the double.
HIPCC ?= $(firstword $(shell command -v hipcc) $(wildcard $(ROCM_PATH)/bin/hipcc))
COMPILED_HIP := $(B)/tests/apps/hip/compiled
TEST_PROGRAMS += $(if $(HIPCC),$(COMPILED_HIP) $(COMPILED_HIP)-on-double)

$(COMPILED_HIP).o: tests/apps/hip/compiled.cpp
$(COMPILED_HIP).o: COMMAND = $(HIPCC) -x hip -g --offload-arch=gfx906 -fPIC -c $(inputs) -o $@

$(COMPILED_HIP): $(COMPILED_HIP).o
$(COMPILED_HIP): LOCAL_LIBS = \
	$(foreach folder,$(wildcard $(ROCM_PATH)/lib),-L$(folder) -Wl,-rpath,$(folder)) -lamdhip64

$(COMPILED_HIP)-on-double: $(COMPILED_HIP).o $(HIP_DOUBLE)
$(COMPILED_HIP)-on-double: LOCAL_LIBS = $(ON_DOUBLES)
endif

TEST_PROGRAMS += $(DOUBLE_APPS:%=$(B)/tests/apps/%) $(PROBE_LIBRARIES:%=$(B)/tests/apps/probes/%.so)
TEST_OBJECTS += $(PROBE_LIBRARIES:%=$(B)/obj/tests/apps/probes/%.o)
TEST_OBJECTS += $(DOUBLE_OBJECTS) $(DOUBLE_APPS:%=$(B)/obj/tests/apps/%.o)
$(DOUBLE_APPS:%=$(B)/tests/apps/%): LOCAL_LIBS := $(ON_DOUBLES) -ldl
$(foreach folder,doubles/hip doubles/hsa apps/hip apps/probes,$(B)/obj/tests/$(folder)/%): \
	LOCAL_FLAGS += $(ROCM_FLAGS)
# A double exports its functions, and the vendors fix their parameters.
$(filter-out $(DEVICE_DOUBLE),$(DOUBLE_OBJECTS)): COMPILE += -fvisibility=default -Wno-unused-parameter

# nodelete: their threads outlive a dlclose.
$(DOUBLE_LIBRARIES): LOCAL_LIBS = -Wl,-soname,$(@F) -Wl,-z,nodelete \
	$(patsubst %,-Xlinker --version-script=%,$(filter %.map,$^)) -ldl
$(B)/tests/apps/probes/%.so: LOCAL_LIBS = $(ON_DOUBLES) -ldl
