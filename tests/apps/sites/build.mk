PACKAGES_test += g++ binutils opencl-clhpp-headers

# The tests compile the C programs themselves, in many ways. These take too long for that.
SITES_APPS := $(B)/tests/apps/sites
TEST_PROGRAMS += $(SITES_APPS)/host
TEST_OBJECTS += $(call objects,$(addprefix tests/apps/sites/,host.c marks.c plugin.c))
$(SITES_APPS)/host: LOCAL_LIBS := -ldl

# A name such as queue-O2-g ends in its flags.
sites_apps = $(addprefix $(SITES_APPS)/$(1),-O0-g -O2-g $(2))
sites_flags = $(addprefix -,$(wordlist 2,3,$(subst -, ,$(basename $(@F)))))

ifeq ($(HAVE_OPENMPI),yes)
TEST_PROGRAMS += $(call sites_apps,exchange)
$(call sites_apps,exchange): tests/apps/sites/exchange.cpp
$(call sites_apps,exchange): COMMAND = mpicxx.openmpi -w $(sites_flags) $(inputs) -o $@
endif

ifneq ($(and $(HAVE_OPENCL_HEADERS),$(wildcard /usr/include/CL/opencl.hpp)),)
TEST_PROGRAMS += $(call sites_apps,queue)
$(call sites_apps,queue): tests/apps/sites/queue.cpp
$(call sites_apps,queue): COMMAND = $(CXX) $(sites_flags) $(inputs) -lOpenCL -o $@
endif

ifneq ($(and $(HAVE_CUPTI),$(HAVE_NVTX),$(wildcard $(CUDA_HOME)/bin/nvcc)),)
SITES_CUDA_APPS := $(call sites_apps,launches,-O2)
TEST_PROGRAMS += $(SITES_CUDA_APPS)
$(SITES_CUDA_APPS:=.o): tests/apps/sites/launches.cu
$(SITES_CUDA_APPS:=.o): COMMAND = $(NVCC) $(sites_flags) -arch=sm_75 -c $(inputs) -o $@
$(SITES_CUDA_APPS): %: %.o $(B)/tests/doubles/cupti/libcuda.so.1
$(SITES_CUDA_APPS): LOCAL_LIBS = -lstdc++ -ldl -Wl,-rpath,'$$ORIGIN/../../doubles/cupti'
endif
