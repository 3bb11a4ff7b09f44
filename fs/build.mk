PACKAGES_build += libfuse3-dev fuse3

DAEMON_OBJECTS := $(call objects,$(wildcard fs/daemon/*.c fs/daemon/*/*.c fs/daemon/*/*/*.c))
DAEMON_LIBS := $(call package_libs,fuse3)
CLI_OBJECTS := $(call objects,$(wildcard fs/cli/*.c fs/cli/*/*.c))
CLI_LIBS := -ldl

# Before 3.12 libfuse has no limit on its workers, and no call to raise one.
FUSE_API := $(if $(shell pkg-config --atleast-version=3.12 fuse3 2>/dev/null && echo new),312,35)
FUSE_FLAGS := $(call package_flags,fuse3) -DFUSE_USE_VERSION=$(FUSE_API)
$(B)/obj/fs/daemon/%: LOCAL_FLAGS += $(FUSE_FLAGS)

include $(wildcard fs/*/build.mk)

PRODUCTS += $(B)/bin/gputraced $(B)/bin/gputrace
PRODUCT_OBJECTS += $(DAEMON_OBJECTS) $(CLI_OBJECTS)

$(B)/bin/gputraced: $(DAEMON_OBJECTS) $(LIB_ARCHIVE)
$(B)/bin/gputraced: LOCAL_LIBS = $(call product_libs,$(DAEMON_LIBS))

$(B)/bin/gputrace: $(CLI_OBJECTS) $(call objects,fs/attach/ranks.c fs/inspect/procfs.c) $(LIB_ARCHIVE)
$(B)/bin/gputrace: LOCAL_LIBS = $(call product_libs,$(CLI_LIBS))
# `doctor` tells which runtimes this build traces.
$(B)/obj/fs/cli/doctor/libraries.%: LOCAL_FLAGS += -DGPUTRACE_PARTS='"$(strip $(INCLUDED))"'
