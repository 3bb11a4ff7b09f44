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

$(B)/tests/unit/%: $(B)/obj/tests/unit/%.o $(LIB_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIB_LIBS) -lcmocka -o $@

# tests/apps/X.c becomes $(B)/tests/apps/X; a folder sets APP_LIBS on its own programs.
$(B)/tests/apps/%: $(B)/obj/tests/apps/%.o
	@mkdir -p $(@D)
	$(LINK) $^ $(APP_LIBS) -o $@

.PHONY: test test-programs

test-programs: all $(TEST_PROGRAMS)

# make test T='-k follow' passes options to pytest.
test:
	@$(call install_packages,build test demo)
	+@$(AGAIN) -s test-programs
	GPUTRACE_BUILD=$(abspath $(B)) $(PYTHON) -m pytest -c tests/pytest.ini tests -n 3 $(T)
