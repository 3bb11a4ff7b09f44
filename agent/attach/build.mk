AGENT_OBJECTS += $(call objects,$(wildcard agent/attach/*.c))
