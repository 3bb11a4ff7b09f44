PACKAGES_build += libzstd-dev libxxhash-dev libiberty-dev

LIB_OBJECTS := $(call objects,$(wildcard lib/*/*.c lib/*/*/*.c))
LIB_ARCHIVE := $(B)/obj/libcommon.a
LIB_LIBS := -lzstd -liberty -lm

include $(wildcard lib/*/build.mk)

PRODUCT_OBJECTS += $(LIB_OBJECTS)

$(LIB_ARCHIVE): $(LIB_OBJECTS)
$(LIB_ARCHIVE): COMMAND = rm -f $@ && $(AR) rcs $@ $(inputs)

# What a program that uses the archive is linked with, after the libraries $(1) of its own.
product_libs = -Wl,--as-needed $(1) $(LIB_LIBS)
