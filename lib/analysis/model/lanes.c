/* From a process's records to its lanes: operations that follow each other and do not overlap. */
#include "lib/analysis/model/lanes.h"

#include "lib/abi/clock.h"
#include "lib/analysis/model/devices.h"
#include "lib/analysis/model/marks.h"
#include "lib/analysis/model/threads.h"

/* Requests are numbered in order, so only one that outlives this many others is forgotten. */
#define MOST_REQUESTS 65536
#define LEAST_POLLS 3

struct request {
	uint32_t id;
	uint32_t op;	     /* that began it */
	struct links *links; /* with `index`, its link if it has one yet */
	uint32_t index;
	bool is_persistent;
};

/* An operation that is not final yet, since a later one may turn out to enclose it. */
struct call {
	int64_t start, end;
	uint32_t first, last; /* its records */
};

struct laying {
	struct draft *draft;
	struct request *requests;
	uint32_t request_mask;
	struct marks marks;
	uint32_t probe;	     /* the latest, if no receive has followed it; else NONE */
	uint32_t unnumbered; /* a collective that has begun without a request's number, or NONE */
};

static const struct place *place_of_record(const struct draft *draft, const struct record *record)
{
	return &draft->model->words.places[record->place];
}

static struct link *add_link(struct draft *draft, struct links *links, const struct record *record,
			     uint32_t op)
{
	struct link *link = PUSH(links->items, links->count);

	*link = (struct link){op,
			      op,
			      NONE,
			      draft->rank,
			      record->comm,
			      record->tag,
			      record->peer,
			      record->size,
			      record->start < draft->model->extent.from_ns,
			      .is_synchronous =
				      place_of_record(draft, record)->roles & ROLE_SYNCHRONOUS};
	return link;
}

static void note_request(struct laying *laying, uint32_t id, uint32_t op, struct links *links)
{
	laying->requests[id & laying->request_mask] =
		(struct request){id, op, links, .index = links ? (uint32_t)links->count - 1 : 0};
}

static struct request *find_request(const struct laying *laying, uint32_t id)
{
	struct request *request = &laying->requests[id & laying->request_mask];

	return id && request->id == id ? request : NULL;
}

static void link_message_or_collective(struct laying *laying, const struct record *record,
				       uint32_t op)
{
	struct draft *draft = laying->draft;
	struct links *links = record->type == EVENT_SEND   ? &draft->sends
			      : record->type == EVENT_RECV ? &draft->receives
							   : &draft->collectives;
	struct link *link = add_link(draft, links, record, op);
	const struct request *request = find_request(laying, record->id);

	if (record->type == EVENT_RECV) {
		link->posted = request ? request->op : op;
		link->probed = laying->probe;
		laying->probe = NONE;
	} else if (place_of_record(draft, record)->roles & ROLE_ONLY_BEGINS) {
		link->completed = NONE;
		if (record->id)
			note_request(laying, record->id, op, links);
		else if (record->type == EVENT_COLL)
			laying->unnumbered = (uint32_t)links->count - 1;
	}
}

static void link_request_step(struct laying *laying, const struct record *record, uint32_t op)
{
	struct draft *draft = laying->draft;
	const struct request *request = find_request(laying, record->id);
	struct op *ops = draft->model->ops;

	if (request)
		ops[op].size = MAX(ops[op].size, ops[request->op].size);
	if (record->tag == ACTION_START) {
		note_request(laying, record->id, op, NULL);
		laying->requests[record->id & laying->request_mask].is_persistent = true;
	} else if (record->tag != ACTION_COMPLETE) {
		return;
	} else if (request && request->links) {
		request->links->items[request->index].completed = op;
	} else if (request && request->is_persistent) {
		/* A persistent receive would have ended with its message, so it is a collective. */
		struct link *link = add_link(draft, &draft->unnumbered, record, request->op);

		link->completed = op;
		link->comm = place_of_op(draft->model, request->op)->name->index;
	} else if (request && place_of_op(draft->model, request->op)->roles & ROLE_MEETS) {
		ops[op].flags |= OP_IS_BLIND;
	}
}

/* For a call with neither a message nor a collective of its own. */
static void link_plain_call(struct laying *laying, const struct record *record, uint32_t op,
			    bool has_nested)
{
	struct draft *draft = laying->draft;
	const struct place *place = place_of_record(draft, record);

	if (record->id)
		note_request(laying, record->id, op, NULL);
	if (place->roles & ROLE_PROBES)
		laying->probe = op;
	if (place->roles & ROLE_MEETS)
		add_link(draft, &draft->unnumbered, record, op)->comm = place->name->index;
	if (place->roles & ROLE_COMPLETES && !has_nested && laying->unnumbered != NONE) {
		draft->collectives.items[laying->unnumbered].completed = op;
		laying->unnumbered = NONE;
	} else if (place->roles & ROLE_HIDES_PEER ||
		   (place->roles & ROLE_COMPLETES && !has_nested)) {
		draft->model->ops[op].flags |= OP_IS_BLIND;
	}
}

static void link_records(struct laying *laying, const struct record *first,
			 const struct record *last, uint32_t op)
{
	struct draft *draft = laying->draft;
	struct op *made = &draft->model->ops[op];

	for (const struct record *record = first; record <= last; record++) {
		const struct place *place = place_of_record(draft, record);

		if (record->flags & RECORD_POLLS)
			continue;
		made->size = MAX(made->size, record->size);
		if (record->type == EVENT_REQUEST)
			link_request_step(laying, record, op);
		else if (record->type == EVENT_KERNEL || record->type == EVENT_COPY)
			*PUSH(draft->works, draft->work_count) = (struct queued){record->id, op};
		else if (record->type != EVENT_CALL)
			link_message_or_collective(laying, record, op);
		else if (api_has(place->api, TRAIT_COMMUNICATES))
			link_plain_call(laying, record, op,
					record > first && record[-1].flags & RECORD_NESTED);
		else if (record->id)
			*PUSH(draft->launches, draft->launch_count) =
				(struct queued){record->id, op};
	}

	const struct place *place = place_of_record(draft, last);

	if (place->roles & ROLE_COMMUNICATES ||
	    (api_has(place->api, TRAIT_COMMUNICATES) && !(place->roles & ROLE_FILE)))
		made->flags |= OP_TRANSFERS;
}

static size_t skip_flagged(const struct track *track, size_t at, enum record_flag flag)
{
	while (at < track->count && track->records[at].flags & flag)
		at++;
	return at;
}

/*
 * Whether a run of empty polls was a wait, which the next call ended, and not work with polls in
 * between. It was if it did little else, or if the first poll that found something ended the loop.
 */
static bool polls_wait(const struct draft *draft, const struct track *track, size_t at)
{
	const struct record *polls = &track->records[at];
	const size_t next =
		skip_flagged(track, skip_flagged(track, at, RECORD_POLLS), RECORD_NESTED);

	if (polls->id < LEAST_POLLS || next == track->count)
		return false;

	const struct record *ending = &track->records[next];
	const int64_t pause_ns = ending->start - polls->end;
	const int64_t period_ns = (polls->end - polls->start) / polls->id;
	const bool goes_on = next + 1 < track->count && ending[1].place == ending->place &&
			     !(ending[1].flags & (RECORD_NESTED | RECORD_POLLS));

	if (place_of_record(draft, ending)->name != place_of_record(draft, polls)->name)
		return polls->flags & RECORD_SPINS && pause_ns < NS_PER_MS;
	return polls->flags & RECORD_SPINS ||
	       (!goes_on && pause_ns / 4 < period_ns + 2 * NS_PER_MS);
}

/* Returns how many. A call takes in what it encloses, such as its messages. */
static size_t find_calls(const struct draft *draft, const struct track *track, struct call *calls)
{
	const struct extent *extent = &draft->model->extent;
	int64_t waits_since = INT64_MAX;
	size_t count = 0;

	for (size_t i = track_find(track, extent->from_ns); i < track->count; i++) {
		const struct record *record = &track->records[i];
		struct call call = {MIN(record->start, waits_since), record->end, (uint32_t)i,
				    (uint32_t)i};

		if (record->flags & RECORD_POLLS) {
			waits_since = polls_wait(draft, track, i) ? call.start : waits_since;
			continue;
		}
		if (place_of_record(draft, record)->roles & (ROLE_OPENS | ROLE_CLOSES))
			continue;
		if (!(record->flags & RECORD_NESTED))
			waits_since = INT64_MAX;
		for (; count && calls[count - 1].start >= call.start &&
		       (calls[count - 1].end > call.start ||
			track->records[calls[count - 1].last].flags & RECORD_NESTED);
		     count--)
			call.first = calls[count - 1].first;
		if (count)
			call.start = MAX(call.start, calls[count - 1].end);
		calls[count++] = call;
	}
	while (count && calls[count - 1].start >= extent->to_ns &&
	       calls[count - 1].end > extent->to_ns)
		count--;
	return count;
}

static void begin_lane(struct draft *draft, enum lane_kind kind)
{
	struct model *model = draft->model;
	const uint32_t first = add_op(
		draft, (struct op){NONE, 0, (uint32_t)model->lane_count, .partner = NONE}, 0, 0);

	*ARRAY_PUSH(model->lanes, model->lane_count) =
		(struct lane){kind, draft->rank, first, first};
}

static void lay_thread(struct laying *laying, const struct strand *strand)
{
	struct draft *draft = laying->draft;
	struct model *model = draft->model;
	const struct record *records = strand->calls.records;
	const int64_t from_ns = model->extent.from_ns;
	SCOPED struct call *calls = must_realloc(NULL, strand->calls.count + 1, sizeof(*calls));
	const size_t count = find_calls(draft, &strand->calls, calls);

	begin_lane(draft, strand->is_main ? LANE_MAIN : LANE_THREAD);
	laying->probe = laying->unnumbered = NONE;
	marks_open(&laying->marks, draft, &strand->ranges);
	for (const struct call *call = calls; call < calls + count; call++) {
		const int64_t start = MAX(call->start - from_ns, 0);

		marks_lay_until(&laying->marks, start);
		link_records(laying, &records[call->first], &records[call->last],
			     add_op(draft,
				    (struct op){records[call->last].place, laying->marks.scope,
						(uint32_t)model->lane_count - 1, .partner = NONE},
				    start, call->end - from_ns));
	}
	marks_lay_until(&laying->marks, draft->to_ns);
	model->lanes[model->lane_count - 1].end_op = (uint32_t)model->op_count;
}

/* Work that overlaps in a queue, as in a graph, is laid end to end over the same time. */
static void lay_queue(struct draft *draft, const struct track *track)
{
	struct model *model = draft->model;
	const int64_t from_ns = model->extent.from_ns;
	const size_t first = track_find(track, from_ns);

	if (first == track->count || track->records[first].start >= model->extent.to_ns)
		return;
	begin_lane(draft, LANE_QUEUE);
	for (size_t i = first; i < track->count; i++) {
		const struct record *record = &track->records[i];
		const bool communicates = place_of_record(draft, record)->roles & ROLE_COMMUNICATES;

		if (record->start >= model->extent.to_ns)
			continue;
		*PUSH(draft->works, draft->work_count) = (struct queued){
			record->id,
			add_op(draft,
			       (struct op){record->place, 0, (uint32_t)model->lane_count - 1,
					   .partner = NONE,
					   .flags = communicates ? OP_TRANSFERS : 0},
			       MAX(record->start - from_ns, model->time[2 * model->op_count - 1]),
			       record->end - from_ns)};
	}
	model->lanes[model->lane_count - 1].end_op = (uint32_t)model->op_count;
}

void lanes_add_process(struct draft *draft, const struct captured_process *process)
{
	struct model *model = draft->model;
	const uint32_t first_lane = (uint32_t)model->lane_count;
	const struct track *on_device = NULL;
	struct laying laying = {draft, .request_mask = 1};
	struct strands strands;

	strands_find(&strands, draft->capture, process);
	if (!strands.count)
		return;
	while (laying.request_mask < MIN(strands.items[0].calls.count, MOST_REQUESTS - 1))
		laying.request_mask = 2 * laying.request_mask + 1;
	laying.requests = must_calloc(laying.request_mask + 1, sizeof(*laying.requests));
	draft->launch_count = draft->work_count = 0;
	model->lacks_launches |= strands.holds_queues;
	if (model->ranks[draft->rank].first_lane == first_lane) {
		model->ranks[draft->rank].process_key = process->key;
		model->ranks[draft->rank].tid = strands.items[0].calls.tid;
	}
	for (size_t i = 0; i < strands.count; i++)
		lay_thread(&laying, &strands.items[i]);
	FOR_EACH_TRACK(draft->capture, process) {
		if (track->kind == TRACK_QUEUE && !strands.holds_queues)
			lay_queue(draft, track);
		else if (track->kind == TRACK_ON_DEVICE)
			on_device = track;
	}
	devices_link(draft, first_lane, on_device);
	strands_free(&strands);
	free(laying.requests);
	FOR_EACH_TRACK(draft->capture, process) {
		free(track->records);
		track->records = NULL;
	}
}
