PACKAGES_build += libdw-dev

ATTACH_ARCH := fs/attach/arch_$(firstword $(subst -, ,$(shell $(CC) -dumpmachine))).c
ATTACH_SOURCES := $(filter-out fs/attach/arch_%,$(wildcard fs/attach/*.c)) $(ATTACH_ARCH)
INJECTOR := $(B)/libexec/gputrace-attach
ATTACH_LIBS := -ldw

ifeq ($(wildcard $(ATTACH_ARCH)),)
LEFT_OUT += 'attach: there is no $(ATTACH_ARCH)'
else ifneq ($(call has_header,elfutils/libdwfl.h,$(CPPFLAGS)),yes)
LEFT_OUT += 'attach: no elfutils/libdwfl.h (libdw-dev)'
else
INCLUDED += attach
PRODUCTS += $(INJECTOR)
PRODUCT_OBJECTS += $(call objects,$(ATTACH_SOURCES))
endif

# The stub is copied into another process, so it must call and refer to nothing.
$(B)/obj/fs/attach/stub.o: override CFLAGS := -O1 -fno-builtin -fno-stack-protector -fno-jump-tables
$(B)/obj/fs/attach/stub.o: SANITIZER_FLAGS :=

$(INJECTOR): $(call objects,$(ATTACH_SOURCES)) $(LIB_ARCHIVE)
$(INJECTOR): LOCAL_LIBS = $(call product_libs,$(ATTACH_LIBS))
