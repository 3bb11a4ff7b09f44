/*
 * An id is a hash of what every member knows without asking the others: who the members are, and
 * the communicator's origin. The origin is its parent and how many children that had before, since
 * all members make a parent's children in one order.
 */
#include "agent/mpi/backend/comm.h"

#include <stdlib.h>
#include <string.h>

#include "agent/core/runtime.h"
#include "agent/core/wait.h"
#include "lib/abi/hash.h"

#define ID_MASK ((UINT64_C(1) << 48) - 1)

/* Stand in for the parent's id, and are beyond any. */
#define ORIGIN_GATHERED (ID_MASK + 1)
#define ORIGIN_UNKNOWN (ID_MASK + 2)
#define ORIGIN_SHADOW (ID_MASK + 3) /* plus the parent's id */

/* How often each group has made a communicator that has no common parent. */
struct gathering {
	struct entry entry;
	uint64_t count;
};
static struct table gatherings;

static uint64_t mix(uint64_t first, uint64_t second)
{
	return hash_bytes(&second, sizeof(second), first);
}

static uint64_t hash_group(const int32_t *members, int32_t size)
{
	return hash_bytes(members, (size_t)size * sizeof(*members), 0);
}

static int32_t count_outsiders(const int32_t *members, int32_t size)
{
	int32_t count = 0;

	for (int32_t i = 0; i < size; i++)
		count += members[i] == PEER_OUTSIDE;
	return count;
}

/*
 * Sums, because the two sides of an intercommunicator see its groups in opposite order. Two jobs
 * share only the groups' sizes; those are enough where all of this job's ranks are members.
 */
static uint64_t hash_members(const struct comm *comm)
{
	const int32_t outsiders = count_outsiders(comm->members, comm->size);

	if (outsiders && comm->size - outsiders == world.comm->size)
		return mix(0, (uint64_t)comm->local_size) +
		       mix(0, (uint64_t)(comm->size - comm->local_size));
	return hash_group(comm->members, comm->local_size) +
	       hash_group(comm->members + comm->local_size, comm->size - comm->local_size);
}

static uint64_t id_of(const struct comm *comm, uint64_t parent, uint64_t ordinal)
{
	const uint64_t id = mix(mix(parent, ordinal), hash_members(comm)) & ID_MASK;

	return id ? id : 1;
}

static struct comm *new_comm(int local_size, int remote_size)
{
	const int size = local_size + remote_size;
	struct comm *comm = world_alloc(sizeof(*comm) + (size_t)size * sizeof(comm->members[0]));

	if (comm) {
		comm->size = size;
		comm->local_size = local_size;
		comm->peers = remote_size ? comm->members + local_size : comm->members;
		comm->peer_count = remote_size ? remote_size : local_size;
		comm->holders = 1;
	}
	return comm;
}

static void translate(MPI_Group group, int32_t size, MPI_Group everybody, int32_t *members)
{
	enum {
		BATCH = 256
	};
	int ranks[BATCH];

	for (int first = 0; first < size; first += BATCH) {
		const int count = size - first < BATCH ? size - first : BATCH;

		for (int i = 0; i < count; i++)
			members[first + i] = ranks[i] = first + i;
		if (group != everybody)
			pmpi.Group_translate_ranks(group, count, ranks, everybody, members + first);
	}
	for (int i = 0; i < size; i++)
		if (members[i] == MPI_UNDEFINED)
			members[i] = PEER_OUTSIDE;
}

/* Asks the library for the members. These calls are all local. `remote` may be the null group. */
static struct comm *describe_groups(MPI_Group local, MPI_Group remote)
{
	int local_size = 0, remote_size = 0;
	const struct hush hush = hush_begin();
	const bool is_valid = local && local != MPI_GROUP_NULL &&
			      pmpi.Group_size(local, &local_size) == MPI_SUCCESS;

	hush_end(hush);

	MPI_Group everybody = is_valid ? world_group() : MPI_GROUP_NULL;

	if (everybody == MPI_GROUP_NULL)
		return NULL;
	if (remote != MPI_GROUP_NULL)
		pmpi.Group_size(remote, &remote_size);

	struct comm *comm = new_comm(local_size, remote_size);

	if (comm) {
		pmpi.Group_rank(local, &comm->rank);
		translate(local, local_size, everybody, comm->members);
		translate(remote, remote_size, everybody, comm->members + local_size);
	}
	pmpi.Group_free(&everybody);
	return comm;
}

static struct comm *describe(MPI_Comm handle)
{
	MPI_Group local, remote = MPI_GROUP_NULL;
	int inter = 0;
	const struct hush hush = hush_begin();
	const bool is_valid = handle && handle != MPI_COMM_NULL &&
			      pmpi.Comm_test_inter(handle, &inter) == MPI_SUCCESS;

	hush_end(hush);
	if (!is_valid)
		return NULL;
	pmpi.Comm_group(handle, &local);
	if (inter)
		pmpi.Comm_remote_group(handle, &remote);

	struct comm *comm = describe_groups(local, remote);

	pmpi.Group_free(&local);
	if (inter)
		pmpi.Group_free(&remote);
	return comm;
}

static struct comm *copy_of(const struct comm *parent)
{
	struct comm *comm = new_comm(parent->local_size, parent->size - parent->local_size);

	if (comm) {
		comm->rank = parent->rank;
		memcpy(comm->members, parent->members, (size_t)comm->size * sizeof(int32_t));
	}
	return comm;
}

static void publish(struct comm *comm, uint64_t id, const char *name, bool seq_unknown)
{
	struct comm_facts facts = {.api = API_MPI,
				   .id = id,
				   .name = name,
				   .made_by = name || seq_unknown ? NAME_NONE : mpi_self.call_name,
				   .members = comm->members,
				   .size = (uint32_t)comm->size,
				   .remote_size = (uint32_t)(comm->size - comm->local_size),
				   .rank = comm->rank,
				   .seq_unknown = seq_unknown,
				   .is_internal = comm->is_shadow};

	if (count_outsiders(comm->members, comm->size))
		facts.members = NULL;
	comm->has_only_outside_peers =
		count_outsiders(comm->peers, comm->peer_count) == comm->peer_count;
	comm->id = id;
	comm->shared = agent_comm_open(&facts);
}

static void enter(struct table *table, struct comm *comm, uintptr_t handle)
{
	world_lock();
	table_add(table, handle, &comm->entry);
	world.comms_version++; /* the handle's last owner may not have been removed yet */
	world_unlock();
}

static void add(struct comm *comm, MPI_Comm handle, uint64_t parent, uint64_t ordinal)
{
	if (!comm)
		return;
	publish(comm, id_of(comm, parent, ordinal), NULL, false);
	enter(&world.comms, comm, (uintptr_t)handle);
}

void comm_add_child(struct comm *parent, MPI_Comm handle)
{
	add(describe(handle), handle, parent->id, ++parent->children);
}

/* It asks nothing of the library, since MPI_Comm_idup's result may not be used yet. */
void comm_add_copy(struct comm *parent, MPI_Comm handle)
{
	add(copy_of(parent), handle, parent->id, ++parent->children);
}

void comm_add_shadow(struct comm *parent, struct table *table, uintptr_t handle)
{
	struct comm *comm = copy_of(parent);

	if (!comm)
		return;
	comm->is_shadow = true;
	publish(comm, id_of(comm, ORIGIN_SHADOW + parent->id, ++parent->shadows),
		table == &world.windows ? "(window)" : "(file)", false);
	enter(table, comm, handle);
}

static uint64_t count_gathering(uint64_t key)
{
	world_lock();
	struct gathering *gathering = (struct gathering *)*table_find(&gatherings, key, NEWEST);

	if (!gathering) {
		gathering = world_alloc(sizeof(*gathering));
		if (gathering)
			table_add(&gatherings, key, &gathering->entry);
	}
	const uint64_t count = gathering ? ++gathering->count : 0;

	world_unlock();
	return count;
}

/*
 * Threads may gather the same group at once, in no agreed order, but only under different tags.
 * A single thread's tags need not agree: only the leaders' matter to MPI_Intercomm_create.
 */
static void publish_gathered(struct comm *comm, uint64_t tag)
{
	const bool inter = comm->size > comm->local_size;
	const uint64_t key = mix(hash_members(comm), inter ? 0 : tag);
	const uint64_t count = count_gathering(key);

	/* Two threads may have made these at once, and in another order on another member. */
	if (inter && count > 1 && world.threaded)
		agent_set_status(STATUS_MPI_COMPARABLE, false);
	publish(comm, id_of(comm, ORIGIN_GATHERED, mix(key, count)), NULL, false);
}

void comm_add_gathered(MPI_Comm handle)
{
	struct comm *comm = describe(handle);

	if (!comm)
		return;
	publish_gathered(comm, 0);
	enter(&world.comms, comm, (uintptr_t)handle);
}

struct comm *comm_expect(MPI_Group group, uint64_t tag)
{
	struct comm *comm = describe_groups(group, MPI_GROUP_NULL);

	if (comm && comm->rank != MPI_UNDEFINED) {
		publish_gathered(comm, tag);
		return comm;
	}
	free(comm);
	return NULL;
}

void comm_settle(struct comm *expected, MPI_Comm handle)
{
	if (handle != MPI_COMM_NULL) {
		enter(&world.comms, expected, (uintptr_t)handle);
		return;
	}
	agent_comm_close(expected->shared);
	free(expected);
}

/*
 * Without its origin, a communicator is told from its duplicates only by the context number in
 * the name that Open MPI gives it, which is equal on all members. This gives that number, or 0;
 * and fills `name`, unless the name is only that one.
 */
static uint64_t read_name(MPI_Comm handle, char name[MPI_MAX_OBJECT_NAME])
{
	static const char prefix[] = "MPI COMMUNICATOR ";
	int length;

	name[0] = '\0';
	pmpi.Comm_get_name(handle, name, &length);
	if (strncmp(name, prefix, sizeof(prefix) - 1) != 0)
		return 0;
	name[0] = '\0';
	return strtoull(name + sizeof(prefix) - 1, NULL, 10);
}

static __attribute__((cold, noinline)) struct comm *learn(MPI_Comm handle)
{
	struct comm *comm = describe(handle);

	if (!comm)
		return NULL;
	char name[MPI_MAX_OBJECT_NAME];
	const uint64_t id = id_of(comm, ORIGIN_UNKNOWN, read_name(handle, name));

	world_lock();
	struct comm *raced = (struct comm *)*table_find(&world.comms, (uintptr_t)handle, NEWEST);

	if (!raced) {
		if (handle != MPI_COMM_SELF)
			agent_set_status(STATUS_MPI_COMPARABLE, false);
		publish(comm, id, name, handle != MPI_COMM_SELF);
		table_add(&world.comms, (uintptr_t)handle, &comm->entry);
	}
	world_unlock();
	if (!raced)
		return comm;
	free(comm);
	return raced;
}

struct comm *comm_find_other(MPI_Comm handle)
{
	world_lock();
	struct comm *comm = (struct comm *)*table_find(&world.comms, (uintptr_t)handle, NEWEST);

	mpi_self.comms_version = world.comms_version;
	world_unlock();
	mpi_self.comm = caa_likely(comm) ? comm : learn(handle);
	mpi_self.comm_handle = (uintptr_t)handle;
	return mpi_self.comm;
}

/* The library may have cut the name, or dropped blanks from it. */
void comm_rename(const struct comm *comm, MPI_Comm handle)
{
	char name[MPI_MAX_OBJECT_NAME];

	read_name(handle, name);
	agent_comm_rename(comm->shared, name);
}

void comm_release(struct comm *comm)
{
	if (--comm->holders == 0)
		free(comm);
}

void comm_forget(struct table *table, uintptr_t handle, uint64_t horizon)
{
	world_lock();
	struct entry **link = table_find(table, handle, horizon);
	struct comm *comm = (struct comm *)*link;

	if (comm) {
		table_remove(table, link);
		world.comms_version++;
		agent_comm_close(comm->shared);
		comm_release(comm);
	}
	world_unlock();
}

/* Another thread may still be in a call that began before the detach, and use it on its return. */
static void abandon(struct entry *entry)
{
	if (!world.threaded)
		comm_release((struct comm *)entry);
}

static void free_gathering(struct entry *entry)
{
	free(entry);
}

static struct comm *describe_world(void)
{
	MPI_Group group = world_group();
	struct comm *comm = describe_groups(group, MPI_GROUP_NULL);

	if (group != MPI_GROUP_NULL)
		pmpi.Group_free(&group);
	return comm;
}

bool comms_reset(bool from_start)
{
	world.comms_version++;
	if (!table_reset(&world.comms, abandon) || !table_reset(&world.windows, abandon) ||
	    !table_reset(&world.files, abandon) || !table_reset(&gatherings, free_gathering))
		return false;
	if (!world.comm)
		world.comm = describe_world();
	if (!world.comm)
		return false;
	world.comm->collectives = 0;
	world.comm->children = 0;
	world.comm->shadows = 0;

	char name[MPI_MAX_OBJECT_NAME] = "MPI_COMM_WORLD";

	if (world_runs())
		read_name(MPI_COMM_WORLD, name);
	publish(world.comm, 0, name, !from_start);
	return true;
}
