#include "lib/mistakes/audit_event.h"

#include <string.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"

/* A job's ranks share these steps, but each gets no fewer and no more than the limits. */
#define JOB_STEPS_PER_S 2048
#define RANK_STEPS_LEAST 4
#define RANK_STEPS_MOST 128
#define FIRST_STEPS_FACTOR 16
/* A new place begins a new phase, which the other ranks enter at about the same step. */
#define NEW_PLACE_STEPS 32
#define ERROR_PLACES_MAX 64

static unsigned roles_for(struct audit *audit, const struct name *call)
{
	if (call->index >= audit->role_count) {
		const size_t count = 2 * (size_t)call->index + 1;

		audit->roles = must_realloc(audit->roles, count, sizeof(*audit->roles));
		memset(audit->roles + audit->role_count, 0,
		       (count - audit->role_count) * sizeof(*audit->roles));
		audit->role_count = count;
	}
	if (!audit->roles[call->index])
		audit->roles[call->index] = (uint16_t)roles_of(call);
	return audit->roles[call->index];
}

static void allow_steps(struct auditee *auditee, int64_t count)
{
	auditee->steps_left = count > auditee->steps_left ? count : auditee->steps_left;
}

/* Seconds begin by the wall clock, so that ranks on all nodes sample the same steps. */
static bool take_step(struct auditee *auditee, const struct event *event)
{
	struct audit *audit = auditee->audit;
	const size_t place = place_of(event);

	if (event->ts >= auditee->renewal_ns) {
		const int64_t share =
			clamp(JOB_STEPS_PER_S / (auditee->world_size > 0 ? auditee->world_size : 1),
			      RANK_STEPS_LEAST, RANK_STEPS_MOST);

		allow_steps(auditee,
			    auditee->renewal_ns == INT64_MIN ? FIRST_STEPS_FACTOR * share : share);
		auditee->renewal_ns =
			event->ts + NS_PER_S - (audit->epoch_ns + event->ts) % NS_PER_S;
	}
	if (!(auditee->seen_places[place / 64] >> place % 64 & 1))
		allow_steps(auditee, NEW_PLACE_STEPS);
	auditee->seen_places[place / 64] |= UINT64_C(1) << place % 64;
	if (auditee->steps_left <= 0)
		return false;
	if (!--auditee->steps_left || audit->notes.size >= AUDIT_NOTES_BYTES)
		audit->skipped |= SKIPPED_STEPS;
	return audit->notes.size < AUDIT_NOTES_BYTES;
}

static struct note note_for(const struct auditee *auditee, enum note_kind kind,
			    const struct event *event)
{
	return (struct note){.kind = kind,
			     .api = event->api,
			     .job = auditee->job->id,
			     .ns = event->ts,
			     .call = event->name,
			     .site = event->site};
}

/*
 * Gives a note its place among the rank's steps, if that is known. An open receive could take the
 * message that another rank waits to send, so no step beside one counts as blocking.
 */
static void place_step(const struct auditee *auditee, const struct event *event, struct note *note)
{
	if (auditee->is_counted && event->ts + event->dur < auditee->stopped_ns)
		note->position = auditee->position;
	if (auditee->open_receives)
		note->flags &= ~(unsigned)(NOTE_BLOCKS | NOTE_IN_ORDER);
	if (auditee->is_threaded || event->tid != auditee->tid)
		note->flags |= NOTE_THREADED;
	note->chose_ns = auditee->chose_ns;
}

static unsigned send_flags(unsigned roles, const struct note *note)
{
	/* No library holds up a sender that has no data. */
	const bool is_standard = roles & ROLE_STANDARD_SEND && note->bytes;
	const bool is_blocking = note->call->text[strlen(WORLD_CALL_PREFIX)] != 'I';

	if (!is_standard && !(roles & ROLE_SYNCHRONOUS_SEND))
		return 0;
	return (is_blocking ? NOTE_BLOCKS : NOTE_AWAITS) | (is_standard ? NOTE_BUFFERED : 0);
}

void audit_step(struct auditee *auditee, const struct event *event, unsigned hints, uint64_t number)
{
	if (!take_step(auditee, event))
		return;

	const unsigned roles = roles_for(auditee->audit, event->name);
	struct note note =
		note_for(auditee, event->type == EVENT_SEND ? NOTE_SEND : NOTE_RECV, event);

	note.number = number;
	note.hints = hints;
	note.peer = (int32_t)event->field[MESSAGE_PEER].integer;
	note.tag = (int32_t)event->field[MESSAGE_TAG].integer;
	note.bytes = event->field[MESSAGE_BYTES].integer;
	note.comm = (uint64_t)event->field[MESSAGE_COMM].integer;
	note.request = (uint64_t)event->field[MESSAGE_REQUEST].integer;
	if (event->type == EVENT_RECV && !(roles & ROLE_CHOOSES))
		note.flags = NOTE_BLOCKS |
			     (note.request && auditee->had_several_open ? 0 : NOTE_IN_ORDER);
	else if (roles & (ROLE_STANDARD_SEND | ROLE_SYNCHRONOUS_SEND))
		note.flags = send_flags(roles, &note);
	place_step(auditee, event, &note);
	if (note.position)
		auditee_note(auditee, &note);
}

static struct seat *seat_for(struct auditee *auditee, enum api api, uint64_t comm, int64_t size)
{
	struct audited_job *job = auditee->job;
	struct seat **recent = &auditee->recent_seats[comm % RECENT_SEATS];

	if (*recent && (*recent)->agreement->comm == comm && (*recent)->agreement->api == api)
		return *recent;
	if (agreements_are_full(&job->agreements)) {
		audited_job_forget_comms(job);
		job->has_forgotten = true;
		auditee->audit->skipped |= SKIPPED_COLLECTIVES;
	}
	auditee->is_seated |= api_has(api, TRAIT_WORLD);
	return *recent = agreements_seat(&job->agreements, api, comm, (int32_t)size, auditee->rank);
}

/* False if it cannot be compared with other ranks'. */
static bool describe_collective(const struct auditee *auditee, const struct event *event,
				unsigned hints, struct note *note)
{
	const union field *field = event->field;

	*note = note_for(auditee, NOTE_COLL, event);
	note->comm = (uint64_t)field[COLL_COMM].integer;
	note->number = (uint64_t)field[COLL_SEQ].integer;
	note->size = (int32_t)field[COLL_SIZE].integer;
	note->bytes = field[COLL_BYTES].integer;
	note->peer = (int32_t)field[COLL_ROOT].integer;
	note->op = (enum reduction)field[COLL_OP].integer;
	note->hints = hints;
	if (api_has(event->api, TRAIT_IN_BACKGROUND)) {
		note->text = event->function;
		return note->number;
	}
	if (!api_has(event->api, TRAIT_ON_DEVICE))
		return note->number && auditee_is_comparable(auditee);
	/* Such a runtime has no collective of uneven parts. It gives 0 for a type that is not
	 * known. */
	note->hints = note->bytes ? HINT_EQUAL_SIZE : 0;
	note->peer = (int32_t)(field[COLL_COMM_ROOT].integer - 1);
	return note->number && !(auditee->status & STATUS_ATTACHED);
}

static unsigned collective_flags(unsigned roles, const struct event *event, unsigned hints)
{
	const bool is_blocking = event->name->length > strlen(WORLD_CALL_PREFIX) &&
				 event->name->text[strlen(WORLD_CALL_PREFIX)] != 'I';

	if (!is_blocking || roles & ROLE_NEIGHBOURLY || hints & HINT_TWO_GROUPS)
		return 0;
	if (roles & ROLE_SYNCHRONIZES)
		return event->field[COLL_BYTES].integer || !(hints & HINT_EQUAL_SIZE) ? NOTE_BLOCKS
										      : 0;
	return event->field[COLL_BYTES].integer ? NOTE_BLOCKS | NOTE_BUFFERED : 0;
}

static void announce(struct auditee *auditee)
{
	if (!auditee->is_announced)
		auditee_note(auditee, &(struct note){.kind = NOTE_BEGIN});
	auditee->is_announced = true;
}

static void add_collective(struct auditee *auditee, const struct event *event, unsigned hints)
{
	struct audit *audit = auditee->audit;
	struct agreements *agreements = &auditee->job->agreements;
	struct note note;

	if (!describe_collective(auditee, event, hints, &note))
		return;
	announce(auditee);
	if (api_has(event->api, TRAIT_WORLD)) {
		note.flags = collective_flags(roles_for(audit, event->name), event, hints);
		/* What it chose before all ranks met owes nothing to their later steps. */
		const bool all_meet = note.flags == NOTE_BLOCKS && !note.comm;

		place_step(auditee, event, &note);
		auditee->chose_ns = all_meet ? 0 : auditee->chose_ns;
	}

	struct seat *seat = seat_for(auditee, note.api, note.comm, note.size);
	const enum comparison result =
		agreements_compare(agreements, seat, &note, false, &audit->notes);
	const bool is_sampled =
		take_step(auditee, event) || (note.number % SAMPLED_SEQ_PERIOD < SAMPLED_SEQ_RUN &&
					      audit->notes.size < AUDIT_NOTES_BYTES);

	audit->skipped |= result == TOO_LATE && !is_sampled ? SKIPPED_COLLECTIVES : 0;
	if (result == INCOMPARABLE || (result != DISPUTED && !is_sampled))
		return;
	auditee_note(auditee, &note);
}

void audit_add_under_way(struct auditee *auditee, const struct event *event, unsigned hints)
{
	struct note note;

	if (!describe_collective(auditee, event, hints, &note) ||
	    (auditee->under_way[0] == note.comm && auditee->under_way[1] == note.number))
		return;
	announce(auditee);
	auditee->under_way[0] = note.comm;
	auditee->under_way[1] = note.number;

	struct seat *seat = seat_for(auditee, note.api, note.comm, note.size);

	agreements_compare(&auditee->job->agreements, seat, &note, true, &auditee->audit->notes);
	auditee_note(auditee, &note);
}

static void note_error(struct auditee *auditee, const struct event *event, unsigned flags,
		       const struct name *error_name)
{
	struct note note = note_for(auditee, NOTE_ERROR, event);

	note.flags = flags;
	note.number = (uint64_t)event->field[CALL_ERROR].integer;
	note.text = error_name;
	note.ns += event->dur;
	auditee_note(auditee, &note);
}

void audit_add_abort(struct auditee *auditee, const struct event *event,
		     const struct name *error_name)
{
	note_error(auditee, event, NOTE_ABORTED, error_name);
}

static void add_error(struct auditee *auditee, const struct event *event)
{
	const int64_t code = event->field[CALL_ERROR].integer;
	const bool is_world = api_has(event->api, TRAIT_WORLD);
	const struct name *const place[] = {event->name, event->site};

	/* The call may have taken a message or a number, and may be tried again. */
	if (is_world && !(roles_for(auditee->audit, event->name) & ROLE_ON_FILE)) {
		auditee->has_erred = true;
		auditee->is_counted = false;
	}
	if (auditee->reported.count >= ERROR_PLACES_MAX)
		return;

	bool *is_reported = map_find(&auditee->reported, place, sizeof(place));

	if (is_reported && (*is_reported || !api_has(event->api, TRAIT_ON_DEVICE)))
		return;
	if (!is_reported)
		is_reported = map_add(&auditee->reported, place, sizeof(place), sizeof(bool));
	*is_reported = error_is_fault(event->api, event->name, code);
	if (*is_reported)
		note_error(auditee, event, 0,
			   is_world && auditee->name_error
				   ? auditee->name_error(auditee->context, code)
				   : NULL);
}

static void begin(struct auditee *auditee, const struct event *event)
{
	struct audited_job *job = auditee->job;

	for (struct auditee *other = job->members; other; other = other->next) {
		job->is_ambiguous |= other->has_begun && other->rank == auditee->rank;
		/* So that the first collectives wait for the ranks that are yet to be drained. */
		if (other->status & STATUS_MPI_COMPARABLE && auditee->world_size)
			seat_for(other, event->api, 0, auditee->world_size);
	}
	auditee->has_begun = true;
	auditee->tid = event->tid;
	auditee->is_counted =
		auditee_is_comparable(auditee) && !auditee->has_lost && !auditee->has_uncounted;
	if (job->is_ambiguous)
		audited_job_stop_counting(job);
	announce(auditee);
}

static void add_call(struct auditee *auditee, const struct event *event)
{
	if (event->field[CALL_ERROR].integer) {
		add_error(auditee, event);
		return;
	}

	const unsigned roles = roles_for(auditee->audit, event->name);

	if (event->flags & EVENT_UNFINISHED)
		return;
	auditee_apply_roles(auditee, roles, event->field[CALL_REQUEST].integer != 0,
			    event->ts + event->dur);
	auditee->open_cancels += (roles & ROLE_CANCELS) != 0;
	auditee->is_threaded |= (roles & ROLE_PARTITIONS) != 0;
	if (roles & ROLE_OPENS)
		begin(auditee, event);
	if (roles & ROLE_CLOSES)
		auditee->finished_ns = event->ts + event->dur;
}

static void add_request(struct auditee *auditee, const struct event *event)
{
	const int64_t action = event->field[REQUEST_ACTION].integer;
	const uint64_t id = (uint64_t)event->field[REQUEST_ID].integer;
	uint64_t *started = &auditee->started[id % STARTED_REQUESTS];
	struct note note = note_for(auditee, action == ACTION_LEAK ? NOTE_LEAK : NOTE_WAIT, event);

	/* A receive ends with its message, so this start was a collective's. */
	if (action == ACTION_COMPLETE && ends_started_request(auditee, event)) {
		*started = 0;
		auditee->open_receives--;
		return;
	}
	if (action == ACTION_LEAK && !auditee->has_lost && !auditee->has_erred) {
		auditee_note(auditee, &note);
	} else if (action == ACTION_START) {
		*started = id;
		auditee->had_several_open = auditee->open_receives++;
	} else if (action == ACTION_CANCEL) {
		auditee->open_receives--;
		auditee->open_cancels--;
	} else if (action == ACTION_COMPLETE && auditee->is_counted &&
		   roles_for(auditee->audit, event->name) & ROLE_WAITS &&
		   take_step(auditee, event)) {
		note.request = id;
		note.flags = NOTE_BLOCKS;
		place_step(auditee, event, &note);
		if (note.position)
			auditee_note(auditee, &note);
	}
}

void audit_unusual(struct auditee *auditee, const struct event *event, unsigned hints)
{
	if (event->type == EVENT_CALL)
		add_call(auditee, event);
	else if (event->type == EVENT_COLL)
		add_collective(auditee, event, hints);
	else
		add_request(auditee, event);
}

void audit_add(struct audit *audit, const struct event *given, unsigned hints)
{
	struct auditee *const *entry =
		map_find(&audit->running, &given->process->key, sizeof(given->process->key));
	struct auditee *auditee = entry ? *entry : NULL;
	struct event event = *given;

	if (!auditee)
		return;
	event.site = event.site ? event.site : &name_empty;
	if (event.type == EVENT_LOST) {
		auditee->has_lost = true;
		auditee->is_counted = false;
	} else if (event.type == EVENT_COMM && api_has(event.api, TRAIT_WORLD)) {
		/* A member that calls none of its collectives is known only from this. */
		seat_for(auditee, event.api, (uint64_t)event.field[COMM_ID].integer,
			 event.field[COMM_SIZE].integer);
	} else {
		audit_event(auditee, event.type, &event, hints);
	}
}
