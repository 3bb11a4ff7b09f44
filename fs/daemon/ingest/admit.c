/* A process joins a session, or comes back to it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "fs/daemon/control/attach.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/session/rules.h"
#include "lib/abi/futex.h"
#include "lib/base/memory.h"
#include "lib/base/proc.h"

/* Less than this between two clocks is taken for the time that it took to read them. */
#define CLOCK_NOISE_NS (50 * NS_PER_MS)

/* Only memory that can neither shrink nor run short of huge pages is safe from SIGBUS. */
void *map_shared_memory(int fd, size_t size, ino_t *inode)
{
	const int seals = fd < 0 ? -1 : fcntl(fd, F_GET_SEALS);
	struct statfs filesystem;
	struct stat file;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &filesystem) ||
	    filesystem.f_type != TMPFS_MAGIC || fstat(fd, &file) || (uint64_t)file.st_size < size)
		return NULL;

	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (inode)
		*inode = file.st_ino;
	return memory == MAP_FAILED ? NULL : memory;
}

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

static struct process *new_process(struct session *session, const struct caller *caller,
				   const struct wire_hello *hello, struct page *page)
{
	struct process *process = must_calloc(1, sizeof(*process));
	struct name_pool *names = &session->summary->names;
	struct page_control *control = &page->control;

	process->info = (struct process_info){
		.key = hello->key,
		.pid = caller->pid ? caller->pid : hello->pid,
		.host = name_pool_add(names, hello->host, sizeof(hello->host)),
		.command = name_pool_add(names, hello->command, sizeof(hello->command)),
	};
	process->caller = *caller;
	process->socket = -1;
	process->page = page;
	process->clock_offset_ns = clock_offset(caller->pid, hello->clock_gap_ns);
	/* An earlier daemon's choices stand, since the rings hold events that were timed by them.
	 */
	if (control->membership == MEMBERSHIP_PENDING)
		control->uses_counter = this_daemon.uses_counter;
	else
		process->names_refused = page->status.names_refused;
	process->uses_counter = control->uses_counter;
	process->sources = control->sources;
	process->generation = control->generation;
	return process;
}

static void enter(struct session *session, struct process *process)
{
	const struct process_row *known = map_find(&session->summary->processes, &process->info.key,
						   sizeof(process->info.key));
	const bool is_back = known && known->state == STATE_RUNNING;

	for (size_t i = 0; known && i < known->position_count; i++) {
		const struct stream_position *stored = &known->positions[i];

		if (stored->stream < LIMIT_THREADS)
			process_stream(process, stored->stream)->lost = stored->lost;
		else
			process->whole.lost = stored->lost;
	}
	*ARRAY_PUSH(session->processes, session->process_count) = process;
	process_refresh(session, process);
	if (is_back) {
		process_log(session, process, "rejoined");
		return;
	}
	process_log(session, process, "joined: %s", process->info.command->text);
	record_process_event(session, &process->info, PROCESS_JOIN, "", &name_empty);
	recorder_flush(session);
}

static int check_admission(struct session *session, const struct caller *caller,
			   const struct wire_hello *hello, ino_t inode, struct failure *why)
{
	const struct process *twin = process_find(session, hello->key);

	if (session->state == SESSION_EXITED || session->is_removed)
		return FAIL(why, ESHUTDOWN, "the session has exited");
	if (!(hello->key & 1) ||
	    (twin && (twin->caller.uid != caller->uid || twin->page_inode != inode)))
		return FAIL(why, EEXIST, "it claims to be another process");

	const int error = rules_prepare(&session->rules);

	return error || (!session->collector.is_running && collector_start(session))
		       ? FAIL(why, EAGAIN, "the daemon is out of descriptors, threads or memory")
		       : 0;
}

static void welcome(struct session *session, struct process *process, int socket)
{
	/* Whoever holds the rule page can write rules, so only the owner's processes get it. */
	const int rules_fd = process->caller.uid == session->owner ? session->rules.fd : -1;

	collector_watch_socket(session, process, socket);
	process_publish(session, process);
	wire_send(socket, WIRE_WELCOME, 0, NULL, 0, rules_fd);
	/* An agent that has applied this second generation has seen the welcome, and sent its
	 * rings. */
	process_publish(session, process);
	futex_bump(&process->page->control.doorbell);
}

static int admit(struct session *session, int socket, const struct caller *caller,
		 const struct wire_hello *hello, int page_fd, struct failure *why)
{
	ino_t inode;
	struct page *page = map_shared_memory(page_fd, sizeof(*page), &inode);

	if (!page)
		return FAIL(why, EBADF, "its page is not sealed shared memory of the right size");
	session_lock(session);
	/* This ends a twin whose old socket has closed for good. */
	collector_listen(session);

	struct process *process = process_find(session, hello->key);
	int error = check_admission(session, caller, hello, inode, why);

	if (!error && !process)
		error = quota_take(caller->uid, QUOTA_MAPPINGS, 1, why);
	if (error || process) {
		munmap(page, sizeof(*page));
	} else {
		process = new_process(session, caller, hello, page);
		process->page_inode = inode;
		enter(session, process);
	}
	if (!error)
		welcome(session, process, socket);
	session_unlock(session);
	return error;
}

bool process_join(int socket, const struct caller *caller, const struct wire_hello *hello,
		  int page_fd)
{
	struct session *session = NULL;
	struct failure why;
	char name[sizeof(hello->session) + 1] = {0};

	memcpy(name, hello->session, sizeof(hello->session));

	/* A session that was removed while its agents were away stays removed. */
	int error = hello->is_rejoin ? registry_open(&session, name, &why)
				     : registry_open_or_create(&session, name, caller, &why);
	const bool is_open = !error;

	if (!error && !attach_invites(session, caller->pid))
		error = session_check(session, caller, RIGHT_CONTROL, &why);

	/* A stranger must not be able to push the owner's lines out of `log`. */
	const bool may_log = !error;

	if (!error)
		error = admit(session, socket, caller, hello, page_fd, &why);
	if (error && may_log)
		session_log(session, "pid %d of uid %u was refused, and runs untraced: %s",
			    caller->pid, caller->uid, why.text);
	else if (error)
		daemon_say("pid %d was refused, and runs untraced: %s", caller->pid, why.text);
	if (error)
		wire_send(socket, WIRE_WELCOME, -error, NULL, 0, -1);
	if (is_open)
		session_release(session);
	daemon_close_foreign(page_fd);
	return !error;
}
