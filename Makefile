# Each folder's build.mk adds to the lists below, and rules.mk makes what they name.
#   make [PORTABLE=1] [SANITIZE=address,undefined] [B=build-folder]

VERSION := 0.1.0
B ?= build
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)

CFLAGS ?= -O2 -g
BASE_CPPFLAGS := -I. -D_GNU_SOURCE -DGPUTRACE_VERSION='"$(VERSION)"'
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
STRICT := -Wconversion -Werror
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-omit-frame-pointer)
SOURCE_FLAGS = -std=gnu11 $(BASE_CPPFLAGS) $(CPPFLAGS) $(LOCAL_FLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) -fPIC -fvisibility=hidden -pthread $(CFLAGS) \
	$(SANITIZER_FLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(SANITIZER_FLAGS) $(LDFLAGS)

PRODUCTS :=         # what `make` builds
TEST_PROGRAMS :=    # what `make test` builds besides
PRODUCT_OBJECTS :=  # linted by clang-tidy and by the strict warnings
TEST_OBJECTS :=     # linted by clang-tidy
INCLUDED :=         # the optional parts in this build
LEFT_OUT :=         # the others, each as a quoted 'part: reason'

PACKAGES_build := gcc libc6-dev pkg-config
PACKAGES_test := python3-pytest python3-pytest-timeout python3-pytest-xdist jq zstd graphviz
PACKAGES_lint := clang-format clang-tidy shellcheck flake8
PACKAGES_demo :=
PACKAGES_bench :=

objects = $(patsubst %.c,$(B)/obj/%.o,$(1))
# Other people's headers are system headers, so that our warnings stay ours.
package_flags = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(1) 2>/dev/null))
package_libs = $(shell pkg-config --libs $(1) 2>/dev/null)
has_header = $(shell $(CC) $(2) -E -include $(1) -x c /dev/null >/dev/null 2>&1 && echo yes)
install_packages = contrib/install-deps.sh $(sort $(foreach set,$(1),$(PACKAGES_$(set))))
# What is installed decides what is built, so a goal that installs reads the makefiles again.
AGAIN = $(MAKE) --no-print-directory -j$(JOBS)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:

include rules.mk lib/build.mk agent/build.mk fs/build.mk $(wildcard contrib/*/build.mk) tests/build.mk

OBJECTS := $(PRODUCT_OBJECTS) $(TEST_OBJECTS)
# The products of parts that an earlier build had. Their records prove that make made them.
STALE_PRODUCTS := $(filter-out $(PRODUCTS),$(foreach folder,$(B)/bin $(B)/lib $(B)/libexec, \
	$(patsubst $(folder)/.%.cmd,$(folder)/%,$(wildcard $(folder)/.*.cmd))))

# Named here, they are not intermediate files, which make would delete.
$(OBJECTS):

.PHONY: all deps clean compile_commands.json format lint lint-installed lint-text

all: $(PRODUCTS)
	@$(foreach file,$(STALE_PRODUCTS),rm -f $(file) $(call record_of,$(file));)
	@echo 'included: $(strip $(INCLUDED))'
	@for part in $(LEFT_OUT); do echo "left out: $$part"; done

deps:
	@$(call install_packages,build)

clean:
	rm -rf $(B)

compile_commands.json: $(OBJECTS:.o=.json)
	@{ echo '['; sed '$$!s/$$/,/' $^; echo ']'; } >$@

sources_named = $(shell find lib agent fs tests contrib -name '$(1)')
FORMATTED = $(foreach pattern,*.c *.h *.cpp *.cu,$(call sources_named,$(pattern)))

format:
	@clang-format -i $(FORMATTED)

lint:
	@$(call install_packages,build test demo bench lint)
	+@$(AGAIN) -s lint-installed
	@echo 'lint: clean'

lint-installed: lint-text $(PRODUCT_OBJECTS:.o=.strict) $(OBJECTS:.o=.tidy)

lint-text:
	clang-format --dry-run -Werror $(FORMATTED)
	shellcheck .ci/run $(call sources_named,*.sh) $(call sources_named,*.bash)
	$(PYTHON) -m flake8 tests contrib

-include $(shell find $(B)/obj -name '*.d' 2>/dev/null)
