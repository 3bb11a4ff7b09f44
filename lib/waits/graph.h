/*
 * The wait-for graph of each job in a live state. A rank leads to its stalled calls, and a call to
 * the ranks that it waits for. Where many calls wait for the same many ranks, as in a collective,
 * a group stands between, so that the graph grows no faster than the job.
 */
#pragma once

#include "lib/abi/clock.h"
#include "lib/base/runtime.h"
#include "lib/waits/live.h"

/* A call is stalled after this long without progress; one that waits for nothing known, later. */
#define STALL_NS (1500 * NS_PER_MS)
#define STALL_WITHOUT_TARGET_NS (10 * NS_PER_S)
/* Ranks stall one after another. Once one has, the others need less, or they would be blamed. */
#define STALL_FOLLOWING_NS (1000 * NS_PER_MS)

struct vertex {
	struct vertex **next, **previous;
	size_t next_count, previous_count;
	struct actor *owner; /* NULL for a group */
	bool needs_all;	     /* of `next`; otherwise any one can let it go on */
	bool may_go_on;	     /* whatever `next` does */
	/* For verdict.c: how many of `next` must yet go on first, and the state of its search. */
	size_t needed, order, low, followed;
	struct vertex *component;
};

/* Why a rank holds others up whatever it waits for itself. */
enum cause {
	CAUSE_NONE,
	CAUSE_UNTRACED,
	CAUSE_DETACHED,
	CAUSE_DIED,
	CAUSE_EXITED,
	CAUSE_SUSPENDED,
	CAUSE_FAILED,	  /* by a `fail` rule */
	CAUSE_DELAYING,	  /* a `delay` rule holds back a message that a stalled call needs */
	CAUSE_STRAYED,	  /* into another collective than most */
	CAUSE_OTHER_ROOT, /* than most name in the same collective */
	CAUSE_FINALIZING, /* while others still need it */
};

/* Worst last. A job whose worst is ROLE_STALLED is stuck on something that cannot be told. */
enum role {
	ROLE_NONE,
	ROLE_STALLED,
	ROLE_CULPRIT,
	ROLE_DEADLOCKED,
	ROLE_COUNT
};

/* A process, or a rank that is not traced. */
struct actor {
	struct vertex vertex;
	size_t index; /* in its job */
	int32_t rank;
	const struct live_process *process; /* NULL if it is not traced */
	struct wait **waits;
	size_t wait_count;
	enum cause cause;
	const struct group *strayed_from;
	const struct name *strayed_into, *strayed_site; /* the second may be NULL */
	enum role role;
	bool in_cycle;
	bool is_suspect; /* it is taken to be awaited only because it does not wait itself */
};

enum group_kind {
	GROUP_ANY,	/* the members, any of which could send */
	GROUP_ABSENT,	/* those that have not entered the collective */
	GROUP_DISAGREE, /* as that, and some have entered another in its place */
	GROUP_HALTED,	/* all have entered it, but these cannot run */
	GROUP_UNKNOWN,	/* the others have entered it, and nothing is known of these */
	GROUP_IDLE, /* all have begun it without blocking, but these are in no call that drives it
		     */
	GROUP_UNDER_WAY, /* nobody: all have entered it */
};

/* MPI_Init and MPI_Finalize count as collectives of the whole job. */
struct group {
	struct vertex vertex;
	enum group_kind kind;
	enum api api;
	uint64_t comm;
	uint64_t seq; /* 0 where it is not known */
	bool is_nonblocking;
	const struct name *name;
	const struct live_comm *record; /* a member's, or NULL */
	struct actor **actors;		/* by rank */
	size_t actor_count;
	char *listed; /* the ranks as `waits` gives them; made on first use */
};

/* Whether the other side of a message is in the matching call. */
enum match {
	MATCH_NONE,
	MATCH_POSSIBLE, /* it seems so, but one side may be done with that part of its call */
	MATCH_CERTAIN,	/* so the message is under way */
};

/* One thing that a call waits for. With neither an actor nor a group, it is not a rank. */
struct need {
	const struct live_target *target; /* NULL for MPI_Init and MPI_Finalize */
	struct actor *actor;
	struct group *group;
	enum match match;
};

/* A call in flight. */
struct wait {
	struct vertex vertex;
	const struct live_thread *thread;
	struct need *needs;
	size_t need_count;
	bool is_stalled;
	bool is_listener;    /* it serves whatever may come, while the rank works elsewhere */
	bool is_blind;	     /* it is stalled, perhaps on another rank, and names none */
	bool hides_progress; /* some of its needs may be done, and nobody can tell which */
};

struct job {
	struct actor **actors; /* in the order they joined, and then those that are not traced */
	size_t actor_count;
	size_t process_count; /* the first of `actors` */
	int32_t world_size;
	size_t seen_ranks;  /* that have a process which is not detached */
	size_t blind_count; /* of processes with a blind wait */
	int64_t stall_ns;
	bool has_listeners;    /* some process waits for any sender beside a stalled call */
	bool has_free_ranks;   /* some rank has no stalled call */
	struct group suspects; /* leads to those that blind waits seem to wait for */
	struct group unknown;  /* leads nowhere: a chain that ends here has no culprit */
	struct map by_rank, groups;
	struct map comms, holders; /* of struct members: as listed, and as seen to have a record */
	struct map places;	   /* which holder has each place in a communicator */
	/* The live state is not trusted, so these bound the memory and time that it can take. */
	size_t members_left, visits_left;
	enum role verdict; /* the worst role */
};

struct actor *job_add_actor(struct job *job, int32_t rank, const struct live_process *process,
			    enum cause cause);

/* Of a rank's processes, one speaks for it: others wait for that one. This is where it is kept. */
struct actor **job_speaker(struct job *job, int32_t rank);

/* That process, or else an actor that stands for the untraced rank. */
struct actor *job_actor(struct job *job, int32_t rank);

void for_each_wait(struct job *job, void (*visit)(struct job *, struct wait *));

uint64_t job_id(const struct job *job);

/* Whether any of its processes that are seen still runs. */
bool job_is_running(const struct job *job);

/* In ranks. Where the launcher has not said, those that are known of. */
size_t job_size(const struct job *job);

bool is_finalize(const struct name *call);

/* MPI_Init or MPI_Finalize, which wait for all ranks without saying so. */
bool meets_whole_job(const struct name *call);

bool is_main_thread(const struct live_process *process, const struct live_thread *thread);

/* Whether the call may be held up by another process, and not just by this one's own work. */
bool may_wait_for_others(const struct live_process *process, const struct live_thread *thread);

/* Whether it has such a call that is stalled. */
bool actor_waits_for_others(const struct actor *actor);

bool actor_is_halted(const struct actor *actor);
bool actor_is_finalizing(const struct actor *actor);
int compare_actors(const void *left, const void *right);

/* The thread that says most about what the actor is doing, or NULL. */
const struct live_thread *actor_telling_thread(const struct actor *actor);

/* The world rank that a collective names as its root, or -1. `target` may be NULL. */
int32_t target_root(const struct live_target *target);

/* The kernel that a call waits for, or NULL. */
const char *thread_kernel(const struct live_thread *thread);

void add_edge(struct vertex *from, struct vertex *to);
void vertex_free(struct vertex *vertex);
