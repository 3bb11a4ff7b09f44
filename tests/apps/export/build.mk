PACKAGES_test += babeltrace2 sqlite3 python3-venv otf2-tools python3-otf2 nodejs

EXPORT_TEST_OBJECTS := $(call objects,$(addprefix tests/apps/export/,scripted.c made_store.c) \
	tests/bench/export_bench.c)
EXPORT_TEST_PROGRAMS := $(B)/tests/apps/export/scripted $(B)/tests/bench/export_bench
TEST_OBJECTS += $(EXPORT_TEST_OBJECTS)
TEST_PROGRAMS += $(EXPORT_TEST_PROGRAMS) $(B)/tests/venv/ready

$(EXPORT_TEST_PROGRAMS): $(B)/obj/tests/apps/export/made_store.o $(LIB_ARCHIVE)
$(EXPORT_TEST_PROGRAMS): LOCAL_LIBS = $(LIB_LIBS)

$(B)/tests/venv/ready: tests/apps/export/make-venv.sh
$(B)/tests/venv/ready: COMMAND = tests/apps/export/make-venv.sh $(PYTHON) $(@D)

ifeq ($(HAVE_OPENMPI) $(HAVE_OPENCL_HEADERS),yes yes)
TEST_PROGRAMS += $(B)/tests/apps/export/job
TEST_OBJECTS += $(B)/obj/tests/apps/export/job.o
$(B)/obj/tests/apps/export/job.%: LOCAL_FLAGS += $(OPENMPI_FLAGS)
$(B)/tests/apps/export/job: LOCAL_LIBS = $(OPENMPI_LIBS) -lOpenCL
endif

ifneq ($(OTF2_LIBS),)
TEST_PROGRAMS += $(B)/tests/apps/export/last_write
TEST_OBJECTS += $(B)/obj/tests/apps/export/last_write.o
$(B)/obj/tests/apps/export/last_write.%: LOCAL_FLAGS += $(call package_flags,otf2)
$(B)/tests/apps/export/last_write: $(LIB_ARCHIVE)
$(B)/tests/apps/export/last_write: LOCAL_LIBS = $(LIB_LIBS)
endif
