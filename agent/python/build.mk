AGENT_OBJECTS += $(call objects,$(wildcard agent/python/*.c))
AGENT_LIB_OBJECTS += $(call objects,$(wildcard lib/abi/python/*.c))
