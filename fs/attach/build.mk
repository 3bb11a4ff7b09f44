# fs/inspect/build.mk links gputrace-attach, since the two need the same things.

# The stub is copied into another process, so it must call and refer to nothing.
$(B)/obj/fs/attach/stub.o: override CFLAGS := -O1 -fno-builtin -fno-stack-protector -fno-jump-tables
$(B)/obj/fs/attach/stub.o: SANITIZER_FLAGS :=
