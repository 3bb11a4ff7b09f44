PACKAGES_test += libjansson-dev

$(B)/tests/unit/test_store $(B)/tests/unit/test_text: LIB_LIBS += -ljansson

$(B)/tests/unit/test_loops: $(B)/obj/tests/unit/test_loops.o $(INNER_DAEMON_OBJECTS) $(LIB_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(DAEMON_LIBS) $(LIB_LIBS) -lcmocka -o $@

$(B)/tests/unit/test_ring: $(B)/obj/tests/unit/test_ring.o $(INNER_DAEMON_OBJECTS) \
	$(call objects,$(wildcard agent/core/*.c agent/faults/*.c agent/markers/range.c)) $(LIB_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(DAEMON_LIBS) $(LIB_LIBS) -lurcu-bp -lcmocka -o $@
