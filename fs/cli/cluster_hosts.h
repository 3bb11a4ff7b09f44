/* The hosts of a cluster, as mpirun's --host takes them. This one is always among them. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"
#include "lib/base/failure.h"

/* Each returns 0, or -errno with the reason. Counts of slots are passed over. */
int hosts_add_list(struct buffer *hosts, const char *list, struct failure *why);
int hosts_add_file(struct buffer *hosts, const char *path, struct failure *why);

/* Whether a batch system gives mpirun its hosts. */
bool hosts_are_allocated(void);
