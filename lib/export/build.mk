PACKAGES_build += libsqlite3-dev
LIB_LIBS += -lsqlite3

include lib/export/html/build.mk
