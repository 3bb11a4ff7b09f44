#include "fs/daemon/ingest/ending.h"

#include <signal.h>

#include "fs/daemon/ingest/drain.h"
#include "fs/daemon/ingest/meters/meters.h"
#include "fs/daemon/ingest/process/audited.h"
#include "fs/daemon/ingest/process/names.h"
#include "fs/daemon/ingest/process/oom.h"
#include "fs/daemon/ingest/process/socket.h"
#include "lib/totals/summary.h"

struct open_span {
	enum event_type type;
	uint32_t api, name;
	uint64_t since;
};

/* False if the span was not being recorded, or makes no sense. Only a range has `spelling`. */
static bool make_unfinished(struct process *process, int32_t tid, struct open_span span,
			    struct event *event, struct buffer *spelling)
{
	struct sited_name sited;

	if (!span.since || span.api >= API_COUNT ||
	    !(spelling ? process_label(process, span.name, &sited, spelling)
		       : process_sited_name(process, span.name, false, &sited)))
		return false;

	const int64_t ts = process_ts(process, span.since, false), now = process_now(process);

	*event = (struct event){.type = span.type,
				.api = (enum api)span.api,
				.flags = EVENT_UNFINISHED,
				.tid = tid,
				.ts = ts,
				.dur = now > ts ? now - ts : 0,
				.process = &process->info};
	event_set_name(event, &sited);
	return true;
}

static void record_fold(struct recorder *recorder, struct process *process, int32_t tid,
			struct open_fold fold)
{
	struct event event;

	if (!fold.repeat || fold.repeat > INT64_MAX ||
	    !make_unfinished(process, tid,
			     (struct open_span){EVENT_CALL, fold.api, fold.name, fold.first},
			     &event, NULL))
		return;

	const int64_t end = process_ts(process, fold.last, false);

	event.flags = 0;
	event.dur = end > event.ts ? end - event.ts : 0;
	if (fold.repeat > 1) {
		event.field[CALL_REPEAT].integer = (int64_t)fold.repeat;
		event.field[CALL_BUSY].integer = process_duration(process, fold.busy);
	}
	recorder_add_own(recorder, &event);
}

static void record_range(struct recorder *recorder, struct process *process, int32_t tid,
			 struct open_range range)
{
	SCOPED_BUFFER spelling = {0};
	struct event event;

	if (!make_unfinished(process, tid,
			     (struct open_span){EVENT_RANGE, range.api, range.name, range.since},
			     &event, &spelling))
		return;
	recorder_make_room(recorder);
	if (spelling.size && !recorder_progress(recorder)->holds_block)
		recorder_add_spelled(recorder, &event, buffer_text(&spelling));
	else
		recorder_add_own(recorder, &event);
}

/* Returns the call that the thread was in, or NULL. */
static const struct name *close_thread(struct recorder *recorder, struct process *process,
				       const struct shared_thread *thread)
{
	const int32_t tid = thread->tid;
	const uint32_t folds = thread->fold_count, depth = thread->range_depth;
	const struct shared_wait *wait = &thread->wait;
	const struct open_span call = {EVENT_CALL, wait->api, wait->name, wait->since};
	const bool is_in_call = (wait->flags & (WAIT_IN_CALL | WAIT_POLLING)) == WAIT_IN_CALL;
	struct event event;

	if (!tid)
		return NULL;
	for (uint32_t i = 0; i < folds && i < OPEN_FOLDS; i++)
		record_fold(recorder, process, tid, thread->folds[i]);
	if (is_in_call && make_unfinished(process, tid, call, &event, NULL))
		recorder_add_own(recorder, &event);
	for (uint32_t i = depth < LIMIT_RANGE_DEPTH ? depth : LIMIT_RANGE_DEPTH; i--;)
		record_range(recorder, process, tid, thread->ranges[i]);
	return is_in_call ? process_name(process, call.name, false) : NULL;
}

static bool has_unseen_ring(const struct process *process)
{
	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		if (process->page->threads[slot].ring_generation >
		    process->streams[slot].last_generation)
			return true;
	return false;
}

/* It may have been killed before this daemon had read of all its rings. */
static void fetch_unseen_rings(struct process *process)
{
	struct kept kept;

	if (!has_unseen_ring(process) ||
	    keeper_fetch((struct wire_process){process->info.key, process->info.pid}, true,
			 &kept) != KEPT_WHOLE)
		return;
	process_take_kept_rings(process, &kept);
	kept_free(&kept);
}

/* Adds the agent's word to the kernel's. ENDING_NONE if it died, or was let go. */
static enum page_ending learn_ending(struct process *process, bool is_in_call)
{
	const struct page *page = process->page;
	const uint32_t told = page->status.ending, status = page->life.exit_status;
	struct ending *ending = &process->ending;

	if (status)
		*ending = (struct ending){.has_status = true,
					  .status = (uint8_t)(status - 1),
					  .had_lost_parent = page->life.had_lost_parent != 0};
	ending->was_aborting = process_was_aborting(process);
	ending->is_by_exec = told == ENDING_EXEC || (ending->is_by_exec && !told && !is_in_call);
	if (ending->is_by_exec)
		return ENDING_EXEC;
	if (ending->signal == SIGKILL || (!ending->signal && !ending->has_status && !told))
		ending->is_by_oom_killer = oom_has_just_killed();
	/* An exit from inside a call, such as MPI_Abort, is a death in that call. */
	return !ending->signal && (told || (ending->has_status && !is_in_call)) ? ENDING_EXIT
										: ENDING_NONE;
}

static enum process_state record_end(struct recorder *recorder, struct process *process,
				     const struct name *call)
{
	const enum page_ending ending = learn_ending(process, call->length);
	const bool is_unseen = has_unseen_ring(process);

	if (is_unseen)
		process_raise_blind(process, "ring",
				    "one of its rings never reached the daemon, so " UNSEEN_MEANS);
	if (ending == ENDING_NONE && !process->released_ns) {
		process_log(process, "died%s%s", call->length ? " in " : "", call->text);
		recorder_add_process(recorder, process, PROCESS_DIED, is_unseen ? LEFT_UNSEEN : "",
				     call);
		return STATE_DIED;
	}

	const char *how = is_unseen		  ? LEFT_UNSEEN
			  : ending == ENDING_NONE ? LEFT_BY_DETACH
			  : ending == ENDING_EXEC ? "exec"
						  : "";

	process_log(process, "%s",
		    ending == ENDING_NONE   ? "detached"
		    : ending == ENDING_EXEC ? "left by exec"
					    : "exited");
	recorder_add_process(recorder, process, PROCESS_LEAVE, how, &name_empty);
	return ending == ENDING_NONE || is_unseen ? STATE_DETACHED : STATE_EXITED;
}

void end_process(struct processes *processes, struct recorder *recorder, struct process *process)
{
	const struct name *call = NULL;

	process_close_socket(process);
	processes_refresh(processes, process);
	fetch_unseen_rings(process);
	drain_process(recorder, process, true);
	meters_dismiss(recorder, process);
	for (uint32_t slot = 0; slot < process->stream_count; slot++) {
		const struct name *its =
			close_thread(recorder, process, &process->page->threads[slot]);

		call = call ? call : its;
	}

	const enum process_state state = record_end(recorder, process, call ? call : &name_empty);

	recorder_flush(recorder);
	processes_remove(processes, process, state);
}
