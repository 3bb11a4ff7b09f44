PACKAGES_test += valgrind clang libclang-rt-dev

TEST_PROGRAMS += $(B)/tests/apps/guest/cramped $(B)/tests/apps/guest/logger.so
TEST_OBJECTS += $(call objects,$(wildcard tests/apps/guest/*.c))
