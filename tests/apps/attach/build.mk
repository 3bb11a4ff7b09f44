PACKAGES_test += strace util-linux binutils

ATTACH_APPS := $(B)/tests/apps/attach
ATTACH_APP_SOURCES := $(addprefix tests/apps/attach/,workload.c host.c)
TEST_PROGRAMS += $(ATTACH_APPS)/static

$(ATTACH_APPS)/workload: LOCAL_LIBS := -lm
$(ATTACH_APPS)/host: LOCAL_LIBS := -ldl

$(ATTACH_APPS)/static: tests/apps/attach/workload.c tests/apps/attach/support.h
$(ATTACH_APPS)/static: COMMAND = $(CC) $(SOURCE_FLAGS) -Iagent/markers -pthread -static $(inputs) \
	-lm -o $@

ifeq ($(ARCH),x86_64)
PACKAGES_lint += gcc-aarch64-linux-gnu libc6-dev-arm64-cross
TEST_PROGRAMS += $(ATTACH_APPS)/32-bit

$(ATTACH_APPS)/32-bit: tests/apps/attach/bare.c
$(ATTACH_APPS)/32-bit: COMMAND = $(CC) -m32 -O1 -fno-pie -no-pie -fno-stack-protector -static \
	-nostdlib $(inputs) -o $@

.PHONY: lint-aarch64
lint-installed: lint-aarch64
lint-aarch64:
	for file in $(filter %_aarch64.c,$(ATTACH_FILES)) fs/attach/safe_point.c fs/attach/borrow/borrow.c \
		agent/hook/door_code.c agent/hook/objects.c agent/hook/patch.c; do \
		aarch64-linux-gnu-gcc $(SOURCE_FLAGS) $(WARNINGS) $(STRICT) \
		-O2 -c $$file -o /dev/null || exit; done
endif

ifeq ($(HAVE_OPENCL_HEADERS),yes)
ATTACH_APP_SOURCES += tests/apps/attach/queue.c
LINKED_lazy := -Wl,-z,lazy -rdynamic
LINKED_relro := -Wl,-z,relro,-z,now -rdynamic
LINKED_no-plt := -fno-plt $(LINKED_relro)
LINKED_no-pie := -fno-pic -no-pie $(LINKED_lazy)
LINKED_plugin := -shared -Wl,-z,relro
IMPORTERS := $(addprefix $(ATTACH_APPS)/importer-,lazy relro no-plt no-pie plugin)
TEST_PROGRAMS += $(IMPORTERS) $(B)/tests/bench/attach_pause
TEST_OBJECTS += $(call objects,tests/apps/attach/importer.c tests/bench/attach_pause.c)

$(ATTACH_APPS)/queue $(B)/tests/bench/attach_pause: LOCAL_LIBS := -lOpenCL

$(IMPORTERS): tests/apps/attach/importer.c tests/apps/attach/support.h
$(IMPORTERS): COMMAND = $(COMPILE) $(LINKED_$(@F:importer-%=%)) $(LDFLAGS) $(inputs) -lOpenCL -ldl \
	-o $@
endif

ifeq ($(HAVE_OPENMPI),yes)
ATTACH_APP_SOURCES += tests/apps/attach/late.c
$(ATTACH_APPS)/late: LOCAL_LIBS = $(OPENMPI_LIBS)
$(B)/obj/tests/apps/attach/late.%: LOCAL_FLAGS += $(OPENMPI_FLAGS)
endif

TEST_PROGRAMS += $(patsubst %.c,$(B)/%,$(ATTACH_APP_SOURCES))
TEST_OBJECTS += $(call objects,$(ATTACH_APP_SOURCES))
