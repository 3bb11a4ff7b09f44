#include "fs/daemon/control/steps.h"

#include <errno.h>
#include <string.h>

#include "fs/daemon/control/tasks.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/settings.h"
#include "lib/base/memory.h"

/* At most about this many events are left to count with the lock, which holds up the drain. */
#define EVENTS_UNDER_LOCK 100000

struct recount {
	struct session *session;
	struct summary *summary;
	struct store_cursor cursor;
};

/* With the lock. */
static bool is_asked_for(const struct session *session, const struct pace *pace)
{
	return !strcmp(settings_values(session->settings)->step, pace->pattern ?: "");
}

bool steps_are_stale(struct session *session, const struct pace *pace)
{
	pthread_mutex_lock(&session->lock);

	/* An opened archive's steps are those that its own session was told. */
	const bool is_stale = pace->is_incomplete || (*settings_values(session->settings)->step &&
						      !is_asked_for(session, pace));

	pthread_mutex_unlock(&session->lock);
	return is_stale;
}

/* Each block is counted in its own node's time, as the drain there does. `task` may be NULL. */
static int count_to_end(struct recount *recount, const struct task *task)
{
	struct store *store = recount->session->store;
	const uint64_t end = store_totals(store).end.sequence;
	struct block_decoder decoder = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;
	uint64_t missing;
	int item;

	store_snapshot(store, recount->cursor.sequence, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, recount->cursor);
	while ((item = store_read(&reader, &missing)) > STORE_END) {
		struct block_header unshifted = reader.header;

		unshifted.shift_ns = 0;
		recount->summary->pace.shift_ns =
			clamp(reader.header.shift_ns, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
		if (item == STORE_BLOCK && !block_open(&decoder, &unshifted, reader.payload.data))
			summary_add_block(recount->summary, &decoder);
		if (summary_bytes(recount->summary) > recount->summary->byte_limit) {
			item = -ENOMEM;
			break;
		}
		if (task && (item = task_advance(task, reader.cursor.sequence, end)))
			break;
	}
	recount->cursor = reader.cursor;
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	block_decoder_free(&decoder);
	return item;
}

static int count_most(struct task *task, void *context, struct failure *why)
{
	struct recount *recount = context;
	struct session *session = recount->session;
	int error;

	(void)why;
	do
		error = count_to_end(recount, task);
	while (!error && store_totals(session->store).end.sequence >
				 recount->cursor.sequence + EVENTS_UNDER_LOCK);
	return error;
}

static int replace(struct recount *recount)
{
	struct session *session = recount->session;
	const struct pace *pace = &recount->summary->pace;

	collector_lock_drained(session->collector);

	const int error = count_to_end(recount, NULL);

	/* A later `step` has a count of its own under way. */
	if (!error && is_asked_for(session, pace)) {
		totals_replace_steps(session->totals, pace);
		recorder_checkpoint(session->recorder);
	}
	pthread_mutex_unlock(&session->lock);
	if (!error && pace->pattern && !pace_leader(pace))
		log_line(session->log,
			 "no range, call or mark named '%s' has ended a step here so far",
			 pace->pattern);
	return error;
}

int steps_recount(struct session *session, const struct caller *caller, struct failure *why)
{
	struct recount recount = {session, .summary = summary_new()};
	const struct task_order order = {session, caller, TASK_READ, "steps", .work = count_most,
					 &recount};
	const char *pattern = settings_values(session->settings)->step;

	pthread_mutex_lock(&session->lock);
	recount.summary->pace.pattern = *pattern ? must_strdup(pattern) : NULL;
	pthread_mutex_unlock(&session->lock);
	recount.summary->pace.is_told = true;
	recount.summary->byte_limit = TASK_MEMORY_BYTES;

	int error = task_run(&order, why);

	if (!error && (error = replace(&recount)))
		failure_set(why, "cannot count the steps: %s", strerror(-error));
	summary_free(recount.summary);
	return error;
}
