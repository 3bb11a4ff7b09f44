# prometheus is for promtool.
PACKAGES_test += prometheus

TEST_PROGRAMS += $(B)/tests/views/made_up_job
TEST_OBJECTS += $(B)/obj/tests/views/made_up_job.o

$(B)/tests/views/made_up_job: $(LIB_ARCHIVE)
$(B)/tests/views/made_up_job: LOCAL_LIBS = $(LIB_LIBS)
