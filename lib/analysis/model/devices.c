/*
 * The edges within a process. `corr` joins a launch to its work. No event says what a call or a
 * queue waited for, so the rest follow from the order in which things ended.
 */
#include "lib/analysis/model/devices.h"

/* A device that begins later than this after it could have, waited for something else. */
#define PROMPT_NS 10000
/* With this much queued, a launch may block until there is room. */
#define FULL_QUEUE 256

struct work {
	int64_t end;
	uint32_t op;
	uint32_t launch; /* or NONE */
};

struct works {
	struct work *items; /* by their ends */
	size_t count;
};

static int by_corr(const void *left, const void *right)
{
	return ORDER(((const struct queued *)left)->corr, ((const struct queued *)right)->corr);
}

static int by_end(const void *left, const void *right)
{
	const struct work *a = left, *b = right;

	return ORDER(a->end, b->end) ?: ORDER(a->op, b->op);
}

#define SORT_IF_NEED_BE(items, count, compare)                          \
	for (size_t at = 1; at < (count); at++)                         \
		if (compare(&(items)[at - 1], &(items)[at]) > 0) {      \
			qsort(items, count, sizeof(*(items)), compare); \
			break;                                          \
		}

/* `hint` is the index of the last that was found; the next is nearly always just after it. */
static uint32_t find_launch(const struct draft *draft, const struct queued *work, size_t *hint)
{
	if (!work->corr || !draft->launch_count)
		return NONE;

	const struct queued *found =
		*hint + 1 < draft->launch_count && draft->launches[*hint + 1].corr == work->corr
			? &draft->launches[*hint + 1]
			: bsearch(work, draft->launches, draft->launch_count, sizeof(*work),
				  by_corr);

	if (!found)
		return NONE;
	*hint = (size_t)(found - draft->launches);
	return found->op;
}

/* How many of them had ended by then. */
static size_t ended_by(const struct works *works, int64_t ns)
{
	size_t low = 0, high = works->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (works->items[middle].end <= ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void await(struct draft *draft, uint32_t call, uint32_t work)
{
	add_edge(draft, END_OF(work), END_OF(call));
}

/* Returns when the launch let the work begin. */
static int64_t link_launch(struct draft *draft, const struct work *work)
{
	struct model *model = draft->model;
	const uint32_t launch = work->launch;
	const unsigned roles = place_of_op(model, launch)->roles;
	const int64_t returned_ns = end_time(draft, launch);
	const bool fills_call = 4 * (work->end - start_time(draft, work->op)) >=
				returned_ns - start_time(draft, launch);
	/* A kernel too may run within its launch, as under CUDA_LAUNCH_BLOCKING. */
	const bool blocks =
		work->end <= returned_ns + NODE_SLACK_NS && (roles & ROLE_COPIES || fills_call);
	const uint32_t from = blocks || start_time(draft, work->op) < returned_ns ? START_OF(launch)
										  : END_OF(launch);

	model->ops[work->op].scope = model->ops[launch].scope;
	add_edge(draft, from, START_OF(work->op));
	if (blocks)
		await(draft, launch, work->op);
	return model->time[from];
}

/* Work that began just as another queue's ended waited for that: by an event, or for the device. */
static void link_start(struct draft *draft, const struct works *works, const struct work *work)
{
	const int64_t start_ns = start_time(draft, work->op);
	int64_t ready_ns = end_time(draft, work->op - 1);

	if (work->launch != NONE) {
		const int64_t launched_ns = link_launch(draft, work);

		ready_ns = MAX(ready_ns, launched_ns);
	}
	if (start_ns - ready_ns <= PROMPT_NS)
		return;

	const size_t before = ended_by(works, start_ns);
	const struct work *other = before ? &works->items[before - 1] : NULL;

	if (other && other != work && other->end - ready_ns > start_ns - other->end)
		add_edge(draft, END_OF(other->op), START_OF(work->op));
}

static bool was_queued_before(const struct draft *draft, const struct work *work, uint32_t call)
{
	return work->launch == NONE ||
	       (work->launch != call && start_time(draft, work->launch) <= start_time(draft, call));
}

/* A call that awaits the device follows all that has ended since the last such call. */
static size_t link_wait(struct draft *draft, const struct works *works, size_t next, uint32_t call)
{
	const struct op *ops = draft->model->ops;
	const int64_t end_ns = end_time(draft, call);
	size_t stop = next;
	uint32_t lane = NONE;

	while (stop < works->count && (works->items[stop].end <= end_ns ||
				       (works->items[stop].end <= end_ns + DEVICE_SLACK_NS &&
					was_queued_before(draft, &works->items[stop], call))))
		stop++;
	for (size_t i = stop; i-- > next;) {
		const struct work *work = &works->items[i];

		if (ops[work->op].lane != lane && was_queued_before(draft, work, call)) {
			lane = ops[work->op].lane;
			await(draft, call, work->op);
		}
	}
	return stop;
}

/* A call that waits only at times did so if it was long, and work ended in its second half. */
static void link_possible_wait(struct draft *draft, const struct works *works, uint32_t call)
{
	const int64_t start_ns = start_time(draft, call), end_ns = end_time(draft, call);
	const size_t before = ended_by(works, end_ns);
	const struct work *last = before ? &works->items[before - 1] : NULL;

	if (last && last->end - start_ns > end_ns - last->end &&
	    was_queued_before(draft, last, call))
		await(draft, call, last->op);
}

static void link_waits(struct draft *draft, const struct works *works, const struct lane *lane,
		       const bool *is_crowded)
{
	const struct model *model = draft->model;
	size_t next = 0;

	for (uint32_t op = lane->first_op + 1; op < lane->end_op; op++) {
		const struct place *place = place_of_op(model, op);

		if (place->roles & ROLE_AWAITS_QUEUE)
			next = link_wait(draft, works, next, op);
		else if (end_time(draft, op) - start_time(draft, op) > PROMPT_NS &&
			 (place->roles & (ROLE_MAY_AWAIT | ROLE_COPIES) ||
			  is_crowded[op - lane->first_op]))
			link_possible_wait(draft, works, op);
	}
}

/* For each operation of a lane, whether it is a launch that found the queues full. */
static bool *find_crowded(const struct draft *draft, const struct works *works,
			  const struct lane *lane)
{
	bool *is_crowded = must_calloc(lane->end_op - lane->first_op, sizeof(*is_crowded));

	for (size_t i = FULL_QUEUE; i < works->count; i++) {
		const uint32_t launch = works->items[i].launch;

		if (launch >= lane->first_op && launch < lane->end_op &&
		    works->items[i - FULL_QUEUE].end > start_time(draft, launch))
			is_crowded[launch - lane->first_op] = true;
	}
	return is_crowded;
}

/* Another thread is taken to be set going by whatever the main one did last before it. */
static void tie_to_main(struct draft *draft, const struct lane *main, const struct lane *lane)
{
	const int64_t *time = draft->model->time;
	uint32_t point = END_OF(main->first_op);

	for (uint32_t op = lane->first_op + 1; op < lane->end_op; op++) {
		while (point + 1 < START_OF(main->end_op) && time[point + 1] < time[START_OF(op)])
			point++;
		if (time[point] > time[END_OF(op - 1)])
			add_edge(draft, point, START_OF(op));
	}
}

static void link_kernel(struct draft *draft, const struct record *record, uint32_t op)
{
	struct links *links = record->type == EVENT_SEND   ? &draft->sends
			      : record->type == EVENT_RECV ? &draft->receives
			      : record->tag		   ? &draft->collectives
							   : &draft->unnumbered;
	struct op *kernel = &draft->model->ops[op];

	*PUSH(links->items, links->count) = (struct link){
		op,
		op,
		NONE,
		draft->rank,
		links == &draft->unnumbered ? draft->model->words.places[record->place].name->index
					    : record->comm,
		record->tag,
		record->peer,
		record->size,
		record->start < draft->model->extent.from_ns,
		.is_on_device = true};
	draft->model->has_device_links = true;
	kernel->place = record->place;
	kernel->size = MAX(kernel->size, record->size);
}

/* An operation has the times of its kernel. A kernel without one, as in a graph, has no number. */
static void link_communication(struct draft *draft, const struct works *works,
			       const struct track *on_device)
{
	struct model *model = draft->model;
	size_t next = on_device ? track_find(on_device, model->extent.from_ns) : 0;

	for (const struct work *work = works->items; work < works->items + works->count; work++) {
		const struct place *place = place_of_op(model, work->op);
		const int64_t end_ns = work->end + model->extent.from_ns;
		bool is_described = false;

		if (!(place->roles & ROLE_COMMUNICATES))
			continue;
		for (; on_device && next < on_device->count &&
		       on_device->records[next].end <= end_ns + NODE_SLACK_NS;
		     next++)
			if (on_device->records[next].end >= end_ns - DEVICE_SLACK_NS) {
				link_kernel(draft, &on_device->records[next], work->op);
				is_described = true;
			}
		if (!is_described)
			link_kernel(draft,
				    &(struct record){end_ns, end_ns, model->ops[work->op].place,
						     .type = EVENT_COLL, .size = LARGE_SIZE},
				    work->op);
	}
}

void devices_link(struct draft *draft, uint32_t first_lane, const struct track *on_device)
{
	const struct model *model = draft->model;
	SCOPED struct work *items = must_realloc(NULL, draft->work_count + 1, sizeof(*items));
	const struct works works = {items, draft->work_count};
	const bool has_queues = model->lanes[model->lane_count - 1].kind == LANE_QUEUE;
	size_t hint = 0;

	SORT_IF_NEED_BE(draft->launches, draft->launch_count, by_corr)
	for (size_t i = 0; i < works.count; i++)
		items[i] = (struct work){end_time(draft, draft->works[i].op), draft->works[i].op,
					 find_launch(draft, &draft->works[i], &hint)};
	SORT_IF_NEED_BE(items, works.count, by_end)
	for (size_t i = 0; has_queues && i < works.count; i++)
		link_start(draft, &works, &items[i]);
	for (const struct lane *lane = &model->lanes[first_lane];
	     lane < model->lanes + model->lane_count && lane->kind != LANE_QUEUE; lane++) {
		if (has_queues) {
			SCOPED bool *is_crowded = find_crowded(draft, &works, lane);

			link_waits(draft, &works, lane, is_crowded);
		}
		if (lane->kind == LANE_THREAD)
			tie_to_main(draft, &model->lanes[first_lane], lane);
	}
	link_communication(draft, &works, on_device);
}
