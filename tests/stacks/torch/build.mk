# GPUTRACE_TORCH_PYTHON names a Python with another PyTorch to test.
stack-programs: $(B)/tests/stacks/torch/ready

$(B)/tests/stacks/torch/ready: tests/stacks/torch/install.sh
$(B)/tests/stacks/torch/ready: COMMAND = tests/stacks/torch/install.sh $(@D)
