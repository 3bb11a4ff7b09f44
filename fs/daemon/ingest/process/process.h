/*
 * A traced process, as the daemon sees it. Its page and rings are the program's memory too, so
 * each value is copied once, checked, and then used. All but process_join need the session's lock.
 */
#pragma once

#include "fs/daemon/session/pid.h"
#include "fs/daemon/session/session.h"
#include "lib/abi/ring.h"
#include "lib/abi/wire.h"

struct mapped_ring {
	struct shared_ring *shared;
	uint64_t capacity; /* in bytes */
	uint32_t generation;
	uint64_t taken; /* the words that the recorder has; the tail follows once they are stored */
	struct mapped_ring *newer;
};

/* What the samples have shown of a thread's call. Times are `ts`. */
struct call_watch {
	int32_t tid;
	uint32_t sequence;
	unsigned flags;
	uint64_t polls;
	int64_t changed_ns, polled_ns;
};

/* One of the page's thread slots. */
struct stream {
	struct mapped_ring *rings; /* oldest first */
	uint32_t last_generation;
	uint64_t lost;	/* of the slot's count, what `lost` events have told */
	bool has_moved; /* since its position was last stored */
	struct call_watch watch;
};

/* An entry of the name log. Its text is interned on first use. */
struct logged_name {
	uint32_t offset, length;
	const struct name *plain, *demangled;
};

struct process {
	struct process_info info;
	struct caller caller;
	int socket; /* -1 once the program has closed it, until the agent is back */
	struct page *page;
	ino_t page_inode;

	bool uses_counter;
	int64_t clock_offset_ns; /* from its time namespace to ours */
	uint32_t sources;	 /* as last published */
	uint32_t generation;
	bool is_released;
	bool is_commanding; /* its gputrace_start or gputrace_stop is under way */
	bool is_garbled;

	struct stream *streams;
	uint32_t stream_count;
	struct stream whole; /* the losses outside any ring */

	struct logged_name *names; /* by id, from NAME_FIRST */
	size_t name_count;
	uint32_t name_log_read, notes_seen;
	uint64_t names_refused;
};

/* join.c. Answers a HELLO, and closes the page. True if the process has taken over the socket. */
bool process_join(int socket, const struct caller *caller, const struct wire_hello *hello,
		  int page_fd);

/* Returns the mapping, or NULL unless `fd` is sealed shared memory of at least `size` bytes. */
void *map_shared_memory(int fd, size_t size, ino_t *inode);

/* process.c */
struct process *process_find(const struct session *session, uint64_t key);
struct stream *process_stream(struct process *process, uint32_t slot);
void process_log(struct session *session, const struct process *process, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Gives each slot that the agent has used a stream. */
void process_find_threads(struct process *process);

/* Copies the rank and what else the agent may have changed. */
void process_refresh(struct session *session, struct process *process);

/* Takes what its socket holds. It may end the process. */
void process_listen(struct session *session, struct process *process);

/* Tells agents the session's state, settings and rules. */
void process_publish(const struct session *session, struct process *process);
void processes_publish(struct session *session);

/* Asks the agent to flush and go. The process ends when its socket closes. */
void process_release(const struct session *session, struct process *process);

/* The `ts` of a time that the agent took, in ticks or else in its CLOCK_MONOTONIC. */
static inline int64_t process_ts(struct session *session, const struct process *process,
				 uint64_t time, bool is_in_ns)
{
	const uint64_t most = EVENT_TIME_LIMIT / 4;

	if (__builtin_expect(process->uses_counter && !is_in_ns, 1))
		return timebase_ns(&session->timebase, time) - session->epoch_monotonic_ns;
	return (int64_t)(time < most ? time : most) + process->clock_offset_ns -
	       session->epoch_monotonic_ns;
}
int64_t process_duration(const struct session *session, const struct process *process,
			 uint64_t ticks);

/* process_names.c. Reads the new entries of the name log, and logs its notes. */
void process_read_names(struct session *session, struct process *process);

/* NULL for an id that the agent has not defined. A kernel's name is demangled. */
const struct name *process_name(struct session *session, struct process *process, uint32_t id,
				bool is_kernel);

/* drain.c */
int process_add_ring(struct session *session, struct process *process,
		     const struct wire_ring *description, int fd, struct failure *why);

/* Records what the rings hold. With `is_last`, whatever cannot be stored is counted as lost. */
void process_drain(struct session *session, struct process *process, bool is_last);
void process_free_rings(struct process *process);

/* Events that the agent has dropped and that no `lost` event tells of yet. */
uint64_t process_untold_loss(const struct process *process);

/* For the recorder: before a block is finished, and after it is stored. */
void processes_add_positions(struct session *session);
void processes_release_drained(struct session *session);

/* ending.c. Drains the process for the last time, records how it ended, and frees it. */
void process_end(struct session *session, struct process *process);

#define UNSEEN_MEANS "its last events are missing and their number is unknown"

/* Records a `process` event; `call` is the one that it died in. */
void record_process_event(struct session *session, const struct process_info *info,
			  enum process_action action, const char *how, const struct name *call);

/* sample.c. Notes which calls have changed, which gives an age to those that are not timed. */
void processes_sample(struct session *session);
void processes_describe(struct session *session, struct live_state *state);

/* Keeps a process's last state for as long as its job runs. It has left `processes`. */
void ended_processes_add(struct session *session, struct process *process,
			 enum process_state state);
void ended_processes_free(struct session *session);
