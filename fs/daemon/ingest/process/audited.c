#include "fs/daemon/ingest/process/audited.h"

#include "fs/daemon/ingest/process/names.h"
#include "fs/daemon/ingest/process/sample.h"
#include "lib/base/runtime.h"
#include "lib/mistakes/audit.h"
#include "lib/mistakes/roles.h"

/* An error handler may throw or jump, and the process may end much later for another reason. */
#define ABORT_TAKES_NS (10 * NS_PER_S)

static const struct name *name_error(void *context, int64_t code)
{
	struct process *process = context;
	const struct page_error *error = &process->page->error;
	const uint32_t class = (uint32_t)code & error->class_mask;

	return class < ERROR_CLASSES ? process_name(process, error->class_names[class], false)
				     : NULL;
}

void process_refresh_audit(struct process *process, struct audit *audit)
{
	const struct page *page = process->page;
	const int32_t world_size = page->status.world_size;

	process->auditee = audit_process(
		audit, &process->info, world_size > 0 && world_size <= LIMIT_RANK ? world_size : 0,
		page->status.flags);
	process->auditee->name_error = name_error;
	process->auditee->context = process;
}

static struct event event_of(struct process *process, enum event_type type, uint32_t call,
			     uint64_t ticks)
{
	struct sited_name sited;

	process_sited_name(process, call, false, &sited);

	return (struct event){.type = type,
			      .api = WORLD_API,
			      .ts = process_ts(process, ticks, false),
			      .name = name_or_empty(sited.name),
			      .site = name_or_empty(sited.site),
			      .function = name_or_empty(sited.function),
			      .process = &process->info};
}

static void show_collective(struct process *process, const struct shared_wait *wait)
{
	const struct wait_target *target = &wait->targets[0], *arguments = &wait->targets[1];
	const uint32_t op = (uint32_t)arguments->tag >> HINT_BITS;

	if (wait->target_count != 1 || target->kind != TARGET_COLLECTIVE || !wait->since ||
	    arguments->comm != arguments_stamp(target->comm, target->seq) || op >= REDUCTION_COUNT)
		return;

	struct event event = event_of(process, EVENT_COLL, wait->name, wait->since);

	event.api = (enum api)wait->api;
	event.field[COLL_COMM].integer = (int64_t)target->comm;
	event.field[COLL_SEQ].integer = (int64_t)target->seq;
	event.field[COLL_ROOT].integer = (int64_t)target->tag - 1;
	event.field[COLL_SIZE].integer = arguments->peer;
	event.field[COLL_BYTES].integer = (int64_t)arguments->seq;
	event.field[COLL_OP].integer = op;
	audit_add_under_way(process->auditee, &event, (uint8_t)arguments->tag);
}

static int64_t count_awaited_receives(struct process *process, const struct shared_wait *wait)
{
	const struct name *call = process_name(process, wait->name, false);
	int64_t count = 0;

	for (uint32_t i = 0; i < wait->target_count && i < LIMIT_WAIT_TARGETS; i++)
		count += wait->targets[i].kind == TARGET_RECV;
	return count && call && roles_of(call) & ROLE_TAKES_REQUESTS ? count : 0;
}

static bool is_in_background(uint16_t api)
{
	return api < API_COUNT && api_has((enum api)api, TRAIT_IN_BACKGROUND);
}

void process_show_audit(struct process *process)
{
	struct auditee *auditee = process->auditee;
	struct shared_wait wait;

	auditee->awaited_receives = 0;
	for (uint32_t slot = 0; slot < process->stream_count; slot++) {
		const struct shared_thread *thread = &process->page->threads[slot];

		/* Such a collective is under way before the thread waits for it. */
		if (thread->tid && is_in_background(thread->wait.api) &&
		    copy_wait(&thread->wait, &wait) && is_in_background(wait.api))
			show_collective(process, &wait);
		if (!thread->tid || !(thread->wait.flags & WAIT_IN_CALL) ||
		    !copy_wait(&thread->wait, &wait) || !(wait.flags & WAIT_IN_CALL) ||
		    wait.api != WORLD_API)
			continue;
		show_collective(process, &wait);
		auditee->awaited_receives += count_awaited_receives(process, &wait);
	}
}

bool process_was_aborting(const struct process *process)
{
	const struct page_error *error = &process->page->error;

	return error->is_raising && !process->released_ns &&
	       !(process->page->status.flags & STATUS_MPI_FINISHED) &&
	       (!error->text ||
		process_now(process) - process_ts(process, error->ticks, false) < ABORT_TAKES_NS);
}

static void show_abort(struct process *process)
{
	const struct page_error *error = &process->page->error;

	if (!process_was_aborting(process))
		return;

	struct event event = event_of(process, EVENT_CALL, error->call, error->ticks);
	const struct name *text = process_name(process, error->text, false);

	event.field[CALL_ERROR].integer = error->code;
	audit_add_abort(process->auditee, &event, text);
}

void process_end_audit(struct process *process, bool has_died)
{
	process_show_audit(process);
	show_abort(process);
	audit_end(process->auditee, has_died, process_now(process));
	process->auditee = NULL;
}
