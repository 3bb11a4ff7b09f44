# make fuzz [FUZZ_SECONDS=60] [FUZZ='blocks live']
PACKAGES_fuzz := clang libclang-rt-dev g++ libjansson-dev

FUZZ_SECONDS ?= 60
FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZERS := $(addprefix $(B)/fuzzers/,$(FUZZ))
TEST_OBJECTS += $(call objects,$(wildcard tests/fuzz/*.c))

$(B)/fuzzers/agents $(B)/fuzzers/requests: $(B)/obj/tests/fuzz/inner_daemon.o \
	$(filter-out %/attach.o,$(INNER_DAEMON_OBJECTS))
$(B)/fuzzers/fault_files: $(call objects,fs/cli/job/fault_files.c fs/cli/common/cli.c)
$(B)/fuzzers/keeper: $(call objects,fs/keeper/deposits.c \
	$(addprefix fs/daemon/session/,caller.c daemon.c quota.c))
$(B)/fuzzers/launchers: $(call objects,fs/relay/mail.c fs/inspect/procfs.c fs/cli/common/cli.c \
	$(addprefix fs/cli/job/,launcher_line.c program.c))

$(FUZZERS): $(B)/fuzzers/%: $(B)/obj/tests/fuzz/fuzz_%.o $(B)/obj/tests/fuzz/support.o $(LIB_ARCHIVE)
$(FUZZERS): LOCAL_LIBS = -fsanitize=fuzzer $(DAEMON_LIBS) $(LIB_LIBS) -ljansson

.PHONY: fuzz fuzz-installed

# Unlike gcc, clang 14 does not define the macro that says that it sanitizes. Its
# pointer-overflow check objects to NULL + 0, which is the end of every empty array here.
FUZZ_FLAGS := -D__SANITIZE_ADDRESS__ -fsanitize=address,undefined,fuzzer-no-link \
	-fno-sanitize=pointer-overflow

fuzz:
	@$(call install_packages,build fuzz)
	+@$(AGAIN) -s B=$(B)/fuzz CC=clang CFLAGS='-O1 -gline-tables-only' \
		SANITIZER_FLAGS='$(FUZZ_FLAGS)' fuzz-installed

fuzz-installed: $(FUZZERS)
	tests/fuzz/run.sh $(FUZZ_SECONDS) $^
