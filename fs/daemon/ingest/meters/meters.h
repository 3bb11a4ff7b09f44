/*
 * What the daemon measures from outside the job while a session records: the health of devices,
 * each process's time on the run queue, and the counters that `count` asks for. The collector
 * drives it, and no driver's library is called in the daemon, so nothing here waits for a device.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/ctl/command.h"

struct process;

/* These are called without the session's lock. */
struct meters *meters_new(struct session *session);
void meters_free(struct meters *meters);

/* Whether this node can count all these for the caller: 0, or -errno with the reason. */
int meters_check(const struct count_request *request, const struct caller *caller,
		 struct failure *why);

/* If the session records, returns once its devices have been read, or after a few seconds. */
void meters_sync_devices(struct meters *meters);

/* The rest are called with it. */

/* Follows the settings, and takes the readings that are due. Returns the `ts` of the next. */
int64_t meters_keep_time(struct meters *meters);

/* Whether that must go on although no process runs. */
bool meters_have_work(const struct meters *meters);

/* Waits, with the lock open and for a few seconds at most, until the GPUs' samplers follow too. */
void meters_await(struct meters *meters);

/* For a process that is about to be welcomed, has just been drained, or has ended. */
void meters_admit(struct meters *meters, struct process *process);
void meters_note_drain(struct meters *meters, struct process *process);
void meters_dismiss(struct recorder *recorder, struct process *process);
