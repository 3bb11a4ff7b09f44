/* The words for sites, communicators and processes, wherever a sentence needs them. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/waits/live.h"

/* These say nothing if the name or the site is NULL or empty. */
void put_named(struct buffer *out, const char *lead, const char *name);
void put_site(struct buffer *out, const char *site); /* " (halo.c:41)" */

static inline const char *text_of(const struct name *name)
{
	return name_or_empty(name)->text;
}

/* " in MPI_Recv (halo.c:41)", with `lead` for the first word. */
void put_call(struct buffer *out, const char *lead, const struct live_thread *thread);

/* By its name, or where it was made, or its members. `record` is a member's, or NULL. */
void put_comm(struct buffer *out, enum api api, uint64_t id, const struct live_comm *record);

/* "pid 4211 on node7" */
void put_process(struct buffer *out, const struct live_process *process);

/* "died of SIGSEGV", "exited with status 3": what follows "has". */
void put_ending(struct buffer *out, const struct live_process *process);
