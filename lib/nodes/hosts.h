/* The names of a job's hosts, each once, from the user or from the batch system. */
#pragma once

#include <stdbool.h>

#include "lib/base/failure.h"
#include "lib/base/map.h"

/* A zeroed one is empty. */
struct hosts {
	char **names;
	size_t count;
	struct map known; /* by the name in lower case */
};

/* Each returns 0, or -errno with the reason. Counts of slots are passed over. */
int hosts_add_list(struct hosts *hosts, const char *list, struct failure *why);
int hosts_add_file(struct hosts *hosts, const char *path, struct failure *why);

/* Those of Slurm's, PBS's, LSF's or Grid Engine's allocation. Outside one, it adds none. */
int hosts_add_allocation(struct hosts *hosts, struct failure *why);

void hosts_free(struct hosts *hosts);

/* The Slurm job that this process is in, or is told to act on; or NULL. */
const char *slurm_job_id(void);

/* Whether that is this machine's own name, or `localhost`. */
bool host_names_this_one(const char *name);

/* Whether it leads to an address of this machine. It may have to ask a name server. */
bool host_leads_here(const char *name);
