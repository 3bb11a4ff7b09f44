/* A process's end. What it had begun is still in its page, however it went. */
#include <stdlib.h>
#include <sys/mman.h>

#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/quota.h"

void record_process_event(struct session *session, const struct process_info *info,
			  enum process_action action, const char *how, const struct name *call)
{
	recorder_add_own(session, &(struct event){
					  .type = EVENT_PROCESS,
					  .ts = session_now(session),
					  .name = name_pool_text(&session->summary->names, how),
					  .process = info,
					  .field = {[PROCESS_ACTION].integer = action,
						    [PROCESS_HOST].text = info->host,
						    [PROCESS_COMMAND].text = info->command,
						    [PROCESS_CALL].text = call},
				  });
}

struct open_span {
	enum event_type type;
	uint32_t api, name;
	uint64_t since;
};

/* False if the span was not being recorded, or makes no sense. */
static bool make_unfinished(struct session *session, struct process *process, int32_t tid,
			    struct open_span span, struct event *event)
{
	const struct name *name = process_name(session, process, span.name, false);

	if (!span.since || !name || span.api >= API_COUNT)
		return false;

	const int64_t ts = process_ts(session, process, span.since, false),
		      now = session_now(session);

	*event = (struct event){.type = span.type,
				.api = (enum api)span.api,
				.flags = EVENT_UNFINISHED,
				.tid = tid,
				.ts = ts,
				.dur = now > ts ? now - ts : 0,
				.name = name,
				.process = &process->info};
	return true;
}

static void record_fold(struct session *session, struct process *process, int32_t tid,
			struct open_fold fold)
{
	struct event event;

	if (!fold.repeat || fold.repeat > INT64_MAX ||
	    !make_unfinished(session, process, tid,
			     (struct open_span){EVENT_CALL, fold.api, fold.name, fold.first},
			     &event))
		return;

	const int64_t end = process_ts(session, process, fold.last, false);

	event.flags = 0;
	event.dur = end > event.ts ? end - event.ts : 0;
	if (fold.repeat > 1) {
		event.field[CALL_REPEAT].integer = (int64_t)fold.repeat;
		event.field[CALL_BUSY].integer = process_duration(session, process, fold.busy);
	}
	recorder_add_own(session, &event);
}

/* Returns the call that the thread was in, or NULL. */
static const struct name *close_thread(struct session *session, struct process *process,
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
		record_fold(session, process, tid, thread->folds[i]);
	if (is_in_call && make_unfinished(session, process, tid, call, &event))
		recorder_add_own(session, &event);
	for (uint32_t i = depth < LIMIT_RANGE_DEPTH ? depth : LIMIT_RANGE_DEPTH; i--;) {
		const struct open_range range = thread->ranges[i];

		if (make_unfinished(
			    session, process, tid,
			    (struct open_span){EVENT_RANGE, range.api, range.name, range.since},
			    &event))
			recorder_add_own(session, &event);
	}
	return is_in_call ? process_name(session, process, call.name, false) : NULL;
}

static bool has_unseen_ring(const struct process *process)
{
	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		if (process->page->threads[slot].ring_generation >
		    process->streams[slot].last_generation)
			return true;
	return false;
}

static enum process_state record_end(struct session *session, struct process *process,
				     const struct name *call)
{
	const uint32_t ending = process->page->status.ending;
	const bool is_unseen = has_unseen_ring(process);

	if (is_unseen)
		process_log(session, process,
			    "one of its rings never reached the daemon, so " UNSEEN_MEANS);
	if (ending == ENDING_NONE && !process->is_released) {
		process_log(session, process, "died%s%s", call->length ? " in " : "", call->text);
		record_process_event(session, &process->info, PROCESS_DIED,
				     is_unseen ? LEFT_UNSEEN : "", call);
		return STATE_DIED;
	}

	const char *how = is_unseen		  ? LEFT_UNSEEN
			  : ending == ENDING_NONE ? LEFT_BY_DETACH
			  : ending == ENDING_EXEC ? "exec"
						  : "";

	process_log(session, process, "%s",
		    ending == ENDING_NONE   ? "detached"
		    : ending == ENDING_EXEC ? "left by exec"
					    : "exited");
	record_process_event(session, &process->info, PROCESS_LEAVE, how, &name_empty);
	return ending == ENDING_NONE || is_unseen ? STATE_DETACHED : STATE_EXITED;
}

static void unlist(struct session *session, const struct process *process)
{
	size_t kept = 0;

	for (size_t i = 0; i < session->process_count; i++)
		if (session->processes[i] != process)
			session->processes[kept++] = session->processes[i];
	session->process_count = kept;
}

void process_end(struct session *session, struct process *process)
{
	const struct name *call = NULL;

	collector_close_socket(session, process);
	process_drain(session, process, true);
	for (uint32_t slot = 0; slot < process->stream_count; slot++) {
		const struct name *its =
			close_thread(session, process, &process->page->threads[slot]);

		call = call ? call : its;
	}

	const enum process_state state = record_end(session, process, call ? call : &name_empty);

	recorder_flush(session);
	unlist(session, process);
	ended_processes_add(session, process, state);
	process_free_rings(process);
	munmap(process->page, sizeof(*process->page));
	quota_return(process->caller.uid, QUOTA_MAPPINGS, 1);
	free(process->streams);
	free(process->names);
	free(process);
}
