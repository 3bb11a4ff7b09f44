/* PyTorch marks its own phases for its profiler, with `record_function`. */
#pragma once

#include "agent/hook/hook.h"

/* The next record that this thread makes has this name. */
void annotation_announce(const char *name);

/* A record is the address of an at::RecordFunction, which need be no annotation. */
void annotation_begin(const void *record);
void annotation_end(const void *record);

/*
 * PyTorch keeps the address of the function that begins them from when it is loaded. So after an
 * attach it must be asked to report them, which depends on a struct's layout.
 */
bool annotations_subscribe(const struct hook_library *library);
