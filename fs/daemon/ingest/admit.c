#include "fs/daemon/ingest/admit.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/ending.h"
#include "fs/daemon/ingest/meters/meters.h"
#include "fs/daemon/ingest/process/comms.h"
#include "fs/daemon/ingest/process/socket.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/sites/subject.h"
#include "fs/daemon/ingest/stacks/sampler.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/futex.h"
#include "lib/base/memory.h"
#include "lib/base/proc.h"

/* Less than this between two clocks is taken for the time that it took to read them. */
#define CLOCK_NOISE_NS (50 * NS_PER_MS)

static int64_t clock_offset(pid_t pid, int64_t its_gap_ns)
{
	const int64_t our_gap_ns = clock_ns(CLOCK_REALTIME) - monotonic_ns();
	const int64_t offset = (int64_t)((uint64_t)its_gap_ns - (uint64_t)our_gap_ns);
	const int64_t most = EVENT_TIME_LIMIT / 8;
	const ino_t ours = proc_namespace(getpid(), "ns/time"),
		    its = proc_namespace(pid, "ns/time");

	if (offset < -most || offset > most)
		return 0;
	if (ours && its)
		return ours == its ? 0 : offset;
	return llabs(offset) < CLOCK_NOISE_NS ? 0 : offset;
}

static struct process *new_process(struct name_pool *names, const struct caller *caller,
				   const struct wire_hello *hello, struct page *page)
{
	struct process *process = must_calloc(1, sizeof(*process));
	struct page_control *control = &page->control;
	SCOPED char *command = must_format("%.*s", (int)sizeof(hello->command), hello->command);

	process->info = (struct process_info){
		.key = hello->key,
		.pid = caller->pid ? caller->pid : hello->pid,
		.host = name_pool_add(names, hello->host, sizeof(hello->host)),
		.command = name_pool_made_up(names, MADE_UP_COMMAND, command),
	};
	process->caller = *caller;
	process->socket = -1;
	process->page = page;
	process->clock_offset_ns = clock_offset(caller->pid, hello->clock_gap_ns);
	/* A process that comes back keeps its clock, by which the events in its rings are timed. */
	if (control->membership == MEMBERSHIP_PENDING)
		control->uses_counter = this_daemon.uses_counter;
	else
		process->names_refused = page->status.names_refused;
	process->uses_counter = control->uses_counter;
	process->last_sources = process->sources = control->sources;
	process->generation = control->generation;
	return process;
}

static const struct process_row *row_of(struct session *session, uint64_t key)
{
	return map_find(&totals_summary(session->totals)->processes, &key, sizeof(key));
}

bool admit_knows(struct session *session, const struct applicant *applicant)
{
	pthread_mutex_lock(&session->lock);

	/* Totals that rest have no row, and no process that runs. */
	const struct process_row *row = row_of(session, applicant->hello->key);
	const bool knows =
		row && row->state == STATE_RUNNING && row->info.pid == applicant->caller->pid;

	pthread_mutex_unlock(&session->lock);
	return knows;
}

static void enter(struct session *session, struct process *process)
{
	const struct process_row *known = row_of(session, process->info.key);
	const bool is_back = known && known->state == STATE_RUNNING;

	for (size_t i = 0; known && i < known->position_count; i++) {
		const struct stream_position *stored = &known->positions[i];
		struct stream *stream = stored->stream < LIMIT_THREADS
						? process_stream(process, stored->stream)
						: &process->ringless;

		stream->resumed = *stored;
		stream->lost = stored->lost;
	}
	processes_add(session->processes, process);
	processes_refresh(session->processes, process);
	processes_find_kin(session->processes, process);
	if (is_back) {
		process_log(process,
			    process->ended_ns
				    ? "it ended out of the daemon's sight, and its rings were kept"
				    : "rejoined");
	} else {
		process_log(process, "joined: %s", process->info.command->text);
		recorder_add_process(session->recorder, process, PROCESS_JOIN, "", &name_empty);
	}
	recorder_flush(session->recorder);
}

static int check_admission(struct session *session, const struct caller *caller,
			   const struct wire_hello *hello, ino_t inode, struct failure *why)
{
	const struct setting_values *values = settings_values(session->settings);
	const struct process *twin = processes_find(session->processes, hello->key);

	if (values->state == SESSION_EXITED || values->is_removed)
		return FAIL(why, ESHUTDOWN, "the session has exited");
	if (!(hello->key & 1) ||
	    (twin && (twin->caller.uid != caller->uid || twin->page_inode != inode)))
		return FAIL(why, EEXIST, "it claims to be another process");
	/* One that comes back has events in its rings. */
	if (!hello->is_rejoin &&
	    quota_take(access_get(session->access).owner, QUOTA_TOTALS_BYTES, 0, why))
		return -EDQUOT;
	totals_wake(session->totals);
	return rules_share(session->rules) < 0 || collector_start(session->collector)
		       ? FAIL(why, EAGAIN, "the daemon is out of descriptors, threads or memory")
		       : 0;
}

static void welcome(struct session *session, struct process *process, int socket)
{
	/* Whoever holds the rule page can write rules, so only the owner's processes get it. */
	const int rules_fd = process->caller.uid == access_get(session->access).owner
				     ? rules_share(session->rules)
				     : -1;

	collector_watch_socket(session->collector, process, socket);
	processes_publish_to(session->processes, process);
	wire_send(socket, WIRE_WELCOME, 0, NULL, 0, rules_fd);
	/* Once the agent has applied this later generation, it is known to have sent its rings. */
	processes_publish_to(session->processes, process);
	futex_bump(&process->page->control.doorbell);
}

static int admit(struct session *session, const struct applicant *applicant, struct failure *why)
{
	const struct caller *caller = applicant->caller;
	const struct wire_hello *hello = applicant->hello;
	ino_t inode;
	unsigned mappings;
	struct page *page = map_page(applicant->page_fd, &inode, &mappings);

	if (!page)
		return FAIL(why, EBADF, "its page is not sealed shared memory of the right size");

	struct subject *subject = subject_new(caller);

	keeper_start();
	pthread_mutex_lock(&session->lock);
	/* An earlier process with this key may have ended, unnoticed so far. */
	collector_listen(session->collector);

	struct process *process = processes_find(session->processes, hello->key);
	int error = check_admission(session, caller, hello, inode, why);

	if (!error && !process)
		error = quota_take(caller->uid, QUOTA_MAPPINGS, mappings, why);
	if (error || process) {
		munmap(page, sizeof(*page));
	} else {
		process = new_process(&totals_summary(session->totals)->names, caller, hello, page);
		process->subject = subject_hold(subject);
		process->page_inode = inode;
		process->page_mappings = mappings;
		process_renew_comms(
			process); /* an earlier daemon may have died before it stored them */
		enter(session, process);
		sampler_wake(session->sampler);
		meters_admit(session->meters, process);
		if (settings_values(session->settings)->counting.count)
			collector_wake(session->collector);
	}
	if (!error)
		welcome(session, process, applicant->socket);
	pthread_mutex_unlock(&session->lock);
	subject_release(subject);
	return error;
}

static enum keeping finish_kept(struct session *session, const struct kept *kept)
{
	struct caller caller;
	struct failure why;
	unsigned mappings;
	struct page *page = caller_from_socket(&caller, kept->socket)
				    ? NULL
				    : map_page(kept->page, NULL, &mappings);

	if (!page)
		return KEPT_NOTHING;

	const bool runs_on = !ends_with_socket(page, caller.pid);

	if (runs_on || quota_take(caller.uid, QUOTA_MAPPINGS, mappings, &why)) {
		munmap(page, sizeof(*page));
		return runs_on ? KEPT_RUNNING : KEPT_NOTHING;
	}

	struct process *process =
		new_process(&totals_summary(session->totals)->names, &caller, &kept->hello, page);

	process->subject = subject_new(&caller);
	process->page_mappings = mappings;
	process->ended_ns = kept->ended_ns;
	process_renew_comms(process);
	enter(session, process);
	process_take_kept_rings(process, kept);
	process_ask_ending(process, kept->socket);
	processes_read_clocks(session->processes);
	end_process(session->processes, session->recorder, process);
	return KEPT_WHOLE;
}

enum keeping admit_departed(struct session *session, const struct process_info *info)
{
	struct kept kept;
	enum keeping keeping =
		keeper_fetch((struct wire_process){info->key, info->pid}, false, &kept);

	if (keeping != KEPT_WHOLE)
		return keeping;
	keeping = finish_kept(session, &kept);
	kept_free(&kept);
	return keeping;
}

static void raise_untraced(struct session *session, const struct applicant *applicant,
			   const char *reason)
{
	const struct wire_hello *hello = applicant->hello;
	SCOPED char *text = must_format("Pid %d (%.*s), and perhaps others, runs untraced: %s.",
					applicant->caller->pid, (int)sizeof(hello->command),
					hello->command, reason);

	alerts_raise(session->alerts, &(struct alert){.kind = ALERT_BLIND,
						      .key = alert_key("untraced %s", reason),
						      .text = text});
}

static int note_obstacle(struct session *session, const struct applicant *applicant,
			 struct failure *why)
{
	const char *limit = limit_behind(applicant->obstacle);

	pthread_mutex_lock(&session->lock);
	settings_save_apis(session->settings, LIMITED_UNTRACED);
	pthread_mutex_unlock(&session->lock);
	log_line(session->log, "pid %d (%.*s) runs untraced because of %s", applicant->caller->pid,
		 (int)sizeof(applicant->hello->command), applicant->hello->command, limit);
	raise_untraced(session, applicant, limit);
	return FAIL(why, ENOSPC, "%s", limit);
}

int admit_process(struct session *session, const struct applicant *applicant, struct failure *why)
{
	if (applicant->obstacle)
		return note_obstacle(session, applicant, why);

	const int error = admit(session, applicant, why);

	if (error)
		log_line(session->log, "pid %d of uid %u was refused, and runs untraced: %s",
			 applicant->caller->pid, applicant->caller->uid, why->text);
	if (error && error != -ESHUTDOWN)
		raise_untraced(session, applicant, why->text);
	return error;
}
