AGENT_OBJECTS += $(call objects,$(wildcard agent/core/*/*.c))

$(B)/tests/unit/test_ring: $(call objects,$(wildcard agent/core/*/*.c) agent/markers/launch.c \
	agent/hook/symbols.c agent/hook/objects.c)
