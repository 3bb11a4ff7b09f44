/* A tracing session. */
#pragma once

#include <pthread.h>

#include "fs/daemon/session/caller.h"
#include "lib/base/timebase.h"
#include "lib/ctl/command.h"
#include "lib/store/store.h"
#include "lib/totals/summary.h"
#include "lib/waits/live.h"

enum session_state {
	SESSION_READY,
	SESSION_RECORDING,
	SESSION_STOPPED,
	SESSION_EXITED,
	SESSION_STATE_COUNT
};
extern const char *const session_state_names[SESSION_STATE_COUNT];

struct settings {
	uint32_t sources;
	uint64_t ring_bytes;
	bool blocks_when_full;
	struct keep_limit keep;
};

/* The injection rules. Agents can write to the page, so only `fired` is ever read back. */
struct rules {
	struct fault_rule *list;
	size_t count;
	uint32_t last_number;
	struct rule_page *page; /* NULL until a process or a rule needs it */
	int fd;
	int64_t fired_saved; /* the sum of firings that the settings file holds */
};

/* Events on their way into the store. */
struct recorder {
	struct block_encoder encoder;
	struct buffer block;  /* not empty between flushes only if the disk refused it */
	int full_error;	      /* the errno for which the store has stopped growing, or 0 */
	uint64_t own_dropped; /* the daemon's own events that a full store had no room for */
	uint64_t checkpoint_sequence;
	uint64_t bytes_since_checkpoint;
	int64_t segment_began_ns; /* this and the next are CLOCK_REALTIME */
	int64_t last_traced_ns;
	bool has_traced; /* the encoder holds a program's events */
};

/* The thread that drains and samples while no reader does. */
struct collector {
	bool is_running;
	int epoll_fd; /* the processes' sockets, and wake_fd */
	int wake_fd;
	bool awaits_rejoins; /* the summary has running processes from an earlier daemon */
};

struct session {
	/* These never change. */
	char name[LIMIT_SESSION_NAME + 1];
	char *path;	 /* its folder in the store */
	uint32_t serial; /* never used again by this daemon */
	uint64_t origin; /* random: tells it from its namesakes on other nodes */
	uid_t owner;
	bool predates_boot;
	struct store *store;

	_Atomic unsigned references;
	_Atomic unsigned followers;
	_Atomic unsigned commands_begun;  /* gives `ctl` a new inode; see tree.c */
	_Atomic uint64_t stored_sequence; /* the store's end, for followers to compare with */
	_Atomic bool has_had_kernels;	  /* on any node; spares `status` a copy of their table */
	_Atomic bool is_final;		  /* released once the store has had its last block */
	_Atomic int64_t
		rejoin_deadline_ns; /* CLOCK_MONOTONIC; until then readers wait for agents */

	/* Written under `lock` and read without, so that a busy session delays no stranger. */
	_Atomic gid_t group;
	_Atomic mode_t mode;
	_Atomic int64_t changed_ns; /* CLOCK_REALTIME of its last event */

	pthread_mutex_t once_lock; /* guards once_key, and is held while its commands run */
	uint64_t once_key;

	pthread_mutex_t log_lock; /* guards `log`; no other lock is taken under it */
	struct buffer log;

	pthread_mutex_t lock; /* guards the rest, and the processes */
	int64_t epoch_ns;     /* CLOCK_REALTIME at ts 0 */
	int64_t epoch_monotonic_ns;
	bool is_removed;
	enum session_state state;
	int64_t stop_at_ns; /* the ts at which `start for` ends, or 0 */
	struct timebase timebase;
	struct settings settings;
	struct rules rules;
	struct summary *summary;
	struct process_info self; /* the source of the daemon's own events */
	struct recorder recorder;
	struct collector collector;
	struct process **processes; /* the running ones */
	size_t process_count;
	struct live_process *ended; /* as they left their pages, while their job runs */
	size_t ended_count;
	uint32_t apis_seen;
	struct map export_entries; /* gives the files under export/ their inode numbers */
	struct nodes *nodes;	   /* belongs to nodes.c */
};

/* These are the registry's. Each returns 0 and a session with one reference, or -errno. */
int session_create(struct session **made, const char *name, const struct caller *caller,
		   struct failure *why);
int session_load(struct session **loaded, const char *folder, struct failure *why);

/* Marks the folder so that it goes with the last reference, or at the next daemon's start. */
int session_mark_removed(struct session *session, struct failure *why);

struct session *session_hold(struct session *session);
void session_release(struct session *session);

void session_lock(struct session *session);
bool session_lock_within(struct session *session, int64_t patience_ns);
void session_unlock(struct session *session);

/* The present, as a `ts`. */
int64_t session_now(const struct session *session);

/* The path of a file in the session's folder. The caller frees it. */
char *session_file(const struct session *session, const char *name);

/* Adds a line to `log`, with or without the lock. It escapes the text. */
void session_log(struct session *session, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void session_read_log(struct session *session, struct buffer *out);
void session_load_log(struct session *session);

struct permissions session_permissions(const struct session *session);

/* The rest take the lock themselves, if they need it. */

enum session_state session_state(struct session *session);

/* As chmod and chgrp; (mode_t)-1 or (gid_t)-1 changes nothing. Returns 0 or -errno. */
int session_permit(struct session *session, const struct caller *caller, mode_t mode, gid_t group);

/* Returns 0, or -EACCES or -EPERM with the reason. */
int session_check(struct session *session, const struct caller *caller, enum right right,
		  struct failure *why);

/* Afterwards the store and the totals hold every event committed before the call. */
void session_sync(struct session *session);

/* A private copy of the totals over all nodes. `parts` are enum summary_part. */
struct summary *session_summary(struct session *session, unsigned parts);

/* What this node's processes are doing now; it adds to `state`. */
void session_live(struct session *session, struct live_state *state);
