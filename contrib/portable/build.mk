# make PORTABLE=1: programs that need only the C library, for nodes where nothing can be installed.

# The static libdw needs it, and does not bring it.
PACKAGES_test += libbz2-dev

ifeq ($(PORTABLE),1)
PACKAGES_build += libbz2-dev
INCLUDED += portable
C_LIBRARY_PARTS := -lc -lm -ldl -lrt -lpthread
as_static = $(foreach word,$(1),$(if $(filter $(C_LIBRARY_PARTS),$(word)),$(word), \
	$(patsubst -l%,-l:lib%.a,$(word))))
LIB_LIBS := $(call as_static,$(LIB_LIBS) -lurcu-common) -ldl -lm
DAEMON_LIBS := $(call as_static,$(DAEMON_LIBS))
CLI_LIBS := $(call as_static,$(CLI_LIBS))
TOP_LIBS := $(call as_static,$(TOP_LIBS))
INSPECT_LIBS := $(call as_static,$(call package_libs,--static libdw))

# Distributions compile liburcu-bp.a for programs only, so the agent's copy goes beside it.
URCU_LIBRARY := $(shell $(CC) -print-file-name=liburcu-bp.so)
URCU_SONAME := $(shell readelf -d $(URCU_LIBRARY) | sed -n 's/.*soname: \[\(.*\)\]/\1/p')
AGENT_LIBS += -Wl,-rpath,'$$ORIGIN'
PRODUCTS += $(B)/lib/$(URCU_SONAME)

$(B)/lib/$(URCU_SONAME): $(URCU_LIBRARY)
$(B)/lib/$(URCU_SONAME): COMMAND = install -m 644 $(URCU_LIBRARY) $@
endif
