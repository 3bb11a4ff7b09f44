PACKAGES_build += libdw-dev zlib1g-dev

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
# Each processor has files of its own, named arch_PROCESSOR.c.
for_this_processor = $(filter %/arch_$(ARCH).c,$(1)) \
	$(foreach file,$(1),$(if $(findstring /arch_,$(file)),,$(file)))
INSPECT_OBJECTS = $(call objects,$(call for_this_processor,$(wildcard fs/inspect/*.c fs/inspect/*/*.c)))
INSPECTOR := $(B)/libexec/gputrace-inspect
INJECTOR := $(B)/libexec/gputrace-attach
INJECTOR_OBJECTS := $(call objects,$(call for_this_processor,$(wildcard fs/attach/*.c fs/attach/*/*.c)))
# An archive, so that each program takes only what it uses.
INSPECT_ARCHIVE := $(B)/obj/libinspect.a
INSPECT_LIBS := -ldw -lelf -lz

ifeq ($(wildcard fs/inspect/arch_$(ARCH).c),)
LEFT_OUT += 'attach, sites and stacks: there is no fs/inspect/arch_$(ARCH).c'
else ifneq ($(call has_header,elfutils/libdwfl.h,$(CPPFLAGS)),yes)
LEFT_OUT += 'attach, sites and stacks: no elfutils/libdwfl.h (libdw-dev)'
else
INCLUDED += attach
PRODUCTS += $(INSPECTOR) $(INJECTOR)
PRODUCT_OBJECTS += $(INSPECT_OBJECTS) $(INJECTOR_OBJECTS)
endif

$(INSPECT_ARCHIVE): $(filter-out %/inspect/main.o,$(INSPECT_OBJECTS))
$(INSPECT_ARCHIVE): COMMAND = rm -f $@ && $(AR) rcs $@ $(inputs)

$(INSPECTOR): $(B)/obj/fs/inspect/main.o $(INSPECT_ARCHIVE) $(LIB_ARCHIVE)
$(INJECTOR): $(INJECTOR_OBJECTS) $(INSPECT_ARCHIVE) $(LIB_ARCHIVE)
$(INSPECTOR) $(INJECTOR): LOCAL_LIBS = $(call product_libs,$(INSPECT_LIBS))
