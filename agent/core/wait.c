/* The page's table of communicators. */
#include "agent/core/wait.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/core/base/names.h"

#define RANK_DIGITS 12

/* By entry, the agent_epoch in which it was taken: a detach or a fork frees them all. */
static _Atomic uint32_t taken_in[LIMIT_COMMUNICATORS];
static struct shared_comm unread;

static uint32_t name_members(const int32_t *members, uint32_t size)
{
	const size_t room = (size_t)size * RANK_DIGITS + 1;
	char *text = members && size ? malloc(room) : NULL;
	size_t length = 0;

	if (!text)
		return NAME_NONE;
	for (uint32_t first = 0, last = 0; first < size; first = ++last) {
		while (last + 1 < size && members[last] >= 0 &&
		       members[last + 1] == members[last] + 1)
			last++;
		length += (size_t)snprintf(text + length, room - length, first ? ",%d" : "%d",
					   members[first]);
		if (last > first)
			length += (size_t)snprintf(text + length, room - length, "-%d",
						   members[last]);
	}

	const uint32_t name = length < LIMIT_NAME_BYTES ? agent_name(text) : NAME_NONE;

	free(text);
	return name == NAME_OVERFLOW ? NAME_NONE : name;
}

static bool take(uint32_t at)
{
	const uint32_t epoch = agent_epoch;

	return taken_in[at] != epoch && atomic_exchange(&taken_in[at], epoch) != epoch;
}

struct shared_comm *agent_comm_open(enum api api, uint64_t id, const int32_t *members,
				    uint32_t size, bool seq_unknown)
{
	uint32_t at = 0;

	if (agent_state != AGENT_TRACED)
		return &unread;
	while (at < LIMIT_COMMUNICATORS && !take(at))
		at++;
	if (at == LIMIT_COMMUNICATORS) {
		agent_log("more than %d communicators at once: `hang` does not see the others",
			  LIMIT_COMMUNICATORS);
		return &unread;
	}

	const int saved = errno;
	struct shared_comm *comm = &agent_page->comms[at];
	uint32_t used = agent_page->status.comms_used;

	*comm = (struct shared_comm){.members = name_members(members, size),
				     .id = id,
				     .size = size,
				     .seq_unknown = seq_unknown};
	comm->api = api;
	while (used <= at &&
	       !atomic_compare_exchange_weak(&agent_page->status.comms_used, &used, at + 1))
		;
	errno = saved;
	return comm;
}

void agent_comm_close(struct shared_comm *comm)
{
	if (!comm || comm == &unread)
		return;
	comm->api = API_NONE;
	taken_in[comm - agent_page->comms] = 0;
}
