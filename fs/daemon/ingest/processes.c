#include "fs/daemon/ingest/processes.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "fs/daemon/ingest/process/audited.h"
#include "fs/daemon/ingest/process/comms.h"
#include "fs/daemon/ingest/process/names.h"
#include "fs/daemon/ingest/process/places.h"
#include "fs/daemon/ingest/process/rings.h"
#include "fs/daemon/ingest/process/sample.h"
#include "fs/daemon/ingest/sites/symbolizer.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/pid.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/futex.h"
#include "lib/base/memory.h"
#include "lib/mistakes/audit.h"
#include "lib/totals/rule_tally.h"
#include "lib/waits/live_codec.h"

#define ENDED_MAX 4096
/* Long enough for the watcher, also a distant head's, to learn how a job ended. */
#define ENDED_KEPT_NS (60 * NS_PER_S)
/* How often a wait looks whether its process has ended or been suspended. */
#define LOOK_NS (20 * NS_PER_MS)

struct ended_process {
	uint64_t job;
	int64_t ts;
	int32_t world_size;
	bool has_died;
	struct buffer described; /* in the stored form, which needs none of the totals' names */
};

struct processes {
	struct process *first;
	struct ended_process *ended; /* oldest first */
	size_t ended_bytes;
	size_t ended_count;
	bool forbids_waiting;
	struct timebase timebase;
	struct symbolizer *symbolizer;
	uid_t owner;
	const struct epoch *epoch;
	struct settings *settings;
	const struct rules *rules;
	struct summary *summary;
	struct log *log;
	struct alerts *alerts;
	struct audit audit;
	uint64_t changes;
	int64_t longest_wait_ns;
};

struct processes *processes_new(const struct session *session)
{
	struct processes *processes = must_calloc(1, sizeof(*processes));

	timebase_init(&processes->timebase, read_both_clocks, this_daemon.started);
	processes->owner = access_get(session->access).owner;
	processes->epoch = &session->epoch;
	processes->settings = session->settings;
	processes->rules = session->rules;
	processes->summary = totals_summary(session->totals);
	processes->log = session->log;
	processes->symbolizer = symbolizer_new(session->log);
	processes->alerts = session->alerts;
	processes->audit.epoch_ns = session->epoch.wall_ns;
	return processes;
}

void processes_free(struct processes *processes)
{
	for (size_t i = 0; i < processes->ended_count; i++)
		buffer_free(&processes->ended[i].described);
	free(processes->ended);
	symbolizer_free(processes->symbolizer);
	audit_free(&processes->audit);
	free(processes);
}

struct process *processes_first(const struct processes *processes)
{
	return processes->first;
}

struct audit *processes_audit(struct processes *processes)
{
	return &processes->audit;
}

struct process *processes_find(const struct processes *processes, uint64_t key)
{
	for (struct process *process = processes->first; process; process = process->next)
		if (process->info.key == key)
			return process;
	return NULL;
}

/* The pointer that leads to `process`, or for NULL the one at the list's end. */
static struct process **link_to(struct processes *processes, const struct process *process)
{
	struct process **link = &processes->first;

	while (*link != process)
		link = &(*link)->next;
	return link;
}

void processes_add(struct processes *processes, struct process *process)
{
	processes->changes++;
	process->log = processes->log;
	process->alerts = processes->alerts;
	process->name_pool = &processes->summary->names;
	process->timebase = &processes->timebase;
	process->symbolizer = processes->symbolizer;
	process->all = &processes->first;
	process->epoch_ns = processes->epoch->monotonic_ns;
	*link_to(processes, NULL) = process;
}

void processes_find_kin(struct processes *processes, struct process *newcomer)
{
	for (struct process *other = processes->first; other; other = other->next) {
		if (other == newcomer || other->info.job != newcomer->info.job ||
		    other->info.rank != newcomer->info.rank || !other->caller.pid ||
		    other->caller.pid == newcomer->caller.pid || other->is_helper)
			continue;
		if (pid_descends_from(newcomer->caller.pid, other->caller.pid)) {
			newcomer->is_helper = true;
			return;
		}
		other->is_helper = newcomer->caller.pid &&
				   pid_descends_from(other->caller.pid, newcomer->caller.pid);
	}
}

static bool job_runs(const struct processes *processes, uint64_t job)
{
	for (struct process *process = processes->first; process; process = process->next)
		if (process->info.job == job)
			return true;
	return false;
}

/* The oldest that ended well, since one that died may yet explain a hang. */
static size_t least_needed(const struct processes *processes)
{
	for (size_t i = 0; i < processes->ended_count; i++)
		if (!processes->ended[i].has_died)
			return i;
	return 0;
}

/* A job with no rank left here may run on other nodes, so it is kept until another job's rank ends.
 */
static void forget_ended(struct processes *processes, uint64_t latest_job)
{
	const size_t excess =
		processes->ended_count >= ENDED_MAX ? least_needed(processes) : SIZE_MAX;
	const int64_t recent_ns = ts_now(processes->epoch) - ENDED_KEPT_NS;
	size_t kept = 0;

	for (size_t i = 0; i < processes->ended_count; i++) {
		struct ended_process *ended = &processes->ended[i];

		if (i != excess && (ended->ts > recent_ns || ended->job == latest_job ||
				    job_runs(processes, ended->job))) {
			processes->ended[kept++] = *ended;
		} else {
			processes->ended_bytes -= ended->described.capacity;
			buffer_free(&ended->described);
		}
	}
	processes->ended_count = kept;
}

static void remember_ended(struct processes *processes, struct process *process,
			   enum process_state state)
{
	struct live_process live = process_describe(process, state);
	struct ended_process *ended = ARRAY_PUSH(processes->ended, processes->ended_count);
	struct live_state alone = {0};

	*ended = (struct ended_process){live.info.job, process_now(process), live.world_size,
					.has_died = state == STATE_DIED};
	live_add_process(&alone, &live);
	live_encode(&alone, &ended->described);
	processes->ended_bytes += ended->described.capacity;
	live_free(&alone);
	live_process_free(&live);
}

void processes_remove(struct processes *processes, struct process *process,
		      enum process_state state)
{
	*link_to(processes, process) = process->next;
	processes->changes++;
	process_end_audit(process, state == STATE_DIED);
	forget_ended(processes, process->info.job);
	process_sample(process, process_now(process));
	remember_ended(processes, process, state);
	for (uint32_t slot = 0; slot < process->stream_count; slot++)
		while (process->streams[slot].rings)
			process_free_oldest_ring(process, &process->streams[slot]);
	munmap(process->page, sizeof(*process->page));
	quota_return(process->caller.uid, QUOTA_MAPPINGS, process->page_mappings);
	free(process->streams);
	free(process->names);
	name_pool_free(&process->described_labels);
	free(process->open_places);
	subject_release(process->subject);
	free(process);
	if (!processes->first)
		processes->symbolizer = symbolizer_rest(processes->symbolizer);
}

void processes_refresh(struct processes *processes, struct process *process)
{
	const struct page_status *status = &process->page->status;
	const uint64_t job = status->job;
	const int32_t rank = status->rank;
	const uint64_t names_refused = status->names_refused;

	process->info.rank = rank >= 0 && rank < LIMIT_RANK ? rank : 0;
	/* Without a launcher, a larger communicator gives it another job and rank. */
	if (process->info.job != job)
		process_renew_comms(process);
	process->info.job = job;
	summary_process(processes->summary, &process->info);
	process_find_threads(process);
	if (names_refused > process->names_refused) {
		process->name_pool->refused += names_refused - process->names_refused;
		process->names_refused = names_refused;
	}
	settings_save_apis(processes->settings, status->apis_seen);
	process_read_names(process);
	process_take_answers(process);
	process_refresh_audit(process, &processes->audit);
}

void processes_wake_by(struct processes *processes, int wake_fd)
{
	symbolizer_wake_by(processes->symbolizer, wake_fd);
}

void processes_publish_to(const struct processes *processes, struct process *process)
{
	const struct setting_values *values = settings_values(processes->settings);
	struct page_control *control = &process->page->control;
	const bool is_released = process_is_released(process);
	const bool records =
		values->state == SESSION_RECORDING && !is_released && !process->is_paused;
	const uint32_t sources = records ? values->sources : 0;
	const bool has_rules = process->caller.uid == processes->owner && !is_released;

	if (sources & ~process->sources)
		control->started_at =
			process->uses_counter
				? cycle_counter()
				: (uint64_t)(monotonic_ns() - process->clock_offset_ns);
	if (process->sources & ~sources & SOURCE_OF(WORLD_API))
		audit_stop(process->auditee, process_now(process));
	control->ring_bytes = values->ring_bytes;
	control->blocks_when_full = values->blocks_when_full && !processes->forbids_waiting;
	control->rule_count = has_rules ? (uint32_t)rules_count(processes->rules) : 0;
	control->sources = process->sources = sources;
	process->last_sources = sources ? sources : process->last_sources;
	control->membership = is_released ? MEMBERSHIP_RELEASED : MEMBERSHIP_JOINED;
	control->generation = ++process->generation;
}

/* Every page is written before the first wake-up, which may take this thread off its core. */
void processes_publish(struct processes *processes)
{
	for (struct process *process = processes->first; process; process = process->next)
		processes_publish_to(processes, process);
	for (struct process *process = processes->first; process; process = process->next)
		futex_bump(&process->page->control.doorbell);
}

void processes_forbid_waiting(struct processes *processes, bool is_forbidden)
{
	processes->forbids_waiting = is_forbidden;
	processes_publish(processes);
}

/* Processes come and go while the lock is open, so a wait holds only their keys. */
struct awaited {
	uint64_t key;
	uint32_t generation;
};

static void await_one(struct processes *processes, struct awaited awaited, enum await_what what,
		      int64_t since_ns, pthread_mutex_t *lock)
{
	for (bool has_waited = false;; has_waited = true) {
		struct process *process = processes_find(processes, awaited.key);

		if (!process || process->released_ns)
			return;

		struct page_status *status = &process->page->status;
		_Atomic uint32_t *word =
			what == AWAIT_LINK ? &status->link_applied : &status->worker_applied;
		const uint32_t seen = *word;

		if ((what == AWAIT_RUNTIMES && !(status->flags & STATUS_HAS_WORKER)) ||
		    (int32_t)(seen - awaited.generation) >= 0 ||
		    (has_waited && process_is_given_up(process, since_ns)))
			return;
		/* If the page is unmapped meanwhile, the kernel only refuses the address. */
		pthread_mutex_unlock(lock);
		futex_wait(word, seen, LOOK_NS);
		pthread_mutex_lock(lock);
	}
}

void processes_await(struct processes *processes, enum await_what what, pthread_mutex_t *lock)
{
	const int64_t since_ns = monotonic_ns();
	struct awaited *list = NULL;
	size_t count = 0;

	for (struct process *process = processes->first; process; process = process->next)
		*ARRAY_PUSH(list, count) = (struct awaited){process->info.key, process->generation};
	for (size_t i = 0; i < count; i++)
		await_one(processes, list[i], what, since_ns, lock);
	free(list);
}

static bool passes(const struct process *process, process_filter *filter, const void *context)
{
	return !filter ||
	       filter(context, process->caller.pid, process->page->status.flags & STATUS_ATTACHED);
}

bool processes_include(const struct processes *processes, process_filter *filter,
		       const void *context)
{
	for (struct process *process = processes->first; process; process = process->next)
		if (passes(process, filter, context))
			return true;
	return false;
}

void processes_release(struct processes *processes, process_filter *filter, const void *context)
{
	for (struct process *process = processes->first; process; process = process->next)
		if (passes(process, filter, context))
			process_release(process);
}

void processes_let_go(struct processes *processes, const char *reason)
{
	for (struct process *process = processes->first; process; process = process->next) {
		if (process->released_ns)
			continue;

		SCOPED char *text = must_format("it is let go, and runs on untraced: %s", reason);

		process_raise_blind(process, "memory", text);
		process_release(process);
	}
}

size_t processes_bytes(const struct processes *processes)
{
	size_t bytes = processes->ended_bytes + audit_bytes(&processes->audit) +
		       symbolizer_bytes(processes->symbolizer);

	for (struct process *process = processes->first; process; process = process->next)
		bytes += sizeof(*process) + process->stream_count * sizeof(*process->streams) +
			 process->name_count * sizeof(*process->names);
	return bytes;
}

void processes_rest(struct processes *processes)
{
	symbolizer_free(processes->symbolizer);
	processes->symbolizer = symbolizer_new(processes->log);
	audit_forget_names(&processes->audit);
}

pid_t processes_translate_pid(const struct processes *processes, pid_t number, pid_t observer)
{
	pid_t found = 0;

	for (struct process *process = processes->first; process && !found; process = process->next)
		found = pid_ancestor_known_to(process->caller.pid, number, observer);
	return found;
}

void processes_read_clocks(struct processes *processes)
{
	if (processes->first)
		timebase_add_reading(&processes->timebase);
}

void processes_sample(struct processes *processes)
{
	const int64_t now = ts_now(processes->epoch);

	processes->longest_wait_ns = 0;
	for (struct process *process = processes->first; process; process = process->next) {
		const int64_t wait_ns = process_sample(process, now);

		processes->longest_wait_ns = MAX(processes->longest_wait_ns, wait_ns);
	}
}

struct glance processes_glance(const struct processes *processes)
{
	return (struct glance){processes->first != NULL, processes->changes,
			       processes->first ? processes->longest_wait_ns : 0};
}

void processes_describe(struct processes *processes, struct live_state *state)
{
	processes_sample(processes);
	for (size_t i = 0; i < processes->ended_count; i++) {
		const struct ended_process *ended = &processes->ended[i];
		const size_t first = state->process_count;

		live_merge(state, ended->described.data, ended->described.size);
		live_age_ended(state, first, ts_now(processes->epoch) - ended->ts);
	}
	for (struct process *process = processes->first; process; process = process->next) {
		struct live_process live = process_describe(process, STATE_RUNNING);

		live_add_process(state, &live);
		live_process_free(&live);
	}
}

int32_t processes_world_size(const struct processes *processes)
{
	int32_t most = 0;

	for (struct process *process = processes->first; process; process = process->next) {
		const int32_t size = process->page->status.world_size;

		most = MAX(most, size);
	}
	for (size_t i = 0; i < processes->ended_count; i++)
		most = MAX(most, processes->ended[i].world_size);
	return most;
}

/* What a message delay holds back depends on the thread level that MPI gave each sender. */
static unsigned way_of_delay(const struct processes *processes, const struct fault_rule *rule)
{
	unsigned holds = 0;

	for (struct process *process = processes->first; process; process = process->next) {
		const uint32_t flags = process->page->status.flags;

		if ((flags & STATUS_MPI_STARTED) &&
		    (rule->source == FAULT_ANY_RANK || rule->source == process->info.rank))
			holds |= flags & STATUS_SENDS_LATER ? HOLDS_MESSAGE : HOLDS_SENDER;
	}
	return holds;
}

void processes_encode_rules(const struct processes *processes, struct buffer *out)
{
	const struct rules *rules = processes->rules;
	struct buffer command = {0};

	for (size_t i = 0; i < rules_count(rules); i++) {
		const struct fault_rule *rule = rules_at(rules, i);
		const unsigned holds = rule->kind == FAULT_DELAY_MESSAGE
					       ? way_of_delay(processes, rule)
				       : rule->kind == FAULT_DELAY_KERNEL ? HOLDS_LAUNCH
									  : 0;

		command.size = 0;
		format_rule_command(&command, rule);
		rule_list_put(out, rule->number, (uint64_t)rules_fired(rules, i), holds,
			      buffer_text(&command));
	}
	buffer_free(&command);
}
