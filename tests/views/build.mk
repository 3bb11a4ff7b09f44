# prometheus is for promtool.
PACKAGES_test += prometheus

VIEW_TEST_PROGRAMS := $(B)/tests/views/made_up_job $(B)/tests/views/made_session
TEST_PROGRAMS += $(VIEW_TEST_PROGRAMS)
TEST_OBJECTS += $(VIEW_TEST_PROGRAMS:$(B)/%=$(B)/obj/%.o)

$(VIEW_TEST_PROGRAMS): $(LIB_ARCHIVE)
$(VIEW_TEST_PROGRAMS): LOCAL_LIBS = $(LIB_LIBS)
