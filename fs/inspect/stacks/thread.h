/*
 * Taking one thread's stack. A blocked thread is read where it lies, and a running one through a
 * probe. It is paused only where neither will do.
 */
#pragma once

#include "fs/inspect/python/python.h"
#include "fs/inspect/stacks/probe.h"

/* What a process's threads share. */
struct program {
	pid_t pid;
	struct space space;
	int64_t surveyed_ns, patience_ns; /* when that was read, and how soon it may be again */
	struct python *python;		  /* or NULL */
	uint64_t python_inode;		  /* of the file that holds it */
	unsigned python_closings;	  /* each frees the names in every thread's frames */
	bool knows_python_threads;	  /* in this round */
	struct failure problem;		  /* what cannot be read, and how to allow it; or empty */
};

/*
 * Reads its mappings, through `tid` if the main thread has ended. Returns 0, -ESRCH, or -errno with
 * the problem.
 */
int program_survey(struct program *program, pid_t tid);
void program_close(struct program *program);

/* From /proc/PID/task/TID/schedstat; zeros where the kernel keeps none. */
struct schedule {
	int64_t run_ns;
	uint64_t turns; /* how often it has got a processor */
};

struct thread {
	pid_t tid;
	int schedule_fd, call_fd;
	struct schedule schedule;  /* at the last look */
	bool is_settled;	   /* it was blocked then, and its stack was taken */
	uint64_t paused_sp;	   /* not 0 if that took a pause */
	int64_t lacking_survey_ns; /* of the survey that lacked some of that stack's code, or 0 */
	int64_t wrote_ns; /* when it was last seen in a call that a pause would cut short */
	struct probe probe;
	int64_t probe_refused_ns;
	bool is_awaited, has_new_probe; /* the second, since the wait began */
	int64_t armed_run_ns;		/* its run_ns when that began */
	struct python_stack *python;	/* see thread_python */
	unsigned python_closings;	/* the program's, when that was read */
};

void thread_open(struct thread *thread, pid_t pid, pid_t tid);
void thread_close(struct thread *thread);

/* Its Python frames at the last look, or NULL. */
const struct python_stack *thread_python(const struct thread *thread,
					 const struct program *program);

enum look {
	LOOK_BLOCKED, /* these two give a stack */
	LOOK_RUNNING,
	LOOK_UNCHANGED, /* it has not run since it was last found blocked */
	LOOK_AWAITED,	/* it runs, and thread_collect will give its stack */
	LOOK_IN_KERNEL, /* the same, but it has run on for a while where a probe may not look */
	LOOK_REFUSED,	/* the program's problem says why */
	LOOK_GONE,
};

enum look thread_look(struct thread *thread, struct program *program, struct native_stack *stack);

void thread_unwind(const struct thread *thread, struct program *program, const struct shot *shot,
		   struct native_stack *stack);

/* False until the awaited stack has come. */
bool thread_collect(struct thread *thread, struct program *program, struct native_stack *stack);
