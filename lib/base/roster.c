#include "lib/base/roster.h"

#include <stdlib.h>

#include "lib/abi/limits.h"

/* A struct comm_place begins with what names the communicator. */
#define COMM_KEY_BYTES offsetof(struct comm_place, place)

bool roster_add(struct roster *roster, const struct comm_place *place, int32_t rank)
{
	const size_t count = roster->holders.count;
	int32_t *holder = map_get(&roster->holders, place, sizeof(*place), sizeof(*holder));
	const bool is_new = roster->holders.count > count;

	*holder = is_new || *holder == rank ? rank : -1;
	if (place->place != (int64_t)rank + 1)
		map_get(&roster->reordered, place, COMM_KEY_BYTES, 1);
	return is_new;
}

static const int32_t *holder_of(const struct roster *roster, const struct place_query *query)
{
	return map_find(&roster->holders, &query->place, sizeof(query->place));
}

int32_t roster_find(const struct roster *roster, const struct place_query *query)
{
	const int32_t *holder = holder_of(roster, query);

	if (holder)
		return *holder;
	if (query->guess < 0 || query->guess >= LIMIT_RANK ||
	    map_find(&roster->reordered, &query->place, COMM_KEY_BYTES))
		return -1;
	return (int32_t)query->guess;
}

void roster_free(struct roster *roster)
{
	map_free(&roster->holders);
	map_free(&roster->reordered);
}

int32_t roster_ask(struct roster_reader *reader, const struct place_query *query)
{
	struct place_answer *answer = map_find(&reader->answers, query, sizeof(*query));

	if (answer)
		return answer->rank;
	if (reader->source.load &&
	    (!reader->is_loaded || (reader->is_behind && !holder_of(&reader->roster, query)))) {
		roster_free(&reader->roster);
		reader->source.load(reader->source.context, &reader->roster);
		reader->is_loaded = true;
		reader->is_behind = false;
	}
	answer = map_add(&reader->answers, query, sizeof(*query), sizeof(*answer));
	*answer = (struct place_answer){*query, roster_find(&reader->roster, query)};
	return answer->rank;
}

int32_t roster_member(struct roster_reader *reader, enum event_type type, enum api api,
		      uint64_t job, const union field *field)
{
	const bool is_coll = type == EVENT_COLL;
	const struct place_query query = {
		{job, api, (uint64_t)field[is_coll ? COLL_COMM : MESSAGE_COMM].integer,
		 field[is_coll ? COLL_COMM_ROOT : MESSAGE_COMM_PEER].integer},
		field[is_coll ? COLL_ROOT : MESSAGE_PEER].integer};

	return roster_ask(reader, &query);
}

void roster_reader_free(struct roster_reader *reader)
{
	roster_free(&reader->roster);
	map_free(&reader->answers);
}

bool member_run_read(const char **text, struct member_run *run)
{
	char *end;
	const long first = strtol(*text, &end, 10);
	const long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
	const long step = *end == ':' ? strtol(end + 1, &end, 10) : 1;
	const long least = first < last ? first : last, most = first < last ? last : first;

	if (end == *text || least < 0 || most >= LIMIT_RANK || step < 1 || step >= LIMIT_RANK ||
	    (*end && *end != ','))
		return false;
	*run = (struct member_run){(int32_t)least, (int32_t)most, (int32_t)step};
	*text = end + (*end == ',');
	return true;
}
