PACKAGES_build += libncurses-dev
PACKAGES_test += tmux

TOP_OBJECTS := $(call objects,$(wildcard fs/top/*.c))
TOP_LIBS := $(call package_libs,$(if $(filter 1,$(PORTABLE)),--static) ncursesw)

ifeq ($(TOP_LIBS),)
LEFT_OUT += 'top: no ncursesw from pkg-config (libncurses-dev)'
else
INCLUDED += top
PRODUCTS += $(B)/libexec/gputrace-top
PRODUCT_OBJECTS += $(TOP_OBJECTS)
endif

$(B)/obj/fs/top/%: LOCAL_FLAGS += -DNCURSES_WIDECHAR=1 \
	$(filter-out -D%,$(call package_flags,ncursesw))

$(B)/libexec/gputrace-top: $(TOP_OBJECTS) $(LIB_ARCHIVE)
$(B)/libexec/gputrace-top: LOCAL_LIBS = $(call product_libs,$(TOP_LIBS))
