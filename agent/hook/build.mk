AGENT_OBJECTS += $(call objects,$(wildcard agent/hook/*.c))
