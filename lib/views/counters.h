/* What the files `counters` and `metrics` share. */
#pragma once

#include "lib/views/views.h"

/* The view's rows by scope, name and rank. The caller frees the array. */
const struct counter_row **sorted_counters(const struct view *view, size_t *count);

/* By host and number. The caller frees the array. */
const struct device_row **sorted_devices(const struct view *view, size_t *count);

/* "process", "device:N" or "kernel:NAME", not yet escaped. The caller frees it. */
char *scope_of(const struct counter_key *key);
