PACKAGES_build += liburcu-dev

AGENT := $(B)/lib/libgputrace-agent.so
AGENT_OBJECTS := $(call objects,$(wildcard agent/core/*.c agent/core/*/*.c agent/markers/*.c))
# The parts of lib/ that are fit to run in a guest: they never abort, print or use zstd.
AGENT_LIB_OBJECTS := $(call objects,lib/abi/event.c lib/abi/paths.c lib/abi/wire.c)
AGENT_LIBS := -lurcu-bp

# Inline RCU read locks and fixed TLS offsets keep calls off the hot path.
$(B)/obj/agent/%: LOCAL_FLAGS += -D_LGPL_SOURCE -ftls-model=initial-exec -fno-plt

include $(wildcard agent/*/build.mk)

PRODUCTS += $(AGENT) $(B)/include/gputrace.h
PRODUCT_OBJECTS += $(AGENT_OBJECTS)

$(AGENT): $(AGENT_OBJECTS) $(AGENT_LIB_OBJECTS)
# nodelete: the program's threads may be inside a hook when someone calls dlclose.
$(AGENT): LOCAL_LIBS = -Wl,-soname,$(@F) -Wl,-z,nodelete -Wl,-z,defs -Wl,-z,now \
	-Wl,--exclude-libs,ALL -Wl,--as-needed $(AGENT_LIBS) -ldl

$(B)/include/gputrace.h: agent/markers/gputrace.h
$(B)/include/gputrace.h: COMMAND = install -m 644 agent/markers/gputrace.h $@
