stack-programs: $(B)/tests/stacks/nvml/ready

$(B)/tests/stacks/nvml/ready: tests/stacks/nvml/build.mk
$(B)/tests/stacks/nvml/ready: COMMAND = rm -rf $(@D) && micromamba create --quiet --yes \
	--prefix $(abspath $(@D)) --override-channels --channel conda-forge cuda-nvml-dev && touch $@
