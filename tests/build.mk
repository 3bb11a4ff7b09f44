PACKAGES_test += libcmocka-dev

UNIT_SOURCES := $(wildcard tests/unit/test_*.c)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(B)/tests/unit/%,$(UNIT_SOURCES))
PLAIN_APP_SOURCES := $(wildcard tests/apps/*.c)
TEST_PROGRAMS += $(UNIT_TESTS) $(patsubst tests/apps/%.c,$(B)/tests/apps/%,$(PLAIN_APP_SOURCES))
TEST_OBJECTS += $(call objects,$(UNIT_SOURCES) $(PLAIN_APP_SOURCES))

# The daemon without its main, for the programs that run it inside themselves.
INNER_DAEMON_OBJECTS := $(filter-out %/main.o,$(DAEMON_OBJECTS))

# Programs include <gputrace.h> as users' programs do.
$(B)/obj/tests/%: LOCAL_FLAGS += -Iagent/markers

include $(wildcard tests/*/build.mk tests/*/*/build.mk)

$(UNIT_TESTS): $(LIB_ARCHIVE)
$(B)/tests/unit/%: LOCAL_LIBS += $(LIB_LIBS) -lcmocka

# $(B)/tests/X and $(B)/tests/X.so are linked from the object of tests/X.c.
$(TEST_OBJECTS:$(B)/obj/%.o=$(B)/%): $(B)/%: $(B)/obj/%.o
$(TEST_OBJECTS:$(B)/obj/%.o=$(B)/%.so): $(B)/%.so: $(B)/obj/%.o

.PHONY: test test-programs every-part

test-programs: $(if $(filter true,$(CI)),every-part) all $(TEST_PROGRAMS)

every-part:
	@set -- $(LEFT_OUT); for part; do echo "CI must test every part. Left out: $$part" >&2; done; \
		[ $$# = 0 ]

# make test T='-k follow' passes options to pytest. WHOLE=1 gives the repetitive tests more rounds.
test:
	@$(call install_packages,build test demo)
	+@$(AGAIN) -s test-programs
	GPUTRACE_BUILD=$(abspath $(B)) GPUTRACE_WHOLE_SUITES=$(WHOLE) \
		$(PYTHON) -m pytest -c tests/pytest.ini tests -n 4 --dist loadfile $(T)
