/*
 * A tracing session: a name, a lock, and parts that each hide their state. A part's constructor
 * picks from here the earlier parts that it uses. files/lifetime.c makes and frees them all.
 */
#pragma once

#include <pthread.h>

#include "fs/daemon/session/epoch.h"
#include "lib/abi/limits.h"
#include "lib/base/roster.h"

struct briefing;
struct caller;
struct failure;
struct session;

/* Fills a zeroed briefing for these export formats, without any lock. Returns 0 or -errno. */
typedef int session_brief_fn(struct session *session, const struct caller *caller, uint32_t formats,
			     struct briefing *briefing, struct failure *why);

struct session {
	char name[LIMIT_SESSION_NAME + 1];
	char *path;	 /* its folder in the store */
	uint32_t serial; /* never used again by this daemon */
	uint64_t origin; /* random: tells it from its namesakes on other nodes */
	_Atomic unsigned references;
	_Atomic unsigned idle_looks; /* by the tidier, since it was last looked up */
	struct epoch epoch;

	/* Any thread may use these at any time. */
	struct log *log;
	struct alerts *alerts;
	struct access *access;
	struct store *store;
	struct nodes *nodes;
	struct watcher *watcher;
	struct culprit_stacks *culprit_stacks;
	struct mistakes *mistakes;
	struct inodes *inodes;
	struct reports *reports;
	struct sweeps *sweeps;
	struct roster_source roster; /* of all nodes; not to be used with the lock */
	session_brief_fn *brief;

	pthread_mutex_t lock; /* guards the rest, except where a part's header says otherwise */
	struct rules *rules;
	struct settings *settings;
	struct running_totals *totals;
	struct processes *processes;
	struct recorder *recorder;
	struct collector *collector;
	struct sampler *sampler;
	struct meters *meters;
};
