PACKAGES_test += libpython3-dev libexpat1-dev

PYTHON_APPS := $(B)/tests/apps/python
PYTHON_READER := $(call objects,$(wildcard fs/inspect/python/*.c) fs/inspect/procfs.c \
	fs/inspect/symbols/debug_file.c)
LIBPYTHON := $(call package_libs,python3-embed)
EMBEDDERS := $(PYTHON_APPS)/embedder $(PYTHON_APPS)/static-embedder

TEST_PROGRAMS += $(PYTHON_APPS)/frames $(EMBEDDERS)
TEST_OBJECTS += $(call objects,$(wildcard tests/apps/python/*.c))

$(PYTHON_APPS)/frames: $(PYTHON_READER) $(LIB_ARCHIVE)
$(PYTHON_APPS)/frames: LOCAL_LIBS = $(LIB_LIBS) $(INSPECT_LIBS)

$(B)/tests/unit/test_python: $(filter-out %/python.o,$(PYTHON_READER))
$(B)/tests/unit/test_python: LOCAL_LIBS += $(INSPECT_LIBS)

# They are built as other people's programs are. The static one exports nothing of its interpreter.
$(EMBEDDERS): tests/apps/python/embedder.c
$(EMBEDDERS): COMMAND = $(CC) -fno-pic -no-pie tests/apps/python/embedder.c $(LOCAL_LIBS) -o $@
$(PYTHON_APPS)/embedder: LOCAL_LIBS = $(LIBPYTHON)
$(PYTHON_APPS)/static-embedder: LOCAL_LIBS = -Wl,-Bstatic $(LIBPYTHON) -Wl,-Bdynamic -lexpat -lz -lm
