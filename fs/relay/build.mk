PACKAGES_test += iproute2 util-linux hostname python3-xxhash

ifeq ($(HAVE_OPENMPI),yes)
INCLUDED += cluster
RELAY_OBJECTS := $(call objects,$(wildcard fs/relay/*.c))
PRODUCTS += $(B)/libexec/gputrace-relay
PRODUCT_OBJECTS += $(RELAY_OBJECTS)
$(B)/obj/fs/relay/%: LOCAL_FLAGS += $(OPENMPI_FLAGS)

$(B)/libexec/gputrace-relay: $(RELAY_OBJECTS) $(LIB_ARCHIVE)
$(B)/libexec/gputrace-relay: LOCAL_LIBS = $(call product_libs,$(OPENMPI_LIBS))
else
LEFT_OUT += 'gputrace cluster: its relay needs Open MPI (libopenmpi-dev)'
endif
