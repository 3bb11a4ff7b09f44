AGENT_OBJECTS += $(call objects,$(wildcard agent/hook/*.c))

PRELOAD := $(B)/lib/libgputrace-preload.so
PRELOAD_OBJECT := $(call objects,agent/hook/preload/preload.c)
PRODUCTS += $(PRELOAD)
PRODUCT_OBJECTS += $(PRELOAD_OBJECT)

# Whatever the build's flags, the compiler must add no calls of its own.
$(PRELOAD_OBJECT): SANITIZER_FLAGS :=
$(PRELOAD_OBJECT): COMPILE += -ffreestanding -fno-stack-protector $(if $(SANITIZE),-DSANITIZED_AGENT)
# A sanitizer's library cannot come in by dlopen. Before glibc 2.34, dlopen itself is in libdl.
$(PRELOAD): $(PRELOAD_OBJECT)
$(PRELOAD): LOCAL_LIBS = $(if $(SANITIZE),-nostartfiles,-nostdlib) -Wl,-z,initfirst \
	-Wl,--no-as-needed -ldl
