#include "fs/daemon/session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/control/exports.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/process/process.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/rules.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

/* A session's folder is NAME.ORIGIN, so a new namesake never meets one that is still being read. */
#define ORIGIN_DIGITS 16
#define REMOVED_FILE "removed"
#define DOOMED_SUFFIX "-removed"

const char *const session_state_names[SESSION_STATE_COUNT] = {"ready", "recording", "stopped",
							      "exited"};

static struct session *allocate(const char *name, size_t name_length, uint64_t origin)
{
	static _Atomic uint32_t last_serial;
	struct session *session = must_calloc(1, sizeof(*session));

	snprintf(session->name, sizeof(session->name), "%.*s", (int)name_length, name);
	session->path = must_format("%s/%s.%016" PRIx64, this_daemon.store, session->name, origin);
	session->serial = ++last_serial;
	session->origin = origin;
	session->owner = geteuid();
	session->group = getegid();
	session->mode = S_IRWXU;
	session->references = 1;
	session->changed_ns = session->epoch_ns = clock_ns(CLOCK_REALTIME);
	session->epoch_monotonic_ns = monotonic_ns();
	session->settings = default_settings;
	timebase_init(&session->timebase, read_both_clocks, this_daemon.started);
	pthread_mutex_init(&session->lock, NULL);
	pthread_mutex_init(&session->log_lock, NULL);
	pthread_mutex_init(&session->once_lock, NULL);
	return session;
}

int session_create(struct session **made, const char *name, const struct caller *caller,
		   struct failure *why)
{
	struct session *session = allocate(name, strlen(name), random_id());
	int error = mkdir(session->path, S_IRWXU) ? -errno : 0;

	session->owner = caller->uid;
	session->group = caller->gid;
	if (!error)
		error = settings_save(session);
	error = error ? FAIL(why, -error, "cannot write to the store %s: %s", this_daemon.store,
			     strerror(-error))
		      : recorder_open(session, why);
	if (error) {
		session->is_removed = true;
		session_release(session);
		return error;
	}
	nodes_load(session);
	session_log(session, "created by uid %u on %s", caller->uid, this_daemon.host);
	*made = session;
	return 0;
}

static int recover(struct session *session, struct failure *why)
{
	char *marker = session_file(session, REMOVED_FILE);

	session->is_removed = !access(marker, F_OK);
	free(marker);
	if (session->is_removed)
		return -ENOENT;
	session_load_log(session);

	const int error = settings_load(session);

	if (error == -EPROTONOSUPPORT)
		return FAIL(why, -error, "a newer gputrace wrote %s", session->path);
	if (error) {
		session->state = SESSION_EXITED;
		session_log(
			session,
			"the settings cannot be read (%s), so the session is exited, belongs to "
			"the daemon's user and has lost its epoch; its events are kept",
			error == -EBADMSG ? "they are damaged" : strerror(-error));
	}
	return recorder_open(session, why);
}

int session_load(struct session **loaded, const char *folder, struct failure *why)
{
	const char *dot = strrchr(folder, '.');

	if (!dot || dot - folder > LIMIT_SESSION_NAME ||
	    strspn(dot + 1, "0123456789abcdef") != ORIGIN_DIGITS)
		return -ENOENT;
	if (!strcmp(dot + 1 + ORIGIN_DIGITS, DOOMED_SUFFIX)) {
		char *path = must_format("%s/%s", this_daemon.store, folder);

		remove_tree(AT_FDCWD, path);
		free(path);
	}
	if (dot[1 + ORIGIN_DIGITS])
		return -ENOENT;

	struct session *session =
		allocate(folder, (size_t)(dot - folder), strtoull(dot + 1, NULL, 16));
	const int error = session_name_is_valid(session->name) ? recover(session, why) : -ENOENT;

	if (error) {
		session_release(session);
		return error;
	}
	exports_remove_drafts(session);
	nodes_load(session);
	session_lock(session);
	collector_resume(session);
	session_unlock(session);
	*loaded = session;
	return 0;
}

/* A rename needs no space, so a session can be removed from a full disk. */
int session_mark_removed(struct session *session, struct failure *why)
{
	char *settings = session_file(session, SETTINGS_FILE);
	char *marker = session_file(session, REMOVED_FILE);
	const int error = rename(settings, marker) && errno != ENOENT ? errno : 0;

	session->is_removed = !error;
	free(settings);
	free(marker);
	return error ? FAIL(why, error, "cannot remove %s: %s", session->path, strerror(error)) : 0;
}

/* Renamed first, or a daemon that ends halfway would leave what looks like a damaged session. */
static void delete_folder(const struct session *session)
{
	char *doomed = must_format("%s" DOOMED_SUFFIX, session->path);

	remove_tree(AT_FDCWD, rename(session->path, doomed) ? session->path : doomed);
	free(doomed);
}

struct session *session_hold(struct session *session)
{
	session->references++;
	return session;
}

void session_release(struct session *session)
{
	if (--session->references)
		return;
	nodes_free(session);
	ended_processes_free(session);
	recorder_close(session);
	rules_free(&session->rules);
	if (session->is_removed)
		delete_folder(session);
	map_free(&session->export_entries);
	buffer_free(&session->log);
	pthread_mutex_destroy(&session->lock);
	pthread_mutex_destroy(&session->log_lock);
	pthread_mutex_destroy(&session->once_lock);
	free(session->processes);
	free(session->path);
	free(session);
}

void session_lock(struct session *session)
{
	pthread_mutex_lock(&session->lock);
}

bool session_lock_within(struct session *session, int64_t patience_ns)
{
	const struct timespec until = timespec_of(clock_ns(CLOCK_REALTIME) + patience_ns);

	return !pthread_mutex_timedlock(&session->lock, &until);
}

void session_unlock(struct session *session)
{
	atomic_store_explicit(&session->changed_ns, session->epoch_ns + session->summary->last_ns,
			      memory_order_relaxed);
	pthread_mutex_unlock(&session->lock);
}

int64_t session_now(const struct session *session)
{
	return monotonic_ns() - session->epoch_monotonic_ns;
}

char *session_file(const struct session *session, const char *name)
{
	return must_format("%s/%s", session->path, name);
}

struct permissions session_permissions(const struct session *session)
{
	return (struct permissions){session->owner, session->group, session->mode};
}

enum session_state session_state(struct session *session)
{
	session_lock(session);
	const enum session_state state = session->state;
	session_unlock(session);
	return state;
}

int session_check(struct session *session, const struct caller *caller, enum right right,
		  struct failure *why)
{
	const struct permissions permissions = session_permissions(session);

	if (caller_may(caller, permissions, right))
		return 0;
	if (right == RIGHT_OWN)
		return FAIL(why, EPERM, "only the owner of session '%s', uid %u, may do that",
			    session->name, permissions.owner);
	return FAIL(
		why, EACCES,
		"session '%s' belongs to uid %u and has mode %o: choose another with -s, or ask "
		"its owner to chmod it",
		session->name, permissions.owner, permissions.mode);
}

int session_permit(struct session *session, const struct caller *caller, mode_t mode, gid_t group)
{
	const bool sets_group = group != (gid_t)-1;

	if (!caller_may(caller, session_permissions(session), RIGHT_OWN) ||
	    (sets_group && caller->uid != 0 && !caller_in_group(caller, group)))
		return -EPERM;
	session_lock(session);
	if (mode != (mode_t)-1)
		session->mode = mode & ACCESSPERMS;
	if (sets_group)
		session->group = group;
	session_log(session, "uid %u set mode %o and group %u", caller->uid, session->mode,
		    session->group);

	const int error = settings_save(session);

	session_unlock(session);
	return error;
}

void session_sync(struct session *session)
{
	collector_await_rejoins(session);
	session_lock(session);
	collector_drain(session);
	session_unlock(session);
}

static struct summary *session_local_summary(struct session *session, unsigned parts)
{
	struct summary *copy = summary_new();
	struct buffer encoded = {0};

	/* Only the encoding is under the lock: sorting and rendering never delay the drain. */
	collector_await_rejoins(session);
	session_lock(session);
	collector_drain(session);
	summary_encode(session->summary, parts, &encoded);
	session_unlock(session);
	copy->row_limit = SIZE_MAX / 2;
	summary_merge(copy, encoded.data, encoded.size, parts, 0);
	buffer_free(&encoded);
	return copy;
}

struct summary *session_summary(struct session *session, unsigned parts)
{
	struct summary *summary = session_local_summary(session, parts);

	nodes_add_summary(session, summary, parts);
	return summary;
}

void session_live(struct session *session, struct live_state *state)
{
	collector_await_rejoins(session);
	session_lock(session);
	collector_drain(session);
	processes_sample(session);
	processes_describe(session, state);
	session_unlock(session);
}
