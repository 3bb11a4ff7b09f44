# CNRT's few types are declared in cnrt.h here, so it needs nothing of Cambricon's.
INCLUDED += cnrt
AGENT_OBJECTS += $(call objects,$(wildcard agent/cnrt/*.c))

CNRT_HOOKS := $(call objects,agent/cnrt/hooks.c)
CNRT_WRAP := $(B)/lib/libgputrace-cnrt-wrap.a
CNRT_WRAP_OPTIONS := $(B)/lib/gputrace-cnrt-wrap.opt
PRODUCTS += $(CNRT_WRAP) $(CNRT_WRAP_OPTIONS)
PRODUCT_OBJECTS += $(call objects,$(wildcard agent/cnrt/wrap/*.c))
$(B)/obj/agent/cnrt/wrap/wrapper.%: LOCAL_FLAGS += -DFUNCTION=cnrtInvokeKernel

NM ?= nm
cnrt_hooks = $(NM) -g --defined-only $(CNRT_HOOKS) | sed -n 's/.* T hook_//p'

$(CNRT_WRAP_OPTIONS): $(CNRT_HOOKS)
$(CNRT_WRAP_OPTIONS): COMMAND = $(cnrt_hooks) | sed 's/^/--wrap=/' >$@

# Each wrapper is a member of its own, so that a link needs only the functions that it uses.
# It goes into other people's programs, so it is never built with a sanitizer.
CNRT_MEMBERS := $(B)/obj/cnrt-wrap
CNRT_WRAP_COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) -fPIC -fvisibility=hidden $(CFLAGS) -c

$(CNRT_WRAP): $(CNRT_HOOKS) $(wildcard agent/cnrt/wrap/*) agent/cnrt/cnrt.h
$(CNRT_WRAP): COMMAND = rm -rf $@ $(CNRT_MEMBERS) && mkdir $(CNRT_MEMBERS) && \
	$(CNRT_WRAP_COMPILE) agent/cnrt/wrap/bind.c -o $(CNRT_MEMBERS)/bind.o && \
	for name in $$($(cnrt_hooks)); do \
		$(CNRT_WRAP_COMPILE) -DFUNCTION=$$name agent/cnrt/wrap/wrapper.c \
			-o $(CNRT_MEMBERS)/$$name.o || exit; \
	done && \
	$(AR) rcs $@ $(CNRT_MEMBERS)/*.o
