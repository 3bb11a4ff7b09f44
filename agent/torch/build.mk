# PyTorch is reached through the names that it exports, so none of its files is needed.
INCLUDED += torch
AGENT_OBJECTS += $(call objects,$(wildcard agent/torch/*.c agent/torch/gloo/*.c))
