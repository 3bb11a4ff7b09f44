#include "fs/daemon/ingest/process/comms.h"

#include "fs/daemon/ingest/process/names.h"
#include "lib/totals/comms.h"

/* In `recorded`, for one that was recorded and is due again. No comm_stamp is even. */
#define RECORDED_EARLIER 2

static uint32_t slots_used(const struct process *process)
{
	const uint32_t used = process->page->status.comms_used;

	return used < LIMIT_COMMUNICATORS ? used : LIMIT_COMMUNICATORS;
}

static bool take_if_new(struct process *process, bool repeats, uint32_t slot, struct event *event)
{
	const struct shared_comm *comm = &process->page->comms[slot];
	struct shared_comm_details *details = &process->page->comm_details[slot];
	const uint32_t api = comm->api, name = details->name;
	const uint64_t id = comm->id, stamp = comm_stamp(api, id, name);

	if (api >= API_COUNT || !(process->last_sources & SOURCE_OF(api)) || details->is_internal ||
	    details->recorded == stamp || (details->recorded == RECORDED_EARLIER && !repeats))
		return false;

	struct sited_name maker;

	process_sited_name(process, details->made_by, false, &maker);
	*event = (struct event){
		.type = EVENT_COMM,
		.api = (enum api)api,
		.ts = process_now(process),
		.name = process_name(process, name, false),
		.site = maker.site,
		.function = maker.function,
		.process = &process->info,
		.field = {[COMM_ID].integer = (int64_t)id,
			  [COMM_SIZE].integer = comm->size,
			  [COMM_RANK].integer = details->rank,
			  [COMM_MEMBERS].text = process_name(process, comm->members, false),
			  [COMM_REMOTE_SIZE].integer = details->remote_size}};
	/* If the slot has changed hands meanwhile, the copy is a mixture. */
	atomic_thread_fence(memory_order_acquire);
	if (comm->api != api || comm->id != id || !event->name || !event->field[COMM_MEMBERS].text)
		return false;
	/* The communicator may have given the process its rank, since we last read that. */
	if (process->page->status.job != process->info.job)
		return false;
	details->recorded = stamp;
	return true;
}

bool process_next_new_comm(struct process *process, bool repeats, uint32_t *slot,
			   struct event *event)
{
	for (const uint32_t used = slots_used(process); *slot < used;)
		if (take_if_new(process, repeats, (*slot)++, event))
			return true;
	return false;
}

void process_renew_comms(struct process *process)
{
	for (uint32_t slot = slots_used(process); slot--;)
		if (process->page->comm_details[slot].recorded)
			process->page->comm_details[slot].recorded = RECORDED_EARLIER;
}

void process_list_comms(const struct process *process, struct map *open)
{
	for (uint32_t slot = slots_used(process); slot--;) {
		const struct shared_comm *comm = &process->page->comms[slot];

		map_get(open, &(struct comm_id){comm->api, comm->id}, sizeof(struct comm_id), 1);
	}
}
