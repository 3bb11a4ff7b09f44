PACKAGES_demo += libopenmpi-dev openmpi-bin ocl-icd-opencl-dev pocl-opencl-icd fuse3 jq zstd graphviz

.PHONY: demo demo-installed

demo:
	@$(call install_packages,build demo)
	+@$(AGAIN) -s demo-installed

ifeq ($(HAVE_OPENCL_HEADERS) $(HAVE_OPENMPI),yes yes)
DEMO_OBJECT := $(call objects,contrib/demo/heat.c)
TEST_PROGRAMS += $(B)/demo/heat
PRODUCT_OBJECTS += $(DEMO_OBJECT)

$(B)/obj/contrib/demo/%: LOCAL_FLAGS += -Iagent/markers $(OPENMPI_FLAGS)

$(B)/demo/heat: $(DEMO_OBJECT)
$(B)/demo/heat: LOCAL_LIBS = $(OPENMPI_LIBS) -lOpenCL -lm

demo-installed: all $(B)/demo/heat
	@contrib/demo/demo.sh $(B)
else
demo-installed:
	@echo 'The demo needs the headers of OpenCL and Open MPI: $(PACKAGES_demo)' >&2; exit 1
endif
