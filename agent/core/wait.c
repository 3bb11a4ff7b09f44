/* The page's table of communicators. */
#include "agent/core/wait.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/session/pages.h"
#include "agent/core/sites/sites.h"

#define RANK_DIGITS 12

/* By entry, the agent_epoch in which it was taken: a detach or a fork frees them all. */
static _Atomic uint32_t taken_in[LIMIT_COMMUNICATORS];
static struct shared_comm unread;

_Thread_local uint32_t agent_next_comm_name;

/* Writes the run that `members` begins with, and returns its length. A stride needs three. */
static uint32_t write_run(char **at, const int32_t *members, uint32_t size)
{
	const int32_t step = size > 1 ? members[1] - members[0] : 0;
	uint32_t count = 1;

	while (step && count < size && members[count] - members[count - 1] == step)
		count++;
	if (count == 2 && step != 1)
		count = 1;
	*at += sprintf(*at, ",%d", members[0]);
	if (count > 1)
		*at += sprintf(*at, "-%d", members[count - 1]);
	if (count > 1 && abs(step) > 1)
		*at += sprintf(*at, ":%d", abs(step));
	return count;
}

static uint32_t comm_text(const char *text)
{
	const uint32_t id = agent_name_within(BUDGET_COMMS, text);

	if (!id)
		agent_log("its communicators have reached the limit on names and lists of members; "
			  "further ones go without");
	return id;
}

static uint32_t name_members(const int32_t *members, uint32_t size)
{
	char *text = members && size ? malloc((size_t)size * RANK_DIGITS + 1) : NULL, *end = text;

	if (!text)
		return NAME_NONE;
	for (uint32_t done = 0; done < size;)
		done += write_run(&end, members + done, size - done);

	const uint32_t name =
		(size_t)(end - text) <= LIMIT_NAME_BYTES ? comm_text(text + 1) : NAME_NONE;

	free(text);
	return name;
}

static bool take(uint32_t at)
{
	const uint32_t epoch = agent_epoch;

	return taken_in[at] != epoch && atomic_exchange(&taken_in[at], epoch) != epoch;
}

static struct shared_comm_details *details_of(const struct shared_comm *comm)
{
	return &agent_comm_details[comm - agent_page->comms];
}

struct shared_comm *agent_comm_open(const struct comm_facts *facts)
{
	uint32_t at = 0;

	if (agent_state != AGENT_TRACED)
		return &unread;
	while (at < LIMIT_COMMUNICATORS && !take(at))
		at++;
	if (at == LIMIT_COMMUNICATORS) {
		agent_log(
			"more than %d communicators at once: `hang` and `comm` events lack the others",
			LIMIT_COMMUNICATORS);
		return &unread;
	}

	const int saved = errno;
	struct shared_comm *comm = &agent_page->comms[at];
	uint32_t used = agent_page->status.comms_used;

	*comm = (struct shared_comm){.members = name_members(facts->members, facts->size),
				     .id = facts->id,
				     .size = facts->size,
				     .seq_unknown = facts->seq_unknown};
	*details_of(comm) = (struct shared_comm_details){.rank = (uint32_t)(facts->rank + 1),
							 .remote_size = facts->remote_size,
							 .is_internal = facts->is_internal,
							 .made_by = facts->made_by};
	agent_comm_rename(comm, facts->name);
	comm->api = facts->api;
	while (used <= at &&
	       !atomic_compare_exchange_weak(&agent_page->status.comms_used, &used, at + 1))
		;
	errno = saved;
	return comm;
}

void agent_comm_rename(struct shared_comm *comm, const char *name)
{
	if (comm != &unread)
		details_of(comm)->name = name && *name ? comm_text(name) : NAME_NONE;
}

void agent_comm_set_maker(struct shared_comm *comm, uint32_t made_by)
{
	if (comm != &unread)
		details_of(comm)->made_by = made_by;
}

void agent_comm_set_root(struct shared_comm *comm, int32_t root, uint64_t seq)
{
	/* Relaxed: the stamp says by itself which collective it is of. */
	if (comm != &unread)
		atomic_store_explicit(&details_of(comm)->latest_root, root_stamp(root, seq),
				      memory_order_relaxed);
}

/* The daemon records a communicator from the page, but may not have looked since it was made. */
static void emit_if_unrecorded(const struct shared_comm *comm)
{
	const struct shared_comm_details *details = details_of(comm);
	const enum api api = (enum api)comm->api;
	const uint32_t name = details->name;
	struct agent_thread *thread = api && agent_records(api) ? agent_thread() : NULL;

	if (thread && !details->is_internal && details->recorded != comm_stamp(api, comm->id, name))
		agent_emit(thread, EVENT_COMM, api, 0, agent_sited_as(name, details->made_by),
			   agent_ticks(), 0,
			   (const int64_t[COMM_FIELDS]){[COMM_ID] = (int64_t)comm->id,
							[COMM_SIZE] = comm->size,
							[COMM_RANK] = details->rank,
							[COMM_MEMBERS] = comm->members,
							[COMM_REMOTE_SIZE] = details->remote_size});
}

void agent_comm_close(struct shared_comm *comm)
{
	if (!comm || comm == &unread)
		return;
	emit_if_unrecorded(comm);
	comm->api = API_NONE;
	taken_in[comm - agent_page->comms] = 0;
}
