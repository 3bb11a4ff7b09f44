/* The only writer of a session's store: it counts events, and gathers them into blocks. */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/store/store.h"

struct recorder *recorder_new(const struct session *session);
void recorder_free(struct recorder *recorder);

/* A program's event, whose names belong to the totals. */
void recorder_add(struct recorder *recorder, const struct event *event);

/* The same, with its label as text. The store gets that whole, and the totals may fold it. */
void recorder_add_spelled(struct recorder *recorder, struct event *event, const char *label);

/* A `sample` event. Its stack comes as text, since there are too many to keep among the names. */
void recorder_add_sample(struct recorder *recorder, struct event *event, const char *stack);

/* As records_take. */
struct mapped_ring;
struct process;
bool recorder_take(struct recorder *recorder, struct process *process, struct mapped_ring *ring,
		   uint64_t head);

/* Comes after each of those. It flushes if the block has no room for another run. */
void recorder_make_room(struct recorder *recorder);

/* One of the few events that the daemon makes itself, which may use the disk's reserve. */
void recorder_add_own(struct recorder *recorder, const struct event *event);

/* The source of the daemon's own events. */
const struct process_info *recorder_self(struct recorder *recorder);

/* A `process` event, at the present. `call` is the one that the process died in. */
void recorder_add_process(struct recorder *recorder, const struct process *process,
			  enum process_action action, const char *how, const struct name *call);

/* The same for one that a new daemon has never met. */
void recorder_add_absent(struct recorder *recorder, const struct process_info *info);

/* Stores a `mark` event, dated `age_ns` before the present. */
void recorder_mark(struct recorder *recorder, const char *text, int64_t age_ns);

/* Makes a change of the settings count: it is stored as an event, published, saved and logged. */
void recorder_commit(struct recorder *recorder, const char *command);

/* As `stop`, without waiting for the agents. */
void recorder_stop(struct recorder *recorder);

/*
 * Stores what has been added, hands the drained words back to the rings, and trims. False while
 * the store is full: then the rings are left alone, and their writers count what they drop.
 */
bool recorder_flush(struct recorder *recorder);

/* Appends another node's block, header and all, without counting it. Returns 0 or -errno. */
int recorder_import(struct recorder *recorder, struct buffer *block);

/* Saves the totals, unless they count events that the store does not have yet. See totals_save. */
void recorder_checkpoint(struct recorder *recorder);
void recorder_checkpoint_now(struct recorder *recorder);

/* No process runs. Saves the totals and lets them rest; false if it is to be tried again. */
bool recorder_rest(struct recorder *recorder);

/* Applies a new `keep`. */
void recorder_keep(struct recorder *recorder);

/* Stores the last block. */
void recorder_finish(struct recorder *recorder);

/* Events that were lost, and that a full store has had no room to record as such. */
uint64_t recorder_unrecorded_loss(const struct recorder *recorder);

/* Events that a full store leaves in the rings. */
uint64_t recorder_waiting_events(const struct recorder *recorder);

/* Lost events that the totals count, though their `lost` events are not in the store yet. */
uint64_t recorder_unstored_loss(const struct recorder *recorder);

/* How far it has come. The atomic ones may be read without the lock. */
struct recorder_progress {
	_Atomic uint64_t sequence; /* the store's end */
	_Atomic int64_t last_ns;   /* the `ts` of the latest event */
	_Atomic bool is_final;	   /* set after `sequence` has had its last value */
	_Atomic unsigned followers;
	int full_error;	  /* the errno for which the store has stopped growing, or 0 */
	bool holds_block; /* that the disk has refused */
};

/* It lasts as long as the recorder, and needs no lock. */
const struct recorder_progress *recorder_progress(const struct recorder *recorder);

/* While it has followers it calls `wake`, with the lock, whenever the store grows or ends. */
void recorder_follow(struct recorder *recorder, void (*wake)(void));

/* It needs no lock. */
void recorder_unfollow(struct recorder *recorder);
