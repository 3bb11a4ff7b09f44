#include "lib/totals/comms.h"

#include "lib/store/name_codec.h"

void comms_free(struct comms *comms)
{
	map_free(&comms->members);
	map_free(&comms->sends);
	roster_free(&comms->roster);
}

struct comm_member *comms_member(struct comms *comms, struct member_key key, size_t limit)
{
	struct comm_member *found = map_find(&comms->members, &key, sizeof(key));

	if (!found && (key.comm == FOLDED_COMMS || comms->member_counts[key.api] >= limit)) {
		comms->has_folded |= key.comm != FOLDED_COMMS;
		key = (struct member_key){.api = key.api, .comm = FOLDED_COMMS, .rank = -1};
		found = map_find(&comms->members, &key, sizeof(key));
	}
	if (found)
		return found;
	found = map_add(&comms->members, &key, sizeof(key), sizeof(*found));
	*found = (struct comm_member){key, .name = &name_empty, .list = &name_empty};
	comms->member_counts[key.api] += key.comm != FOLDED_COMMS;
	return found;
}

struct placed_sends *comms_sends(struct comms *comms, const struct placed_sends_key *key,
				 size_t limit)
{
	struct placed_sends *sends = map_find(&comms->sends, key, sizeof(*key));

	if (!sends && comms->sends.count < limit) {
		sends = map_add(&comms->sends, key, sizeof(*key), sizeof(*sends));
		sends->key = *key;
	}
	return sends;
}

/* Returns whether the place is new. */
static bool add_holder(struct comms *comms, const struct comm_place *place, int32_t rank,
		       size_t limit)
{
	const struct map *holders = &comms->roster.holders;

	return (holders->count < limit || map_find(holders, place, sizeof(*place))) &&
	       roster_add(&comms->roster, place, rank);
}

void comms_describe(struct comms *comms, const struct event *event, size_t limit)
{
	const union field *field = event->field;
	const struct process_info *process = event->process;
	const struct comm_place place = {process->job, event->api, (uint64_t)field[COMM_ID].integer,
					 field[COMM_RANK].integer};
	struct comm_member *own = comms_member(
		comms, (struct member_key){place.job, place.api, place.comm, process->rank}, limit);

	own->name = event->name;
	own->size = (uint32_t)field[COMM_SIZE].integer;
	/* Such a runtime names no members, so its agent's list is a guess. */
	if (!api_has(event->api, TRAIT_ON_DEVICE))
		own->list = field[COMM_MEMBERS].text;
	else if (place.place)
		own->places += add_holder(comms, &place, process->rank, limit);
}

static void put_place(struct buffer *out, const struct comm_place *place)
{
	put_number(out, place->job);
	put_number(out, place->api);
	put_number(out, place->comm);
	put_signed(out, place->place);
}

static struct comm_place get_place(struct reader *in)
{
	struct comm_place place;

	place.job = get_number(in);
	place.api = get_api(in);
	place.comm = get_number(in);
	place.place = get_signed(in);
	return place;
}

void comms_put_members(const struct comms *comms, struct buffer *out, struct name_writer *names)
{
	for (size_t i = 0; i < comms->members.count; i++) {
		const struct comm_member *one = comms->members.values[i];

		put_number(out, one->key.job);
		put_number(out, one->key.api);
		put_number(out, one->key.comm);
		put_rank(out, (int32_t)one->key.rank);
		put_name(out, names, one->name);
		put_name(out, names, one->list);
		put_number(out, one->size);
		put_number(out, one->places);
		put_number(out, one->collectives);
		put_number(out, one->bytes);
	}
}

void comms_merge_member(struct comms *comms, struct reader *in, struct name_reader *names,
			size_t limit)
{
	struct member_key key;

	key.job = get_number(in);
	key.api = get_api(in);
	key.comm = get_number(in);
	key.rank = get_rank(in);

	struct comm_member *one = comms_member(comms, key, limit);
	const struct name *name = get_name(in, names);
	const struct name *list = get_name(in, names);

	one->name = name->length ? name : one->name;
	one->list = list->length ? list : one->list;
	one->size = get_number(in) ?: one->size;
	/* A rank that has moved to another node holds the same places there. */
	one->places = get_number(in) ?: one->places;
	one->collectives += get_number(in);
	one->bytes += get_number(in);
}

void comms_put_sends(const struct comms *comms, struct buffer *out)
{
	for (size_t i = 0; i < comms->sends.count; i++) {
		const struct placed_sends *sends = comms->sends.values[i];

		put_place(out, &sends->key.to.place);
		put_signed(out, sends->key.to.guess);
		put_rank(out, (int32_t)sends->key.from);
		put_number(out, sends->count);
		put_number(out, sends->bytes);
	}
}

struct placed_sends comms_get_sends(struct reader *in)
{
	struct placed_sends sends;

	sends.key.to.place = get_place(in);
	sends.key.to.guess = get_signed(in);
	sends.key.from = get_rank(in);
	sends.count = get_number(in);
	sends.bytes = get_number(in);
	return sends;
}

void comms_put_roster(const struct comms *comms, struct buffer *out)
{
	for (size_t i = 0; i < comms->roster.holders.count; i++) {
		const int32_t *holder = comms->roster.holders.values[i];

		put_place(out, map_key(holder));
		put_rank(out, *holder);
	}
}

void comms_merge_holder(struct comms *comms, struct reader *in, size_t limit)
{
	const struct comm_place place = get_place(in);
	const int32_t rank = get_rank(in);

	if (!in->failed)
		add_holder(comms, &place, rank, limit);
}
