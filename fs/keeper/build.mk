KEEPER_OBJECTS := $(call objects,$(wildcard fs/keeper/*.c))
PRODUCTS += $(B)/libexec/gputrace-keeper
PRODUCT_OBJECTS += $(KEEPER_OBJECTS)

$(B)/libexec/gputrace-keeper: $(KEEPER_OBJECTS) \
	$(call objects,$(addprefix fs/daemon/session/,caller.c daemon.c quota.c)) $(LIB_ARCHIVE)
$(B)/libexec/gputrace-keeper: LOCAL_LIBS = $(call product_libs,)
