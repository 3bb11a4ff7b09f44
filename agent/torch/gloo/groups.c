#include "agent/torch/gloo/groups.h"

#include <stdlib.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/torch/library.h"
#include "agent/torch/python.h"
#include "lib/abi/hash.h"
#include "lib/abi/hints.h"

#define DEVICE_CUDA 1 /* a c10::DeviceType */
#define C10D "torch.distributed.distributed_c10d"

/* Only grows, at its head. The release there publishes a group. */
static struct group *_Atomic groups;

/* The program need not describe a group, which then goes by its number. */
static bool is_description(const char *text)
{
	return *text && strcmp(text, "undefined") != 0;
}

static bool has_backend(python_object *listed, const void *backend)
{
	OWNED python_object *kinds = python_attribute(listed, "BackendType");
	OWNED python_object *wanted = python_attribute(kinds, "GLOO");
	OWNED python_object *address = python_call(listed, "_backend_id", wanted);

	return python_number(address) == (long)backend;
}

/* `ranks` maps world ranks to the group's. */
static bool read_members(struct group *group, python_object *ranks)
{
	const ssize_t size = python.PyDict_Size(ranks);
	python_object *world_rank, *rank;

	if (size <= 0 || size > LIMIT_RANK ||
	    !(group->members = calloc((size_t)size, sizeof(*group->members))))
		return false;
	group->size = (uint32_t)size;
	for (ssize_t at = 0; python.PyDict_Next(ranks, &at, &world_rank, &rank);) {
		const long place = python_number(rank), member = python_number(world_rank);

		if (place < 0 || place >= size || member < 0 || member >= LIMIT_RANK)
			return false;
		group->members[place] = (int32_t)member;
	}
	return true;
}

static void read_group(struct group *group, python_object *listed, python_object *ranks)
{
	OWNED python_object *uid = python_attribute(listed, "group_name");
	OWNED python_object *description = python_attribute(listed, "group_desc");
	OWNED python_object *ask_rank = python_attribute(listed, "rank");
	OWNED python_object *rank =
		ask_rank ? python.PyObject_CallFunctionObjArgs(ask_rank, NULL) : NULL;

	group->rank = (int32_t)python_number(rank);
	group->uid = strdup(python_text(uid));
	group->name = is_description(python_text(description)) ? strdup(python_text(description))
							       : group->uid;
	if (group->uid && group->name && read_members(group, ranks))
		group->likeness = hash_bytes(group->members, group->size * sizeof(*group->members),
					     hash_bytes(group->uid, strlen(group->uid), 0)) |
				  1;
}

static void ask_python(struct group *group)
{
	python_object *all = python_global(C10D, "_pg_group_ranks");
	/* A copy, since asking a group may let another thread change them. */
	OWNED python_object *items = all ? python.PyDict_Items(all) : NULL;

	for (ssize_t i = items ? python.PyList_Size(items) : 0; i-- > 0;) {
		python_object *item = python.PyList_GetItem(items, i);

		if (has_backend(python.PyTuple_GetItem(item, 0), group->backend)) {
			read_group(group, python.PyTuple_GetItem(item, 0),
				   python.PyTuple_GetItem(item, 1));
			return;
		}
	}
}

/* Names begin anew with a restart and with each init_process_group, on all members alike. */
static uint64_t id_for(const struct group *group)
{
	uint64_t count = (uint64_t)agent_page->life.attempt << 32;

	for (const struct group *other = groups; other; other = other->next)
		count += other->likeness == group->likeness && !other->backend;
	return (hash_bytes(&count, sizeof(count), group->likeness) & HINTED_COMM_MASK) ?: 1;
}

/* Ranks that torch.multiprocessing has started learn their numbers only from the program. */
static void offer_rank(const struct group *group)
{
	const char *port = environment_value("MASTER_PORT") ?: "";

	if (!strcmp(group->name, "default_pg"))
		agent_offer_rank(hash_bytes(port, strlen(port), group->id), group->rank,
				 (int32_t)group->size);
}

static struct group *learn(const void *backend)
{
	struct group *group = calloc(1, sizeof(*group));
	struct python_visit visit;

	if (!group)
		return NULL;
	group->backend = backend;
	if (python_enter(&visit)) {
		ask_python(group);
		python_leave(&visit);
	}
	if (group->likeness) {
		group->id = id_for(group);
		offer_rank(group);
	}
	group->next = groups;
	while (!atomic_compare_exchange_weak(&groups, &group->next, group))
		;
	return group;
}

struct group *group_of(const void *backend)
{
	struct group *group = groups;

	while (group && group->backend != backend)
		group = group->next;
	group = group ?: learn(backend);
	return group && group->id ? group : NULL;
}

void group_destroyed(const void *backend)
{
	for (struct group *group = groups; group; group = group->next) {
		if (group->backend != backend)
			continue;
		group->backend = NULL;
		/* A process that is ending keeps its progress, for `died` to read. */
		if (group->shared && group->epoch == agent_epoch && python.Py_IsInitialized())
			agent_comm_close(group->shared);
	}
}

struct shared_comm *group_shared(struct group *group, const struct agent_thread *thread)
{
	if (caa_unlikely(!group->shared || group->epoch != thread->epoch)) {
		group->shared = agent_comm_open(&(struct comm_facts){.api = API_GLOO,
								     .id = group->id,
								     .name = group->name,
								     .members = group->members,
								     .size = group->size,
								     .rank = group->rank});
		group->epoch = thread->epoch;
	}
	return group->shared;
}

/* Each operation on a device's tensors looks up its backend so, and then calls NCCL. */
static void *before_backend_lookup(const uintptr_t *arguments)
{
	const void *group = (const void *)arguments[AFTER_RESULT];

	if ((int8_t)arguments[AFTER_RESULT + 1] != DEVICE_CUDA || !torch_thread(API_TORCH) ||
	    !torch.description_of || !torch.name_of)
		return NULL;

	const char *description = *torch.description_of(group);

	/* Until it has one, it may have no backend to ask for its name. */
	if (*description)
		agent_next_comm_name = agent_name_cached(
			is_description(description) ? description : *torch.name_of(group));
	return NULL;
}

HOOK_MANGLED(&torch_preludes, "_ZN4c10d12ProcessGroup10getBackendEN3c1010DeviceTypeE",
	     before_backend_lookup);
