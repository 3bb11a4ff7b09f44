/* A process's name log: the names behind its ids, and its notes for `log`. */
#pragma once

#include "fs/daemon/ingest/process/process.h"

/* Reads the new entries, and logs the notes among them. */
void process_read_names(struct process *process);

/* NULL for an id that the agent has not defined. A kernel's name is demangled. */
const struct name *process_name(struct process *process, uint32_t id, bool is_kernel);

/* The same with its site, for which it may wait a moment. False for an id that is not defined. */
bool process_sited_name(struct process *process, uint32_t id, bool is_kernel,
			struct sited_name *sited);

/* The same for a label. If the session's names do not hold its text, that is put in `spelling`. */
bool process_label(struct process *process, uint32_t label, struct sited_name *sited,
		   struct buffer *spelling);

static inline void event_set_name(struct event *event, const struct sited_name *sited)
{
	event->name = sited->name;
	event->site = sited->site;
	event->function = sited->function;
}
