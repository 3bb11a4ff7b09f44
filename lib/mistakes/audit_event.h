/*
 * Showing an event to the audit. The usual cases are inline, so that the drain has code made for
 * each type and keeps its event in registers.
 */
#pragma once

#include "lib/abi/page.h"
#include "lib/base/runtime.h"
#include "lib/mistakes/audit.h"
#include "lib/mistakes/roles.h"

/* Every rank notes a few collectives in so many, for those on other nodes to be compared with. */
#define SAMPLED_SEQ_PERIOD 4096
#define SAMPLED_SEQ_RUN 4

/* The slow sides of what follows. */
void audit_unusual(struct auditee *auditee, const struct event *event, unsigned hints);
void audit_step(struct auditee *auditee, const struct event *event, unsigned hints,
		uint64_t number);

ALWAYS_INLINE unsigned cached_roles(const struct audit *audit, const struct name *call)
{
	return call->index < audit->role_count ? audit->roles[call->index] : 0;
}

ALWAYS_INLINE size_t place_of(const struct event *event)
{
	return (event->site->index * 37U + event->name->index) & ((1U << SEEN_PLACE_BITS) - 1);
}

ALWAYS_INLINE bool may_be_sampled(const struct auditee *auditee, const struct event *event)
{
	const size_t place = place_of(event);

	return auditee->steps_left > 0 || event->ts >= auditee->renewal_ns ||
	       !(auditee->seen_places[place / 64] >> place % 64 & 1);
}

/* Returns the message's number on its envelope, or 0 if it is not counted. */
ALWAYS_INLINE uint64_t count_message(struct auditee *auditee, enum event_type type,
				     const struct event *event, unsigned hints)
{
	const enum side side = type == EVENT_SEND ? SIDE_SENDER : SIDE_RECEIVER;
	const int32_t peer = (int32_t)event->field[MESSAGE_PEER].integer;
	const struct envelope_key key = {(uint64_t)event->field[MESSAGE_COMM].integer,
					 {side == SIDE_SENDER ? auditee->rank : peer,
					  side == SIDE_SENDER ? peer : auditee->rank},
					 (int32_t)event->field[MESSAGE_TAG].integer};

	/* One without a peer or a tag may be any envelope's. */
	if (!auditee->is_counted || (peer | key.tag) < 0) {
		auditee->has_uncounted = true;
		auditee->is_counted = false;
		return 0;
	}

	struct balance *balance = balances_get(&auditee->job->balances, key);

	if (__builtin_expect(!balance, 0)) {
		auditee->audit->skipped |= SKIPPED_ENVELOPES;
		audited_job_stop_counting(auditee->job);
		return 0;
	}
	if (type == EVENT_RECV) {
		if (event->field[MESSAGE_REQUEST].integer)
			auditee->open_receives--;
		else
			auditee->had_several_open = true; /* any open one was posted before it */
		if (hints & HINT_ANY_SOURCE)
			auditee->chose_ns = event->ts + event->dur;
	}
	auditee->is_threaded |= event->tid != auditee->tid;
	balance->datatypes[side] |= (uint8_t)(1U << (hints & HINT_DATATYPE));
	balance->sites[side] = event->site;
	return ++balance->counts[side];
}

/* Whether its collectives have the numbers that they have on other ranks. */
ALWAYS_INLINE bool auditee_is_comparable(const struct auditee *auditee)
{
	return auditee->status & STATUS_MPI_COMPARABLE && !auditee->has_erred &&
	       !auditee->job->is_ambiguous;
}

ALWAYS_INLINE void auditee_apply_roles(struct auditee *auditee, unsigned roles, bool has_request,
				       int64_t end_ns)
{
	if (has_request && roles & ROLE_POSTS_RECEIVE)
		auditee->had_several_open = auditee->open_receives++;
	if (roles & ROLE_CHOOSES)
		auditee->chose_ns = end_ns;
}

ALWAYS_INLINE bool is_usual_collective(struct auditee *auditee, const struct event *event,
				       unsigned hints)
{
	const union field *field = event->field;
	const uint64_t comm = (uint64_t)field[COLL_COMM].integer;
	const uint64_t seq = (uint64_t)field[COLL_SEQ].integer;
	struct seat *seat = auditee->recent_seats[comm % RECENT_SEATS];

	return seat && seat->agreement->comm == comm && seat->agreement->api == event->api &&
	       seq % SAMPLED_SEQ_PERIOD >= SAMPLED_SEQ_RUN && !may_be_sampled(auditee, event) &&
	       auditee_is_comparable(auditee) &&
	       agreement_holds(seat, (struct terms){.seq = seq,
						    .call = event->name,
						    .site = event->site,
						    .bytes = field[COLL_BYTES].integer,
						    .root = (int32_t)field[COLL_ROOT].integer,
						    .hints = (uint8_t)hints,
						    .op = (uint8_t)field[COLL_OP].integer,
						    .votes = 1});
}

ALWAYS_INLINE bool is_usual_call(struct auditee *auditee, const struct event *event)
{
	const unsigned roles = cached_roles(auditee->audit, event->name);

	if (event->field[CALL_ERROR].integer || !roles || roles & ROLES_RARE)
		return false;
	auditee_apply_roles(auditee, roles, event->field[CALL_REQUEST].integer != 0,
			    event->ts + event->dur);
	return true;
}

ALWAYS_INLINE bool ends_started_request(const struct auditee *auditee, const struct event *event)
{
	const uint64_t id = (uint64_t)event->field[REQUEST_ID].integer;

	return auditee->started[id % STARTED_REQUESTS] == id && id;
}

/* False if it is left to audit_unusual. */
ALWAYS_INLINE bool is_usual(struct auditee *auditee, enum event_type type,
			    const struct event *event, unsigned hints)
{
	if (!api_has(event->api, TRAIT_WORLD))
		return type != EVENT_COLL &&
		       (type != EVENT_CALL || !event->field[CALL_ERROR].integer);
	if (type == EVENT_CALL)
		return is_usual_call(auditee, event);
	if (type == EVENT_COLL)
		return is_usual_collective(auditee, event, hints);
	if (type == EVENT_REQUEST)
		return event->field[REQUEST_ACTION].integer == ACTION_COMPLETE &&
		       auditee->steps_left <= 0 && !ends_started_request(auditee, event);

	const uint64_t number = count_message(auditee, type, event, hints);

	if (number && __builtin_expect(may_be_sampled(auditee, event), 0)) {
		const struct event copy = *event;

		audit_step(auditee, &copy, hints, number);
	}
	return true;
}

/* The event's site is not NULL. Those of types that are not named here go to audit_add. */
ALWAYS_INLINE void audit_event(struct auditee *auditee, enum event_type type,
			       const struct event *event, unsigned hints)
{
	if (type != EVENT_CALL && type != EVENT_SEND && type != EVENT_RECV && type != EVENT_COLL &&
	    type != EVENT_REQUEST)
		return;
	if (__builtin_expect(!is_usual(auditee, type, event, hints), 0)) {
		const struct event copy = *event;

		audit_unusual(auditee, &copy, hints);
	}
	auditee->position += !(event->flags & EVENT_NESTED);
}
