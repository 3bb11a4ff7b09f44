PACKAGES_test += python3-pip
ifdef HAVE_NVTX
TEST_PROGRAMS += $(B)/tests/apps/nvtx/scripted $(B)/tests/python/nvtx
TEST_OBJECTS += $(call objects,tests/apps/nvtx/scripted.c)
$(B)/obj/tests/apps/nvtx/%: LOCAL_FLAGS += $(CUDA_FLAGS)
$(B)/tests/apps/nvtx/scripted: LOCAL_LIBS := -ldl

$(B)/tests/python/nvtx: tests/apps/nvtx/requirements.txt
$(B)/tests/python/nvtx: COMMAND = $(PYTHON) -m pip install --quiet --retries 1 --timeout 20 \
	--only-binary :all: --root-user-action ignore --upgrade --target $(@D) -r $(inputs) || \
	echo 'The nvtx package could not be installed, so its test will skip.'
endif
