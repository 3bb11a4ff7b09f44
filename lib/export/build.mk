PACKAGES_build += libsqlite3-dev libopen-trace-format2-dev
LIB_LIBS += -lsqlite3

include lib/export/html/build.mk

# Version 3 brought devices' groups and non-blocking collectives.
OTF2_LIBS := $(call package_libs,'otf2 >= 3.0')

ifeq ($(OTF2_LIBS),)
LEFT_OUT += 'otf2: no OTF2 3 from pkg-config (libopen-trace-format2-dev)'
LIB_OBJECTS := $(filter-out $(B)/obj/lib/export/otf2/%,$(LIB_OBJECTS))
else
INCLUDED += otf2
$(B)/obj/lib/ctl/formats.% $(B)/obj/lib/export/export.% $(B)/obj/lib/export/results.% \
	$(B)/obj/fs/cli/main.%: LOCAL_FLAGS += -DHAVE_OTF2
LIB_LIBS += $(OTF2_LIBS)
$(B)/obj/lib/export/otf2/%: LOCAL_FLAGS += $(call package_flags,otf2)
endif
