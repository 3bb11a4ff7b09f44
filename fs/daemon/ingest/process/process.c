/* The conversation with a joined process: its socket one way, and its control page the other. */
#include "fs/daemon/ingest/process/process.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/daemon/control/control.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/futex.h"
#include "lib/base/memory.h"

/* More than an honest agent can have waiting, and few enough that a flood cannot hold the lock. */
#define MESSAGES_AT_ONCE (2 * LIMIT_THREADS)

struct process *process_find(const struct session *session, uint64_t key)
{
	for (size_t i = 0; i < session->process_count; i++)
		if (session->processes[i]->info.key == key)
			return session->processes[i];
	return NULL;
}

struct stream *process_stream(struct process *process, uint32_t slot)
{
	while (process->stream_count <= slot)
		(void)ARRAY_PUSH(process->streams, process->stream_count);
	return &process->streams[slot];
}

void process_log(struct session *session, const struct process *process, const char *format, ...)
{
	struct buffer text = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	session_log(session, "rank %d (pid %d): %s", process->info.rank, process->info.pid,
		    buffer_text(&text));
	buffer_free(&text);
}

void process_find_threads(struct process *process)
{
	const uint32_t threads = process->page->status.threads_used;

	if (threads > process->stream_count)
		process_stream(process, (threads < LIMIT_THREADS ? threads : LIMIT_THREADS) - 1);
}

void process_refresh(struct session *session, struct process *process)
{
	const struct page_status *status = &process->page->status;
	const int32_t rank = status->rank;
	const uint32_t new_apis = status->apis_seen & SOURCES_ALL & ~session->apis_seen;
	const uint64_t names_refused = status->names_refused;

	process->info.rank = rank >= 0 && rank < LIMIT_RANK ? rank : 0;
	process->info.job = status->job;
	summary_process(session->summary, &process->info);
	process_find_threads(process);
	if (names_refused > process->names_refused) {
		session->summary->names.refused += names_refused - process->names_refused;
		process->names_refused = names_refused;
	}
	if (new_apis) {
		session->apis_seen |= new_apis;
		settings_save(session);
	}
	process_read_names(session, process);
}

int64_t process_duration(const struct session *session, const struct process *process,
			 uint64_t ticks)
{
	const uint64_t most = EVENT_TIME_LIMIT / 4;

	if (process->uses_counter)
		return timebase_duration(&session->timebase, ticks);
	return (int64_t)(ticks < most ? ticks : most);
}

/* An agent whose attach has failed releases itself. That is no death, and must not be undone. */
static void notice_own_release(struct process *process)
{
	process->is_released |= process->page->control.membership == MEMBERSHIP_RELEASED;
}

void process_publish(const struct session *session, struct process *process)
{
	notice_own_release(process);

	struct page_control *control = &process->page->control;
	const bool records = session->state == SESSION_RECORDING && !process->is_released;
	const uint32_t sources = records ? session->settings.sources : 0;
	const bool has_rules = process->caller.uid == session->owner && !process->is_released;

	if (sources & ~process->sources)
		control->started_at =
			process->uses_counter
				? cycle_counter()
				: (uint64_t)(monotonic_ns() - process->clock_offset_ns);
	control->ring_bytes = session->settings.ring_bytes;
	control->blocks_when_full =
		session->settings.blocks_when_full && !session->recorder.full_error;
	control->rule_count = has_rules ? (uint32_t)session->rules.count : 0;
	control->sources = process->sources = sources;
	control->membership = process->is_released ? MEMBERSHIP_RELEASED : MEMBERSHIP_JOINED;
	control->generation = ++process->generation;
}

/* Every flag is set before the first wake-up, which may take this thread off its core. */
void processes_publish(struct session *session)
{
	for (size_t i = 0; i < session->process_count; i++)
		process_publish(session, session->processes[i]);
	for (size_t i = 0; i < session->process_count; i++)
		futex_bump(&session->processes[i]->page->control.doorbell);
}

void process_release(const struct session *session, struct process *process)
{
	process->is_released = true;
	process_publish(session, process);
	futex_bump(&process->page->control.doorbell);
}

struct agent_command {
	struct session *session;
	struct caller caller;
	uint64_t key;
	const char *text;
};

static void answer_command(struct process *process)
{
	process->is_commanding = false;
	futex_bump(&process->page->control.commands_done);
}

/* On a thread of its own, since a command waits for agents while the drain must go on. */
static void *run_agent_command(void *argument)
{
	struct agent_command *command = argument;
	struct session *session = command->session;
	struct failure why;

	control_run(session, &command->caller, command->text, strlen(command->text), &why);
	session_lock(session);
	struct process *process = process_find(session, command->key);

	if (process)
		answer_command(process);
	session_unlock(session);
	session_release(session);
	free(command);
	return NULL;
}

static void begin_agent_command(struct session *session, struct process *process, const char *text)
{
	if (process->is_commanding)
		return;

	struct agent_command *command = must_calloc(1, sizeof(*command));

	*command = (struct agent_command){session, process->caller, process->info.key, text};
	process->is_commanding = true;
	session_hold(session);
	if (!daemon_spawn(run_agent_command, command))
		return;
	process_log(session, process, "its `%s` was refused: the daemon is out of threads", text);
	answer_command(process);
	session->references--; /* not the last: our caller holds one */
	free(command);
}

/* The process runs on untraced, since a ring that nobody drains would lose events in silence. */
static void take_ring(struct session *session, struct process *process,
		      const struct wire_ring *description, int fd)
{
	struct failure why;

	if (!process_add_ring(session, process, description, fd, &why) || process->is_released)
		return;
	process_log(session, process, "it is let go, and its latest events are missing: %s",
		    why.text);
	process_release(session, process);
}

static void take_end_of_socket(struct session *session, struct process *process)
{
	const struct page_status *status = &process->page->status;

	collector_close_socket(session, process);
	notice_own_release(process);
	if ((status->flags & STATUS_OWN_FILES) || status->ending != ENDING_NONE ||
	    process->is_released || pid_is_gone(process->caller.pid))
		process_end(session, process);
}

void process_listen(struct session *session, struct process *process)
{
	for (unsigned i = 0; i < MESSAGES_AT_ONCE; i++) {
		struct wire_header header;
		struct wire_ring ring;
		int fd;
		const ssize_t size =
			wire_receive(process->socket, &header, &ring, sizeof(ring), &fd);

		if (size == -EAGAIN)
			return;
		if (size < 0 && size != -EPROTO) {
			take_end_of_socket(session, process);
			return;
		}
		if (size == sizeof(ring) && header.kind == WIRE_RING)
			take_ring(session, process, &ring, fd);
		else if (!size && (header.kind == WIRE_START || header.kind == WIRE_STOP))
			begin_agent_command(session, process,
					    header.kind == WIRE_START ? "start" : "stop");
		daemon_close_foreign(fd);
	}
}
