PACKAGES_test += libjansson-dev

$(B)/tests/unit/test_store $(B)/tests/unit/test_text: LOCAL_LIBS += -ljansson

$(B)/tests/unit/test_reports $(B)/tests/unit/test_new_rings: $(INNER_DAEMON_OBJECTS)
$(B)/tests/unit/test_reports $(B)/tests/unit/test_new_rings: LOCAL_LIBS += $(DAEMON_LIBS)

$(B)/tests/unit/test_ring: $(INNER_DAEMON_OBJECTS) \
	$(call objects,$(wildcard agent/core/*.c agent/core/*/*.c) agent/markers/ranges.c \
	agent/markers/labels.c)
$(B)/tests/unit/test_ring: LOCAL_LIBS += $(DAEMON_LIBS) -lurcu-bp

$(B)/tests/unit/test_threads: $(INSPECT_ARCHIVE)
$(B)/tests/unit/test_threads: LOCAL_LIBS += $(LIB_ARCHIVE) $(INSPECT_LIBS) $(LIB_LIBS)
