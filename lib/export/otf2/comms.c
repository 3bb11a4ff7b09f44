#include "lib/export/otf2/comms.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/text/escape.h"
#include "lib/totals/summary.h"

/* Members that no event names are listed only while so few are absent, as each takes two files. */
#define MOST_ABSENT_RANKS 1024
#define MOST_LISTED 131072
#define MEMBER_BYTES 96
#define NO_PLACE INT64_MAX

struct member {
	const struct rank_slot *slot;
	int64_t place; /* its rank in the communicator, or NO_PLACE. Once settled, its position */
};

struct communicator {
	struct member_key key; /* with rank 0 */
	OTF2_CommRef self;
	const struct name *name, *list;
	int64_t size;	    /* as far as events tell */
	struct map members; /* by world rank */
};

void communicators_free(struct communicators *communicators)
{
	for (size_t i = 0; i < communicators->all.count; i++)
		map_free(&((struct communicator *)communicators->all.values[i])->members);
	map_free(&communicators->all);
}

/* A window may lack the `comm` events, which the totals remember. */
static struct communicator *find_communicator(struct communicators *communicators,
					      const struct event *event, int64_t id)
{
	struct task *task = communicators->locations->archive->task;
	struct member_key key = {event->process->job, event->api, (uint64_t)id, 0};
	struct communicator *comm = map_get(&communicators->all, &key, sizeof(key), sizeof(*comm));

	if (comm->name)
		return comm;
	*comm = (struct communicator){key, (OTF2_CommRef)communicators->all.count - 1, &name_empty,
				      .list = &name_empty};
	task_charge(task, sizeof(*comm) + MEMBER_BYTES);
	key.rank = event->process->rank;

	const struct comm_member *known = map_find(&task->totals->comms.members, &key, sizeof(key));

	if (known) {
		comm->name = name_or_empty(known->name);
		comm->list = name_or_empty(known->list);
		comm->size = (int64_t)MIN(known->size, LIMIT_RANK);
	}
	return comm;
}

/* `ordinal` is 1 more than its place, or 0. */
static void add_member(struct locations *locations, struct communicator *comm, int32_t rank,
		       int64_t ordinal)
{
	struct member *member = map_get(&comm->members, &rank, sizeof(rank), sizeof(*member));

	if (!member->slot) {
		*member = (struct member){locations_slot(locations, comm->key.job, rank), NO_PLACE};
		task_charge(locations->archive->task, MEMBER_BYTES);
	}
	if (ordinal > 0 && rank >= 0)
		member->place = ordinal - 1;
}

OTF2_CommRef communicators_note(struct communicators *communicators, const struct event *event)
{
	const union field *field = event->field;
	const bool is_coll = event->type == EVENT_COLL, describes = event->type == EVENT_COMM;
	struct communicator *comm = find_communicator(communicators, event,
						      field[describes ? COMM_ID
							    : is_coll ? COLL_COMM
								      : MESSAGE_COMM]
							      .integer);

	add_member(communicators->locations, comm, event->process->rank,
		   describes ? field[COMM_RANK].integer : 0);
	if (describes || is_coll)
		comm->size = MAX(comm->size, field[is_coll ? COLL_SIZE : COMM_SIZE].integer);
	if (describes) {
		comm->name = event->name->length ? event->name : comm->name;
		comm->list =
			field[COMM_MEMBERS].text->length ? field[COMM_MEMBERS].text : comm->list;
	} else if (!is_coll || field[COLL_ROOT].integer >= 0) {
		add_member(communicators->locations, comm, named_rank(event),
			   field[is_coll ? COLL_COMM_ROOT : MESSAGE_COMM_PEER].integer);
	}
	return comm->self;
}

static void add_listed(struct locations *locations, struct communicator *comm, const char *list)
{
	int64_t ordinal = 0;
	struct member_run run;

	for (const char *rest = list; ordinal < MOST_LISTED && member_run_read(&rest, &run);
	     list = rest) {
		const bool falls = strtol(list, NULL, 10) > run.least;

		for (int32_t offset = 0; offset <= run.most - run.least && ordinal < MOST_LISTED;
		     offset += run.step) {
			const int32_t rank = falls ? run.most - offset : run.least + offset;

			ordinal++;
			if (locations->absent_count < MOST_ABSENT_RANKS ||
			    locations_known_slot(locations, comm->key.job, rank))
				add_member(locations, comm, rank, ordinal);
		}
	}
}

static int by_place(const void *left, const void *right)
{
	const struct member *a = *(void *const *)left, *b = *(void *const *)right;

	return ORDER(a->place, b->place) ?: ORDER((uint32_t)a->slot->rank, (uint32_t)b->slot->rank);
}

static void settle(struct locations *locations, struct communicator *comm)
{
	struct map *members = &comm->members;

	if (comm_is_world((enum api)comm->key.api, comm->key.comm)) {
		int64_t last = comm->size - 1;

		for (size_t i = 0; i < members->count; i++)
			last = MAX(last, ((struct member *)members->values[i])->slot->rank);

		SCOPED char *all = must_format("0-%" PRId64, MIN(last, MOST_LISTED));

		add_listed(locations, comm, all);
	} else if (!api_has((enum api)comm->key.api,
			    TRAIT_ON_DEVICE)) { /* whose lists are guesses */
		add_listed(locations, comm, comm->list->text);
	}
	ARRAY_SORT(members->values, members->count, by_place);
	for (size_t i = 0; i < members->count; i++)
		((struct member *)members->values[i])->place = (int64_t)i;
}

void communicators_settle(struct communicators *communicators)
{
	struct otf2_archive *archive = communicators->locations->archive;

	for (size_t i = 0; i < communicators->all.count && !archive->error; i++) {
		settle(communicators->locations, communicators->all.values[i]);
		archive->error = task_advance(archive->task, 1, 1);
	}
}

uint32_t communicators_position(const struct communicators *communicators, OTF2_CommRef ref,
				int32_t rank)
{
	const struct communicator *comm = communicators->all.values[ref];
	const struct member *member = map_find(&comm->members, &rank, sizeof(rank));

	return (uint32_t)member->place;
}

static OTF2_StringRef name_of(struct otf2_archive *archive, const struct communicator *comm)
{
	SCOPED_BUFFER name = {0};

	if (comm->name->length)
		escape_utf8(&name, comm->name->text);
	else if (comm_is_world((enum api)comm->key.api, comm->key.comm))
		buffer_puts(&name, WORLD_NAME);
	else
		buffer_printf(&name, "%s comm %" PRIu64, api_names[comm->key.api], comm->key.comm);
	return otf2_string(archive, buffer_text(&name));
}

/* OTF2 has messages only for MPI, so every runtime's communicators pass for MPI's. */
void communicators_define(const struct communicators *communicators)
{
	struct otf2_archive *archive = communicators->locations->archive;
	const size_t slot_count = communicators->locations->slots.count;
	SCOPED uint64_t *listed = must_calloc(slot_count, sizeof(*listed));
	const OTF2_StringRef no_name = otf2_string(archive, "");

	for (size_t i = 0; i < slot_count; i++)
		listed[i] = i;
	if (communicators->all.count)
		DEFINE(archive, Group, 0, no_name, OTF2_GROUP_TYPE_COMM_LOCATIONS,
		       OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, (uint32_t)slot_count, listed);
	for (size_t i = 0; i < communicators->all.count; i++) {
		const struct communicator *comm = communicators->all.values[i];
		const OTF2_StringRef name = name_of(archive, comm);

		for (size_t at = 0; at < comm->members.count; at++)
			listed[at] = ((const struct member *)comm->members.values[at])->slot->group;
		DEFINE(archive, Group, comm->self + 1, no_name, OTF2_GROUP_TYPE_COMM_GROUP,
		       OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, (uint32_t)comm->members.count,
		       listed);
		DEFINE(archive, Comm, comm->self, name, comm->self + 1, OTF2_UNDEFINED_COMM,
		       OTF2_COMM_FLAG_NONE);
	}
}
