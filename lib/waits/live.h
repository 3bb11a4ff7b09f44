/* What a session's processes are doing now: the daemon's checked copy of their pages. */
#pragma once

#include "lib/abi/page.h"
#include "lib/store/name_pool.h"
#include "lib/totals/process_state.h"
#include "lib/waits/ending.h"

/*
 * The daemon drains and looks at the pages this often, so ages that it has to observe can be this
 * short. A longer period would also coarsen `keep`.
 */
#define LIVE_SAMPLE_NS INT64_C(200000000)

struct live_target {
	enum target_kind kind;
	const struct name *name; /* a kernel's is demangled */
	int32_t peer;
	int32_t tag;
	uint64_t comm;
	uint64_t seq;		 /* as in struct wait_target */
	const struct name *site; /* of the call that began it, such as an MPI_Irecv; or empty */
};

struct live_thread {
	int32_t tid;
	/* enum wait_flag; 0 between calls. WAIT_POLLING is kept only while the polls go on. */
	unsigned flags;
	enum api api;
	const struct name *call;  /* the call in flight, or else the last one, or empty */
	const struct name *range; /* the innermost open range that is being recorded, or empty */
	int64_t age_ns;		  /* in this call, or else since the last one */
	int64_t quiet_ns;	  /* since it entered or left a call, or part of one completed */
	struct live_target *targets;
	size_t target_count;
	const struct name *site, *function; /* of `call`, as in an event; or empty */
};

struct live_comm {
	enum api api;
	uint64_t id;
	uint32_t size;
	uint32_t place; /* 1 + the process's rank in it, or 0 if that is not known */
	bool seq_unknown;
	uint64_t entered;
	uint32_t latest_root;		    /* as in struct shared_comm_details */
	const struct name *name;	    /* may be NULL or empty */
	const struct name *members;	    /* as the agent wrote it: parse with care */
	const struct name *site, *function; /* of the call that made it, or empty */
	const struct name *recent[COMM_RECENT], *recent_sites[COMM_RECENT];
};

struct live_process {
	struct process_info info;
	int32_t world_size; /* 0 where unknown */
	enum process_state state;
	unsigned flags;	   /* enum page_status_flag */
	bool is_suspended; /* by SIGSTOP or a debugger */
	int64_t ended_ns;  /* how long ago it ended; threads and comms are as it left them */
	struct live_thread *threads;
	size_t thread_count;
	struct live_comm *comms;
	size_t comm_count;
	struct ending ending;
	/* As in struct page_life, with its site; NULL or empty if there are none. */
	const struct name *last_words, *last_site, *last_function;
	bool is_helper;	     /* a child of its rank's own process */
	uint32_t attempt;    /* as in struct page_life */
	uint32_t local_size; /* likewise */
};

/*
 * The running processes, and the ended ones of the jobs that still run, in the order they joined.
 * A rank may have several processes, and ranks that are not traced are absent. All names are from
 * `names`, so equal text is one pointer. A zeroed state is empty.
 */
struct live_state {
	struct name_pool names;
	struct live_process *processes;
	size_t process_count;
};

/* Appends a deep copy of a process, whose names may be from another pool, and sites NULL. */
struct live_process *live_add_process(struct live_state *state, const struct live_process *process);

/* Both are for the processes from index `first` on, which were described a while ago. */
void live_drop_running(struct live_state *state, size_t first);
void live_age_ended(struct live_state *state, size_t first, int64_t since_ns);

void live_process_free(struct live_process *process);
void live_free(struct live_state *state);
