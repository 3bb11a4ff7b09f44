/*
 * A session's state and how it is set. They are saved in one text file in its folder, together
 * with its permissions, epoch and rules.
 */
#pragma once

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"
#include "lib/ctl/command.h"

enum session_state {
	SESSION_READY,
	SESSION_RECORDING,
	SESSION_STOPPED,
	SESSION_EXITED,
	SESSION_STATE_COUNT
};
extern const char *const session_state_names[SESSION_STATE_COUNT];

struct sampling {
	bool is_set;	/* by any `sample`, ever */
	bool is_paused; /* by `stop`, until `start` or another `sample` */
	uint32_t rate;
	int64_t until_ns; /* the `ts` at which `sample for` ends, or 0 */
	struct rank_set ranks;
};

static inline bool sampling_is_on(const struct sampling *sampling, int64_t now)
{
	return sampling->rate && (!sampling->until_ns || now < sampling->until_ns);
}

/* For other parts to read. The atomic ones may be read without the lock. */
struct setting_values {
	_Atomic enum session_state state;
	_Atomic bool is_removed;
	int64_t stop_at_ns; /* the `ts` at which `start for` ends, or 0 */
	uint32_t sources;
	uint64_t ring_bytes;
	bool blocks_when_full;
	struct keep_limit keep;
	struct sampling sampling;
	struct count_request counting;
	uint32_t count_commands;    /* how many there have been since the daemon began */
	char step[STEP_NAME_BYTES]; /* empty while steps are found unaided */
	uint32_t apis_seen;
};

/* The defaults. */
struct settings *settings_new(struct session *session);
void settings_free(struct settings *settings);

/* They last as long as the settings. It needs no lock. */
const struct setting_values *settings_values(const struct settings *settings);

/* These two leave the saving to the caller. The first ignores commands that set nothing. */
void settings_apply(struct settings *settings, const struct command *command);
void settings_set_state(struct settings *settings, enum session_state state, int64_t stop_at_ns);

/* As `stop` and `start` do. It saves only if that is news. */
void settings_pause_sampling(struct settings *settings, bool is_paused);

/* The commands that would give the present sources, buffer, overflow, keep, sampling, counting and
 * step. */
void settings_format(const struct settings *settings, struct buffer *out);
void settings_format_sampling(const struct settings *settings, struct buffer *out);

/* Returns 0, or -errno having logged it. */
int settings_save(struct settings *settings);

/* These save only if there is news: runtimes not seen before, or rules that have fired since. */
void settings_save_apis(struct settings *settings, uint32_t apis_seen);
void settings_save_firings(struct settings *settings);

/* As chmod and chgrp; (mode_t)-1 or (gid_t)-1 changes nothing. Returns 0 or -errno. */
int settings_permit(struct settings *settings, const struct caller *caller, mode_t mode,
		    gid_t group);

/* Marks the session for deletion, at the latest by the next daemon. Returns 0 or -errno. */
int settings_mark_removed(struct settings *settings, struct failure *why);

/*
 * Returns 0, -ENOENT if the session is marked as removed, or -EPROTONOSUPPORT if a newer release
 * wrote it. A file that cannot be read is logged, and gives an exited session.
 */
int settings_load(struct settings *settings);
