PACKAGES_build += libdw-dev

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
# Each processor has files of its own, named arch_PROCESSOR.c.
ATTACH_FILES := $(wildcard fs/inspect/*.c fs/attach/*.c fs/attach/*/*.c)
ATTACH_SOURCES := $(filter %/arch_$(ARCH).c,$(ATTACH_FILES)) \
	$(foreach file,$(ATTACH_FILES),$(if $(findstring /arch_,$(file)),,$(file)))
INJECTOR := $(B)/libexec/gputrace-attach
ATTACH_LIBS := -ldw

ifeq ($(wildcard fs/inspect/arch_$(ARCH).c),)
LEFT_OUT += 'attach: there is no fs/inspect/arch_$(ARCH).c'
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
