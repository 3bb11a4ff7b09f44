AGENT_OBJECTS += $(call objects,$(wildcard agent/hook/*.c))

PRELOAD := $(B)/lib/libgputrace-preload.so
PRELOAD_OBJECTS := $(call objects,$(wildcard agent/hook/preload/*.c))
PRODUCTS += $(PRELOAD)
PRODUCT_OBJECTS += $(PRELOAD_OBJECTS)

# Whatever the build's flags, the compiler must add no calls of its own.
$(PRELOAD_OBJECTS): SANITIZER_FLAGS :=
$(PRELOAD_OBJECTS): COMPILE += -ffreestanding -fno-stack-protector $(if $(SANITIZE),-DSANITIZED_AGENT)
# A sanitizer's library cannot come in by dlopen. Before glibc 2.34, dlopen itself is in libdl.
$(PRELOAD): $(PRELOAD_OBJECTS)
$(PRELOAD): LOCAL_LIBS = $(if $(SANITIZE),-nostartfiles,-nostdlib) -Wl,-z,initfirst \
	-Wl,--no-as-needed -ldl
