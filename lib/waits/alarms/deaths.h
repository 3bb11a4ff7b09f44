/* Which process of a job failed first, and which were only its victims. */
#pragma once

#include "lib/abi/clock.h"
#include "lib/base/buffer.h"
#include "lib/waits/live.h"

/* A launcher takes up to two seconds to end the others, and they are to be counted. */
#define DEATH_SETTLES_NS (3 * NS_PER_S)

/* The processes of one attempt of one job, running and ended. */
struct company {
	const struct live_process **processes;
	size_t count;
	bool is_whole; /* no rank of the job is out of sight */
};

struct death {
	const struct live_process *first; /* NULL if nothing has failed, or only victims are seen */
	int32_t *culprits; /* none if the job was ended as a whole; the caller frees it */
	size_t culprit_count;
	bool is_of_victim; /* `first` failed in waiting for the culprits */
};

/* A helper fails only by a crash, since its rank may end it in any way. */
bool process_has_failed(const struct live_process *process);

/* Among the ranks' own processes. */
struct death find_death(const struct company *company);

/* The call that it died in, or else its last one; or NULL. */
const struct live_thread *last_call_of(const struct live_process *process);

/* Appends lines: who failed and how, and what became of the others. */
void tell_death(struct buffer *out, const struct company *company, const struct death *death);

/* Appends a line for each process, in the order in which they ended. */
void tell_fates(struct buffer *out, const struct company *company, const struct death *death);
