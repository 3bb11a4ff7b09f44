#include "lib/export/otf2/messages.h"

/* Past this all are forgotten, as a program may leave any number unfinished. */
#define REQUESTS_REMEMBERED 262144
#define ENDED_REQUESTS_KEPT 4096

struct request_key {
	uint32_t process, api;
	uint64_t id;
};

struct request {
	enum record end; /* what its completion is */
	bool is_open, is_persistent;
	uint64_t numbers[MESSAGE_NUMBERS]; /* a collective's */
};

/* One event, and where its records go. */
struct occasion {
	struct messages *messages;
	const struct event *event;
	uint64_t location;
	struct request_key key; /* with an `id` of 0 if it has no request */
};

static void add(const struct occasion *at, int64_t ts, enum record kind, const uint64_t *numbers,
		size_t count)
{
	records_add(at->messages->records, at->location, ts, kind, numbers, count);
}

static void add_step(const struct occasion *at, enum record kind)
{
	add(at, at->event->ts, kind, &at->key.id, 1);
}

static struct request *find_request(const struct occasion *at)
{
	return at->key.id ? map_find(&at->messages->requests, &at->key, sizeof(at->key)) : NULL;
}

/* A map cannot remove a key, so it is made anew once most of its requests have ended. */
static void forget_ended(struct messages *messages)
{
	struct map *old = &messages->requests, kept = {0};

	if (old->count < REQUESTS_REMEMBERED &&
	    messages->ended < old->count / 2 + ENDED_REQUESTS_KEPT)
		return;
	for (size_t i = 0; i < old->count && old->count - messages->ended < REQUESTS_REMEMBERED / 2;
	     i++) {
		const struct request *request = old->values[i];

		if (request->is_open || request->is_persistent)
			*(struct request *)map_add(&kept, map_key(request),
						   sizeof(struct request_key), sizeof(*request)) =
				*request;
	}
	map_free(old);
	*old = kept;
	messages->ended = 0;
}

static struct request *begin_request(const struct occasion *at, enum record end)
{
	forget_ended(at->messages);

	struct request *request =
		map_get(&at->messages->requests, &at->key, sizeof(at->key), sizeof(*request));

	*request = (struct request){end, .is_open = true, request->is_persistent};
	return request;
}

static void end_request(const struct occasion *at, struct request *request)
{
	request->is_open = false;
	at->messages->ended +=
		!request->is_persistent && at->messages->ended < at->messages->requests.count;
}

static void add_call(const struct occasion *at)
{
	const struct region *region = terms_region(at->messages->terms, at->event);

	if (!region->receives)
		return;

	struct request *request = begin_request(at, RECORD_RECV);

	request->is_persistent = region->is_persistent;
	request->is_open = !region->is_persistent;
	if (request->is_open)
		add_step(at, RECORD_POST);
}

static void add_request_step(const struct occasion *at)
{
	struct request *request = find_request(at);
	const int64_t action = at->event->field[REQUEST_ACTION].integer;

	if (request && action == ACTION_START && request->end == RECORD_RECV) {
		request->is_open = true;
		add_step(at, RECORD_POST);
	}
	if (!request || !request->is_open || action == ACTION_START || action == ACTION_LEAK)
		return;
	/* A receive that ends here has brought no message. */
	if (request->end == RECORD_RECV || action == ACTION_CANCEL || action == ACTION_FAIL)
		add_step(at, RECORD_CANCELLED);
	else if (request->end == RECORD_COLLECTIVE)
		add(at, at->event->ts, RECORD_COLLECTIVE, request->numbers, MESSAGE_NUMBERS);
	else
		add_step(at, RECORD_SEND_DONE);
	end_request(at, request);
}

static void add_message(const struct occasion *at, uint64_t numbers[static MESSAGE_NUMBERS])
{
	const struct event *event = at->event;
	struct request *request = find_request(at);
	const bool is_posted = request && request->is_open && request->end == RECORD_RECV;

	numbers[NUMBER_TAG] = (uint32_t)event->field[MESSAGE_TAG].integer;
	numbers[NUMBER_BYTES] = (uint64_t)event->field[MESSAGE_BYTES].integer;
	if (event->type == EVENT_RECV) {
		numbers[NUMBER_REQUEST] = is_posted ? at->key.id : 0;
		add(at, event->ts + event->dur, RECORD_RECV, numbers, NUMBER_BYTES + 1);
		if (is_posted)
			end_request(at, request);
		return;
	}
	/* The one request of an exchange stays its receive's. */
	if (at->key.id && !is_posted) {
		numbers[NUMBER_REQUEST] = at->key.id;
		begin_request(at, RECORD_SEND_DONE);
	}
	add(at, event->ts, RECORD_SEND, numbers, NUMBER_BYTES + 1);
}

/* Only the rank's own part is known, which counts as sent, as received, or as both. */
static void add_collective(const struct occasion *at, uint64_t numbers[static MESSAGE_NUMBERS])
{
	const struct event *event = at->event;
	const struct region *region = terms_region(at->messages->terms, event);
	const uint64_t bytes = (uint64_t)event->field[COLL_BYTES].integer;
	const bool is_leaf = named_rank(event) != event->process->rank;

	if (region->operation == NO_OPERATION)
		return;
	numbers[NUMBER_REQUEST] = at->key.id;
	numbers[NUMBER_TAG] = region->operation;
	numbers[NUMBER_BYTES] =
		is_leaf && region->role == OTF2_REGION_ROLE_COLL_ONE2ALL ? 0 : bytes;
	numbers[NUMBER_BYTES_RECEIVED] =
		is_leaf && region->role == OTF2_REGION_ROLE_COLL_ALL2ONE ? 0 : bytes;
	add_step(at, RECORD_JOIN);
	if (at->key.id)
		memcpy(begin_request(at, RECORD_COLLECTIVE)->numbers, numbers,
		       MESSAGE_NUMBERS * sizeof(*numbers));
	else
		add(at, event->ts + event->dur, RECORD_COLLECTIVE, numbers, MESSAGE_NUMBERS);
}

void messages_add(struct messages *messages, const struct event *event,
		  const struct timeline_thread *thread, uint64_t location)
{
	static const uint8_t request_fields[EVENT_TYPE_COUNT] = {[EVENT_CALL] = CALL_REQUEST,
								 [EVENT_SEND] = MESSAGE_REQUEST,
								 [EVENT_RECV] = MESSAGE_REQUEST,
								 [EVENT_COLL] = COLL_REQUEST,
								 [EVENT_REQUEST] = REQUEST_ID};
	const struct occasion at = {messages,
				    event,
				    location,
				    {thread->process->index, event->api,
				     (uint64_t)event->field[request_fields[event->type]].integer}};

	if (event->type == EVENT_REQUEST)
		add_request_step(&at);
	else if (event->type == EVENT_CALL && at.key.id)
		add_call(&at);
	if (member_field(event->type) < 0)
		return;

	uint64_t numbers[MESSAGE_NUMBERS] = {
		[NUMBER_COMM] = communicators_note(messages->communicators, event),
		[NUMBER_RANK] = (uint32_t)named_rank(event)};

	locations_note_partner(messages->communicators->locations, location);
	if (event->type == EVENT_COLL)
		add_collective(&at, numbers);
	else
		add_message(&at, numbers);
}
