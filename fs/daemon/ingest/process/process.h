/*
 * A traced process, as the daemon sees it. Its page and rings are the program's memory too, so
 * each value is copied once, checked, and then used. Only ingest/ sees it, with the session's lock.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/log.h"
#include "lib/abi/clock.h"
#include "lib/abi/page.h"
#include "lib/abi/ring.h"
#include "lib/base/timebase.h"
#include "lib/store/block.h"
#include "lib/store/name_pool.h"
#include "lib/waits/ending.h"

struct mapped_ring {
	struct shared_ring *shared;
	uint64_t capacity; /* in bytes */
	uint32_t generation;
	uint64_t taken; /* words read so far; the shared tail catches up once they are stored */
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

/* The events of one of the page's thread slots. */
struct stream {
	struct mapped_ring *rings; /* oldest first */
	uint32_t last_generation;
	uint64_t lost; /* how many of its dropped events are in `lost` events already */
	struct stream_position resumed; /* how far the store had it when the process joined */
	bool has_moved;			/* since its position was last stored */
	struct call_watch watch;
};

/* What a name's id stands for. Where it has no site, those two are empty. */
struct sited_name {
	const struct name *name, *site, *function;
};

/* An entry of the name log. Its text is interned on first use. */
struct logged_name {
	uint32_t offset;
	uint32_t length : 24;
	uint32_t kind : 8; /* enum name_kind */
	union {
		struct {
			const struct name *plain, *demangled;
		};
		struct {			   /* a NAME_PLACE */
			struct question *question; /* or NULL */
			uint32_t line;		   /* or NAME_NONE */
			bool was_guessed;
		};
		struct { /* a NAME_SITED */
			uint32_t name, place;
			const struct name *site, *function; /* NULL until they are final */
		};
	};
};

/* A record's header that has passed its checks, with what it means for the event. */
struct known_header {
	uint64_t complement; /* of the header, so that a zeroed entry matches no valid one */
	struct event_head head;
	struct sited_name sited;
};
#define KNOWN_HEADER_BITS 8

struct process {
	struct process_info info;
	struct caller caller;
	int socket; /* -1 once the program has closed it, until the agent is back */
	struct page *page;
	ino_t page_inode;
	unsigned page_mappings;
	int epoll_fd;	      /* that watches the socket */
	struct process *next; /* in the session, by order of joining */

	/* Lent by its session. */
	struct log *log;
	struct alerts *alerts;
	struct auditee *auditee; /* until it has ended */
	struct name_pool *name_pool;
	struct timebase *timebase;
	struct symbolizer *symbolizer;
	struct process *const *all; /* leads to its first process */
	int64_t epoch_ns;	    /* CLOCK_MONOTONIC at ts 0 */

	bool uses_counter;
	int64_t clock_offset_ns; /* from its time namespace to ours */
	uint32_t sources;	 /* as last published */
	uint32_t last_sources;	 /* likewise, but kept after a `stop` */
	uint32_t generation;
	int64_t released_ns;  /* CLOCK_MONOTONIC when it was told to leave, or 0 */
	int64_t ended_ns;     /* CLOCK_MONOTONIC, if that was before this daemon met it; or 0 */
	struct ending ending; /* once it has ended */
	bool is_helper;	      /* a child of its rank's own process */
	bool is_commanding;   /* its gputrace_start or gputrace_stop is under way */
	bool is_paused;	      /* by its own MPI_Pcontrol */
	bool has_new_events;  /* since its communicators were last looked at */
	bool is_garbled;      /* one of its rings has been overwritten */

	struct stream *streams;
	uint32_t stream_count;
	struct stream ringless; /* counts the events dropped outside any ring */

	struct logged_name *names; /* by id, from NAME_FIRST */
	size_t name_count;
	uint32_t name_log_read, notes_seen;
	uint64_t names_refused;
	struct name_pool described_labels; /* spelled ones, of its latest description */
	struct subject *subject;
	struct process_meters *meters; /* NULL unless the session records */
	uint32_t *open_places;	       /* whose answers the agent has not been given */
	size_t open_place_count;
	struct known_header known_headers[1 << KNOWN_HEADER_BITS]; /* by a hash */
};

/* Returns the mapping, or NULL unless `fd` is sealed shared memory of at least `size` bytes. */
void *map_shared_memory(int fd, size_t size, ino_t *inode);

/* The same for a page, in that many mappings. What an older or a smaller one lacks is zeros. */
struct page *map_page(int fd, ino_t *inode, unsigned *mappings);

void process_log(const struct process *process, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Logs the text, and raises `blind` the first time that the job has this `cause`. */
void process_raise_blind(const struct process *process, const char *cause, const char *text);

/* The entry that has been read for an id, if it is of that kind; or NULL. */
static inline struct logged_name *process_logged(const struct process *process, uint64_t id,
						 enum name_kind kind)
{
	return id - NAME_FIRST < process->name_count && process->names[id - NAME_FIRST].kind == kind
		       ? &process->names[id - NAME_FIRST]
		       : NULL;
}

/* A copy, which the caller frees. */
char *process_logged_text(const struct process *process, const struct logged_name *logged);

/* Makes the stream if need be, which may move the others. */
struct stream *process_stream(struct process *process, uint32_t slot);

/* Gives each slot that the agent has used a stream. */
void process_find_threads(struct process *process);

/* Asks the agent to flush and go. The process ends when its socket closes. */
void process_release(struct process *process);

/* Also true of an agent that has released itself, as it does when its attach fails. */
bool process_is_released(struct process *process);

/* Whether to stop waiting, begun at that CLOCK_MONOTONIC, for its agent. It logs the reason. */
bool process_is_given_up(const struct process *process, int64_t since_ns);

/* A child that communicates is the rank itself, and its parent only a wrapper. */
static inline enum process_role process_role(const struct process *process)
{
	const struct page_status *status = &process->page->status;

	return process->is_helper && !status->comms_used ? PROCESS_IS_HELPER : PROCESS_IS_RANK;
}

static inline uint32_t process_attempt(const struct process *process)
{
	return process->page->life.attempt % LIMIT_RANK;
}

/* Events that the agent has dropped, and that are in no `lost` event yet. */
uint64_t process_unrecorded_loss(const struct process *process);

/* The `ts` of a time that the agent took, in ticks or else in its CLOCK_MONOTONIC. */
static inline int64_t process_ts(const struct process *process, uint64_t time, bool is_in_ns)
{
	const uint64_t most = EVENT_TIME_LIMIT / 4;

	if (__builtin_expect(process->uses_counter && !is_in_ns, 1))
		return timebase_ns(process->timebase, time) - process->epoch_ns;
	return (int64_t)(time < most ? time : most) + process->clock_offset_ns - process->epoch_ns;
}

int64_t process_duration(const struct process *process, uint64_t ticks);

/* The present, or its end if that is long past, as a `ts`. */
static inline int64_t process_now(const struct process *process)
{
	return (process->ended_ns ?: monotonic_ns()) - process->epoch_ns;
}
