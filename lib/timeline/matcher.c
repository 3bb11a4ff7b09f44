#include "lib/timeline/matcher.h"

#include <string.h>

#include "lib/abi/hash.h"
#include "lib/abi/pause.h"

struct rank_state {
	uint64_t era;	      /* changes wherever this rank may have missed events */
	uint64_t losses_left; /* `lost` events still to come */
	/* The recording in which it opened the world, if it has lost nothing since; else 0. */
	uint64_t whole_in;
};

struct route {
	struct envelope *envelope; /* NULL if the message cannot be paired */
	bool is_whole;		   /* every message that the envelope ever carried is here */
	bool sender_loses_later;
};

static struct route route_of(struct matcher *matcher, const struct event *event,
			     const struct timeline_thread *thread)
{
	const union field *field = event->field;
	const uint64_t peer_key[] = {event->process->job, (uint64_t)field[MESSAGE_PEER].integer};
	const struct rank_state *own = matcher->rank_of[thread->process->index];
	const struct rank_state *peer = map_find(&matcher->ranks, peer_key, sizeof(peer_key));

	if (!peer || field[MESSAGE_PEER].integer < 0 || matcher->is_overwhelmed)
		return (struct route){0};

	const struct rank_state *from = event->type == EVENT_SEND ? own : peer;
	const struct rank_state *to = event->type == EVENT_SEND ? peer : own;
	const uint64_t identity[] = {
		(uintptr_t)from,
		from->era,
		(uintptr_t)to,
		to->era,
		matcher->recording,
		event->api,
		(uint64_t)field[MESSAGE_COMM].integer,
		(uint64_t)field[MESSAGE_TAG].integer,
	};
	const uint64_t key = hash_quickly(identity, sizeof(identity), 0) | UINT64_C(1) << 63;
	struct envelope *envelope = envelopes_get(&matcher->envelopes, key);

	matcher->is_overwhelmed = !envelope;
	return (struct route){envelope,
			      from->whole_in == matcher->recording &&
				      to->whole_in == matcher->recording,
			      from->losses_left > 0};
}

static uint64_t add_send(struct matcher *matcher, const struct event *send,
			 const struct timeline_thread *thread)
{
	const struct route route = route_of(matcher, send, thread);
	const uint64_t arrow = send->flags & EVENT_HISTORY ? 0 : ++matcher->serial;
	const struct flight flight = {arrow, send->field[MESSAGE_BYTES].integer, 0};
	struct envelope *envelope = route.envelope;

	if (!envelope)
		return 0;
	if (route.is_whole && envelope->surplus) {
		/* No send is missing, so by a clock's error its receive has already gone by. */
		envelope->surplus--;
		return 0;
	}
	if (matcher->is_rehearsing) {
		/* Sends are being recorded, so earlier receives that found none had unseen ones. */
		envelope->unseen += envelope->surplus;
		envelope->surplus = 0;
	}
	matcher->is_overwhelmed = !envelope_push(&matcher->envelopes, envelope, flight);
	return matcher->is_overwhelmed ? 0 : flight.arrow;
}

/* Whether the rehearsal showed that this receive's send is not on the timeline. */
static bool take_unseen(const struct route *route)
{
	struct envelope *envelope = route->envelope;

	/*
	 * The rehearsal may have ended with a surplus, which no later send has explained. That too
	 * is put down to unseen sends at the start, unless the sender is yet to lose events.
	 */
	if (!route->sender_loses_later)
		envelope->unseen += envelope->surplus;
	envelope->surplus = 0;
	if (!envelope->unseen)
		return false;
	envelope->unseen--;
	return true;
}

static uint64_t pair_receive(struct matcher *matcher, const struct arrival *arrival)
{
	const struct route route = route_of(matcher, &arrival->recv, arrival->thread);

	if (!route.envelope || (!matcher->is_rehearsing && !route.is_whole && take_unseen(&route)))
		return 0;
	if (!route.envelope->first) {
		/*
		 * The rehearsal counts these where a send may be missing. Where none can be, the
		 * real pass does, so that add_send gives the late send no arrow.
		 */
		if (matcher->is_rehearsing ? !route.is_whole : route.is_whole)
			route.envelope->surplus++;
		return 0;
	}

	const struct flight flight = envelope_pop(&matcher->envelopes, route.envelope);

	return flight.bytes == arrival->recv.field[MESSAGE_BYTES].integer ? flight.arrow : 0;
}

bool matcher_take_arrival(struct matcher *matcher, int64_t until_ns, struct arrival *arrival)
{
	struct heap *receiving = &matcher->receiving;

	if (!receiving->count || receiving->items[0].ts > until_ns)
		return false;

	/* Past the window's end, its send may be missing. */
	const bool is_inside = receiving->items[0].ts <= matcher->timeline->to_ns;
	SCOPED struct arrival *held = (struct arrival *)(uintptr_t)receiving->items[0].value;

	heap_remove_first(receiving);
	*arrival = *held;
	arrival->arrow = is_inside ? pair_receive(matcher, arrival) : 0;
	return true;
}

static void add_receive(struct matcher *matcher, const struct event *recv,
			const struct timeline_thread *thread)
{
	struct arrival *held = must_have(malloc(sizeof(*held)));

	if (matcher->receiving.count == matcher->receiving.capacity)
		task_charge(matcher->timeline->task,
			    (matcher->receiving.count + 1) * sizeof(*held));
	*held = (struct arrival){*recv, thread, 0};
	heap_push(&matcher->receiving,
		  (struct timed){recv->ts + recv->dur, ~++matcher->serial, (uintptr_t)held});
}

static bool may_pause_recording(const char *command)
{
	return !strncmp(command, "start", 5) || !strncmp(command, "stop", 4) ||
	       !strncmp(command, "trace", 5) ||
	       !strncmp(command, CONTROL_RESUME, strlen(CONTROL_RESUME));
}

static void add_loss(struct matcher *matcher, const struct event *event, struct rank_state *rank)
{
	if (event->process->rank < 0) {
		matcher->recording++;
		return;
	}
	rank->era++;
	rank->whole_in = 0;
	if (matcher->is_rehearsing)
		rank->losses_left++;
	else
		rank->losses_left--;
}

uint64_t matcher_add(struct matcher *matcher, const struct event *event,
		     const struct timeline_thread *thread)
{
	struct rank_state *rank = matcher->rank_of[thread->process->index];

	switch (event->type) {
	case EVENT_SEND:
		return add_send(matcher, event, thread);
	case EVENT_RECV:
		add_receive(matcher, event, thread);
		break;
	case EVENT_CALL:
		if (event_opens_world(event))
			rank->whole_in = matcher->recording;
		break;
	case EVENT_PROCESS:
		rank->era += event->field[PROCESS_ACTION].integer == PROCESS_JOIN &&
			     rank->whole_in != matcher->recording;
		break;
	case EVENT_CONTROL:
		matcher->recording += may_pause_recording(event->name->text);
		break;
	case EVENT_LOST:
		add_loss(matcher, event, rank);
		break;
	default:
		break;
	}
	return 0;
}

static void begin_pass(struct matcher *matcher, bool is_rehearsing)
{
	matcher->is_rehearsing = is_rehearsing;
	matcher->is_overwhelmed = false;
	matcher->serial = 0;
	matcher->recording = 1;
	envelopes_drop_flights(&matcher->envelopes);
	for (size_t i = 0; i < matcher->ranks.count; i++) {
		struct rank_state *rank = matcher->ranks.values[i];

		rank->era = rank->whole_in = 0;
	}
}

/* Sets each envelope's `unseen`. */
static int rehearse(struct matcher *matcher, struct timeline *timeline)
{
	const struct timeline_thread *thread;
	struct arrival arrival;
	struct event event;
	int result = timeline_rewind(timeline, PASS_PAIRING);

	begin_pass(matcher, true);
	while (result >= 0 && (result = timeline_next(timeline, &event, &thread)) > 0) {
		while (matcher_take_arrival(matcher, event.ts, &arrival))
			continue;
		matcher_add(matcher, &event, thread);
	}
	while (matcher_take_arrival(matcher, INT64_MAX, &arrival))
		continue;
	return result;
}

int matcher_open(struct matcher *matcher, struct timeline *timeline)
{
	const struct map *processes = &timeline->processes;

	*matcher = (struct matcher){
		.timeline = timeline,
		.rank_of = must_calloc(processes->count, sizeof(*matcher->rank_of)),
	};
	for (size_t i = 0; i < processes->count; i++) {
		const struct timeline_process *process = processes->values[i];
		const uint64_t key[] = {process->info.job, (uint64_t)process->info.rank};

		matcher->rank_of[i] =
			map_get(&matcher->ranks, key, sizeof(key), sizeof(struct rank_state));
	}

	const int error = timeline->type_counts[EVENT_RECV] ? rehearse(matcher, timeline) : 0;

	begin_pass(matcher, false);
	return error;
}

void matcher_close(struct matcher *matcher)
{
	for (size_t i = 0; i < matcher->receiving.count; i++)
		free((void *)(uintptr_t)matcher->receiving.items[i].value);
	free(matcher->receiving.items);
	free(matcher->rank_of);
	map_free(&matcher->ranks);
	envelopes_free(&matcher->envelopes);
}
