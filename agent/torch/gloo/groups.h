/* Process groups, by the address of their backend. Only torch.distributed knows their members. */
#pragma once

#include "agent/core/wait.h"

/* Never freed, as operations outlive their groups. */
struct group {
	struct group *next;
	const void *_Atomic backend; /* NULL once that is destroyed */
	uint64_t id;		     /* 0 if torch.distributed does not list it */
	uint64_t likeness;	     /* equal for groups that had one name and the same members */
	char *name;
	char *uid; /* the name by which PyTorch itself goes */
	int32_t *members;
	uint32_t size;
	int32_t rank;
	struct shared_comm *shared;
	uint32_t epoch; /* of `shared` */
};

/* Of a ProcessGroupGloo. The first call for each takes Python's lock. NULL if it is not known. */
struct group *group_of(const void *backend);
void group_destroyed(const void *backend);

/* Shows a gloo group to the daemon, if that has not been done in this session. */
struct shared_comm *group_shared(struct group *group, const struct agent_thread *thread);

static inline int32_t world_rank_of(const struct group *group, int64_t rank)
{
	return rank >= 0 && rank < group->size ? group->members[rank] : -1;
}
