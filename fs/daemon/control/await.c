#include "fs/daemon/control/await.h"

#include "fs/daemon/ingest/collector.h"
#include "lib/abi/futex.h"
#include "lib/base/memory.h"

#define PATIENCE_NS (10 * NS_PER_S)
/* How often a wait looks whether its process has ended or been suspended. */
#define LOOK_NS (20 * NS_PER_MS)
#define RELEASE_RETRY_NS NS_PER_MS

/* Processes come and go while the lock is open, so a wait holds only their keys. */
struct awaited {
	uint64_t key;
	uint32_t generation;
};

static size_t list_awaited(const struct session *session, struct awaited **list)
{
	*list = must_calloc(session->process_count + 1, sizeof(**list));
	for (size_t i = 0; i < session->process_count; i++)
		(*list)[i] = (struct awaited){session->processes[i]->info.key,
					      session->processes[i]->generation};
	return session->process_count;
}

static bool gives_up_on(struct session *session, const struct process *process, int64_t deadline)
{
	const bool is_suspended = pid_is_suspended(process->caller.pid);

	if (!is_suspended && monotonic_ns() < deadline)
		return false;
	process_log(session, process, "it is %s, and will follow the command when it runs again",
		    is_suspended ? "suspended" : "not answering");
	return true;
}

static void await_one(struct session *session, struct awaited awaited, enum await_what what,
		      int64_t deadline)
{
	for (bool has_waited = false;; has_waited = true) {
		struct process *process = process_find(session, awaited.key);

		if (!process || process->is_released)
			return;

		struct page_status *status = &process->page->status;
		_Atomic uint32_t *word =
			what == AWAIT_LINK ? &status->link_applied : &status->worker_applied;
		const uint32_t seen = *word;

		if ((what == AWAIT_RUNTIMES && !(status->flags & STATUS_HAS_WORKER)) ||
		    (int32_t)(seen - awaited.generation) >= 0 ||
		    (has_waited && gives_up_on(session, process, deadline)))
			return;
		/* If the page is unmapped meanwhile, the kernel only refuses the address. */
		session_unlock(session);
		futex_wait(word, seen, LOOK_NS);
		session_lock(session);
	}
}

void await_agents(struct session *session, enum await_what what)
{
	const int64_t deadline = monotonic_ns() + PATIENCE_NS;
	struct awaited *list;
	const size_t count = list_awaited(session, &list);

	for (size_t i = 0; i < count; i++)
		await_one(session, list[i], what, deadline);
	free(list);
}

void await_released(struct session *session)
{
	const int64_t deadline = monotonic_ns() + PATIENCE_NS;
	const struct timespec pause = timespec_of(RELEASE_RETRY_NS);
	struct awaited *list;
	const size_t count = list_awaited(session, &list);

	for (size_t i = 0; i < count;) {
		struct process *process = process_find(session, list[i].key);

		if (!process || !process->is_released) {
			i++;
		} else if (process->socket < 0 || gives_up_on(session, process, deadline)) {
			process_end(session, process);
		} else {
			session_unlock(session);
			nanosleep(&pause, NULL);
			session_lock(session);
			collector_listen(session);
		}
	}
	free(list);
}
