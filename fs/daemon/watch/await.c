#include "fs/daemon/watch/await.h"

#include <errno.h>
#include <sys/param.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/settings.h"
#include "fs/daemon/watch/watcher.h"

/* The totals are read this often, so a job has ended once two readings in a row say so. */
#define READING_PERIOD_NS (500 * NS_PER_MS)
#define READING_NS_A_NODE (10 * NS_PER_MS)

/* What tells until when a row that nothing has ended still held. */
struct present {
	struct map running_jobs;
	bool has_had_processes;
	int64_t now_ns, last_event_ns;
};

static void read_present(struct session *session, struct present *present)
{
	struct summary *summary = nodes_summary(session->nodes, PART_PROCESSES);
	const bool has_exited = settings_values(session->settings)->state == SESSION_EXITED;

	map_free(&present->running_jobs);
	for (size_t i = 0; !has_exited && i < summary->processes.count; i++) {
		const struct process_row *row = summary->processes.values[i];

		if (row->state == STATE_RUNNING)
			map_get(&present->running_jobs, &row->info.job, sizeof(row->info.job), 1);
	}
	present->has_had_processes = summary->processes.count > 0;
	present->now_ns = ts_now(&session->epoch);
	present->last_event_ns = summary->last_ns;
	summary_free(summary);
}

/* A row without a job holds while any runs. */
static bool still_runs(const struct present *present, uint64_t job)
{
	return job ? map_find(&present->running_jobs, &job, sizeof(job)) != NULL
		   : present->running_jobs.count > 0;
}

static int64_t duration_of(const struct ledger *ledger, const struct ledger_row *row,
			   const struct present *present)
{
	const bool runs = still_runs(present, row->job);
	int64_t end_ns = runs ? present->now_ns : present->last_event_ns;

	for (const struct ledger_row *later = row + 1; later < ledger->rows + ledger->count;
	     later++) {
		if (later->job != row->job || !later->key)
			continue;
		if (later->kind == alert_kind_ending(row->kind))
			return row->lasted_ns + later->ts - row->ts;
		if (later->kind == ALERT_DIED && !runs)
			end_ns = MIN(end_ns, later->ts - later->lasted_ns);
	}
	return row->lasted_ns + MAX(end_ns - row->ts, 0);
}

static bool find_row(struct alerts *alerts, unsigned kinds, int64_t least_ns,
		     const struct present *present, struct buffer *out)
{
	const struct ledger *ledger = alerts_lock(alerts);

	for (size_t i = 0; i < ledger->count && !out->size; i++) {
		const struct ledger_row *row = &ledger->rows[i];

		if (kinds >> row->kind & 1 && row->key &&
		    (alert_kind_ending(row->kind) == ALERT_KIND_COUNT || !least_ns ||
		     duration_of(ledger, row, present) >= least_ns))
			ledger_render_row(row, out);
	}
	alerts_unlock(alerts);
	return out->size > 0;
}

int await_alert(struct session *session, const struct caller *caller, unsigned kinds,
		int64_t least_ns, struct buffer *out, struct failure *why)
{
	const struct setting_values *values = settings_values(session->settings);
	const struct timespec pause = timespec_of(CALLER_POLL_NS);
	struct present present = {0};
	unsigned idle_readings = 0;
	int error = 0;

	for (int64_t due_ns = 0; !error; nanosleep(&pause, NULL)) {
		const bool is_over = values->state == SESSION_EXITED || values->is_removed;

		if (is_over || monotonic_ns() >= due_ns) {
			read_present(session, &present);
			idle_readings = present.has_had_processes && !present.running_jobs.count
						? idle_readings + 1
						: 0;
			due_ns = monotonic_ns() + READING_PERIOD_NS +
				 (int64_t)nodes_survey(session->nodes).count * READING_NS_A_NODE;
		}
		/* Even a long hang counts only if the watcher has just seen that it goes on. */
		if (is_over || idle_readings ||
		    (least_ns && find_row(session->alerts, kinds, least_ns, &present, out))) {
			out->size = 0;
			watcher_settle(session->watcher, caller, 0);
		}
		if (find_row(session->alerts, kinds, least_ns, &present, out))
			break;
		if (caller_has_left(caller, 0))
			error = FAIL(why, ECANCELED, "the wait was cancelled");
		else if (is_over || idle_readings > 1)
			error = FAIL(why, ESRCH, "%s without such an alert",
				     values->is_removed ? "the session was removed"
				     : is_over		? "the session has exited"
							: "the job has ended");
	}
	map_free(&present.running_jobs);
	return error;
}
