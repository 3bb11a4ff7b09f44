# NVIDIA's wheels of older and newer NCCLs than the toolkit's, each in a folder named CUDA-VERSION.
NCCL_WHEELS := $(patsubst %,$(B)/tests/stacks/nccl/%/ready,cu12-2.23.4 cu12-2.26.5 cu13-2.27.7 cu13-2.32.7)

stack-programs: $(NCCL_WHEELS)

$(NCCL_WHEELS): $(B)/tests/stacks/pypi/ready
$(NCCL_WHEELS): COMMAND = $(B)/tests/stacks/pypi/bin/pip --quiet --disable-pip-version-check install --no-deps \
	--upgrade --target $(@D) nvidia-nccl-$(subst -,==,$(notdir $(@D))) && touch $@
