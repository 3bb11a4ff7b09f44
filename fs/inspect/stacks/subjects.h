/* The processes to read: those that the daemon names, and their descendants. */
#pragma once

#include "fs/inspect/stacks/thread.h"
#include "lib/stacks/orders.h"

#define THREAD_NAME_BYTES 32

struct subject_thread {
	struct thread thread;
	pid_t own_tid; /* as its process knows it, which in a container is another number */
	char name[THREAD_NAME_BYTES];
	unsigned name_reads;
	bool is_hidden; /* it is gputrace's, or has ended */
	void *notes;	/* the reader's */
};

struct subject {
	pid_t pid;
	uint64_t key;  /* that of the named process, or of the nearest named ancestor */
	bool is_named; /* by the daemon */
	int error;     /* from program_survey */
	int tasks_fd;  /* /proc/PID/task; or -1 until it is opened */
	struct program program;
	struct subject_thread *threads; /* by tid */
	size_t thread_count;
	bool has_lost_thread; /* a reader sets this, since another may have taken its place */
	void (*forget)(struct subject *subject, struct subject_thread *thread); /* may be NULL */
};

/* A zeroed one is empty. */
struct subjects {
	struct subject **list;
	size_t count;
	struct lineage *lineage; /* every process's parent, by pid */
	size_t lineage_count;
	long last_pid;
};

/* Lets us hold the files of many threads, and get a processor soon after we wake. */
void subjects_prepare(void);

/* Makes the list follow the order, and the processes that have begun and ended. */
void subjects_update(struct subjects *subjects, const struct stacks_order *order);
void subjects_free(struct subjects *subjects);

/* Makes its threads follow those that have begun and ended. It is cheap while none has. */
void subject_update(struct subject *subject);
