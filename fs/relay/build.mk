PACKAGES_test += iproute2 util-linux hostname python3-xxhash

RELAY_OBJECTS := $(call objects,$(wildcard fs/relay/*.c))
PRODUCTS += $(B)/libexec/gputrace-relay
PRODUCT_OBJECTS += $(RELAY_OBJECTS)

$(B)/libexec/gputrace-relay: $(RELAY_OBJECTS) $(LIB_ARCHIVE)
$(B)/libexec/gputrace-relay: LOCAL_LIBS = $(call product_libs)
